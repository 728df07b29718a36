"""The words for particular waits."""

import re
import signal

import pytest
from msgspec.structs import replace

from qdeck_daemon.core import control, governing, membership
from qdeck_daemon.explain.brief import brief_wait
from qdeck_daemon.explain.running import explain_progress
from qdeck_protocol.calls import QueueVerb
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import Hold
from qdeck_protocol.policy import Reserved
from tests.support.core import Rig, site_of

SPECIAL = """
[queues.batch]
[queues.special]
nodes = ["n2"]
[nodes.n2]
gpus = 1
features = ["fast"]
"""


def stranded(**request):
    """A job that waited while n2, the only large node and the only special one, was removed."""
    rig = Rig([(4, 8), (8, 8)], SPECIAL)
    membership.drain(rig.core, rig.node("n2"), "root", "", "", rig.now)
    job = rig.submit(**request)
    membership.remove(rig.core, rig.node("n2"))
    rig.schedule()
    return rig, job


def test_a_promise_names_no_time_while_a_job_without_walltime_is_in_the_way():
    rig = Rig(toml='promise_after = "1h"', shared=True)
    rig.submit(cores=2)
    wide = rig.submit("bob", cores=4, walltime="1h")
    rig.now += 7200
    behind = rig.submit("cy")
    assert wide.promised
    for said in rig.why(wide), rig.why(behind):
        assert said.expected_start is None
        assert said.outlook.startswith("No expected start: jobs in its way have no walltime")
        assert not re.search(r"promise|by \d", " ".join(each.text for each in said.reasons))


def test_a_verdict_reads_as_well_after_many_nodes_as_after_one():
    rig = Rig([(4, 8), (4, 8), (2, 8), (4, 1), (4, 8)])
    rig.submit(nodes="n1")
    membership.drain(rig.core, rig.node("n2"), "root", "", "", rig.now)
    membership.lose_contact(rig.core, rig.node("n5"), rig.now)
    said = rig.why(rig.submit(cores=3, mem="2gb", exclusive="yes"))
    assert [verdict.text.partition(" since")[0] for verdict in said.nodes] == [
        "1 job running, needs the whole node",
        "drained by root",
        "2 cores in all, needs 3",
        "1 GiB in all, needs 2 GiB",
        "down",
    ]


def test_a_start_that_waits_for_an_overdue_job_is_never_in_the_past():
    rig = Rig()
    rig.submit(cores=4, walltime=60)
    waiting = rig.submit(cores=4)
    rig.now += 70
    rig.why(waiting)
    rig.now += 1
    said = rig.why(waiting)
    assert said.expected_start == rig.now and "-1" not in said.outlook


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"nodes": "n2"}, "needs n2, which is not in the cluster"),
        ({"nodes": "n1+n2"}, "needs n2, which is not in the cluster"),
        ({"nodes": "n2", "hold": "yes"}, "held by ann; needs n2, which is not in the cluster"),
        ({"nodes": "2"}, "needs 2 nodes, only 1 suits it"),
        ({"nodes": "1:fast"}, "no node has the feature fast"),
        ({"gpus": 1}, "no node has 1 GPU"),
        ({"queue": "special"}, "queue special has no nodes"),
        ({"procs": 12}, "too big for its nodes together"),
        ({"cores": 8}, "too big for any node"),
    ],
)
def test_a_listing_says_what_the_cluster_no_longer_has(asked, words):
    rig, job = stranded(**asked)
    assert brief_wait(rig.core, job, None, rig.now)[1] == words
    assert rig.why(job).summary.endswith("is unable to start on the cluster as it is now.")


@pytest.mark.parametrize(
    "asked",
    [
        {"nodes": "n2", "hold": "yes"},
        {"nodes": "1:fast"},
        {"feature": "fast"},
        {"gpus": 1},
        {"nodes": "1:gpus=1"},
    ],
)
def test_a_job_that_cannot_start_is_offered_a_change_that_fits(asked):
    rig, job = stranded(**asked)
    rig.alter(job, rig.why(job).remedies[0].settings)
    assert job.running or [each.code for each in rig.why(job).reasons] == ["held"]


def test_a_job_whose_queue_is_gone_is_sent_to_one_that_takes_it():
    kept = '[queues.batch]\nmax = { walltime = "1h" }\n[queues.long]\n'
    rig = Rig(toml=f"{kept}[queues.old]")
    job = rig.submit(queue="old", walltime="2h", hold="yes")
    rig.core.site = site_of(kept)
    assert rig.why(job).remedies[0].command == "qalter -q long 1"


def reserve(rig, name, start, end=None, nodes=()):
    wanted = Reserved(name, rig.now + start, end and rig.now + end, nodes)
    governing.reserve(rig.core, wanted, rig.now)
    rig.schedule()


