"""One scheduling pass: start jobs in rank order, reserve for the first that cannot, backfill.

After a pass nothing more can start, so `Planner.find` on that state is also the exact answer to
"would this job start if it asked for something else?". Explanations and remedies use it so.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

from qdeck_daemon.core.backlog import Backlog, Line
from qdeck_daemon.core.fitting import (
    NOTHING_RESERVED,
    Need,
    Placement,
    Shape,
    Spare,
    judge,
    loose_cores,
    place,
    room_now,
)
from qdeck_daemon.core.jobs import Job, Passage, Rank
from qdeck_daemon.core.nodes import Booking, Pool
from qdeck_daemon.core.reservation import Reservation, reserve
from qdeck_protocol.reasons import Fit, Wait
from qdeck_protocol.runs import RunKey

# How many shapes that cannot start one pass looks past. It bounds the work done per event.
BACKFILL_DEPTH = 2000


@dataclass(slots=True)
class Block:
    """Why a job in line does not start. The numbers are for one node, except as noted."""

    code: Wait
    asked: int = 0  # Cores or bytes; the whole job's cores if `SCATTERED` or the job is loose.
    offered: int = 0
    nodes: int = 1  # On how many nodes it needs that much.


@dataclass(slots=True)
class Start:
    job: Job
    key: RunKey
    placement: Placement
    passage: Passage


@dataclass(slots=True)
class _Supply:
    """The room on the nodes that have a need's cores and features free, memory aside."""

    rooms: list[tuple[int, int]]
    memories: list[int]  # Ascending.
    cores: list[int]  # Ascending.
    total_cores: int


class Planner:
    def __init__(self, pool: Pool, backlog: Backlog, now: float) -> None:
        self.pool = pool
        self.backlog = backlog
        self.now = now
        self.first_blocked: Job | None = None
        self.last_examined: Rank | None = None  # Set if the pass reached its depth.
        self.blocks: dict[Line, Block] = {}
        self._supplies: dict[tuple[object, ...], _Supply] = {}

    @cached_property
    def reservation(self) -> Reservation:
        """Worked out only when a later job fits, or somebody asks."""
        assert self.first_blocked
        shape = self.backlog.lines[self.first_blocked.request.demand].shape
        return reserve(self.pool, shape, self.now)

    def start_jobs(self) -> list[Start]:
        """Book and begin every task that may start. The caller then files those jobs again."""
        starts, walk = list[Start](), self.backlog.walk()
        for line, job in walk:
            for _ in range(job.startable):
                if not self.pool.free_cores:
                    return starts
                found = self._examine(line, job)
                if isinstance(found, Block):
                    break
                starts.append(self._begin(job, line.shape, found))
            else:
                walk.go_on(line)
            if self.last_examined:
                break
        return starts

    def survey(self) -> None:
        """Find what blocks each line, and start nothing."""
        for line, job in self.backlog.walk():
            self._examine(line, job)
            if self.last_examined:
                break

    def find(self, shape: Shape, rank: Rank) -> Placement | Block:
        """Where a job of this shape and rank would start now, or why nowhere."""
        if self.last_examined and rank > self.last_examined:
            return Block(Wait.BEHIND)
        found = self._place(shape, NOTHING_RESERVED)
        if isinstance(found, Block) or not (spare := self.spare_for(shape, rank)):
            return found
        found = self._place(shape, spare)
        return Block(Wait.RESERVED) if isinstance(found, Block) else found

    def spare_for(self, shape: Shape, rank: Rank) -> Spare:
        """The limits that the reservation puts on such a job."""
        if not self.first_blocked or rank <= self.first_blocked.rank:
            return NOTHING_RESERVED
        outlasts = self.reservation.is_outlasted_by(self._end(shape))
        return self.reservation.spare if outlasts else NOTHING_RESERVED

    def _end(self, shape: Shape) -> float:
        return self.now + shape.walltime if shape.walltime else inf

    def _examine(self, line: Line, job: Job) -> Placement | Block:
        # A job that waits for a node to return is promised nothing, and so holds nobody up.
        obstacle = line.obstacle(self.pool)
        found = Block(obstacle) if obstacle else self.find(line.shape, job.rank)
        if isinstance(found, Block):
            self.blocks[line] = found
            if not obstacle and not self.first_blocked:
                self.first_blocked = job
            if len(self.blocks) >= BACKFILL_DEPTH:
                self.last_examined = job.rank
        return found

    def _begin(self, job: Job, shape: Shape, placement: Placement) -> Start:
        passage, end = Passage.IN_TURN, self._end(shape)
        if self.first_blocked:
            passage = Passage.BESIDE if self.reservation.is_outlasted_by(end) else Passage.SHORT
        if passage is Passage.BESIDE:
            self.reservation.use_spare(placement)
        key = job.begin_task()
        for node, cores, memory in placement:
            self.pool.book(node, Booking(key, cores, memory, end))
        return Start(job, key, placement, passage)

    def _place(self, shape: Shape, spare: Spare) -> Placement | Block:
        # Room only shrinks during a pass, so what one search found lacking stays lacking.
        if self._supplies and (block := self._shortage(shape, spare, look=False)):
            return block
        if placement := place(self.pool, shape, spare):
            return placement
        block = self._shortage(shape, spare, look=True)
        return block or Block(Wait.SCATTERED, shape.cores, self.pool.free_cores)

    def _shortage(self, shape: Shape, spare: Spare, look: bool) -> Block | None:
        for need in shape.needs:
            if not (supply := self._supply(need, need.cores, spare, look)):
                continue
            if shape.loose:
                free = (
                    sum(cores - cores % need.cores for cores in supply.cores)
                    if need.cores > 1
                    else supply.total_cores
                )
                if free < shape.cores:
                    return Block(Wait.CORES, shape.cores, free)
                groups = sum(loose_cores(need, room) for room in supply.rooms) // need.cores
                if groups < need.count:
                    return Block(Wait.MEMORY, need.memory * need.count, need.memory * groups)
            elif len(supply.rooms) < need.count:
                return self._too_few_cores(shape, need, spare)
            elif len(supply.rooms) - bisect_left(supply.memories, need.memory) < need.count:
                return Block(Wait.MEMORY, need.memory, supply.memories[-need.count], need.count)
        return None

    def _too_few_cores(self, shape: Shape, need: Need, spare: Spare) -> Block:
        supply = self._supply(need, 1, spare, look=False) or self._supply(need, 1, spare, look=True)
        assert supply
        if supply.total_cores >= shape.cores:
            return Block(Wait.SCATTERED, shape.cores, supply.total_cores, need.count)
        offered = supply.cores[-need.count] if len(supply.cores) >= need.count else 0
        return Block(Wait.CORES, need.cores, offered, need.count)

    def _supply(self, need: Need, cores: int, spare: Spare, look: bool) -> _Supply | None:
        key = cores, need.features, need.host, need.avoid, bool(spare)
        if look:
            probe = replace(need, cores=cores, memory=0)
            nodes = self.pool.with_free_cores(cores)
            rooms = [room_now(n, spare) for n in nodes if judge(n, probe, spare) is Fit.FITS]
            free = sorted(room[0] for room in rooms)
            self._supplies[key] = _Supply(rooms, sorted(room[1] for room in rooms), free, sum(free))
        return self._supplies.get(key)
