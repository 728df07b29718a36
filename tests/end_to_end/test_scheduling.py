"""What starts, where and when."""

import time
from datetime import UTC, datetime

import pytest

from tests.support.cluster import wait_until

ALL_CORES = "nodes=5:ppn=8"


def first_reason(cluster, job):
    return cluster.json("why", job)["reasons"][0]["code"]


def marking(site, word):
    return f"echo {word} >>'{site.work}/marks'\n"


def marks(site):
    return (site.work / "marks").read_text().split()


def task_states(site, array):
    return "".join(line.split()[-2] for line in site.ok("qstat", "-t", array).splitlines()[2:])


def test_only_jobs_that_end_in_time_backfill_around_a_reservation(site):
    site.qsub("-l", "nodes=5:ppn=6,walltime=1:00:00", script=site.gated())
    whole = site.qsub("-l", f"{ALL_CORES},walltime=1:00:00", script=marking(site, "whole"))
    long = site.qsub("-l", "walltime=2:00:00", script=marking(site, "long"))
    endless = site.qsub(script=marking(site, "endless"))
    site.wait_for(short := site.qsub("-l", "walltime=0:10:00", script=marking(site, "short")))
    assert site.states(whole, long, endless) == "QQQ"
    assert [first_reason(site, job) for job in (whole, long)] == ["cores", "reserved"]
    assert "walltime" in site.ok("qdeck", "why", endless)
    explanation = site.json("why", whole)
    assert explanation["expected_start"] == pytest.approx(time.time() + 3600, abs=120)
    assert short.removesuffix(".srv") in " ".join(explanation["remarks"])
    site.open_gate()
    site.wait_until_idle()
    assert marks(site)[:2] == ["short", "whole"] and len(marks(site)) == 4


def test_jobs_start_by_queue_priority_then_their_own_then_age(site):
    site.qsub("-l", ALL_CORES, script=site.gated())
    for word, *options in (
        ("low", "-p", "-5"),
        ("older",),
        ("newer",),
        ("high", "-p", "5"),
        ("urgent", "-q", "short"),
    ):
        site.qsub("-l", "nodes=n1:ppn=8", *options, script=marking(site, word))
    site.open_gate()
    site.wait_until_idle()
    assert marks(site) == ["urgent", "high", "older", "newer", "low"]


def test_small_jobs_are_packed_so_that_whole_nodes_stay_free(site):
    for cores in 2, 1, 3, 2, 4:
        site.qsub("-l", f"nodes=1:ppn={cores}", script=site.gated())
    assert sorted(node["cores_used"] for node in site.json("nodes")) == [0, 0, 0, 4, 8]
    assert site.wait_for(site.qsub("-l", "nodes=3:ppn=8"))["exit_status"] == "0"


def test_memory_is_never_overcommitted_though_cores_are_free(site):
    array = site.qsub("-t", "1-6", "-l", "mem=4gb", script=site.gated())
    assert task_states(site, array) == "RRRRRQ"
    assert [node["memory_used"] for node in site.json("nodes")] == [4 * 2**30] * 5
    assert first_reason(site, array.replace("[]", "[6]")) == "memory"


@pytest.mark.parametrize(
    ("request_", "cores"),
    [
        ("nodes=1:ppn=2:fast+n2:ppn=3", {"n4": 2, "n2": 3}),
        ("nodes=n5+n1", {"n5": 1, "n1": 1}),
        ("procs=40", {f"n{number}": 8 for number in range(1, 6)}),
    ],
)
def test_the_node_file_has_a_line_for_each_core_asked_for(site, request_, cores):
    site.wait_for(site.qsub("-l", request_, "-o", "hosts", script='cat "$PBS_NODEFILE"\n'))
    hosts = (site.work / "hosts").read_text().split()
    assert {host: hosts.count(host) for host in hosts} == cores


def test_a_hold_on_an_array_stops_only_what_has_not_started(site):
    array = site.qsub("-t", "1-4%2", script=site.gated())
    assert "will go on" in site.run("qhold", array).stderr
    assert task_states(site, array) == "RRHH"
    site.open_gate()
    wait_until(lambda: task_states(site, array) == "CCHH")
    assert first_reason(site, array) == "held"
    site.ok("qrls", array)
    assert site.wait_for(array)["exit_status"] == "0"


