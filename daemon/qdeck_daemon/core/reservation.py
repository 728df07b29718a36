"""The room kept for the first job that cannot start."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import inf
from operator import attrgetter

from qdeck_daemon.core.fitting import (
    BUSY,
    NOT_OPEN,
    Kept,
    Need,
    Placement,
    Shape,
    assign,
    grant,
    judge,
    loose_cores,
    spread,
    suitable,
)
from qdeck_daemon.core.nodes import Booking, Node, Pool, Room, freed, taken
from qdeck_protocol.reasons import Fit

_ORDER = attrgetter("order")
_Ending = tuple[float, int, Booking, Node]


@dataclass(slots=True)
class Reservation:
    start: float  # Infinite if it waits for a job that has no walltime.
    placement: Placement
    spare: dict[Node, Room]

    def is_outlasted_by(self, end: float) -> bool:
        return end > self.start or end == inf

    def use_spare(self, placement: Placement) -> None:
        for each in placement:
            if each.node in self.spare:
                self.spare[each.node] = taken(self.spare[each.node], each)

    def in_the_way(self) -> list[Booking]:
        """The runs that it waits for, by their ends."""
        found = {b.key: b for each in self.placement for b in each.node.in_the_way(each.want)}
        return sorted(found.values(), key=lambda booking: booking.end)


def reserve(pool: Pool, shape: Shape, now: float, closed: frozenset[Node]) -> Reservation | None:
    """The earliest sure start, going by walltimes; None if the open nodes could never run it."""
    kept = Kept(closed)
    found = _loose(pool, shape.needs[0], kept) if shape.loose else _in_parts(pool, shape, kept)
    if not found:
        return None
    start, placement = found
    spare = {each.node: taken(each.node.room_at(start), each) for each in placement}
    return Reservation(max(start, now), placement, spare)


def soonest(pool: Pool, need: Need, kept: Kept) -> Iterator[Node]:
    """The open nodes in the order that they will have room. Few are looked at to find the first."""
    if need.host or len(pool.nodes) == 1:
        yield from suitable(pool, need, NOT_OPEN, kept)
        return
    ready = (n for n in pool.with_free_cores(need.cores) if judge(n, need, kept) is Fit.FITS)
    yield from sorted(ready, key=_ORDER)
    known: list[tuple[tuple[float, float], str, Node]] = []
    for first_end, order, node in pool.by_first_end():
        while known and known[0][0][0] < first_end:
            yield heappop(known)[2]
        if judge(node, need, kept) in BUSY:
            heappush(known, (node.ready_at(need.on(node)), order, node))
    while known:
        yield heappop(known)[2]


def _in_parts(pool: Pool, shape: Shape, kept: Kept) -> tuple[float, Placement] | None:
    if not (chosen := assign(shape, lambda need: soonest(pool, need, kept))):
        return None
    start, placement = 0.0, []
    for node, need in chosen:
        room = node.room
        for booking in node.in_the_way(need.on(node)):
            start, room = max(start, booking.end), freed(room, booking)
        placement.append(grant(node, need, room))
    return start, placement


def _loose(pool: Pool, need: Need, kept: Kept) -> tuple[float, Placement] | None:
    nodes = (n for n in pool.with_free_cores(1) if judge(n, need, kept) not in NOT_OPEN)
    room = {node: node.room for node in nodes}
    missing = need.count * need.cores - sum(loose_cores(need, n, free) for n, free in room.items())
    start, endings = 0.0, _endings(pool, need, kept)
    while missing > 0:
        if not (ending := next(endings, None)):
            return None
        start, _, booking, node = ending
        before = room.get(node, node.room)
        room[node] = freed(before, booking)
        missing -= loose_cores(need, node, room[node]) - loose_cores(need, node, before)
    return start, spread(need, sorted(room, key=_ORDER), room.__getitem__)[0]


def _endings(pool: Pool, need: Need, kept: Kept) -> Iterator[_Ending]:
    """The bookings on the open nodes, by their ends."""
    known, tiebreak = list[_Ending](), count()
    for first_end, _, node in pool.by_first_end():
        while known and known[0][0] <= first_end:
            yield heappop(known)
        if judge(node, need, kept) not in NOT_OPEN:
            for booking in node.bookings.values():
                heappush(known, (booking.end, next(tiebreak), booking, node))
    while known:
        yield heappop(known)
