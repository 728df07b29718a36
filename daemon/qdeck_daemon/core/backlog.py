"""The jobs that wait, filed so that a scheduling pass costs by people and shapes, not by jobs.

A `Lane` holds what one user has in one queue and account, and a `Line` their jobs of one shape.
Fair share and limits change a whole lane at once, so neither ever reorders what is stored here.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from math import inf
from operator import attrgetter

from sortedcontainers import SortedKeyList

from qdeck_daemon.core.fitting import shape_of
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.ledger import Payer
from qdeck_daemon.core.ranking import SECONDS_PER_POINT, Habits, Rank, length_delay
from qdeck_daemon.core.site import FIFO, Site
from qdeck_protocol.reasons import Wait
from qdeck_protocol.request import Demand, Request

_HEAD, _NUMBER = attrgetter("head"), attrgetter("number")
_WIDE = 0.05  # Of the cluster's cores.
_FEW_WIDE, _FEW_WITHOUT_WALLTIME = 50, 1000
_COMPARED = 20
_NO_HABITS = Habits()
_LineKey = tuple[str, str, str, int, Demand]


class Lane:
    __slots__ = ("cores", "lines", "payer", "tasks")

    def __init__(self, payer: Payer) -> None:
        self.payer = payer
        self.lines: list[Line] = []  # By their heads.
        # The cores that each needs on one node. A pass scans these, which lie together in memory.
        self.cores: list[int] = []
        self.tasks = 0

    def add(self, line: Line) -> None:
        self.insert(bisect_left(self.lines, line.head, key=_HEAD), line)

    def insert(self, place: int, line: Line) -> None:
        self.lines.insert(place, line)
        self.cores.insert(place, line.shape.needs[0].cores)

    def remove(self, line: Line) -> None:
        place = bisect_left(self.lines, line.head, key=_HEAD)
        del self.lines[place], self.cores[place]


class Line:
    """Like jobs, in the order submitted. If the first cannot start, none can."""

    __slots__ = ("expected", "front", "head", "jobs", "lane", "shape", "shift", "tasks", "tier")

    def __init__(self, lane: Lane, demand: Demand) -> None:
        self.lane = lane
        self.shape = shape_of(demand, lane.payer.queue)
        self.jobs: list[Job] = []
        self.tasks = 0
        self.tier = 0, 0
        self.expected = 0.0, ""  # Its jobs' run time, and what that goes by.
        self.shift: float | None = None  # From a job's submission to its turn; None: by number.
        self.head: Rank = (0, 0, 0, 0)
        self.front = -inf, 0  # Since when its first job has been first, and that job's number.

    def rank(self, job: Job, share: float = 0) -> Rank:
        turn = 0 if self.shift is None else job.submitted + self.shift
        return self.tier[0], self.tier[1], turn + share, job.number

    def note_first(self) -> None:
        first = self.jobs[0]
        self.head = self.rank(first)
        self.front = max(self.front[0], first.eligible_since or 0), first.number


# A job's gate, its ready, held and awaiting tasks, and its line, as they were counted.
_Filed = tuple[Wait | None, int, int, int, Line | None]


class Backlog:
    def __init__(self, site: Site, habits: Habits) -> None:
        self.site, self.habits = site, habits
        self.lanes: dict[Payer, Lane] = {}
        self.lines: dict[_LineKey, Line] = {}
        self.by_front: SortedKeyList[Line, tuple[float, int]] = SortedKeyList(
            key=attrgetter("front")
        )
        self.widths: dict[int, int] = {}  # How many lines there are of each number of cores.
        self.promised: Job | None = None
        # Unstarted tasks by queue and by what keeps them out of line; None for those in line.
        self.census: defaultdict[tuple[str, Wait | None], int] = defaultdict(int)
        self.queued: defaultdict[str, int] = defaultdict(int)  # Unstarted jobs, by owner.
        self._filed: dict[int, _Filed] = {}

    def gate(self, job: Job) -> Wait | None:
        return self._filed[job.number][0]

    def line_of(self, job: Job) -> Line | None:
        """None if the job is not in line."""
        filed = self._filed.get(job.number)
        return filed[4] if filed else None

    def line_for(self, owner: str, request: Request) -> Line:
        """The line that such a job is in or would join; nothing is changed."""
        return self.lines.get(_key(owner, request)) or self._new_line(owner, request)

    def _new_line(self, owner: str, request: Request) -> Line:
        payer = Payer(owner, request.account, request.queue)
        line = Line(self.lanes.get(payer) or Lane(payer), request.demand)
        self._weigh(line, owner, request)
        return line

    def file(self, job: Job, gate: Wait | None) -> None:
        """Take in a change to a job. Its request may change only after `withdraw`."""
        if not job.unstarted:
            self.withdraw(job)
            return
        line = self._uncount(job)
        if line and gate:
            self._leave(line, job)
            line = None
        elif not line and not gate:
            line = self._enter(job)
        self._count(job, gate, line)

    def fill(self, gated: Iterable[tuple[Job, Wait | None]]) -> None:
        """As `file` for each of these unstarted jobs in an empty backlog, but sorting only once."""
        for job, gate in gated:
            if line := None if gate else self._open(job):
                line.jobs.append(job)
            self._count(job, gate, line)
        for line in self.lines.values():
            line.jobs.sort(key=_NUMBER)
            line.note_first()
            line.lane.lines.append(line)
        for lane in self.lanes.values():
            unsorted, lane.lines = lane.lines, []
            for place, line in enumerate(sorted(unsorted, key=_HEAD)):
                lane.insert(place, line)
        self.by_front.update(self.lines.values())
        for line in self.lines.values():
            if not line.shape.walltime:  # Its place depends on the lane's other lines.
                self.reweigh(line.jobs[0])

    def withdraw(self, job: Job) -> None:
        if line := self._uncount(job):
            self._leave(line, job)

    def note_start(self, line: Line, cores: int, now: float) -> None:
        """The wait for a promise begins anew for what is behind, so that a batch cannot hog it.

        A small batch that can hardly backfill keeps its claim, or each job would wait anew.
        """
        wide = line.shape.cores > _WIDE * cores
        most = _FEW_WITHOUT_WALLTIME if not line.shape.walltime else _FEW_WIDE * wide
        if line.tasks > most and line.front[0] < now:
            self.by_front.remove(line)
            line.front = now, line.front[1]
            self.by_front.add(line)

    def reweigh(self, job: Job) -> None:
        """After a job like this one has ended."""
        if self.site.policy != FIFO and (line := self.lines.get(_key(job.owner, job.request))):
            before = line.shift
            self._weigh(line, job.owner, job.request)
            if line.shift != before:
                line.lane.remove(line)
                line.head = line.rank(line.jobs[0])
                line.lane.add(line)

    def _weigh(self, line: Line, owner: str, request: Request) -> None:
        site, strict = self.site, request.priority
        if site.policy != FIFO:
            # With one user, an order that follows from the walltimes alone is easier to foresee.
            habits = self.habits if site.shared else _NO_HABITS
            line.expected = habits.expected(owner, request.demand)
            line.shift = length_delay(line.expected[0])
            if not request.demand.walltime:  # Leaving it out must not be a way past one's own jobs.
                own = (other for other in line.lane.lines[-_COMPARED:] if other.shape.walltime)
                line.shift = max([line.shift, *(length_delay(other.expected[0]) for other in own)])
            if site.shared:  # Or anybody could always go first by asking to.
                line.shift, strict = line.shift - strict * SECONDS_PER_POINT, 0
        elif site.shares_fairly:
            line.shift = 0
        queue = site.queues.get(request.queue)
        line.tier = -queue.priority if queue else 0, -strict

    def _uncount(self, job: Job) -> Line | None:
        if not (filed := self._filed.pop(job.number, None)):
            return None
        self._add_up(job, filed, -1)
        return filed[4]

    def _count(self, job: Job, gate: Wait | None, line: Line | None) -> None:
        if job.request.array is None and job.ready.spans:
            filed = gate, 1, 0, 0, line
        else:
            filed = gate, len(job.ready), len(job.set_aside), len(job.awaiting), line
        self._filed[job.number] = filed
        self._add_up(job, filed, 1)

    def _add_up(self, job: Job, filed: _Filed, sign: int) -> None:
        gate, ready, set_aside, awaiting, line = filed
        self.queued[job.owner] += sign
        self.census[job.request.queue, gate] += sign * ready
        if set_aside:
            self.census[job.request.queue, Wait.HELD] += sign * set_aside
        if awaiting:
            self.census[job.request.queue, gate or Wait.DEPENDENCY] += sign * awaiting
        if line:
            line.tasks += sign * ready
            line.lane.tasks += sign * ready

    def _open(self, job: Job) -> Line:
        """The line that the job is about to join."""
        if not (line := self.lines.get(key := _key(job.owner, job.request))):
            line = self.lines[key] = self._new_line(job.owner, job.request)
            self.lanes[line.lane.payer] = line.lane
            self.widths[line.shape.cores] = self.widths.get(line.shape.cores, 0) + 1
        if job.promised:
            self.promised = job
        return line

    def _enter(self, job: Job) -> Line:
        line = self._open(job)
        leads = not line.jobs or job.number < line.jobs[0].number
        if leads and line.jobs:
            self._unlist(line)
        insort(line.jobs, job, key=_NUMBER)
        if leads:
            self._list(line)
        return line

    def _leave(self, line: Line, job: Job) -> None:
        place = bisect_left(line.jobs, job.number, key=_NUMBER)
        del line.jobs[place]
        if self.promised is job:
            self.promised = None
        if place:
            return
        self._unlist(line)
        if line.jobs:
            self._list(line)
            return
        del self.lines[_key(job.owner, job.request)]
        if not line.lane.lines:
            del self.lanes[line.lane.payer]
        if left := self.widths.pop(line.shape.cores) - 1:
            self.widths[line.shape.cores] = left

    def _list(self, line: Line) -> None:
        line.note_first()
        line.lane.add(line)
        self.by_front.add(line)

    def _unlist(self, line: Line) -> None:
        line.lane.remove(line)
        self.by_front.remove(line)


def _key(owner: str, request: Request) -> _LineKey:
    return owner, request.account, request.queue, request.priority, request.demand
