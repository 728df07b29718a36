"""The rest of Torque's and Maui's commands, and PBS Pro's forms, against a real cluster."""

import json
import os
import pty
import re
import signal
import subprocess
import termios
from xml.etree import ElementTree

import pytest

from qdeck_daemon.dialects.pbs.flavour import COMMANDS
from tests.support.cluster import NO_PROFILE, Cluster, kill_and_wait, wait_until


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("torque"), NO_PROFILE + "[queues.long]\n").up(nodes=2)
    yield cluster
    cluster.down()


@pytest.fixture
def cluster(shared):
    yield shared
    shared.ok("qdel", "all")
    shared.wait_until_idle()


def number(job):
    return job.partition(".")[0].removesuffix("[]")


def started(cluster, *options, script=None):
    job = cluster.qsub(*options, script=script or cluster.gated("never"))
    cluster.wait_for(job, "R")
    return job


def blocking(cluster, gate, then=""):
    """A qsub that waits for its running job, and that job's id."""
    (cluster.work / gate).with_suffix(".sh").write_text(cluster.gated(gate, then))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    words = "qsub", "-W", "block=true", f"{gate}.sh"
    qsub = subprocess.Popen(words, cwd=cluster.work, env=cluster.env, **pipes)
    job = qsub.stdout.readline().strip()
    cluster.wait_for(job, "R")
    return qsub, job


def test_every_command_is_installed_and_has_help(cluster):
    for command in COMMANDS:
        lines = cluster.ok(command, "--help").splitlines()
        assert lines[0].startswith(f"usage: {command} ") and max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("qstat -F dsv", 2, "only json"),
        ("qstat -q lnog", 172, "Did you mean long?"),
        ("qsig -s NOPE 1", 167, "Unknown/illegal signal name"),
        ("qsig 9999", 153, "Unknown Job Id"),
        ("qrerun 9999", 153, "Unknown Job Id"),
        ("qmove 1", 2, "queue first"),
        ("qselect -s X", 2, "-s RQH"),
        ("qselect -l size.gt.1", 189, "walltime.gt"),
        ("qselect -u ", 2, "empty value"),
        ("qstop ", 2, "Name a queue"),
        ("qstop lnog", 172, "Did you mean long?"),
        ("tracejob 9999", 153, "Unknown Job Id"),
        ("pbsnodes n9", 1, "Unknown node"),
        ("pbsnodes -o", 2, "at least one node"),
        ("pbsnodes -N why n1", 2, "together with -o"),
        ("checknode n9", 1, "Unknown node"),
    ],
)
def test_errors(cluster, command, code, words):
    done = cluster.run(*command.split(" "))
    assert (done.returncode, done.stdout) == (code, "")
    assert words in done.stderr


def test_xml_keeps_users_text_as_text(cluster):
    job = cluster.qsub("-h", "-N", "<a&b>", "-l", "walltime=1:00:00", "-v", "X=\x1b]]>\udcff")
    declaration, line = cluster.ok("qstat", "-x", job).splitlines()
    (found,) = ElementTree.fromstring(line)
    assert declaration == '<?xml version="1.0"?>'
    assert [found.findtext(tag) for tag in ("Job_Id", "Job_Name", "Resource_List/walltime")] == [
        job, "<a&b>", "01:00:00",
    ]  # fmt: skip
    assert found.findtext("ctime").isdecimal()
    assert cluster.ok("qstat", "-x", "-u", "nobody").endswith("\n<Data></Data>\n")


def test_json_lists_ended_jobs_only_with_x(cluster):
    def jobs(*words):
        return json.loads(cluster.ok("qstat", "-f", "-F", "json", *words)).get("Jobs")

    ended = cluster.qsub("-l", "select=2:ncpus=2", "-P", "lab", script="exit 3\n")
    cluster.wait_for(ended)
    assert jobs() is None
    array = started(cluster, "-J", "0-119", "-l", "ncpus=4", "-v", "IDS='a,\"b'")
    assert jobs().keys() == {array} and len(jobs("-t", array, array)) == 120
    found = jobs("-x")
    assert (found[array]["job_state"], found[array]["Variable_List"]["IDS"]) == ("B", 'a,"b')
    assert found[ended].items() >= {"job_state": "F", "Exit_status": 3, "project": "lab"}.items()
    assert found[ended]["Resource_List"].items() >= {"ncpus": 4, "select": "2:ncpus=2"}.items()
    assert ended in cluster.ok("qstat", "-H").split() and array not in cluster.ok("qstat", "-H")


