"""Whether a node suits a job, and which nodes to give it.

`judge` is the only place that turns a node down. Placement, admission and explanations all call
it, so they cannot disagree.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

from qdeck_daemon.core.nodes import Node, Pool
from qdeck_protocol.reasons import Fit, Wait
from qdeck_protocol.request import Demand

# On nodes promised to another job: the cores and memory that it will not need.
Spare = Mapping[Node, tuple[int, int]]
NOTHING_RESERVED: Spare = {}
NEVER = frozenset({Fit.OTHER_HOST, Fit.LACKS_FEATURE, Fit.TOO_FEW_CORES, Fit.TOO_LITTLE_MEMORY})
NOT_NOW_OR_SOON = NEVER | {Fit.UNAVAILABLE}


@dataclass(frozen=True, slots=True)
class Need:
    """`count` times this much on a node: on different ones, unless the shape is loose."""

    count: int
    cores: int
    memory: int
    features: frozenset[str]
    host: str
    avoid: frozenset[str]


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    """A demand, divided into what each node must give."""

    needs: tuple[Need, ...]
    loose: bool
    cores: int
    walltime: int


Placement = list[tuple[Node, int, int]]  # Each node with the cores and memory it gives.


@lru_cache(maxsize=4096)
def shape_of(demand: Demand) -> Shape:
    total, needs = demand.cores, []
    for part in demand.parts:
        count, cores = (
            (total // demand.grain, demand.grain) if demand.loose else (part.count, part.cores)
        )
        memory = demand.memory * cores // total
        features, avoid = frozenset(part.features), frozenset(demand.avoid)
        needs.append(Need(count, cores, memory, features, part.host, avoid))
    return Shape(tuple(needs), demand.loose, total, demand.walltime)


def judge(node: Node, need: Need, spare: Spare = NOTHING_RESERVED) -> Fit:
    """The longest-lasting thing that the node lacks."""
    if need.host and need.host != node.facts.name:
        return Fit.OTHER_HOST
    if need.features and not need.features <= node.features:
        return Fit.LACKS_FEATURE
    if need.cores > node.facts.cores:
        return Fit.TOO_FEW_CORES
    if need.memory > node.facts.memory:
        return Fit.TOO_LITTLE_MEMORY
    if not node.takes_jobs or (need.avoid and node.facts.name in need.avoid):
        return Fit.UNAVAILABLE
    if need.cores > node.free_cores:
        return Fit.SHORT_OF_CORES
    if need.memory > node.free_memory:
        return Fit.SHORT_OF_MEMORY
    if node in spare and (need.cores > spare[node][0] or need.memory > spare[node][1]):
        return Fit.RESERVED
    return Fit.FITS


def room_now(node: Node, spare: Spare) -> tuple[int, int]:
    cores, memory = spare.get(node, (node.free_cores, node.free_memory))
    return min(cores, node.free_cores), min(memory, node.free_memory)


def loose_cores(need: Need, room: tuple[int, int]) -> int:
    """How many of a loose job's cores fit in this room."""
    cores, memory = room
    groups = min(cores // need.cores, memory // need.memory if need.memory else cores)
    return max(0, groups) * need.cores


def place(pool: Pool, shape: Shape, spare: Spare) -> Placement | None:
    """Where the job can start now."""

    def fitting(need: Need) -> Iterable[Node]:
        nodes = _named(pool, need) if need.host else pool.with_free_cores(need.cores)
        return (node for node in nodes if judge(node, need, spare) is Fit.FITS)

    if not shape.loose:
        return assign(shape, fitting)
    need = shape.needs[0]
    together = replace(need, count=1, cores=shape.cores, memory=need.memory * need.count)
    for node in fitting(together):
        return [(node, together.cores, together.memory)]
    placement, missing = spread(need, fitting(need), lambda node: room_now(node, spare))
    return None if missing else placement


def obstacle(pool: Pool, shape: Shape) -> Wait | None:
    """What would keep the job from starting even if nothing else ran."""
    if _fits_when_empty(pool, shape, NOT_NOW_OR_SOON):
        return None
    if not pool.nodes:
        return Wait.NO_NODES
    return Wait.NODES_UNAVAILABLE if _fits_when_empty(pool, shape, NEVER) else Wait.NEVER_FITS


def suitable(pool: Pool, need: Need, ruled_out: frozenset[Fit]) -> Iterable[Node]:
    nodes = _named(pool, need) if need.host else pool.nodes.values()
    return (node for node in nodes if judge(node, need) not in ruled_out)


def _fits_when_empty(pool: Pool, shape: Shape, ruled_out: frozenset[Fit]) -> bool:
    if not shape.loose:
        return assign(shape, lambda need: suitable(pool, need, ruled_out)) is not None
    nodes = suitable(pool, shape.needs[0], ruled_out)
    return not spread(shape.needs[0], nodes, lambda node: (node.facts.cores, node.facts.memory))[1]


def _named(pool: Pool, need: Need) -> list[Node]:
    return [pool.nodes[need.host]] if need.host in pool.nodes else []


def spread(
    need: Need, nodes: Iterable[Node], room: Callable[[Node], tuple[int, int]]
) -> tuple[Placement, int]:
    """Fill the nodes in turn with a loose job's cores; also give the number left over."""
    placement, missing = [], need.count * need.cores
    for node in nodes:
        if cores := min(missing, loose_cores(need, room(node))):
            placement.append((node, cores, cores // need.cores * need.memory))
            if not (missing := missing - cores):
                break
    return placement, missing


def assign(shape: Shape, candidates: Callable[[Need], Iterable[Node]]) -> Placement | None:
    """Give each need its own nodes, the earlier candidates by preference."""
    if len(shape.needs) == 1:
        need = shape.needs[0]
        nodes = list(islice(candidates(need), need.count))
        return [(n, need.cores, need.memory) for n in nodes] if len(nodes) == need.count else None
    # No need can have more of its candidates taken than there are nodes in the job.
    wanted = sum(need.count for need in shape.needs)
    choices = [list(islice(candidates(need), wanted)) for need in shape.needs]
    part_of: dict[Node, int] = {}
    for part, need in enumerate(shape.needs):
        free = [node for node in choices[part] if node not in part_of][: need.count]
        part_of.update(dict.fromkeys(free, part))
        if not all(_make_way(part, choices, part_of) for _ in range(need.count - len(free))):
            return None
    in_order = sorted(part_of.items(), key=lambda item: item[1])
    return [(node, shape.needs[part].cores, shape.needs[part].memory) for node, part in in_order]


def _make_way(part: int, choices: Sequence[list[Node]], part_of: dict[Node, int]) -> bool:
    """Find one more node for a part by moving other parts to their other candidates."""
    taken_by: dict[int, tuple[Node, int] | None] = {part: None}
    frontier = [part]
    for seeker in frontier:
        for node in choices[seeker]:
            if node not in part_of:
                part_of[node] = seeker
                while step := taken_by[seeker]:
                    node, seeker = step
                    part_of[node] = seeker
                return True
            if part_of[node] not in taken_by:
                taken_by[part_of[node]] = node, seeker
                frontier.append(part_of[node])
    return False
