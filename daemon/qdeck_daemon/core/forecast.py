"""When a waiting job will start, and what room a new one could have."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf
from operator import attrgetter

from msgspec.structs import replace

from qdeck_daemon.core.backlog import Backlog, Line
from qdeck_daemon.core.decrees import end_of
from qdeck_daemon.core.fitting import NOT_OPEN, Kept, fits_when_empty, obstacle, room_now
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.nodes import Node
from qdeck_daemon.core.planner import BACKFILL_DEPTH, Planner, charge_of, least_charge
from qdeck_daemon.core.ranking import FOREMOST, LAST, Rank
from qdeck_daemon.core.reservation import Reservation
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.shortage import Block
from qdeck_protocol.calls import Gap
from qdeck_protocol.reasons import Wait
from qdeck_protocol.request import Demand, Request
from qdeck_protocol.runs import RunKey

# Playing the schedule forward is given up beyond these, to keep an answer within milliseconds.
_MOST_BOOKINGS = 1500
_MOST_NODES = 300
_MOST_JOBS = 150
_MOST_STEPS = 600
_LINES_SAMPLED = 600


class Basis(Enum):
    PROMISED = auto()  # Room is kept for it, and no job can delay it.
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
    if run.stopping:
        return now
    end = run.started + (run.walltime or expected_seconds(core, core.jobs[key.number]))
    # A job that has outlived those like it gives no hint of when it will end.
    return max(end, now) if run.walltime or end > now else inf


def forecast(core: Scheduler, job: Job, block: Block, now: float) -> Forecast:
    """For a job that fits the nodes in service, as if it were in line now."""
    survey, line = core.survey(now), core.backlog.line_for(job.owner, job.request)
    rank, room = survey.rank(line, job), survey.reserve(line)
    is_first = not survey.first_blocked or rank <= survey.first_rank
    if room and room.start != inf and is_first and not block.excess:
        tabs = core.ledger.of(line.lane.payer)
        if not tabs.excess(charge_of(room.placement)):
            return Forecast(room.start, Basis.PROMISED if rank == FOREMOST else Basis.RESERVED)
    return _play_forward(core, job, rank, now) or _by_volume(core, line, rank, room, block, now)


def past_reservations(core: Scheduler, job: Job, start: float) -> float:
    """The first moment from `start` on at which reservations leave the job enough nodes."""
    nodes, groups = core.pool.nodes, core.ledger.groups.get(job.owner, frozenset())
    while start < inf and (
        found := core.decrees.in_the_way(job.owner, groups, start, job.shape.end(start))
    ):
        names = {name for each in found for name in each.nodes or nodes}
        closed = frozenset(nodes[name] for name in names & nodes.keys())
        if fits_when_empty(core.pool, job.shape, NOT_OPEN, Kept(closed)):
            break
        start = min(map(end_of, found))
    return start


def ahead_of(survey: Planner, rank: Rank) -> list[tuple[Line, int, float]]:
    """Lines with jobs ahead of that rank, and how many. In a great backlog this is a sample, and
    the last number says how many lines each one stands for."""
    if survey.last_ahead[0] != rank:
        survey.last_ahead = rank, list(_ahead_of(survey, rank))
    return survey.last_ahead[1]


def _ahead_of(survey: Planner, rank: Rank) -> Iterator[tuple[Line, int, float]]:
    stride = 1 if is_countable(survey) else len(survey.backlog.lines) // _LINES_SAMPLED
    for lane in survey.backlog.lanes.values():
        share = survey.share(lane)
        own = rank[0], rank[1], rank[2] - share + 1e-3, 0  # Past any rounding.
        lines = bisect_left(lane.lines, own, key=attrgetter("head"))
        sample = lane.lines[min(stride, lines) // 2 : lines : stride]
        for line in sample:
            jobs = bisect_left(line.jobs, rank, key=lambda job: line.rank(job, share))
            if jobs:
                yield line, jobs, lines / len(sample)


def is_countable(survey: Planner) -> bool:
    return len(survey.backlog.lines) <= BACKFILL_DEPTH


def gaps(core: Scheduler, user: str, now: float) -> list[Gap]:
    """For a job of this user in the default queue that comes after all the others."""
    survey, queue = core.survey(now), core.site.default_queue
    starts = {each.start for each in core.decrees.reservations}
    starts |= {survey.reservation.start} if survey.first_blocked else set()
    lengths = sorted({int(start - now) for start in starts if now + 1 <= start < inf})
    nodes = [node for node in core.pool.with_free_cores(1) if queue not in node.barred]
    found: dict[int, int | None] = {}
    for seconds in (*lengths, 0):
        line = core.backlog.line_for(user, Request("", queue, Demand(walltime=seconds)))
        kept = survey.kept_from(line, LAST)
        cores = sum(room_now(node, kept)[0] for node in nodes if node not in kept.closed)
        if cores and not survey.stop_on(line):
            found[cores] = seconds or None
    return [Gap(cores, seconds) for cores, seconds in found.items()]


def _play_forward(core: Scheduler, subject: Job, rank: Rank, now: float) -> Forecast | None:
    """Run the real planner on a copy of the cluster and the head of the backlog."""
    nodes = core.pool.nodes.values()
    if len(nodes) > _MOST_NODES or sum(len(node.bookings) for node in nodes) > _MOST_BOOKINGS:
        return None
    jobs, walk = {subject.number: _twin(subject)}, core.survey(now).walk()
    for other_rank, _, job in walk:
        if len(jobs) > _MOST_JOBS:
            if other_rank < rank:
                return None
            break
        jobs.setdefault(job.number, _twin(job))
        walk.go_on()
    if promised := core.backlog.promised:
        jobs.setdefault(promised.number, _twin(promised))
    pool, ledger = core.pool.scratch_copy(), core.ledger.scratch_copy()
    backlog, tiebreak = Backlog(core.site, core.habits), count()
    nodes_of: dict[RunKey, list[Node]] = {}
    for node in pool.nodes.values():
        for key in node.bookings:
            nodes_of.setdefault(key, []).append(node)
    ends = [(expected_end(core, key, now), next(tiebreak), key) for key in nodes_of]
    heapify(ends)
    for job in jobs.values():
        job.eligible_since = job.eligible_since or now
        backlog.file(job, _throttle(job))
    basis, steps = Basis.WALLTIMES, 0
    while steps < _MOST_STEPS:
        planner = Planner(pool, backlog, ledger, core.decrees, now)
        starts = planner.start_jobs(set())
        backlog.promised = planner.promised
        steps += 1 + len(starts) + len(backlog.lines) // 8
        for start in starts:
            if start.job.number == subject.number:
                return Forecast(now, basis)
            start.job.promised = False
            backlog.file(start.job, _throttle(start.job))
            backlog.note_start(start.line, pool.cores, now)
            nodes_of[start.key] = [each.node for each in start.placement]
            heappush(ends, (now + expected_seconds(core, start.job), next(tiebreak), start.key))
        if starts:
            continue
        now = min(ends[0][0] if ends else inf, core.decrees.next_end(now))
        if now == inf:
            return Forecast(inf, basis)
        while ends and ends[0][0] <= now:
            key = heappop(ends)[2]
            ledger.discharge(key, now)
            for node in nodes_of.pop(key):
                if pool.release(node, key).end == inf:
                    basis = Basis.LIKE_JOBS
            if ended := jobs.get(key.number):
                ended.running -= 1
                backlog.file(ended, _throttle(ended))
    return None


def _throttle(job: Job) -> Wait | None:
    return None if job.startable else Wait.THROTTLE


def _twin(job: Job) -> Job:
    return replace(
        job, ready=job.ready or job.set_aside or job.awaiting, attempts=dict(job.attempts)
    )


def _by_volume(
    core: Scheduler, own: Line, rank: Rank, room: Reservation | None, block: Block, now: float
) -> Forecast:
    survey, ledger = core.survey(now), core.ledger
    ahead = [
        (line, times * line.tasks * jobs / len(line.jobs) * expected_seconds(core, line.jobs[0]))
        for line, jobs, times in ahead_of(survey, rank)
        if not obstacle(core.pool, line.shape)
    ]
    wait = sum(line.shape.cores * seconds for line, seconds in ahead) / (core.pool.cores or 1)
    if not room:
        earliest = max((end_of(each) for each in survey.in_the_way(own, inf)), default=inf)
    elif (earliest := room.start) == inf:
        earliest = max((expected_end(core, b.key, now) for b in room.in_the_way()), default=now)
    if excess := block.excess:
        runs = (
            k for k, (payer, _) in ledger.charges.items() if excess.tab in ledger.of(payer).every
        )
        earliest = max(earliest, min((expected_end(core, key, now) for key in runs), default=inf))
        wait = sum(
            seconds * used
            for line, seconds in ahead
            if excess.tab in ledger.of(line.lane.payer).every
            if (used := least_charge(line.shape)[excess.what])
        )
        wait /= excess.tab.limits[excess.what]
    return Forecast(earliest + wait, Basis.VOLUME)
