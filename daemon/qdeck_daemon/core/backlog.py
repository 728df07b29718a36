"""The jobs that wait, filed so that a scheduling pass costs by shapes rather than by jobs."""

from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush
from operator import attrgetter

from sortedcontainers import SortedKeyList

from qdeck_daemon.core.fitting import obstacle, shape_of
from qdeck_daemon.core.jobs import Job, Rank
from qdeck_daemon.core.nodes import Pool
from qdeck_protocol.reasons import Wait
from qdeck_protocol.request import Demand


class Line:
    """The eligible jobs of one shape. If the first cannot start, none can."""

    __slots__ = ("_layout", "_obstacle", "arrays", "head", "jobs", "shape", "tasks")

    def __init__(self, demand: Demand) -> None:
        self.shape = shape_of(demand)
        self.jobs: SortedKeyList[Job, Rank] = SortedKeyList(key=attrgetter("rank"))
        self.head: Rank = (0, 0, 0)
        self.tasks = 0
        self.arrays: dict[int, Job] = {}
        self._layout = -1
        self._obstacle: Wait | None = None

    def obstacle(self, pool: Pool) -> Wait | None:
        if self._layout != pool.layout:
            self._layout, self._obstacle = pool.layout, obstacle(pool, self.shape)
        return self._obstacle

    def tasks_before(self, rank: Rank) -> int:
        extra = sum(len(job.ready) - 1 for job in self.arrays.values() if job.rank < rank)
        return self.jobs.bisect_key_left(rank) + extra


class Walk:
    """Jobs in rank order. A line is left for good unless `go_on` is called for its job."""

    def __init__(self, lines: Iterator[Line]) -> None:
        self._lines = lines
        self._resumed: list[tuple[Rank, int, Line]] = []
        self._place = 0

    def __iter__(self) -> Iterator[tuple[Line, Job]]:
        line = next(self._lines, None)
        while line or self._resumed:
            if line and not (self._resumed and self._resumed[0][0] < line.head):
                self._place = 0
                yield line, line.jobs[0]
                line = next(self._lines, None)
            else:
                _, self._place, resumed = heappop(self._resumed)
                yield resumed, resumed.jobs[self._place]

    def go_on(self, line: Line) -> None:
        if (place := self._place + 1) < len(line.jobs):
            heappush(self._resumed, (line.jobs[place].rank, place, line))


class Backlog:
    def __init__(self) -> None:
        self.lines: dict[Demand, Line] = {}
        # Unstarted tasks by queue and by what keeps them out of line; None for those in line.
        self.census: Counter[tuple[str, Wait | None]] = Counter()
        self._ordered: SortedKeyList[Line, Rank] = SortedKeyList(key=attrgetter("head"))
        self._filed: dict[int, tuple[Wait | None, int, int, int]] = {}

    def walk(self) -> Walk:
        return Walk(iter(self._ordered))

    def gate(self, job: Job) -> Wait | None:
        return self._filed[job.number][0]

    def is_in_line(self, job: Job) -> bool:
        return job.number in self._filed and self.gate(job) is None

    def file(self, job: Job, gate: Wait | None) -> None:
        """Take in a change to a job. Its request and rank may change only after `withdraw`."""
        if not job.unstarted:
            self.withdraw(job)
            return
        was_in_line = self.is_in_line(job)
        self._uncount(job)
        if was_in_line and gate:
            self._leave(job)
        elif not was_in_line and not gate:
            self._enter(job)
        self._filed[job.number] = gate, len(job.ready), len(job.set_aside), len(job.awaiting)
        self._count(job, 1)

    def withdraw(self, job: Job) -> None:
        was_in_line = self.is_in_line(job)
        self._uncount(job)
        if was_in_line:
            self._leave(job)

    def _uncount(self, job: Job) -> None:
        if job.number in self._filed:
            self._count(job, -1)
            del self._filed[job.number]

    def _count(self, job: Job, sign: int) -> None:
        gate, ready, set_aside, awaiting = self._filed[job.number]
        self.census[job.request.queue, gate] += sign * ready
        if set_aside:
            self.census[job.request.queue, Wait.HELD] += sign * set_aside
        if awaiting:
            self.census[job.request.queue, gate or Wait.DEPENDENCY] += sign * awaiting
        if not gate:
            self.lines[job.request.demand].tasks += sign * ready

    def _enter(self, job: Job) -> None:
        demand = job.request.demand
        line = self.lines.get(demand) or self.lines.setdefault(demand, Line(demand))
        if not line.jobs or job.rank < line.head:
            if line.jobs:
                self._ordered.remove(line)
            line.head = job.rank
            self._ordered.add(line)
        line.jobs.add(job)
        if job.is_array:
            line.arrays[job.number] = job

    def _leave(self, job: Job) -> None:
        line = self.lines[job.request.demand]
        del line.jobs[line.jobs.bisect_key_left(job.rank)]
        line.arrays.pop(job.number, None)
        if job.rank == line.head:
            self._ordered.remove(line)
            if line.jobs:
                line.head = line.jobs[0].rank
                self._ordered.add(line)
            else:
                del self.lines[job.request.demand]
