"""Whether a node suits a job, and which nodes to give it.

`judge` is the only place that turns a node down. Placement, admission and explanations all call
it, so they cannot disagree.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from math import inf
from typing import NamedTuple

from qdeck_daemon.core.choosing import is_chosen, only_node
from qdeck_daemon.core.nodes import WHOLE_GPU, Grant, Node, Pool, Room, Want, gpus_free
from qdeck_protocol.reasons import Fit, Wait
from qdeck_protocol.request import Demand

NEVER = frozenset(
    {
        Fit.OTHER_HOST,
        Fit.OTHER_QUEUE,
        Fit.LACKS_FEATURE,
        Fit.TOO_FEW_GPUS,
        Fit.TOO_FEW_CORES,
        Fit.TOO_LITTLE_MEMORY,
    }
)
NOT_NOW_OR_SOON = NEVER | {Fit.UNAVAILABLE}
NOT_OPEN = NOT_NOW_OR_SOON | {Fit.SET_APART}
BUSY = frozenset({Fit.IN_USE, Fit.SHORT_OF_GPUS, Fit.SHORT_OF_CORES, Fit.SHORT_OF_MEMORY})
_SHAPES_KEPT = 16384
Placement = list[Grant]


class Kept(NamedTuple):
    """What a job may not take, though it is free."""

    closed: frozenset[Node] = frozenset()  # Reserved for maintenance or for other users.
    spare: Mapping[Node, Room] = {}  # On nodes kept for another job: what that will not need.


NOTHING_KEPT = Kept()


@dataclass(frozen=True, slots=True)
class Need:
    """`count` times this much on a node: on different ones, unless the shape is loose."""

    count: int
    cores: int
    memory: int
    features: frozenset[str]
    host: str
    avoid: frozenset[str]
    queue: str = ""
    gpus: int = 0  # For each node, also if the shape is loose.
    whole: bool = False
    hosts: str = ""

    @property
    def kind(self) -> tuple[object, ...]:
        """Needs of one kind suit the same nodes, sizes aside."""
        return self.features, self.host, self.hosts, self.avoid, self.queue, self.gpus

    def on(self, node: Node, times: int = 1) -> Want:
        cores = node.facts.cores if self.whole else self.cores * times
        return cores, self.memory * times or node.memory_per_core * cores, self.gpus


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    """A demand, divided into what each node must give. The totals are the least it can book."""

    needs: tuple[Need, ...]
    loose: bool
    cores: int
    walltime: int
    memory: int
    gpus: int

    def end(self, start: float) -> float:
        return start + self.walltime if self.walltime else inf


@lru_cache(maxsize=_SHAPES_KEPT)
def shape_of(demand: Demand, queue: str = "") -> Shape:
    total, needs, avoid = demand.cores, [], frozenset(demand.avoid)
    # A need that names its node is placed without a search.
    only = only_node(demand.hosts) if demand.nodes == 1 and not demand.parts[0].host else ""
    hosts = "" if only else demand.hosts
    for part in demand.parts:
        count, cores = (
            (total // demand.grain, demand.grain) if demand.loose else (part.count, part.cores)
        )
        memory, gpus = demand.memory * cores // total, round(part.gpus * WHOLE_GPU)
        nodes = frozenset(part.features), part.host or only, avoid, queue
        needs.append(Need(count, cores, memory, *nodes, gpus, demand.exclusive, hosts))
    memory, gpus = sum(n.count * n.memory for n in needs), round(demand.gpus * WHOLE_GPU)
    return Shape(tuple(needs), demand.loose, total, demand.walltime, memory, gpus)


def judge(node: Node, need: Need, kept: Kept = NOTHING_KEPT) -> Fit:
    """The longest-lasting thing that the node lacks."""
    if need.host and need.host != node.facts.name:
        return Fit.OTHER_HOST
    if need.hosts and not is_chosen(node.facts.name, need.hosts):
        return Fit.OTHER_HOST
    if need.queue in node.barred:
        return Fit.OTHER_QUEUE
    if need.features and not need.features <= node.features:
        return Fit.LACKS_FEATURE
    if need.gpus and need.gpus > node.gpus * WHOLE_GPU:
        return Fit.TOO_FEW_GPUS
    if need.cores > node.facts.cores:
        return Fit.TOO_FEW_CORES
    if need.memory > node.facts.memory:
        return Fit.TOO_LITTLE_MEMORY
    if not node.takes_jobs or (need.avoid and node.facts.name in need.avoid):
        return Fit.UNAVAILABLE
    if node in kept.closed:
        return Fit.SET_APART
    if lack := _lack(node, need, node.free_cores, node.free_memory, node.free_gpus):
        return lack
    if node in kept.spare and _lack(node, need, *room_now(node, kept)):
        return Fit.RESERVED
    return Fit.FITS


def _lack(node: Node, need: Need, cores: int, memory: int, gpus: tuple[int, ...]) -> Fit | None:
    if need.whole and cores < node.facts.cores:
        return Fit.IN_USE
    if need.gpus and gpus_free(gpus, need.gpus) < need.gpus:
        return Fit.SHORT_OF_GPUS
    if need.cores > cores:
        return Fit.SHORT_OF_CORES
    return Fit.SHORT_OF_MEMORY if (need.memory or need.on(node)[1]) > memory else None


def room_now(node: Node, kept: Kept) -> Room:
    if not (spare := kept.spare.get(node)):
        return node.room
    gpus = tuple(map(min, spare[2], node.free_gpus, strict=False)) if spare[2] else ()
    return min(spare[0], node.free_cores), min(spare[1], node.free_memory), gpus


def loose_cores(need: Need, node: Node, room: Room) -> int:
    """How many of a loose job's cores fit in this room."""
    if (need.whole or need.gpus) and _lack(node, need, *room):
        return 0
    memory = need.memory or node.memory_per_core * need.cores
    groups = min(room[0] // need.cores, room[1] // memory if memory else room[0])
    return max(0, groups) * need.cores


def grant(node: Node, need: Need, room: Room, times: int = 1) -> Grant:
    """A share goes on the fullest GPU that has room, so that whole ones stay free."""
    cores, memory, wanted = need.on(node, times)
    if not wanted:
        return Grant(node, cores, memory)
    share = min(wanted, WHOLE_GPU)
    able = sorted((free, gpu) for gpu, free in enumerate(room[2]) if free >= share)
    return Grant(node, cores, memory, tuple(gpu for _, gpu in able[: wanted // share]), share)


def place(pool: Pool, shape: Shape, kept: Kept) -> Placement | None:
    """Where the job can start now."""

    def fitting(need: Need) -> Iterable[Node]:
        nodes = _named(pool, need) if need.host else pool.with_free_cores(need.cores, need.gpus > 0)
        return (node for node in nodes if judge(node, need, kept) is Fit.FITS)

    if not shape.loose and len(shape.needs) == 1 and (need := shape.needs[0]).count == 1:
        node = next(iter(fitting(need)), None)  # The commonest case, without the matching.
        return [grant(node, need, room_now(node, kept))] if node else None
    if not shape.loose:
        chosen = assign(shape, fitting)
        return [grant(node, need, room_now(node, kept)) for node, need in chosen] or None
    need = shape.needs[0]
    together = replace(need, count=1, cores=shape.cores, memory=shape.memory)
    for node in fitting(together):
        return [grant(node, together, room_now(node, kept))]
    placement, missing = spread(need, fitting(need), lambda node: room_now(node, kept))
    return None if missing else placement


def obstacle(pool: Pool, shape: Shape) -> Wait | None:
    """What would keep the job from starting even if nothing else ran."""
    known = pool.obstacles
    if shape not in known:
        if len(known) >= _SHAPES_KEPT:
            known.clear()
        any_in_service = len(pool.out_of_service) < len(pool.nodes)  # None is, after a restart.
        if any_in_service and fits_when_empty(pool, shape, NOT_NOW_OR_SOON):
            known[shape] = None
        elif fits_when_empty(pool, shape, NEVER):
            known[shape] = Wait.NODES_UNAVAILABLE
        else:
            known[shape] = Wait.NEVER_FITS if pool.nodes else Wait.NO_NODES
    return known[shape]


def suitable(pool: Pool, need: Need, ruled_out: frozenset[Fit], kept: Kept) -> Iterable[Node]:
    nodes = _named(pool, need) if need.host else pool.nodes.values()
    return (node for node in nodes if judge(node, need, kept) not in ruled_out)


def fits_when_empty(
    pool: Pool, shape: Shape, ruled_out: frozenset[Fit], kept: Kept = NOTHING_KEPT
) -> bool:
    if not shape.loose:
        return bool(assign(shape, lambda need: suitable(pool, need, ruled_out, kept)))
    nodes = suitable(pool, shape.needs[0], ruled_out, kept)
    return not spread(shape.needs[0], nodes, lambda node: node.size)[1]


def _named(pool: Pool, need: Need) -> list[Node]:
    return [pool.nodes[need.host]] if need.host in pool.nodes else []


def spread(
    need: Need, nodes: Iterable[Node], room_on: Callable[[Node], Room]
) -> tuple[Placement, int]:
    """Fill the nodes in turn with a loose job's cores; also give the number left over."""
    placement, missing = [], need.count * need.cores
    for node in nodes:
        if cores := min(missing, loose_cores(need, node, room := room_on(node))):
            placement.append(grant(node, need, room, cores // need.cores))
            if not (missing := missing - cores):
                break
    return placement, missing


def assign(shape: Shape, candidates: Callable[[Need], Iterable[Node]]) -> list[tuple[Node, Need]]:
    """Give each need its own nodes, the earlier candidates by preference; or none."""
    if len(shape.needs) == 1:
        need = shape.needs[0]
        nodes = list(islice(candidates(need), need.count))
        return [(node, need) for node in nodes] if len(nodes) == need.count else []
    # No need can have more of its candidates taken than there are nodes in the job.
    wanted = sum(need.count for need in shape.needs)
    choices = [list(islice(candidates(need), wanted)) for need in shape.needs]
    part_of: dict[Node, int] = {}
    for part, need in enumerate(shape.needs):
        free = [node for node in choices[part] if node not in part_of][: need.count]
        part_of.update(dict.fromkeys(free, part))
        if not all(_make_way(part, choices, part_of) for _ in range(need.count - len(free))):
            return []
    in_order = sorted(part_of.items(), key=lambda item: item[1])
    return [(node, shape.needs[part]) for node, part in in_order]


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
