"""One scheduling pass: start jobs in rank order, keep room for the first that cannot, backfill.

After a pass nothing more can start, so `Planner.find` on that state is also the exact answer to
"would this job start if it asked for something else?". Explanations and remedies use it so.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import inf
from operator import attrgetter

from qdeck_daemon.core.backlog import Backlog, Lane, Line
from qdeck_daemon.core.decrees import CLUSTER, Decrees
from qdeck_daemon.core.fitting import NOTHING_KEPT, Kept, Placement, Shape, obstacle
from qdeck_daemon.core.jobs import Job, Passage
from qdeck_daemon.core.ledger import Charge, Claim, Ledger, Tab
from qdeck_daemon.core.nodes import Booking, Node, Pool
from qdeck_daemon.core.ranking import FOREMOST, Parts, Rank, Sharing, length_delay
from qdeck_daemon.core.reservation import Reservation, reserve
from qdeck_daemon.core.shortage import Block, Placer
from qdeck_daemon.core.sieve import Sieve
from qdeck_daemon.core.site import FIFO
from qdeck_daemon.core.walk import Walk
from qdeck_protocol.policy import Reserved
from qdeck_protocol.reasons import Wait
from qdeck_protocol.runs import RunKey

# How many lines a pass looks at, divided among the lanes. It bounds the work done per event.
BACKFILL_DEPTH = 2000
LEAST_DEPTH = 10
_MANY_LINES = 200  # With fewer, it is cheaper to try each than to sum up the room on each node.
_MEMORY = Charge._fields.index("memory")
_FULL = frozenset({Wait.CORES, Wait.MEMORY, Wait.GPUS, Wait.SCATTERED})
# A job that waits for anything else is promised nothing, and so holds nobody up.
_FOR_ROOM = _FULL | {Wait.SET_APART}
_BEHIND, _RESERVED, _SET_APART = Block(Wait.BEHIND), Block(Wait.RESERVED), Block(Wait.SET_APART)


@dataclass(slots=True)
class Start:
    job: Job
    line: Line
    key: RunKey
    placement: Placement
    passage: Passage
    parts: Parts


class Planner:
    def __init__(
        self, pool: Pool, backlog: Backlog, ledger: Ledger, decrees: Decrees, now: float
    ) -> None:
        self.pool, self.backlog, self.ledger, self.decrees = pool, backlog, ledger, decrees
        self.now = now
        self.ranked_at = now  # Shares and ages are as of then.
        self.depth = max(LEAST_DEPTH, BACKFILL_DEPTH // (len(backlog.lanes) or 1))
        self.first_blocked: Job | None = None
        self.first_rank = FOREMOST
        self.promised: Job | None = None  # The first blocked, if it has waited long.
        # An explanation asks twice which jobs are ahead of a rank.
        self.last_ahead: tuple[Rank | None, list[tuple[Line, int, float]]] = None, []
        self._placer = Placer(pool)
        self._sharing: Sharing | None = None
        self._shares: dict[Lane, float] = {}
        self._closed: dict[tuple[Reserved, ...], frozenset[Node]] = {}
        self._reservation: Reservation | None = None
        self._kept_out: set[Shape] = set()
        self._claims: dict[Tab, tuple[Rank, Claim]] = {}

    @property
    def reservation(self) -> Reservation:
        """Worked out only when a later job fits, or somebody asks."""
        if not self._reservation:
            assert self.first_blocked
            line = self.backlog.line_of(self.first_blocked)
            assert line
            self._reservation = self.reserve(line)
            assert self._reservation, "only a job that can be given room comes first"
        return self._reservation

    @property
    def sharing(self) -> Sharing:
        self._sharing = self._sharing or Sharing(self.ledger, self.pool.cores, self.ranked_at)
        return self._sharing

    def share(self, lane: Lane) -> float:
        """The seconds by which fair share sets a lane's jobs back."""
        if (delay := self._shares.get(lane)) is None:
            tabs = self.ledger.of(lane.payer).sharing
            turn = lane.lines[0].head[2] if lane.lines else inf
            delay = self._shares[lane] = self.sharing.delay(tabs, turn) if tabs else 0
        return delay

    def rank(self, line: Line, job: Job) -> Rank:
        if self.promised and job.number == self.promised.number:
            return FOREMOST
        lane, own = line.lane, line.rank(job)
        if (not lane.lines or own < lane.lines[0].head) and (
            tabs := self.ledger.of(lane.payer).sharing
        ):
            return line.rank(job, self.sharing.delay(tabs, own[2]))  # It would lead its lane.
        return line.rank(job, self.share(lane))

    def parts(self, line: Line, job: Job) -> Parts:
        share = round(self.share(line.lane))
        return Parts(
            -line.tier[0], job.request.priority, round(length_delay(line.expected[0])), share
        )

    def walk(self) -> Walk:
        return Walk(list(self.backlog.lanes.values()), self.share, self.depth)

    def start_jobs(self, too_big: set[Shape]) -> list[Start]:
        """Book and begin every task that may start. The caller then files those jobs again.

        `too_big` gathers the shapes that have no room, and holds for as long as none is freed.
        """
        starts, pool = list[Start](), self.pool
        for line, job in self._overdue():
            if not isinstance(found := self._examine(line, job, FOREMOST), Block):
                # The next pass sees to who is next.
                return [self.begin(line, job, found, Passage.PROMISED)]
        if pool.free_cores < min(self.backlog.widths, default=inf):
            return starts
        is_crowded = len(self.backlog.lines) > _MANY_LINES
        walk, sieve = self.walk(), Sieve(pool, too_big, by_node=is_crowded)
        if is_crowded and not walk.has_any(sieve):
            return starts
        # Until it is known who comes first, even a job without room must be seen.
        walk.sieve = sieve if self.first_blocked else None
        for rank, line, job in walk:
            if not isinstance(found := self._examine(line, job, rank), Block):
                starts.append(self._begin(line, job, found))
                if not pool.free_cores:
                    break
                walk.again() if job.startable else walk.go_on()
            elif self.first_blocked:
                if found.code in _FULL:
                    too_big.add(line.shape)
                sieve.narrow(self.reservation if is_crowded else self._reservation, self.now)
                if is_crowded and not walk.has_any(sieve):
                    break
                walk.sieve = sieve
        return starts

    def survey(self, ranked_at: float) -> None:
        """Find who comes first, as the pass at that time did, and start nothing."""
        self.ranked_at = ranked_at
        for line, job in self._overdue():
            self._examine(line, job, FOREMOST)
        for rank, line, job in () if self.first_blocked else self.walk():
            self._examine(line, job, rank)
            if self.first_blocked:
                break

    @cached_property
    def blocks(self) -> dict[Line, Block]:
        """After `survey`: what blocks each line that a pass looks at."""
        lines = (line for lane in self.backlog.lanes.values() for line in lane.lines[: self.depth])
        found = ((line, self.find(line, self.rank(line, line.jobs[0]))) for line in lines)
        return {line: block for line, block in found if isinstance(block, Block)}

    def find_for(self, line: Line, job: Job) -> Placement | Block:
        """As `find`, for a job that may not be in that line, or be further back than is looked."""
        rank = self.rank(line, job)
        found = self.find(line, rank)
        if isinstance(found, Block) or rank == FOREMOST:
            return found
        head = min(line.head, line.rank(job)) if line.jobs else line.rank(job)
        place = bisect_left(line.lane.lines, head, key=attrgetter("head"))
        return _BEHIND if place >= self.depth else found

    def find(self, line: Line, rank: Rank) -> Placement | Block:
        """Where a job of this line and rank would start now, or why nowhere."""
        shape, tabs = line.shape, self.ledger.of(line.lane.payer)
        if code := obstacle(self.pool, shape) or (self.decrees.stopped and self.stop_on(line)):
            return Block(code)
        claims = {t: c for t, (at, c) in self._claims.items() if at < rank} if tabs.limited else {}
        if tabs.limited and (excess := tabs.excess(least_charge(shape), claims)):
            return Block(Wait.LIMIT, excess=excess)
        if shape in self._kept_out and rank > self.first_rank:
            return _RESERVED
        found = self._placer.place(shape, NOTHING_KEPT)
        if isinstance(found, Block):
            return found
        if closed := self.closed_to(line, self.now):
            found = self._placer.place(shape, Kept(closed))
            if isinstance(found, Block):
                return _SET_APART
        if self.first_blocked and (kept := self.kept_from(line, rank)).spare:
            found = self._placer.place(shape, kept)
            if isinstance(found, Block):
                if not self.decrees.reservations:  # Those differ by user.
                    self._kept_out.add(shape)
                return _RESERVED
        # Whole nodes and shares of memory come to an amount only once the nodes are known.
        if tabs.limited and (excess := tabs.excess(charge_of(found), claims)):
            return Block(Wait.LIMIT, excess=excess)
        return found

    def stop_on(self, line: Line) -> Wait | None:
        if CLUSTER in self.decrees.stopped:
            return Wait.PAUSED
        return Wait.QUEUE_STOPPED if line.lane.payer.queue in self.decrees.stopped else None

    def kept_from(self, line: Line, rank: Rank) -> Kept:
        """What reservations, and the room kept for the first job, deny to such a job."""
        closed = self.closed_to(line, self.now)
        behind = self.first_blocked and rank > self.first_rank
        if behind and self.reservation.is_outlasted_by(line.shape.end(self.now)):
            return Kept(closed, self.reservation.spare)
        return Kept(closed) if closed else NOTHING_KEPT

    def in_the_way(self, line: Line, start: float) -> tuple[Reserved, ...]:
        owner = line.lane.payer.owner
        groups = self.ledger.groups.get(owner, frozenset())
        return self.decrees.in_the_way(owner, groups, self.now, line.shape.end(start))

    def closed_to(self, line: Line, start: float) -> frozenset[Node]:
        """The nodes that are reserved at any time between now and the end of such a job."""
        if not self.decrees.reservations:
            return NOTHING_KEPT.closed
        found = self.in_the_way(line, start)
        if found not in self._closed:
            nodes = self.pool.nodes
            names = (name for each in found for name in each.nodes or nodes)
            self._closed[found] = frozenset(nodes[name] for name in names if name in nodes)
        return self._closed[found]

    def reserve(self, line: Line, pool: Pool | None = None) -> Reservation | None:
        """The earliest sure start for such a job; None if it must wait out a reservation."""
        pool, closed = pool or self.pool, self.closed_to(line, self.now)
        while len(closed) < len(pool.nodes):
            own = frozenset(pool.nodes[node.name] for node in closed)
            found = reserve(pool, line.shape, self.now, own)
            if not found or (later := self.closed_to(line, found.start)) <= closed:
                return found
            closed = later
        return None

    def _overdue(self) -> Iterator[tuple[Line, Job]]:
        """The job that has the promise, or failing that those that are due one, longest first."""
        backlog = self.backlog
        if backlog.site.policy == FIFO:
            return
        if (job := backlog.promised) and (line := backlog.line_of(job)):
            yield line, job
        due = self.ranked_at - backlog.site.promise_after
        for line in islice(backlog.by_front, BACKFILL_DEPTH):
            if self.first_blocked or line.front[0] > due:
                return
            if not backlog.site.queues[line.lane.payer.queue].preemptible:
                yield line, line.jobs[0]

    def _examine(self, line: Line, job: Job, rank: Rank) -> Placement | Block:
        found = self.find(line, rank)
        if self.first_blocked or not isinstance(found, Block):
            return found
        if found.excess and rank == FOREMOST and not found.excess.is_for_good:
            # Or smaller jobs could keep the limit full for ever.
            self._claim(line, job, rank)
        elif found.code in _FOR_ROOM:
            if self.decrees.reservations:
                self._reservation = self.reserve(line)
                if not self._reservation:
                    return found
            self.first_blocked, self.first_rank = job, rank
            self.promised = job if rank == FOREMOST else None
            self._claim(line, job, rank)
        return found

    def _claim(self, line: Line, job: Job, rank: Rank) -> None:
        limited = self.ledger.of(line.lane.payer).limited
        if tabs := [tab for tab in limited if tab not in self._claims]:
            self._claims |= dict.fromkeys(tabs, (rank, Claim(job.number, self._to_keep(line, job))))

    def _to_keep(self, line: Line, job: Job) -> Charge:
        """Whole nodes and shares of memory make a job book more than it asks for."""
        shape, tabs = line.shape, self.ledger.of(line.lane.payer)
        least = least_charge(shape)
        shares_count = not shape.memory and any(t.limits[_MEMORY] < inf for t in tabs.limited)
        if not (shape.needs[0].whole or shares_count):
            return least
        if job is self.first_blocked:
            found = self.reservation.placement if self.reservation.start < inf else None
        elif isinstance(now := self._placer.place(shape, NOTHING_KEPT), Block):
            found = kept.placement if (kept := self.reserve(line)) else None
        else:
            found = now
        charge = charge_of(found) if found else least
        # More than a limit would stop all the jobs under it, and never start this one.
        return least if (excess := tabs.excess(charge)) and excess.is_for_good else charge

    def _begin(self, line: Line, job: Job, placement: Placement) -> Start:
        passage, end = Passage.IN_TURN, line.shape.end(self.now)
        if self.first_blocked:
            passage = Passage.BESIDE if self.reservation.is_outlasted_by(end) else Passage.SHORT
        if passage is Passage.BESIDE:
            self.reservation.use_spare(placement)
        return self.begin(line, job, placement, passage)

    def begin(self, line: Line, job: Job, placement: Placement, passage: Passage) -> Start:
        key, end, parts = job.begin_task(), line.shape.end(self.now), self.parts(line, job)
        for node, cores, memory, gpus, share in placement:
            self.pool.book(node, Booking(key, cores, memory, end, gpus, share))
        self.ledger.charge(key, line.lane.payer, charge_of(placement), self.now)
        self._shares.pop(line.lane, None)
        return Start(job, line, key, placement, passage, parts)


def least_charge(shape: Shape) -> Charge:
    return Charge(1, shape.cores, shape.memory, shape.gpus)


def charge_of(placement: Placement) -> Charge:
    cores = memory = gpus = 0
    for grant in placement:
        cores, memory = cores + grant.cores, memory + grant.memory
        gpus += len(grant.gpus) * grant.gpu_share
    return Charge(1, cores, memory, gpus)
