"""The room kept for the first job that cannot start."""

from dataclasses import dataclass
from math import inf

from qdeck_daemon.core.fitting import (
    NOT_OPEN,
    Kept,
    Need,
    Placement,
    Shape,
    assign,
    grant,
    loose_cores,
    spread,
    suitable,
)
from qdeck_daemon.core.nodes import Booking, Node, Pool, Room, freed, taken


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


def _in_parts(pool: Pool, shape: Shape, kept: Kept) -> tuple[float, Placement] | None:
    def soonest(need: Need) -> list[Node]:
        nodes = list(suitable(pool, need, NOT_OPEN, kept))
        if len(nodes) > 1:
            nodes.sort(key=lambda node: (node.ready_at(need.on(node)), node.order))
        return nodes

    if not (chosen := assign(shape, soonest)):
        return None
    start, placement = 0.0, []
    for node, need in chosen:
        room = node.room
        for booking in node.in_the_way(need.on(node)):
            start, room = max(start, booking.end), freed(room, booking)
        placement.append(grant(node, need, room))
    return start, placement


def _loose(pool: Pool, need: Need, kept: Kept) -> tuple[float, Placement] | None:
    nodes = list(suitable(pool, need, NOT_OPEN, kept))
    room = {node: node.room for node in nodes}
    missing = need.count * need.cores - sum(loose_cores(need, n, free) for n, free in room.items())
    bookings = [(booking, node) for node in nodes for booking in node.bookings.values()]
    start = 0.0
    for booking, node in sorted(bookings, key=lambda pair: pair[0].end):
        if missing <= 0:
            break
        start, before = booking.end, room[node]
        room[node] = freed(before, booking)
        missing -= loose_cores(need, node, room[node]) - loose_cores(need, node, before)
    return None if missing > 0 else (start, spread(need, nodes, room.__getitem__)[0])