def test_every_switch_in_the_way_is_named_with_its_undoing():
    rig = Rig(toml="[queues.batch]\nlimit = { jobs = 1 }")
    rig.submit()
    job = rig.submit()
    reserve(rig, "repair", 0)
    for name in "", "batch":
        governing.switch(rig.core, QueueVerb.STOP, name, Hold("root", rig.now))
    said = rig.why(job)
    assert [each.code for each in said.reasons] == ["paused", "queue_stopped", "limit", "set_apart"]
    undoings = ["qdeck resume", "qdeck queue start batch", "qdeck unreserve repair"]
    assert [each.command for each in said.remedies] == undoings
    membership.drain(rig.core, rig.node("n1"), "root", "", "", rig.now)
    assert "by itself" not in rig.why(job).outlook


def test_the_reservation_named_is_the_one_that_keeps_the_job_from_every_node():
    rig = Rig([(4, 8)] * 3)
    reserve(rig, "repair", 0, nodes=("n3",))
    reserve(rig, "kernel", 7200, 10800)
    (reason,) = rig.why(rig.submit()).reasons
    assert "when maintenance starts, in 2 hours" in reason.text


def test_a_hold_on_one_task_is_told_to_its_array_and_to_those_that_wait_for_it():
    rig = Rig()
    array = rig.submit(array="1-4", throttle=1, walltime="10m")
    control.hold(rig.core, control.Target(array, Indexes.of_numbers([3])), Hold("ann", rig.now))
    assert "ann put 1 task (3) on hold" in rig.why(array).reasons[-1].text
    for parent, command in ("1[3]", "qrls 1-3"), ("1", "qrls 1"):
        said = rig.why(rig.submit(depend=f"afterok:{parent}"))
        assert said.expected_start is None
        assert [each.command for each in said.remedies] == [command]


def test_a_job_behind_one_that_cannot_start_is_pointed_to_it():
    rig, _ = stranded(nodes="n2", walltime="10m")
    rig.submit(depend="afterok:1", walltime="10m")
    said = rig.why(rig.submit(depend="afterok:2"))
    assert said.expected_start is None
    assert [each.command for each in said.remedies] == ["qdeck why 1"]


def test_a_start_time_or_a_dependency_that_runs_into_maintenance_is_expected_after_it():
    rig = Rig()
    reserve(rig, "kernel", 3600, 7200)
    rig.submit(walltime="50m")
    child = rig.submit(depend="afterok:1", walltime="30m")
    delayed = rig.submit(walltime="10m", hold="yes")
    delayed.holds, delayed.request = (), replace(delayed.request, start_after=rig.now + 4000)
    assert rig.why(child).expected_start == rig.why(delayed).expected_start == rig.now + 7200


@pytest.mark.parametrize("asked", [{"throttle": 1}, {"cores": 4}])
def test_a_late_task_is_not_given_the_start_of_the_next_one(asked):
    rig = Rig()
    array = rig.submit(array="1-9", walltime="10m", **asked)
    assert rig.why(array, 2).expected_start == rig.now + 600
    said = rig.why(array, 9)
    assert said.expected_start is None and "after 7 waiting tasks" in said.outlook


def test_an_array_at_its_own_limit_is_not_said_to_have_lacked_room():
    rig = Rig()
    array = rig.submit(array="1-9", throttle=1)
    assert not rig.why(array, overtakers=[rig.submit()]).remarks


def test_a_suspended_array_is_resumed_whole():
    rig = Rig()
    array = rig.submit(array="1-2")
    control.send_signal(rig.core, control.Target(array), signal.SIGSTOP, "ann", rig.now)
    said = explain_progress(rig.core, array, [*rig.core.runs[1].values()], True, rig.now)
    assert said.reasons[0].text.endswith("qsig -s resume 1")
    assert "are running" not in said.reasons[1].text


def test_suspended_tasks_are_not_counted_as_running():
    rig = Rig([(4, 8)])
    array = rig.submit(array="1-9")
    control.send_signal(rig.core, control.Target(array), signal.SIGSTOP, "ann", rig.now)
    assert "and 4 suspended;" in rig.why(array).summary


def test_a_parent_that_is_out_of_contact_is_not_said_to_end_on_time():
    rig = Rig([(4, 8)] * 2)
    rig.submit(nodes="n2", walltime="10m")
    membership.lose_contact(rig.core, rig.node("n2"), rig.now)
    said = rig.why(rig.submit(depend="afterok:1"))
    assert said.reasons[0].text.endswith("is out of contact on n2.")
    assert said.expected_start is None


@pytest.mark.parametrize("request_", [{"mem": "6gb"}, {"start_after": "2099-01-01T00:00"}])
def test_a_remedy_for_one_task_says_that_it_alters_the_array(request_):
    rig = Rig()
    rig.submit(mem="5gb")
    (remedy,) = rig.why(rig.submit(array="1-3", **request_), 2).remedies
    assert remedy.text.endswith(" (this alters the whole array).")
