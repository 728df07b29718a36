"""GPUs, whole nodes, limits, stops, reservations and preemption, each with its reason."""

import pytest

from qdeck_daemon.core import governing
from qdeck_daemon.core.forecast import gaps
from qdeck_protocol.calls import Gap, QueueVerb
from qdeck_protocol.jobs import Hold
from qdeck_protocol.policy import Reserved
from qdeck_protocol.reasons import End
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.units import DAY, GIB, HOUR
from tests.support.core import Rig

GPUS = "[nodes.n1]\ngpus = 2"
PREEMPTION = "[queues.spare]\npriority = -1\npreemptible = true"


def share_of(rig, job):
    return rig.core.runs[job.number][None].shares[0]


def reserve(rig, start, end, nodes=(), users=()):
    wanted = Reserved("", rig.now + start, end and rig.now + end, nodes, users)
    outcome = governing.reserve(rig.core, wanted, rig.now)
    rig.schedule()
    return outcome


def switch(rig, verb, name):
    governing.switch(rig.core, verb, name, Hold("root", rig.now, "disk swap"))
    rig.schedule()


def test_shares_fill_one_gpu_and_other_jobs_keep_off_its_node():
    rig = Rig([(8, 8), (8, 8)], GPUS)
    plain = rig.submit()
    jobs = rig.submit(gpus=0.5), rig.submit(nodes="1:gpus=1"), rig.submit(gpus=0.25)
    assert (share_of(rig, plain).node, share_of(rig, plain).gpus) == ("n2", ())
    assert [share_of(rig, job).gpus for job in jobs] == [(0,), (1,), (0,)]
    said = rig.why(rig.submit(gpus=0.5))
    assert "n1 has only 0.25 of a GPU free, until job 2 ends" in said.reasons[0].text
    assert said.remedies[0].command == "qalter -l gpus=0.25 5"


@pytest.mark.parametrize(
    ("settings", "asked", "words"),
    [
        ("", {"gpus": 1}, "1 core and 1 GPU on one node, but no node has any GPUs"),
        (GPUS, {"nodes": "1:gpus=3"}, "no node has more than 2 GPUs.\nIt would fit with 2 GPUs"),
        (GPUS, {"gpus": 1, "hosts": "!n1"}, "matching !n1, but no such node has any GPUs"),
        ("", {"nodes": "n1", "hosts": "n2"}, "It would fit on any node of its choice:"),
        (GPUS, {"gpus": 1.5}, "a share of one such as 0.5"),
        (
            "[users.ann]\nlimit = { cores = 2 }",
            {"cores": 3},
            "this job alone needs 3 cores.\nIt would fit with 2",
        ),
        ('[queues.a]\nnodes = ["n2"]', {"queue": "a", "cores": 4}, "It would fit in queue batch"),
        (
            '[queues.a]\nusers = ["@lab"]',
            {"queue": "a"},
            "only for @lab, and ann is not among them. Use batch.",
        ),
        ('[accounts.x]\nusers = ["bob"]', {"account": "x"}, "The account x is only for bob"),
    ],
)
def test_what_could_never_start_is_refused_with_a_fix(settings, asked, words):
    with pytest.raises(Refusal) as refused:
        Rig([(4, 8), (2, 8)], settings).submit(**asked)
    assert words in refused.value.text


def test_a_whole_node_job_waits_for_an_empty_node_and_keeps_it():
    rig = Rig()
    first, whole = rig.submit(), rig.submit(exclusive="y")
    assert (
        "It needs every core on one node. n1 has only 3 free cores"
        in rig.why(whole).reasons[0].text
    )
    assert rig.why(whole).remedies[0].command == "qalter -l exclusive=false 2"
    rig.finish(first)
    assert len(share_of(rig, whole).slots) == 4
    assert not rig.submit().running


