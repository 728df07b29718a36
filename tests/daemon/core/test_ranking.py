"""Whose turn it is: short jobs first, fair share, the promise, and what moved a start."""

from qdeck_daemon.core import membership
from qdeck_daemon.server.restoring import restore
from qdeck_daemon.server.store import Store
from qdeck_protocol.units import DAY, HOUR, MINUTE
from tests.support.core import Rig, check_invariants, settings_of, site_of


def start_order(rig, steps, seconds=1):
    """End the running job of a one-core cluster again and again."""
    started = []
    for _ in range(steps):
        ((number, runs),) = rig.core.runs.items()
        rig.now += seconds
        rig.finish(rig.jobs[number], next(iter(runs)))
        started += [rig.jobs[number] for number in rig.core.runs]
    return started


def test_a_short_job_goes_first_and_why_names_the_parts():
    rig = Rig([(1, 8)])
    rig.submit("cy")
    long, short = rig.submit(walltime=4 * HOUR), rig.submit("bob", walltime=10 * MINUTE)
    remark = next(each for each in rig.why(long).remarks if "place in line" in each)
    assert "about 4 hours, going by its walltime) sets it 1 day 3 hours back" in remark
    assert start_order(rig, 1) == [short]
    assert "expected to run for less time" in rig.why(long, overtakers=[short]).remarks[-1]


def test_fifo_keeps_the_order_of_submission():
    rig = Rig([(1, 8)], 'policy = "fifo"', shared=True)
    jobs = [rig.submit(walltime=walltime) for walltime in (HOUR, DAY, MINUTE)]
    jobs.append(rig.submit("bob", walltime=MINUTE))
    assert start_order(rig, 3) == jobs[1:]


def test_past_run_times_beat_a_generous_walltime():
    rig = Rig([(1, 8)], "fair_share = false", shared=True)
    rig.submit("bob", walltime=DAY)
    honest, generous = rig.submit(walltime=HOUR), rig.submit("bob", walltime=DAY)
    assert start_order(rig, 2, MINUTE) == [generous, honest]


def test_one_persons_flood_does_not_hold_up_anothers_first_job():
    rig = Rig([(1, 8)], shared=True)
    flood = [rig.submit() for _ in range(1000)]
    assert start_order(rig, 30, HOUR) == flood[1:31]
    newcomer = rig.submit("bob")
    assert "fair share sets it 7 days 18 hours back (ann has 100% of the cores now" in str(
        rig.why(flood[40])
    )
    assert start_order(rig, 1) == [newcomer]


def test_two_arrays_split_the_cores_by_their_owners_shares():
    rig = Rig([], "[users.bob]\nshare = 3", shared=True)
    arrays = rig.submit(array="1-100"), rig.submit("bob", array="1-100")
    rig.join("n1", 8, 2**33)
    assert [array.running for array in arrays] == [2, 6]


def test_an_account_is_charged_for_all_its_users():
    rig = Rig([(1, 8)], shared=True)
    rig.submit(account="grant")
    colleague, other = rig.submit("bob", account="grant"), rig.submit("cy")
    assert start_order(rig, 2, HOUR) == [other, colleague]


def test_use_fades_and_outlives_the_server(tmp_path):
    rig, store = Rig([(1, 8)], 'half_life = "1h"', shared=True), Store(str(tmp_path / "store"))
    for owner in "ann", "bob":
        job = rig.submit(owner)
        rig.now += HOUR
        rig.finish(job)
    store.write(rig.core.take_effects())
    store.commit()
    tabs = restore(rig.core.site, store).ledger.tabs
    store.close()
    assert [tabs["user", name].recent_at(rig.now, HOUR) for name in ("ann", "bob")] == [0.25, 0.5]


def test_in_a_shared_cluster_a_priority_is_only_a_head_start():
    rig = Rig([(1, 8)], "fair_share = false", shared=True)
    rig.submit("cy")
    old = rig.submit()
    rig.now += 2 * HOUR
    plain, pushy = rig.submit(), rig.submit("bob", priority=60)
    assert start_order(rig, 3) == [old, pushy, plain]


def test_a_whole_node_job_among_small_ones_is_promised_a_start_and_gets_it():
    rig = Rig([(32, 64)], shared=True)
    small = []
    for _ in range(32):
        rig.now += MINUTE
        small.append(rig.submit("bob", walltime=HOUR))
    wide, promised = rig.submit(nodes="1:ppn=32", walltime=30 * DAY, priority=-1024), None
    while not wide.running:
        small.append(rig.submit("cy" if len(small) % 2 else "bob", walltime=HOUR))
        first = min((job for job in small if job.running), key=lambda job: job.started)
        rig.now = first.started + HOUR
        rig.finish(first)
        small.remove(first)
        if wide.promised and not promised:
            promised = rig.why(wide)
            urgent = rig.submit("dee", walltime=2 * HOUR, priority=1023)
    assert "This is a promise" in promised.outlook
    assert "n1 has only 1 free core, until jobs" in promised.reasons[0].text
    assert wide.started == promised.expected_start <= wide.submitted + 3 * DAY + 2 * HOUR
    assert not urgent.running
    assert any("promised a start" in text for text in rig.history(wide))


def test_history_says_what_moved_a_start():
    rig = Rig([(4, 8), (4, 8)], "[queues.urgent]\npriority = 9")
    near, _ = rig.submit(cores=3, walltime=HOUR), rig.submit(cores=4, walltime=9 * HOUR)
    wide = rig.submit(cores=4, walltime=HOUR)
    assert "unless a job that ranks higher" in rig.why(wide).outlook
    rig.alter(near, settings_of({"walltime": 2 * HOUR}))
    rig.submit(walltime=3 * HOUR, queue="urgent")
    membership.drain(rig.core, rig.node("n1"), "root", "", "", rig.now)
    rig.schedule()
    rig.submit(cores=4, queue="urgent")
    assert [text.rpartition(": ")[2] for text in rig.history(wide)] == [
        "the walltime of job 1 was raised.",
        "job 4 started ahead of it, because its queue ranks higher.",
        "n1 went out of service.",
        "job 5 went ahead of it, because its queue ranks higher.",
    ]


def test_new_settings_reorder_the_line_and_reach_the_nodes():
    rig = Rig([(1, 8)], "[queues.other]\n[queues.gone]")
    rig.submit()
    early, late, orphan = rig.submit(), rig.submit(queue="other"), rig.submit(queue="gone")
    settings = '[queues.other]\npriority = 1\n[nodes.n1]\nfeatures = ["new"]\ngpus = 2'
    rig.core.reconfigure(site_of(settings), rig.now)
    rig.schedule()
    check_invariants(rig.core, rig.now)
    assert (rig.node("n1").features, rig.node("n1").gpus) == ({"new"}, 2)
    assert rig.why(orphan).reasons[0].code == "queue_gone"
    assert start_order(rig, 2) == [late, early]


def test_a_flood_of_long_standing_takes_the_promise_only_once():
    rig = Rig([(1, 8)], shared=True)
    flood = rig.submit(array="1-10000")
    rig.now += 30 * DAY
    newcomer = rig.submit("bob")
    assert start_order(rig, 2) == [flood, newcomer]
