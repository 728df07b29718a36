"""Rules out at a glance what certainly has no room, so that a pass tries only the rest.

It only ever errs by letting too much through. `fitting.judge` has the last word.
"""

from collections.abc import Iterable, Mapping
from math import inf

from qdeck_daemon.core.fitting import Shape
from qdeck_daemon.core.nodes import Node, Pool, Room
from qdeck_daemon.core.reservation import Reservation

_FEW_NODES = 500
_ROUNDING_SECONDS = 0.001
# Free cores; and, if known, the most memory on any node that has each number of cores free.
type _Vacancy = tuple[int, dict[int, int] | None]


class Sieve:
    """For one pass, during which room only shrinks."""

    def __init__(self, pool: Pool, too_big: set[Shape], by_node: bool) -> None:
        self._too_big = too_big
        self._pool, self._by_node = pool, by_node
        self._gap = inf  # Until the reserved start. A longer job gets only what that leaves.
        self.narrow(None, 0)

    def narrow(self, reservation: Reservation | None, now: float) -> None:
        self._for_short = self._for_long = cores, memories = self._vacancy({})
        self.widest = cores if memories is None else max(memories, default=0)  # On one node.
        if reservation:
            self._gap = reservation.start - now + _ROUNDING_SECONDS
            self._for_long = self._vacancy(reservation.spare)

    def passes(self, shape: Shape) -> bool:
        cores, memories = self._for_short if 0 < shape.walltime <= self._gap else self._for_long
        if shape.cores > cores or shape in self._too_big:
            return False
        need = shape.needs[0]
        return memories is None or need.memory <= memories.get(need.cores, -1)

    def _vacancy(self, spare: Mapping[Node, Room]) -> _Vacancy:
        pool, cores = self._pool, self._pool.free_cores
        for node, room in spare.items():
            cores -= max(0, node.free_cores - max(0, room[0])) * node.takes_jobs
        if not self._by_node or len(pool.with_room) > _FEW_NODES:
            return cores, None
        return cores, _memories(pool.with_room, spare)


def _memories(nodes: Iterable[Node], spare: Mapping[Node, Room]) -> dict[int, int]:
    most: dict[int, int] = {}
    for node in nodes:
        cores, memory = node.free_cores, node.free_memory
        if room := spare.get(node):
            cores, memory = min(cores, room[0]), min(memory, room[1])
        while cores > 0 and most.get(cores, -1) < max(0, memory):
            most[cores] = max(0, memory)
            cores -= 1
    return most