def test_a_shared_cluster_books_a_share_of_memory_for_a_job_that_asks_for_none():
    rig = Rig([(4, 8)], shared=True)
    assert share_of(rig, rig.submit(cores=2)).memory == 4 * GIB
    rig.submit(mem="3gb")
    said = rig.why(rig.submit())
    assert "its cores' share of the memory, 2 GiB," in said.reasons[0].text
    assert said.remedies[0].command == "qalter -l mem=1gb 3"


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('[users."*"]\nlimit = { jobs = 1 }', "User bob may have 1 job running at once"),
        ("[groups.lab]\nlimit = { cores = 3 }", "Group lab may have 3 cores in use at once"),
        ('[accounts.x]\nlimit = { mem = "3gb" }', "Account x may have 3 GiB in use at once"),
        ("[queues.batch]\nlimit = { gpus = 1 }", "Queue batch may have 1 GPU in use at once"),
    ],
)
def test_a_job_over_a_limit_waits_and_holds_nobody_else_up(table, words):
    rig = Rig([(8, 8)], f"{GPUS}\n{table}")
    first, second = (
        rig.submit("bob", cores=2, mem="2gb", gpus=1, account="x", walltime=HOUR) for _ in "12"
    )
    said = rig.why(second)
    assert said.reasons[0].text.startswith(words)
    assert (said.reasons[0].jobs, said.expected_start) == (["1"], rig.now + HOUR)
    other = rig.submit(cores=6)
    assert other.running
    rig.finish(first)
    assert second.running


def test_small_jobs_cannot_keep_a_limit_full_for_ever():
    rig = Rig([(8, 8)], "[groups.lab]\nlimit = { cores = 4 }")
    first, wide = rig.submit("bob"), rig.submit("cy", cores=4)
    rig.now += 4 * DAY
    late = rig.submit("bob")
    assert "Room for 4 cores is kept for job 2" in rig.why(late).reasons[0].text
    rig.finish(first)
    assert wide.running


@pytest.mark.parametrize(("node_cores", "is_kept"), [(4, True), (8, False)])
def test_a_limit_keeps_what_a_whole_node_job_will_book_if_it_can_hold_that(node_cores, is_kept):
    rig = Rig([(node_cores, 8), (4, 8)], "[groups.lab]\nlimit = { cores = 4 }")
    first = rig.submit("dee", nodes=f"n1:ppn={node_cores}", walltime="100")
    rig.submit("dee", walltime="1000")
    whole, late = rig.submit("cy", exclusive="yes"), rig.submit("bob", walltime="500")
    assert bool(late.running) != is_kept
    rig.finish(first)
    assert bool(whole.running) == is_kept


@pytest.mark.parametrize("cores", [(8, 16, 16), (16, 8, 16)])
def test_small_jobs_cannot_keep_a_whole_node_job_over_a_limit(cores):
    rig = Rig([(each, 8) for each in cores], "[groups.lab]\nlimit = { cores = 8 }")
    first, whole = rig.submit("bob", nodes="n3"), rig.submit("cy", exclusive="yes")
    rig.now += 4 * DAY
    assert not rig.submit("bob", nodes="n3").running
    rig.finish(first)
    assert whole.running


def test_only_so_many_jobs_may_wait_and_an_array_is_one():
    rig = Rig([], '[users."*"]\nlimit = { queued = 2 }')
    rig.submit(array="1-1000"), rig.submit(), rig.submit("bob")
    with pytest.raises(Refusal, match="ann already has 2 waiting jobs"):
        rig.submit()


def test_queues_and_nodes_can_be_tied_either_way():
    rig = Rig([(1, 8)] * 2, '[queues.a]\nnodes = ["n2"]\n[nodes.n2]\nqueues = ["a"]')
    assert rig.hosts(rig.submit(queue="a")) == ["n2"]
    assert rig.why(rig.submit(queue="a")).nodes[0].text == "not for queue a"
    assert rig.hosts(rig.submit()) == ["n1"]


