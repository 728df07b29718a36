import gzip
import random

import pytest
from msgspec.structs import replace

from qdeck_daemon.core.planner import BACKFILL_DEPTH
from qdeck_daemon.replay.__main__ import carry_out
from qdeck_daemon.replay.driver import replay
from qdeck_protocol.policy import PastJob
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.replaying import ReplayOrder
from tests.support.core import site_of

LOG = """; MaxProcs: 4
1 0 -1 100 3 -1 -1 -1 200 -1 1 7
2 10 -1 900 4 -1 -1 4 100 -1 1 7
3 20 -1 5 1 -1 -1 1 50 -1 1 8
4 20 -1 5 9 -1 -1 9 50 -1 1 8
5 20 -1 -1 1 -1 -1 1 50 -1 1 8
"""


def replayed(tmp_path, data, **options):
    (tmp_path / "log").write_bytes(data)
    return carry_out(ReplayOrder(str(tmp_path / "log"), **options), print)


def random_jobs(seed):
    rng, jobs, now = random.Random(seed), [], 0
    for number in range(150):
        now, walltime = now + rng.choice([0, 60, 3000]), rng.choice([600, 3600, 36000])
        seconds, cores = rng.randint(1, walltime), rng.choice([1, 1, 2, 5, 8])
        jobs.append(PastJob(number, now, seconds, cores, walltime, rng.choice("abc")))
    return jobs


def easy(jobs, size):
    """EASY backfill as the textbook has it."""
    starts, waiting, running, coming = {}, [], [], list(jobs)
    while coming or running:
        now = min([j.submitted for j in coming[:1]] + [starts[j] + j.seconds for j in running])
        running = [job for job in running if starts[job] + job.seconds > now]
        while coming and coming[0].submitted <= now:
            waiting.append(coming.pop(0))
        shadow = spare = None
        for job in list(waiting):
            free = size - sum(other.cores for other in running)
            outlasts = shadow is not None and now + job.walltime > shadow
            if job.cores <= free and not (outlasts and job.cores > spare):
                spare = spare - job.cores if outlasts else spare
                starts[job] = now
                running.append(job)
                waiting.remove(job)
            elif shadow is None:
                ends = [(starts[other] + other.walltime, other.cores) for other in running]
                room = {at: free + sum(c for end, c in ends if end <= at) for at, _ in ends}
                shadow = min(at for at in room if room[at] >= job.cores)
                spare = room[shadow] - job.cores
    return [starts[job] for job in jobs]


@pytest.mark.parametrize(
    "data",
    [LOG.encode(), gzip.compress(LOG.encode()), ("\ufeff" + LOG.replace("\n", " \r\n")).encode()],
    ids=["plain", "gzip", "windows"],
)
def test_a_small_log(tmp_path, data):
    result = replayed(tmp_path, data)
    assert result.starts == {"1": 0, "2": 100, "3": 20}
    assert result.left_out == {"wider than the cluster": 1, "with no run time or no cores": 1}
    own = result.measures
    assert (own.slowdown, own.longest_wait, own.wide_wait) == (pytest.approx(1.3), 90, 90)
    assert own.utilisation == (300 + 400 + 5) / 800


def test_other_nodes_and_settings_change_the_starts(tmp_path):
    assert replayed(tmp_path, LOG.encode(), nodes=2, cores=4).starts["2"] == 10
    (tmp_path / "try.toml").write_text('[users."*"]\nlimit = { cores = 3 }')
    result = replayed(tmp_path, LOG.encode(), settings=str(tmp_path / "try.toml"))
    assert result.left_out["that these settings never let start"] == 1


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no job"),
        (b";\n1 2 3\n", "line 2"),
        (b"nan " * 12, "line 1"),
        (b"\x1f\x8b\x08", "cannot be read"),
    ],
)
def test_a_bad_log_is_refused(tmp_path, data, words):
    with pytest.raises(Refusal, match=words):
        replayed(tmp_path, data)


def test_fifo_is_exactly_easy_backfill():
    for jobs in map(random_jobs, range(15)):
        assert replay(jobs, {"n1": 8}, site_of('policy = "fifo"', True)) == easy(jobs, 8)


def test_no_start_depends_on_a_run_time_that_is_not_known_yet():
    for jobs in map(random_jobs, range(10)):
        site = site_of("", shared=True)
        starts = replay(jobs, {"n1": 4, "n2": 4}, site)
        moment = sorted(starts)[75]
        longer = [
            replace(job, seconds=job.walltime) if start + job.seconds > moment else job
            for job, start in zip(jobs, starts, strict=True)
        ]
        again = replay(longer, {"n1": 4, "n2": 4}, site)
        assert [s if s <= moment else None for s in again] == [
            s if s <= moment else None for s in starts
        ]


def test_jobs_that_the_server_would_refuse_hold_nobody_up():
    wide = [PastJob(n, 0, 10, 2, 100 + n, "ann") for n in range(BACKFILL_DEPTH)]
    jobs = [*wide, PastJob(0, 5000, 10, 1, 90000, "ann")]
    site = site_of('policy = "fifo"\n[users."*"]\nlimit = { cores = 1 }', True)
    assert replay(jobs, {"n1": 4}, site) == [None] * len(wide) + [5000]


def test_a_job_over_its_queues_maximum_never_starts():
    jobs = [PastJob(1, 0, 10, 1, 7200, "ann"), PastJob(2, 0, 10, 1, 60, "ann")]
    site = site_of('[queues.batch]\nmax = { walltime = "1h" }', True)
    assert replay(jobs, {"n1": 4}, site) == [None, 0]


def test_limits_on_memory_and_preemption_are_ignored():
    queues = "[queues.batch]\npriority = 1\n[queues.low]\n"
    limit = '[users."*"]\nlimit = { mem = "1gb" }\n'
    jobs = [
        PastJob(1, 0, 900, 3, 900, "ann", "low"),
        PastJob(2, 1, 10, 4, 60, "bob", "batch"),
        PastJob(3, 2, 10, 1, 60, "cy", "batch"),
    ]
    for settings in queues, queues + limit, queues + "preemptible = true":
        assert replay(jobs, {"n1": 4}, site_of(settings, True)) == [0, 900, 2]
