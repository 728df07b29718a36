"""Placement within one pass, with what was lacking where it fails."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import lru_cache

from qdeck_daemon.core.fitting import (
    NOT_OPEN,
    Kept,
    Need,
    Placement,
    Shape,
    judge,
    loose_cores,
    place,
    room_now,
)
from qdeck_daemon.core.ledger import Excess
from qdeck_daemon.core.nodes import Node, Pool, Room, gpus_free
from qdeck_protocol.reasons import Wait


@dataclass(slots=True)
class Block:
    """Why a job in line does not start. The numbers are for one node, except as noted."""

    code: Wait
    # Cores, bytes or thousandths of a GPU; the whole job's if `SCATTERED` or the job is loose.
    asked: int = 0
    offered: int = 0
    nodes: int = 1  # On how many nodes it needs that much.
    excess: Excess | None = None


@dataclass(slots=True)
class _Supply:
    """The room on the nodes that suit a need and have its cores free."""

    rooms: list[tuple[Node, Room]]
    memories: list[int]  # Ascending.
    cores: list[int]  # Ascending.
    total_cores: int


class Placer:
    """Room only shrinks during a pass, so what one search found lacking stays lacking."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._blocks: dict[tuple[object, ...], Block] = {}
        self._supplies: dict[tuple[object, ...], _Supply] = {}

    def place(self, shape: Shape, kept: Kept) -> Placement | Block:
        key = shape, kept.closed, bool(kept.spare)
        if block := self._blocks.get(key):
            return block
        if not (self._supplies and (block := self._shortage(shape, kept, look=False))):
            if shape.cores <= self._pool.free_cores and (found := place(self._pool, shape, kept)):
                return found
            block = self._shortage(shape, kept, look=True)
        block = self._blocks[key] = block or Block(
            Wait.SCATTERED, shape.cores, self._pool.free_cores
        )
        return block

    def _shortage(self, shape: Shape, kept: Kept, look: bool) -> Block | None:
        for need in shape.needs:
            if not (supply := self._supply(need, need.cores, kept, look)):
                continue
            if shape.loose:
                block = self._of_loose(shape, need, supply)
            elif len(supply.rooms) < need.count:
                block = self._too_few_cores(shape, need, kept)
            elif len(supply.rooms) - bisect_left(supply.memories, need.memory) < need.count:
                block = Block(Wait.MEMORY, need.memory, supply.memories[-need.count], need.count)
            else:
                block = _of_each_node(need, supply, need.count) if look else None
            if block:
                return block
        return None

    def _of_loose(self, shape: Shape, need: Need, supply: _Supply) -> Block | None:
        free = supply.total_cores
        if need.cores > 1:
            free = sum(cores - cores % need.cores for cores in supply.cores)
        if free < shape.cores:
            return Block(Wait.CORES, shape.cores, free)
        usable = sum(loose_cores(need, node, room) for node, room in supply.rooms)
        if usable >= shape.cores:
            return None
        if need.memory and not (need.gpus or need.whole):
            return Block(Wait.MEMORY, shape.memory, need.memory * (usable // need.cores))
        return _of_each_node(need, supply, 1) or Block(Wait.CORES, shape.cores, usable)

    def _too_few_cores(self, shape: Shape, need: Need, kept: Kept) -> Block:
        supply = self._supply(need, 1, kept, look=False) or self._supply(need, 1, kept, look=True)
        assert supply
        if supply.total_cores >= shape.cores:
            return Block(Wait.SCATTERED, shape.cores, supply.total_cores, need.count)
        offered = supply.cores[-need.count] if len(supply.cores) >= need.count else 0
        return Block(Wait.CORES, need.cores, offered, need.count)

    def _supply(self, need: Need, cores: int, kept: Kept, look: bool) -> _Supply | None:
        key = cores, need.kind, kept.closed, bool(kept.spare)
        if look:
            probe = _probe(need, cores)
            nodes = self._pool.with_free_cores(cores, bool(need.gpus))
            rooms = [(n, room_now(n, kept)) for n in nodes if judge(n, probe, kept) not in NOT_OPEN]
            rooms = [each for each in rooms if each[1][0] >= cores] if kept.spare else rooms
            free = sorted(room[0] for _, room in rooms)
            memories = sorted(room[1] for _, room in rooms)
            self._supplies[key] = _Supply(rooms, memories, free, sum(free))
        return self._supplies.get(key)


@lru_cache(maxsize=4096)
def _probe(need: Need, cores: int) -> Need:
    return replace(need, cores=cores, memory=0)


def _of_each_node(need: Need, supply: _Supply, count: int) -> Block | None:
    """GPUs, and the amounts that depend on the node: all its cores, or a share of its memory."""
    if need.gpus:
        free = sorted(gpus_free(room[2], need.gpus) for _, room in supply.rooms)
        if free[-count] < need.gpus:
            return Block(Wait.GPUS, need.gpus, free[-count], count)
    for what, code in (0, Wait.CORES), (1, Wait.MEMORY):
        if need.whole or (what and not need.memory):
            pairs = [(need.on(node)[what], room[:2][what]) for node, room in supply.rooms]
            asked, offered = sorted(pairs, key=lambda pair: pair[0] - pair[1])[count - 1]
            if offered < asked:
                return Block(code, asked, offered, count)
    return None
