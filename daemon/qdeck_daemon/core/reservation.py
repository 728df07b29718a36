"""The room promised to the first job that cannot start."""

from dataclasses import dataclass
from math import inf

from qdeck_daemon.core.fitting import (
    NOT_NOW_OR_SOON,
    Need,
    Placement,
    Shape,
    assign,
    loose_cores,
    spread,
    suitable,
)
from qdeck_daemon.core.nodes import Node, Pool


@dataclass(slots=True)
class Reservation:
    start: float  # Infinite if it waits for a job that has no walltime.
    placement: Placement
    spare: dict[Node, tuple[int, int]]

    def is_outlasted_by(self, end: float) -> bool:
        return end > self.start or end == inf

    def use_spare(self, placement: Placement) -> None:
        for node, cores, memory in placement:
            if node in self.spare:
                self.spare[node] = self.spare[node][0] - cores, self.spare[node][1] - memory


def reserve(pool: Pool, shape: Shape, now: float) -> Reservation:
    """The earliest sure start, going by walltimes, for a job that fits the nodes in service."""
    start, placement = _loose(pool, shape.needs[0]) if shape.loose else _in_parts(pool, shape)
    spare = {}
    for node, cores, memory in placement:
        room = node.room_at(start)
        spare[node] = max(0, room[0] - cores), max(0, room[1] - memory)
    return Reservation(max(start, now), placement, spare)


def _in_parts(pool: Pool, shape: Shape) -> tuple[float, Placement]:
    def soonest(need: Need) -> list[Node]:
        nodes = suitable(pool, need, NOT_NOW_OR_SOON)
        return sorted(nodes, key=lambda node: (node.ready_at(need.cores, need.memory), node.order))

    placement = assign(shape, soonest)
    assert placement, "only a job without an obstacle is given a reservation"
    return max(node.ready_at(cores, memory)[0] for node, cores, memory in placement), placement


def _loose(pool: Pool, need: Need) -> tuple[float, Placement]:
    nodes = list(suitable(pool, need, NOT_NOW_OR_SOON))
    room = {node: (node.free_cores, node.free_memory) for node in nodes}
    missing = need.count * need.cores - sum(loose_cores(need, free) for free in room.values())
    bookings = [(booking, node) for node in nodes for booking in node.bookings.values()]
    start = 0.0
    for booking, node in sorted(bookings, key=lambda pair: pair[0].end):
        if missing <= 0:
            break
        start, before = booking.end, room[node]
        room[node] = before[0] + booking.cores, before[1] + booking.memory
        missing -= loose_cores(need, room[node]) - loose_cores(need, before)
    return start, spread(need, nodes, room.__getitem__)[0]