def test_single_tasks_are_held_released_and_deleted(site):
    script = site.gated(then=marking(site, "$PBS_ARRAYID"))
    array = site.qsub("-t", "1-9:2%1", script=script)
    site.ok("qhold", array.replace("[]", "[3]"))
    site.ok("qdel", "-t", "7", array)
    site.open_gate()
    wait_until(lambda: task_states(site, array) == "CHCCC")
    site.ok("qrls", array.replace("[]", "[3]"))
    site.wait_for(array)
    assert marks(site) == ["1", "5", "9", "3"]


def test_a_throttle_limits_the_tasks_running_and_can_be_raised(site):
    array = site.qsub("-t", "1-5%2", script=site.gated())
    assert task_states(site, array) == "RRQQQ"
    assert first_reason(site, array.replace("[]", "[5]")) == "throttle"
    site.ok("qalter", "-t", "%4", array)
    assert task_states(site, array) == "RRRRQ"


def test_a_job_starts_unaided_at_its_time_and_not_before(site):
    start = int(time.time()) + 3
    stamp = datetime.fromtimestamp(start).strftime("%Y%m%d%H%M.%S")
    job = site.qsub("-a", stamp, "-o", "began", script="date +%s\n")
    far = site.qsub("-a", f"{datetime.now(UTC).year + 2}01010000")
    site.wait_for(job)
    assert int((site.work / "began").read_text()) >= start
    assert (site.states(far), first_reason(site, far)) == ("W", "start_time")


def test_a_job_over_its_walltime_is_stopped_and_its_cores_are_reused(site):
    slow = site.qsub("-l", f"{ALL_CORES},walltime=0:00:01", script="trap '' TERM\nsleep 600\n")
    assert site.wait_for(site.qsub("-l", ALL_CORES))["exit_status"] == "0"
    assert site.attributes(slow)["exit_status"] == "-11"


def test_a_queue_gives_defaults_that_a_request_beats(site):
    plain = site.attributes(site.qsub("-h", "-q", "short"))
    own = site.attributes(site.qsub("-h", "-q", "short", "-l", "walltime=0:20:00"))
    assert (plain["Resource_List.walltime"], plain["Resource_List.mem"]) == ("00:10:00", "1gb")
    assert (own["Resource_List.walltime"], own["Resource_List.mem"]) == ("00:20:00", "1gb")


@pytest.mark.parametrize(
    ("request_", "limit"), [("walltime=2:00:00", "at most 1 hour"), ("nodes=3:ppn=3", "at most 8")]
)
def test_a_queue_maximum_binds_submissions_and_alterations(site, request_, limit):
    assert limit in site.refused("qsub", "-q", "short", "-l", request_)
    assert limit in site.refused("qalter", "-l", request_, site.qsub("-h", "-q", "short"))
    assert limit in site.refused("qalter", "-q", "short", site.qsub("-h", "-l", request_))


@pytest.mark.parametrize(
    ("running", "waiting", "options", "code"),
    [
        ("nodes=5:ppn=1,mem=20gb", None, "-l mem=6gb", "memory"),
        ("nodes=5:ppn=6", None, "-l nodes=1:ppn=4", "scattered"),
        ("nodes=4:ppn=8", None, "-l nodes=2:ppn=8", "cores"),
        ("nodes=5:ppn=6", ALL_CORES, "-l walltime=5:00:00", "reserved"),
        ("nodes=1", None, "-h", "held"),
        ("nodes=1", None, "-a 209901010000", "start_time"),
    ],
)
def test_each_remedy_that_promises_a_start_gives_one_when_pasted(
    site, running, waiting, options, code
):
    site.qsub("-l", f"{running},walltime=1:00:00", script=site.gated())
    if waiting:
        site.qsub("-l", waiting)
    job = site.qsub(*options.split())
    assert first_reason(site, job) == code
    count = sum(remedy["starts_now"] for remedy in site.json("why", job)["remedies"])
    assert count
    for index in range(count):
        command = [r for r in site.json("why", job)["remedies"] if r["starts_now"]][index][
            "command"
        ]
        assert f":  {command}\n" in site.ok("qdeck", "why", job)
        site.ok("sh", "-c", command)
        assert site.states(job) in "RC", command
        assert site.wait_for(job)["exit_status"] == "0"
        job = site.qsub(*options.split())