def test_the_server_and_its_queues(cluster):
    job = started(cluster)
    cluster.qsub("-h", "-q", "long")
    assert cluster.ok("qstat", "-q").splitlines() == [
        "",
        "server: srv",
        "",
        "Queue            Memory CPU Time Walltime Node  Run Que Lm  State",
        "---------------- ------ -------- -------- ----  --- --- --  -----",
        "batch              --      --       --      --    1   0 --   E R",
        "long               --      --       --      --    0   1 --   E R",
        "                                               ----- -----",
        "                                                   1     1",
    ]
    row = cluster.ok("qstat", "-B").splitlines()[2].split()
    assert (row[0], row[3:6], row[-1]) == ("srv", ["0", "1", "1"], "Active")
    assert cluster.ok("qstat", "-Bf").startswith("Server: srv\n    server_state = Active\n")
    assert job in cluster.ok("qstat", "@srv") and job not in cluster.ok("qstat", "long@srv")


def test_a_queue_can_be_stopped_and_disabled(cluster):
    cluster.ok("qstop", "long")
    job = cluster.qsub("-q", "long")
    cluster.ok("qdisable", "long")
    assert "long" in cluster.refused("qsub", "-q", "long")
    assert cluster.ok("qstat", "-Q", "long").splitlines()[2].split()[3:6] == ["no", "no", "1"]
    assert cluster.ok("qstat", "-q", "long").splitlines()[5].endswith("D S")
    cluster.ok("qenable", "@srv")
    cluster.ok("qstart", "long")
    assert cluster.wait_for(job)["exit_status"] == "0"


def test_pbsnodes_lists_nodes_and_takes_them_offline(cluster):
    job = started(cluster, "-l", "nodes=n1:ppn=4+n2")
    full, partly, _ = cluster.ok("pbsnodes", "-a").split("\n\n")
    assert full.startswith("n1\n     state = job-exclusive\n") and f"jobs = 0-3/{job}\n" in full
    assert partly.startswith("n2\n     state = free\n     power_state = Running\n     np = 4\n")
    assert cluster.ok("pbsnodes", "-l") == ""
    cluster.ok("pbsnodes", "-o", "-N", "bad <disk>", "n2")
    assert cluster.ok("qnodes", "-l") == f"{'n2':20} offline\n"
    assert cluster.ok("pbsnodes", "-ln").split(None, 2) == ["n2", "offline", "bad <disk>\n"]
    nodes = ElementTree.fromstring(cluster.ok("pbsnodes", "-x"))
    assert [node.findtext("note") for node in nodes] == [None, "bad <disk>"]
    checked = cluster.ok("checknode", "n2")
    assert "State:  Draining" in checked and f"JobList:  {number(job)}" in checked
    cluster.ok("pbsnodes", "-N", "new disk", "n2")
    pro = json.loads(cluster.ok("pbsnodes", "-a", "-F", "json"))["nodes"]["n2"]
    assert (pro["comment"], pro["resources_assigned"]["ncpus"]) == ("new disk", 1)
    cluster.ok("pbsnodes", "-c", "n2")
    assert cluster.ok("pbsnodes", "-l", "free").split() == ["n2", "free"]


