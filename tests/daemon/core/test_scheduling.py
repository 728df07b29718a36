import pytest

from qdeck_daemon.core import control, membership
from qdeck_daemon.core.control import Target
from qdeck_protocol.cluster import Load
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import Hold, State
from qdeck_protocol.reasons import End
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.units import GIB, HOUR
from tests.support.core import ADMIN, Rig


def test_small_jobs_are_packed_so_that_whole_nodes_stay_free():
    rig = Rig([(4, 8), (2, 8), (4, 8)])
    jobs = [rig.submit(nodes="n3:ppn=2"), rig.submit(), rig.submit(), rig.submit()]
    assert [rig.hosts(job) for job in jobs] == [["n3"], ["n3"], ["n3"], ["n2"]]


def test_parts_find_the_one_assignment_that_works():
    rig = Rig([(2, 8), (4, 8)], '[nodes.n1]\nfeatures = ["fast"]')
    assert rig.hosts(rig.submit(nodes="1:ppn=1+1:ppn=2:fast")) == ["n2", "n1"]


def test_loose_cores_stay_in_their_groups():
    rig = Rig([(5, 8), (5, 8)])
    with pytest.raises(Refusal, match="at most 6"):
        rig.submit(procs="9/3")
    job = rig.submit(procs="8/4")
    assert [len(share.slots) for share in rig.core.runs[job.number][None].shares] == [4, 4]


def test_only_jobs_that_end_in_time_backfill():
    rig = Rig()
    running = rig.submit(cores=2, walltime=HOUR)
    wide = rig.submit(cores=4)
    long, endless, short = rig.submit(walltime=2 * HOUR), rig.submit(), rig.submit(walltime=HOUR)
    assert (long.running, endless.running, short.running) == (0, 0, 1)
    assert "a walltime would help" in rig.why(endless).reasons[0].text
    rig.finish(running)
    rig.finish(short)
    assert wide.running


def test_in_a_personal_cluster_a_quick_run_lets_no_longer_job_jump_the_line():
    rig = Rig()
    rig.submit(cores=2, walltime=HOUR)
    rig.submit(cores=4, walltime=HOUR)
    quick = rig.submit(walltime=600)
    rig.now += 1
    rig.finish(quick)
    assert not rig.submit(walltime=2 * HOUR).running
    assert not rig.submit().running


def test_a_wide_job_is_not_starved_by_jobs_without_walltimes():
    rig = Rig([(8, 8)])
    small = [rig.submit() for _ in range(8)]
    wide = rig.submit(cores=4)
    later = [rig.submit() for _ in range(8)]
    for job in small[:4]:
        rig.finish(job)
    assert wide.running
    assert not any(job.running for job in later)


def test_a_job_that_needs_a_down_node_holds_nobody_up():
    rig = Rig([(8, 8), (4, 8)])
    membership.lose_contact(rig.core, rig.node("n1"), rig.now)
    big, small = rig.submit(cores=8), rig.submit(cores=4)
    assert small.running
    assert "n1 has been down" in rig.why(big).reasons[0].text
    rig.join("n1", 8, 8 * GIB)
    assert big.running


def test_the_explanation_of_a_wait_for_memory():
    rig = Rig([(8, 8)])
    rig.submit(cores=4, mem="5000mb", walltime=HOUR)
    said = rig.why(rig.submit(name="align", mem="6gb"))
    assert said.summary == "Job 2 (align) is waiting for memory."
    assert said.reasons[0].text.startswith(
        "It needs 6 GiB on one node. n1 has 4 free cores but only 3.1 GiB free, until job 1 ends"
    )
    assert said.expected_start == rig.now + HOUR
    assert said.remedies[0].command == "qalter -l mem=3gb 2"


def test_without_walltimes_the_estimate_comes_from_like_jobs():
    rig = Rig([(1, 8)])
    earlier = rig.submit(name="fit1")
    rig.submit(name="fit2")
    last = rig.submit()
    assert rig.why(last).expected_start is None
    rig.now += 600
    rig.finish(earlier)
    assert rig.why(last).expected_start == rig.now + 600
    assert "like them" in rig.why(last).outlook


def test_a_long_chain_fails_without_recursion_and_names_its_root():
    rig = Rig()
    root = last = rig.submit(hold="y")
    for _ in range(3000):
        last = rig.submit(depend=f"afterok:{last.number}")
    said = rig.why(last)
    assert "3,000 steps to job 1" in said.reasons[1].text
    assert said.remedies[-1].command == "qrls 1"
    control.cancel(rig.core, Target(root), "ann", "", rig.now)
    rig.schedule()
    assert last.ending.cause is End.DEPENDENCY_FAILED


def test_tasks_follow_their_own_task_of_another_array():
    rig = Rig()
    first = rig.submit(array="1-4")
    second = rig.submit(array="1-4:2", depend=f"aftertask:{first.number}")
    rig.finish(first, 1)
    rig.finish(first, 3)
    assert not second.running
    rig.finish(first, 4, End.EXIT_CODE)
    assert rig.running_tasks(second) == [3]


