"""Grid Engine's commands on a real cluster."""

import re
import signal
import subprocess
from datetime import datetime, timedelta, timezone
from xml.etree import ElementTree

import pytest

from tests.support.cluster import BIN, NO_PROFILE, Cluster, wait_until
from tests.support.gridengine import listed, records, states, switch_to_gridengine, wait_until_gone

SETTINGS = f"""{NO_PROFILE}
[queues.short]
login_shell = true
max = {{ walltime = "00:10:00" }}
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("gridengine"), SETTINGS).up(2, 2, "4gb")
    try:
        yield switch_to_gridengine(cluster)
    finally:
        cluster.down()


@pytest.fixture
def ge(shared, tmp_path):
    shared.work = tmp_path
    yield shared
    shared.run("qdel", "-u", "*")
    wait_until(lambda: not shared.ok("qstat"))


def submit(ge, *options, script="true\n"):
    return ge.qsub("-terse", "-cwd", *options, script=script).partition(".")[0]


def test_a_hold_by_name_lasts_until_the_job_ends_however_it_ends(ge):
    first = submit(ge, "-N", "step_1", script=ge.gated(then="exit 3"))
    second = submit(ge, "-hold_jid", "step_*,99999,nothing")
    assert states(ge, second) == [("hqw", "")]
    assert f"jid_predecessor_list:       {first}\n" in ge.ok("qstat", "-j", second)
    ge.open_gate()
    wait_until_gone(ge, second)
    assert [records(ge, job)[0]["exit_status"] for job in (first, second)] == ["3", "0"]


def test_an_array_follows_another_task_by_task(ge):
    gate = f"until [ -e {ge.work}/gate$SGE_TASK_ID ]; do sleep 0.05; done\n"
    first = submit(ge, "-t", "1-3", script=gate)
    second = submit(ge, "-t", "1-3", "-hold_jid_ad", first)
    assert states(ge, second) == [("hqw", "1-3:1")]
    ge.open_gate("gate2")
    wait_until(lambda: states(ge, second) == [("hqw", "1,3")])
    assert [record["taskid"] for record in records(ge, second)] == ["2"]


def test_a_huge_array_is_a_few_lines(ge):
    job = submit(ge, "-t", "1-500000", "-tc", "2", script=ge.gated())
    ge.ok("qhold", f"{job}.10-500000")
    expected = [("r", "1"), ("r", "2"), ("qw", "3-9:1"), ("hqw", "10-500000:1")]
    assert states(ge, job) == expected
    ge.ok("qdel", job, "-t", "5-500000")
    assert [tasks for _, _, tasks in listed(ge, "-g", "d", "-s", "p")] == ["3", "4"]


def test_exit_code_100_waits_for_qmod_and_holds_up_the_rest(ge):
    job = submit(ge, script='[ "$RESTARTED" = 1 ] || exit 100\n')
    later = submit(ge, "-hold_jid", job, "-h")
    wait_until(lambda: states(ge, job) == [("Eqw", "")])
    assert "exit code 100" in ge.ok("qstat", "-j", job)
    assert "is not in the error state" in ge.ok("qmod", "-cj", job, later)
    wait_until_gone(ge, job)
    assert [record["failed"][:2] for record in records(ge, job)] == ["30", "0"]
    assert states(ge, later) == [("hqw", "")]


def test_one_task_of_an_array_can_be_in_error(ge):
    job = submit(ge, "-t", "1-3", script='[ "$SGE_TASK_ID$RESTARTED" != 20 ] || exit 100\n')
    wait_until(lambda: states(ge, job) == [("Eqw", "2")])
    ge.ok("qmod", "-cj", job)
    wait_until_gone(ge, job)


def test_both_flavours_share_one_table(ge):
    pbs = ge.ok("qsub-pbs", "-h", stdin="exit 100\n").strip()
    ours = submit(ge, "-hold_jid", pbs)
    last = ge.ok(BIN / "qsub", "-W", f"depend=afterok:{ours}", stdin="true\n").strip()
    assert [state for _, state, _ in listed(ge)] == ["hqw"] * 3
    assert f"{ours}.srv" in ge.ok(BIN / "qstat")
    ge.ok("qrls", pbs)
    wait_until_gone(ge, last.partition(".")[0])
    assert [records(ge, job)[0]["exit_status"] for job in (pbs, last)] == ["100", "0"]


def test_a_job_finds_its_own_flavour_first_whatever_the_profile_does(ge):
    (ge.user_home / ".profile").write_text(f"PATH={BIN}:$PATH\n")
    for queue in "batch", "short.q":
        ge.ok("qsub", "-sync", "y", "-cwd", "-q", queue, "-o", queue, "-b", "y", "command -v qsub")
        assert (ge.work / queue).read_text() == f"{ge.env['SGE_ROOT']}/bin/qsub\n"


def test_a_parallel_job_gets_its_hosts(ge):
    script = "echo $PE $NSLOTS $NHOSTS; sort $PE_HOSTFILE\n"
    submit(ge, "-pe", "mpi", "2-", "-sync", "y", "-o", "out", script=script)
    expected = "mpi 4 2\nn1 2 batch@n1 UNDEFINED\nn2 2 batch@n2 UNDEFINED\n"
    assert (ge.work / "out").read_text() == expected


def test_a_range_gets_the_most_that_there_is_room_for_where_the_job_may_run(start_cluster):
    queues = '[queues.side]\nnodes = ["n1"]\n[queues.small]\nmax = { cores = 6 }\n'
    settings = f'{NO_PROFILE}{queues}[nodes.n1]\nfeatures = ["fast"]\n'
    ge = switch_to_gridengine(start_cluster(2, 8, "8gb", settings))
    submit(ge, "-pe", "smp", "3", "-l", "h=n1", script=ge.gated())
    expected = {
        "smp 2-8": 8,
        "smp 2-8 -q side": 5,
        "mpi 2- -q side": 5,
        "mpi-2 2- -q side": 4,
        "mpi 2- -l fast": 5,
        "smp 2-8 -l h=n1": 5,
        "smp 6-8 -q side": 6,
        "smp 2-8 -q small": 6,
        "smp 2-8 -l h_vmem=2G": 4,
    }
    jobs = {line: submit(ge, "-h", "-pe", *line.split()) for line in expected}
    cores = {row["id"]: row["cores"] for row in ge.json("jobs")}
    assert {line: cores[job] for line, job in jobs.items()} == expected
    ge.ok("qalter", "-pe", "mpi", "1-", jobs["smp 6-8 -q side"])
    assert "range: 5\n" in ge.ok("qstat", "-j", jobs["smp 6-8 -q side"])


def test_qrsh_inherit_reaches_the_job_s_other_node(ge):
    script = (
        "qrsh -inherit -nostdin -V $(tail -1 $PE_HOSTFILE | cut -d' ' -f1) echo job '$JOB_ID'\n"
    )
    job = submit(ge, "-pe", "mpi", "4", "-sync", "y", "-j", "y", "-o", "out", script=script)
    assert (ge.work / "out").read_text() == f"job {job}\n"


def test_qrsh_opens_a_shell_in_a_job(ge):
    shown = ge.ok("qrsh", "-cwd", "-pe", "smp", "2", stdin='echo "slots=$NSLOTS"; exit\n')
    assert "slots=2" in shown


def test_the_first_queue_that_admits_the_job_is_taken(ge):
    for seconds, queue in (60, "short"), (6000, "batch"):
        job = submit(ge, "-h", "-q", "short,all.q", "-l", f"h_rt={seconds}")
        assert f"hard_queue_list:            {queue}\n" in ge.ok("qstat", "-j", job)
    assert "Did you mean short?" in ge.refused("qsub", "-q", "shrt")


def test_notify_warns_before_the_kill(ge):
    script = f"trap 'touch warned; exit' USR2; touch ready\n{ge.gated()}"
    job = submit(ge, "-notify", script=script)
    wait_until((ge.work / "ready").exists)
    assert ge.ok("qdel", job).endswith(f" has registered the job {job} for deletion\n")
    wait_until_gone(ge, job)
    assert (ge.work / "warned").exists()
    assert records(ge, job)[0]["exit_status"] != "0"


def test_a_limit_is_a_failure_to_sync_and_to_qacct(ge):
    done = ge.run("qsub", "-terse", "-cwd", "-sync", "y", "-l", "h_rt=1", stdin=ge.gated())
    assert done.returncode == 1 and "did not finish" in done.stderr
    assert records(ge, done.stdout.strip())[0]["failed"].startswith("37 ")


def test_interrupting_sync_deletes_the_job(ge):
    words = "qsub", "-terse", "-cwd", "-sync", "y", "-h", "-b", "y", "true"
    with subprocess.Popen(words, env=ge.env, cwd=ge.work, stdout=subprocess.PIPE) as waiting:
        job = waiting.stdout.readline().decode().strip()
        assert states(ge, job) == [("hqw", "")]
        wait_until(lambda: waiting.send_signal(signal.SIGINT) or waiting.poll() is not None)
    assert waiting.returncode and not states(ge, job)


def test_now_and_verify_submit_nothing_that_would_wait(ge):
    job = submit(ge, "-now", "y", "-pe", "mpi", "4", script=ge.gated())
    assert "cannot start at once" in ge.refused("qsub", "-now", "y")
    assert "found suitable" in ge.qsub("-w", "v")
    assert "Unable to run job" in ge.refused("qsub", "-w", "v", "-pe", "smp", "3")
    assert listed(ge) == [(job, "r", "")]


def test_suggested_fixes_work_as_they_are_printed(ge):
    refusal = ge.refused("qsub", "-pe", "smp", "4", "-l", "h_vmem=3G")
    fixes = [line.partition(":  ")[2] for line in refusal.splitlines() if ":  -" in line]
    assert fixes
    for fix in fixes:
        ge.qsub("-w", "v", "-pe", "smp", "4", "-l", "h_vmem=3G", *fix.split())
    submit(ge, "-pe", "mpi", "3", script=ge.gated())
    job = submit(ge, "-pe", "smp", "2")
    assert "is waiting" in ge.ok("qalter", "-w", "v", job)
    ge.ok("sh", "-c", ge.json("why", job)["remedies"][0]["command"])
    wait_until_gone(ge, job)


def test_altering_and_suspending(ge):
    blocker = submit(ge, "-h")
    job = submit(ge, "-hold_jid", blocker, "-l", "h_vmem=1G", script=ge.gated())
    ge.ok("qalter", "-N", "renamed", "-l", "h_rt=0:2:0", "-pe", "smp", "2", job)
    shown = ge.ok("qstat", "-j", "renamed")
    assert "h_rt=120,h_vmem=1G\n" in shown and "smp range: 2\n" in shown
    ge.ok("qalter", "-hold_jid", "", "renamed")
    for action, state in ("-sj", "s"), ("-usj", "r"):
        ge.ok("qmod", action, job)
        assert states(ge, job) == [(state, "")]


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ("-l h_rt=500", "-l s_rt=100", "USR1"),
        ("-l s_rt=100", "-l s_rt=INFINITY,h_rt=100", "TERM"),
    ],
)
def test_an_alteration_changes_the_warning_signal(ge, before, after, name):
    traps = "".join(f"trap 'echo {s} >got; exit' {s}\n" for s in ("USR1", "TERM"))
    job = submit(ge, "-h", *before.split(), script=f"{traps}touch ready\n{ge.gated()}")
    ge.ok("qalter", *after.split(), job)
    ge.ok("qrls", job)
    wait_until((ge.work / "ready").exists)
    ge.ok("qdel", job)
    wait_until_gone(ge, job)
    assert (ge.work / "got").read_text() == f"{name}\n"


def test_altered_memory_has_its_new_name_and_is_limited_only_by_that(ge):
    job = submit(ge, "-h", "-l", "h_vmem=1G")
    for name, uncapped in ("mem_free", "1G"), ("h_rss", None):
        ge.ok("qalter", "-l", f"{name}=1G", job)
        assert f" {name}=1G\n" in ge.ok("qstat", "-j", job)
        assert ge.json("show", job)["submission"]["extras"].get("uncapped") == uncapped


def test_an_altered_environment_and_project_replace_the_old_ones(ge):
    job = submit(ge, "-h", "-pe", "mpi", "2", "-P", "old", "-o", "out", script="echo $PE\n")
    ge.ok("qalter", "-l", "cores=2", job)
    assert "smp range: 2\n" in ge.ok("qstat", "-j", job)
    ge.ok("qalter", "-pe", "openmp", "2", "-P", "new one", job)
    shown = ge.ok("qstat", "-j", job)
    assert "openmp range: 2\n" in shown and " old\n" not in shown
    ge.ok("qrls", job)
    wait_until_gone(ge, job)
    (record,) = records(ge, job)
    assert (record["granted_pe"].strip(), record["project"].strip()) == ("openmp", "new one")
    assert (ge.work / "out").read_text() == "openmp\n"


@pytest.mark.parametrize("target, disabled", [("batch", 2), ("batch@n2", 1)])
def test_disabling_shows_in_every_view(ge, target, disabled):
    ge.ok("qmod", "-d", target)
    try:
        queues = ElementTree.fromstring(ge.ok("qstat", "-f", "-q", "batch", "-xml"))
        totals = ElementTree.fromstring(ge.ok("qstat", "-g", "c", "-q", "batch", "-xml"))
        hosts = ElementTree.fromstring(ge.ok("qhost", "-q", "-xml"))
    finally:
        ge.ok("qmod", "-e", target)
    assert [state.text for state in queues.iter("state")] == ["d"] * disabled
    assert totals.findtext(".//available") == str(4 - 2 * disabled)
    marks = hosts.findall(".//queue[@name='batch']/queuevalue[@name='state_string']")
    assert sum(mark.text == "d" for mark in marks) == disabled


def test_text_stays_text(ge):
    name = "<a>&\"b'\x1b]]>"
    job = submit(ge, "-N", name, "-A", "</x>&", script=ge.gated())
    for words in ("qstat", "-r"), ("qstat", "-F"), ("qstat", "-j", job), ("qhost", "-j"):
        assert "\x1b" not in ge.ok(*words)
        assert name.replace("\x1b", "_") in ElementTree.fromstring(ge.ok(*words, "-xml")).itertext()
    unknown = ElementTree.fromstring(ge.ok("qstat", "-j", "<\udcff\x01", "-xml"))
    assert unknown.findtext("ST_name") == "<\\xff\\x01"


def test_an_empty_variable_never_means_every_job(ge):
    job = submit(ge, "-h", "-t", "1-2")
    for words in [""], [], ["-u", ""], [job, "-t", ""], ["-u", "*", ""]:
        ge.refused("qdel", *words)
    assert states(ge, job) == [("hqw", "1-2:1")]


def test_the_configuration_can_be_read_but_not_changed(ge):
    assert ge.ok("qconf", "-sql") == "batch\nshort\n"
    assert ge.ok("qconf", "-sel") == "n1\nn2\n"
    queue = dict(line.split(None, 1) for line in ge.ok("qconf", "-sq", "short").splitlines())
    assert (queue["h_rt"], queue["slots"]) == ("00:10:00", "2")
    assert "slots=2,h_vmem=4G" in ge.ok("qconf", "-se", "n1")
    assert "hostlist n1 n2" in ge.ok("qconf", "-shgrp", "@allhosts")
    assert "not an execution host" in ge.refused("qconf", "-se", "n9")
    assert "qdeck.toml" in ge.refused("qconf", "-mq", "batch")


def test_accounting_totals(ge):
    job = submit(ge, "-sync", "y", "-q", "short", "-N", "counted")
    assert [record["jobnumber"] for record in records(ge, "count*")] == [job]
    assert ge.ok("qacct", "-q", "short", "-d", "1").splitlines()[2].startswith("short ")
    assert "not found" in ge.refused("qacct", "-j", job, "-e", "200001010000")
    assert (job, "z", "") in listed(ge, "-s", "z")


def test_a_job_takes_any_free_host_of_its_choice_and_can_be_given_others(ge):
    def host_of(job):
        wait_until_gone(ge, job)
        return (ge.work / f"STDIN.o{job}").read_text().strip()

    where = "echo $HOSTNAME\n"
    submit(ge, "-pe", "smp", "2", "-l", "h=n1", script="#!/bin/sh\nsleep 600\n")
    assert host_of(submit(ge, "-q", "all.q@n1,all.q@n2", "-S", "/bin/sh", script=where)) == "n2"
    kept_off = submit(ge, "-l", "h=!n2", "-S", "/bin/sh", script=where)
    why = ge.json("why", kept_off)
    assert "on one node matching !n2" in why["reasons"][0]["text"]
    assert "hostname=!n2" in ge.ok("qstat", "-j", kept_off)
    ge.ok("sh", "-c", why["remedies"][0]["command"])
    assert host_of(kept_off) == "n2"
    pinned = submit(ge, "-l", "h=n1", "-S", "/bin/sh", script=where)
    ge.ok("qalter", "-pe", "smp", "2", pinned)
    assert "hostname=n1\n" in ge.ok("qstat", "-j", pinned)
    ge.ok("qalter", "-l", "h=n1|n2", pinned)
    assert host_of(pinned) == "n2"
    assert "no such node" in ge.refused("qsub", "-l", "h=gpu*")
    assert "would fit on any node.\n" in ge.refused("qsub", "-q", "all.q@gpu*")


def test_a_task_that_never_was_is_not_said_to_have_ended(ge):
    job = submit(ge, "-h", "-t", "1-7:2")
    assert "has no task 2: its tasks are 1-7:2" in ge.run("qdel", f"{job}.2").stdout


def test_qresub_submits_a_copy(ge):
    job = submit(ge, "-N", "again", script="#!/bin/sh\necho ran >> runs\n")
    wait_until_gone(ge, job)
    copy = str(int(job) + 1)
    assert ge.ok("qresub", job) == f'Your job {copy} ("again") has been submitted\n'
    wait_until_gone(ge, copy)
    assert (ge.work / "runs").read_text() == "ran\nran\n"
    array = int(submit(ge, "-h", "-t", "1-3:2"))
    done = ge.run("qresub", "987654", str(array))
    assert done.returncode == 1 and f"Your job-array {array + 1}.1-3:2 (" in done.stdout


def test_refusals_advise_what_this_flavour_takes(ge):
    assert "qsub -b y ./PROGRAM" in ge.refused("qsub", "/bin/true")
    assert "1,5" not in ge.refused("qsub", "-t", "abc")
    assert "altered" not in ge.run("qalter", "-l", "h_rt=abc", submit(ge, "-h")).stdout


def test_the_other_qstat_says_what_to_use_for_dash_j(ge):
    assert "qstat -f JOB" in ge.refused(str(BIN / "qstat"), "-j", "1")


@pytest.mark.parametrize("flavour", ["", f"{BIN}/"])
def test_a_start_time_is_read_by_the_clock_of_whoever_typed_it(ge, flavour):
    def start_after(job):
        return ge.json("show", job)["reading"]["request"]["start_after"]

    far = {"TZ": "FAR-5:43"}
    new_year = datetime(2040, 1, 1, tzinfo=timezone(timedelta(hours=5, minutes=43))).timestamp()
    printed = ge.ok(f"{flavour}qsub", "-a", "204001010000", stdin="true\n", env=far)
    job = re.search(r"\d+", printed)[0]
    assert start_after(job) == new_year
    ge.ok(f"{flavour}qalter", "-a", "204001010001", job, env=far)
    assert start_after(job) == new_year + 60
    ge.ok("qdeck", "alter", job, "--start", "2040-01-01T00:02", env=far)
    ge.ok("qdeck", "alter", job, "--priority", "1")
    assert start_after(job) == new_year + 120
    ge.ok("qdeck", "cancel", job)