def test_a_stopped_queue_and_a_paused_cluster_start_nothing():
    rig = Rig(toml="[queues.other]")
    switch(rig, QueueVerb.STOP, "BATCH")
    job = rig.submit()
    said = rig.why(job)
    assert "Queue batch was stopped by root" in said.reasons[0].text
    assert said.remedies[0].command == "qalter -q other 1"
    switch(rig, QueueVerb.STOP, "")
    switch(rig, QueueVerb.START, "batch")
    assert (rig.why(job).reasons[0].code, *(r.command for r in rig.why(job).remedies)) == (
        "paused",
        "qdeck resume",
    )
    switch(rig, QueueVerb.START, "")
    assert job.running
    switch(rig, QueueVerb.CLOSE, "batch")
    with pytest.raises(Refusal, match=r"closed by root .* \(disk swap\). Use queue other"):
        rig.submit()


def test_a_job_that_would_run_into_maintenance_is_told_what_walltime_starts_now():
    rig = Rig()
    reserve(rig, 5 * DAY, 6 * DAY)
    job = rig.submit(walltime=240 * HOUR)
    said = rig.why(job)
    assert "would still be running when maintenance starts" in said.reasons[0].text
    assert said.remedies[0].command == "qalter -l walltime=119:00:00 1"
    assert rig.core.next_start_time <= said.expected_start == rig.now + 6 * DAY
    assert gaps(rig.core, "ann", rig.now) == [Gap(4, 5 * DAY)]
    rig.now += 6 * DAY
    rig.schedule()
    assert job.running
    assert not rig.core.decrees.reservations


def test_only_the_named_users_enter_a_reservation():
    rig = Rig([(1, 8), (1, 8)])
    rig.submit()
    assert "may still be running there" in reserve(rig, 0, None, ("n1", "n2"), ("@lab",)).text
    outsider = rig.submit(walltime=60)
    assert "kept out by the reservation for @lab on n1 and n2" in rig.why(outsider).reasons[0].text
    assert "has no end yet" in rig.why(outsider).outlook
    assert rig.hosts(rig.submit("bob")) == ["n2"]


def test_gaps_tell_what_a_short_job_could_have():
    rig = Rig([(4, 8), (2, 8)])
    rig.submit(nodes="n1", walltime=HOUR), rig.submit(cores=4)
    assert gaps(rig.core, "ann", rig.now) == [Gap(5, HOUR), Gap(2, None)]


def test_the_youngest_rerunnable_jobs_of_a_marked_queue_make_way():
    rig = Rig(toml=PREEMPTION)
    jobs = []
    for rerun in "yyyn":
        rig.now += 10
        jobs.append(rig.submit(queue="spare", rerun=rerun))
    urgent = rig.submit(cores=2)
    assert [bool(rig.core.runs[j.number][None].stopping) for j in jobs] == [
        False,
        True,
        True,
        False,
    ]
    assert rig.why(urgent).reasons[0].code == "preempting"
    for job in jobs[1:3]:
        rig.finish(job, cause=End.REQUEUED)
    assert urgent.running
    rig.finish(urgent)
    assert all(job.running for job in jobs)


def test_nothing_is_stopped_unless_that_lets_the_job_start():
    rig = Rig(toml=PREEMPTION)
    rig.submit(), rig.submit(queue="spare"), rig.submit(cores=4)
    assert not rig.core.effects.orders


def test_an_administrator_starts_a_job_past_limits_but_not_past_full_nodes():
    rig = Rig([(2, 8)], '[users."*"]\nlimit = { jobs = 1 }')
    jobs = [rig.submit() for _ in range(3)]
    governing.start_now(rig.core, jobs[2], "root", rig.now)
    assert [job.running for job in jobs] == [1, 0, 1]
    with pytest.raises(Refusal, match="no room"):
        governing.start_now(rig.core, jobs[1], "root", rig.now)
