"""When a waiting job will start."""

from dataclasses import dataclass
from enum import Enum, auto
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf

from msgspec.structs import replace

from qdeck_daemon.core.backlog import Backlog
from qdeck_daemon.core.fitting import shape_of
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.nodes import Node
from qdeck_daemon.core.planner import Planner
from qdeck_daemon.core.reservation import reserve
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_protocol.runs import RunKey

# Playing the schedule forward is given up beyond these, to keep an answer within milliseconds.
_MOST_BOOKINGS = 1500
_MOST_NODES = 300
_MOST_JOBS = 150
_MOST_STEPS = 600


class Basis(Enum):
    RESERVED = auto()  # Room is kept for it; only a higher-ranked job can delay it.
    WALLTIMES = auto()  # The schedule played forward.
    LIKE_JOBS = auto()  # The same, with run times of ended jobs standing in for walltimes.
    VOLUME = auto()  # The work ahead of it divided by the cores.


@dataclass(slots=True)
class Forecast:
    start: float  # Infinite if it depends on jobs whose end cannot be told.
    basis: Basis


def expected_seconds(core: Scheduler, job: Job) -> float:
    typical = job.request.demand.walltime or core.run_times.typical(job.owner, job.request.name)
    return inf if typical is None else typical


def expected_end(core: Scheduler, key: RunKey, now: float) -> float:
    run = core.runs[key.number][key.task]
    end = run.started + (run.walltime or expected_seconds(core, core.jobs[key.number]))
    # A job that has outlived those like it gives no hint of when it will end.
    return max(end, now) if run.walltime or end > now else inf


def forecast(core: Scheduler, job: Job, now: float) -> Forecast:
    """For a job that fits the nodes in service, as if it were in line now."""
    first = core.survey(now).first_blocked
    earliest = reserve(core.pool, shape_of(job.request.demand), now).start
    if earliest != inf and (not first or job.rank <= first.rank):
        return Forecast(earliest, Basis.RESERVED)
    return _play_forward(core, job, now) or _by_volume(core, job, earliest, now)


def _play_forward(core: Scheduler, subject: Job, now: float) -> Forecast | None:
    """Run the real planner on a copy of the cluster and the head of the backlog."""
    nodes = core.pool.nodes.values()
    if len(nodes) > _MOST_NODES or sum(len(node.bookings) for node in nodes) > _MOST_BOOKINGS:
        return None
    jobs, walk = {subject.number: _twin(subject)}, core.backlog.walk()
    for line, job in walk:
        if len(jobs) > _MOST_JOBS:
            if job.rank < subject.rank:
                return None
            break
        jobs.setdefault(job.number, _twin(job))
        walk.go_on(line)
    pool, backlog, tiebreak = core.pool.scratch_copy(), Backlog(), count()
    nodes_of: dict[RunKey, list[Node]] = {}
    for node in pool.nodes.values():
        for key in node.bookings:
            nodes_of.setdefault(key, []).append(node)
    ends = [(expected_end(core, key, now), next(tiebreak), key) for key in nodes_of]
    heapify(ends)
    for job in jobs.values():
        backlog.file(job, None)
    basis, steps = Basis.WALLTIMES, 0
    while steps < _MOST_STEPS:
        planner = Planner(pool, backlog, now)
        starts = planner.start_jobs()
        steps += 1 + len(starts) + len(planner.blocks) // 4
        for start in starts:
            if start.job.number == subject.number:
                return Forecast(now, basis)
            backlog.file(start.job, None)
            nodes_of[start.key] = [node for node, _, _ in start.placement]
            heappush(ends, (now + expected_seconds(core, start.job), next(tiebreak), start.key))
        if not ends or ends[0][0] == inf:
            return Forecast(inf, basis)
        now = ends[0][0]
        while ends and ends[0][0] <= now:
            key = heappop(ends)[2]
            for node in nodes_of.pop(key):
                if pool.release(node, key).end == inf:
                    basis = Basis.LIKE_JOBS
            if key.number in jobs:
                jobs[key.number].running -= 1
    return None


def _twin(job: Job) -> Job:
    return replace(
        job, ready=job.ready or job.set_aside or job.awaiting, attempts=dict(job.attempts)
    )


def _by_volume(core: Scheduler, job: Job, earliest: float, now: float) -> Forecast:
    ahead = sum(
        tasks * line.shape.cores * expected_seconds(core, line.jobs[0])
        for line in core.backlog.lines.values()
        if line.head < job.rank and not line.obstacle(core.pool)
        if (tasks := line.tasks_before(job.rank))
    )
    if earliest == inf:
        placement = reserve(core.pool, shape_of(job.request.demand), now).placement
        blockers = [b for node, cores, memory in placement for b in node.in_the_way(cores, memory)]
        earliest = max((expected_end(core, b.key, now) for b in blockers), default=now)
    cores = sum(node.facts.cores for node in core.pool.nodes.values() if node.takes_jobs)
    return Forecast(earliest + ahead / cores, Basis.VOLUME)