def test_qselect_and_qmove(cluster):
    running = started(cluster, "-l", "walltime=2:00:00")
    held = cluster.qsub("-h", "-N", "wanted", "-A", "lab", "-p", "5", "-l", "walltime=60")
    array = cluster.qsub("-a", "209901010000", "-t", "1-2")
    tasks = [array.replace("[]", f"[{index}]") for index in (1, 2)]
    cluster.ok("qmove", "long", held)
    for words, jobs in {
        "-s RW": [running, *tasks],
        "-N wanted": [held],
        "-q long -s H": [held],
        "-s RHW -l walltime.lt.1:00:00": [held],
        "-s RHW -A lab -h u -p .gt.0": [held],
        "-s RHW -a .gt.209801010000": tasks,
        "-u nobody": [],
    }.items():
        assert cluster.ok("qselect", *words.split()).split() == jobs, words


def test_a_job_is_signalled_suspended_and_run_again(cluster):
    log = cluster.work / "signals"
    script = f"trap 'echo usr1 >> {log}' USR1; echo start >> {log}\n" + cluster.gated("never")
    job = started(cluster, script=script)
    wait_until(lambda: log.exists() and log.read_text())
    cluster.ok("qsig", "-s", "suspend", job)
    assert cluster.states(job) == "S" and "Suspended" in cluster.ok("showq", "-r")
    assert "State: Suspended" in cluster.ok("checkjob", job)
    cluster.ok("qsig", "-s", "resume", job)
    cluster.ok("qsig", "-s", "usr1", job)
    wait_until(lambda: "usr1" in log.read_text())
    cluster.ok("qrerun", job)
    wait_until(lambda: log.read_text().split() == ["start", "usr1", "start"])
    cluster.ok("qsig", "-s", "9", job)
    assert cluster.wait_for(job).items() >= {"start_count": "2", "exit_status": "137"}.items()
    assert cluster.ok("qdeck-job-status", job) == "failed\n"
    _, heading, _, *lines = cluster.ok("tracejob", "-n", "7", job).splitlines()
    assert heading == f"Job: {job}" and "Exit_status=137" in lines[-1]
    assert all(re.match(r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d\.\d{3} S    \S", line) for line in lines)


def test_showq_and_showbf(cluster):
    assert cluster.ok("showbf").splitlines()[2] == "  8 procs available with no timelimit"
    running = number(started(cluster, "-l", "nodes=1:ppn=4,walltime=10:00"))
    idle = number(cluster.qsub("-l", "nodes=2:ppn=4,walltime=1:00:00"))
    held = number(cluster.qsub("-h"))
    lines = cluster.ok("showq").splitlines()
    rows = {
        row[0]: row[2:5] for row in map(str.split, lines) if len(row) == 9 and row[1] != "Active"
    }
    assert (rows[running][:2], rows[idle]) == (["Running", "4"], ["Idle", "8", "1:00:00"])
    assert rows[held] == ["Hold", "1", "INFINITY"]
    assert {
        "JOBNAME            USERNAME      STATE  PROC   REMAINING            STARTTIME",
        "     1 Active Job        4 of    8 Processors Active (50.00%)",
        "                         1 of    2 Nodes Active      (50.00%)",
        "Total Jobs: 3   Active Jobs: 1   Idle Jobs: 1   Blocked Jobs: 1",
    } <= set(lines)
    assert cluster.ok("showbf").splitlines()[2].startswith("  4 procs available for      00:")
    assert cluster.ok("showbf", "-d", "1:00:00").endswith("no procs available\n")
    cluster.ok("qrun", number(small := cluster.qsub("-l", "walltime=1:00:00")))
    assert cluster.wait_for(small)["exit_status"] == "0"


def test_a_job_can_name_the_one_that_follows_it(cluster):
    order = cluster.work / "order"
    last = cluster.qsub("-W", "depend=on:2", script=f"echo last >> {order}\n")
    cluster.qsub("-W", f"depend=beforeok:{last}", script=f"echo first >> {order}\n")
    assert cluster.states(last) == "H"
    cluster.qsub("-W", f"depend=beforeany:{last}", script=f"echo first >> {order}; exit 1\n")
    cluster.wait_for(last)
    assert order.read_text().split() == ["first", "first", "last"]


def test_chunks_share_nodes_and_a_command_needs_no_script(cluster):
    command = "sh", "-c", "echo $NCPUS $OMP_NUM_THREADS; sort $PBS_NODEFILE", "--help"
    select = "select=4:ncpus=2:mpiprocs=1:ompthreads=2"
    cluster.ok("qsub", "-W", "block=true", "-l", select, "-o", "chunks", "--", *command)
    assert (cluster.work / "chunks").read_text().split() == ["2", "2", "n1", "n1", "n2", "n2"]


def test_n_takes_the_whole_node(cluster):
    started(cluster, "-n", "-l", "nodes=n1")
    assert cluster.ok("pbsnodes", "-l", "job-exclusive").split() == ["n1", "job-exclusive"]


def test_gpus_are_booked_and_listed(start_cluster):
    cluster = start_cluster(settings=NO_PROFILE + "[nodes.n1]\ngpus = 2\n")
    for resources in "nodes=1:ppn=2:gpus=2", "select=1:ncpus=2:ngpus=2", "gpus=2":
        words = "qsub", "-W", "block=true", "-o", "gpus", "-l", resources
        cluster.ok(*words, stdin="cat $PBS_GPUFILE")
        assert (cluster.work / "gpus").read_text() == "n1-gpu0\nn1-gpu1\n"
    assert "     gpus = 2\n" in cluster.ok("pbsnodes")


def test_block_exits_as_the_job_did(cluster):
    array = cluster.run("qsub", "-W", "block=true", "-J", "0-3", stdin="exit $((PBS_ARRAYID * 7))")
    assert (array.returncode, array.stderr) == (7, "")
    qsub, job = blocking(cluster, "deleted")
    cluster.ok("qdel", "-m", "not needed", job)
    assert "not needed" in qsub.communicate()[1] and qsub.returncode == 1


def test_interrupting_a_blocked_qsub_deletes_its_job(cluster):
    qsub, job = blocking(cluster, "interrupted")
    qsub.send_signal(signal.SIGTERM)
    assert "Interrupted" in qsub.communicate()[1] and qsub.returncode == 1
    assert "interrupted" in cluster.wait_for(job)["comment"]


def test_a_blocked_qsub_outlasts_the_server(cluster):
    qsub, _ = blocking(cluster, "outlast", "exit 5")
    kill_and_wait(cluster.json("status")["server"]["pid"])
    cluster.open_gate("outlast")
    cluster.ok("qdeck", "up")
    assert (qsub.communicate(), qsub.returncode) == (("", ""), 5)


def test_an_interactive_job_is_a_shell_that_ends_with_its_exit_code(cluster):
    keys, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    words, shown = ("qsub", "-I", "-N", "typing", "-l", "ncpus=2"), b""
    with open(keys, "r+b", buffering=0) as screen:
        qsub = subprocess.Popen(words, cwd=cluster.work, env=cluster.env, **streams)
        os.close(terminal)
        while b"ready" not in shown:
            shown += screen.read(4096)
        wait_until(lambda: not termios.tcgetattr(keys)[3] & termios.ICANON)
        screen.write(b"echo $PBS_ENVIRONMENT:$PBS_NP; exit 4\r")
        while b"completed" not in shown:
            shown += screen.read(4096)
        assert qsub.wait() == 4 and b"PBS_INTERACTIVE:2" in shown
    attributes = cluster.attributes(cluster.ok("qselect", "-N", "typing").strip())
    assert attributes.items() >= {"interactive": "True", "Rerunable": "False"}.items()
    assert not list(cluster.work.glob("typing.*"))


def test_a_queues_defaults_are_spelled_as_in_torque(start_cluster):
    cluster = start_cluster(
        settings='[queues.batch]\ndefault = { walltime = "90m", mem = "1.5G" }\n'
    )
    lines = cluster.ok("qstat", "-Qf", "batch").splitlines()
    assert [line.strip() for line in lines if "resources_default" in line] == [
        "resources_default.walltime = 01:30:00",
        "resources_default.mem = 1536mb",
    ]