def test_a_job_waits_for_those_that_name_it():
    rig = Rig()
    later = rig.submit(depend="on:1")
    assert "1 more job to be submitted" in rig.why(later).reasons[0].text
    earlier = rig.submit(depend=f"beforeok:{later.number}")
    assert not later.running
    rig.finish(earlier)
    assert later.running


def test_releasing_one_task_leaves_the_others_held():
    rig = Rig()
    array = rig.submit(array="1-3", hold="y")
    control.release(rig.core, Target(array, Indexes.of_numbers([2])), ADMIN, rig.now)
    rig.schedule()
    assert rig.running_tasks(array) == [2]
    rig.finish(array, 2)
    assert array.state is State.HELD


def test_an_owner_cannot_lift_an_administrators_hold():
    rig = Rig()
    job = rig.submit(hold="y")
    control.hold(rig.core, Target(job), Hold("root", rig.now, administrative=True))
    with pytest.raises(Refusal, match="administrator"):
        control.release(rig.core, Target(job), control.Actor("ann", False), rig.now)


def test_exit_codes_can_requeue_or_hold():
    rig = Rig()
    job = rig.submit(requeue_on=99, hold_on=100)
    rig.finish(job, cause=End.EXIT_CODE, exit_code=99)
    assert rig.core.runs[job.number][None].key.attempt == 2
    rig.finish(job, cause=End.EXIT_CODE, exit_code=100)
    assert job.state is State.HELD


def test_a_node_is_set_aside_only_for_jobs_that_start_elsewhere():
    rig = Rig([(1, 8), (1, 8)])
    hopeless = rig.submit()
    for _ in range(2):
        rig.finish(hopeless, cause=End.NODE_FAULT, note="no such user")
    assert "no node could start it" in hopeless.holds[0].note
    for _ in range(3):
        assert not rig.node("n1").facts.drained_by
        job = rig.submit()
        rig.finish(job, cause=End.NODE_FAULT, note="disk full")
        assert rig.hosts(job) == ["n2"]
        rig.finish(job)
    assert "disk full" in rig.node("n1").facts.note


def test_a_drained_nodes_note_tells_that_its_command_failed():
    rig = Rig()
    membership.drain(rig.core, rig.node("n1"), "root", "", "reboot", rig.now)
    for _ in range(2):
        membership.take_load(rig.core, rig.node("n1"), Load(command_outcome="exit code 3"), rig.now)
    assert rig.node("n1").facts.note == "ran: reboot; it failed: exit code 3"


def test_a_node_that_returns_clears_what_was_written_off_before_it_works():
    rig = Rig([(1, 8)])
    job = rig.submit()
    first = rig.core.runs[job.number][None].key
    membership.lose_contact(rig.core, rig.node("n1"), rig.now)
    assert job.running
    membership.declare_dead(rig.core, rig.node("n1"), "root", rig.now)
    rig.join("n1", 1, 8 * GIB, runs=[first])
    assert not job.running
    _, kill = rig.core.effects.orders[-1]
    membership.report_end(rig.core, rig.node("n1"), first, kill.ending, None, rig.now)
    rig.schedule()
    assert rig.core.runs[job.number][None].key.attempt == 2


def test_a_second_attempt_waits_for_a_silent_node_of_the_first():
    rig = Rig([(1, 8)] * 3)
    job = rig.submit(nodes=2)
    run = rig.core.runs[job.number][None]
    membership.lose_contact(rig.core, rig.node("n2"), rig.now)
    control.requeue(rig.core, Target(job), "root", "", rig.now)
    membership.report_end(rig.core, rig.node("n1"), run.key, run.stopping, run.usage, rig.now)
    rig.schedule()
    assert rig.core.runs[job.number][None] is run
    membership.declare_dead(rig.core, rig.node("n2"), "root", rig.now)
    rig.schedule()
    assert rig.hosts(job) == ["n1", "n3"]


def test_resuming_a_node_releases_the_jobs_that_it_failed_to_start():
    rig = Rig([(1, 8)])
    job = rig.submit()
    rig.finish(job, cause=End.NODE_FAULT, note="the prologue failed")
    assert job.state is State.HELD
    membership.resume(rig.core, rig.node("n1"), rig.now)
    rig.schedule()
    assert job.running


def test_a_wait_for_several_nodes_names_the_one_that_comes_free_last():
    rig = Rig([(1, 8)] * 4)
    for hours in 1, 2, 3, 4:
        rig.submit(walltime=hours * HOUR)
    assert "n3 has no free core, until job 3 ends" in rig.why(rig.submit(nodes=3)).reasons[0].text


def test_a_walltime_with_a_bare_fraction_is_refused():
    with pytest.raises(Refusal, match="Did you mean 01:30:00"):
        Rig().submit(walltime="1.30")
