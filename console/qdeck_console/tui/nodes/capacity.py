"""What each part of a node's cores and memory is doing, and how many cells of a bar it gets."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from qdeck_protocol.cluster import NodeRow, NodeState


class Use(Enum):
    BOOKED = auto()
    RESERVED = auto()
    STRANDED = auto()
    FREE = auto()
    CLOSED = auto()  # Not booked, on a node that takes no jobs.


class Piece(NamedTuple):
    use: Use
    amount: int
    holder: str = ""  # The job or user that booked it, if that is known.


def stranded(node: NodeRow) -> tuple[int, int]:
    """Free cores with no memory to go with them, and free memory with no core.

    A core counts as usable while half of the node's memory per core is free for it.
    """
    if node.state is not NodeState.UP:
        return 0, 0
    cores, memory = max(0, node.cores - node.cores_used), max(0, node.memory - node.memory_used)
    if not cores:
        return 0, memory
    usable = 2 * memory * node.cores // node.memory if node.memory else cores
    return max(0, cores - usable), 0


def outside_load(node: NodeRow) -> tuple[float, int]:
    """Cores and memory in use by processes that are not jobs."""
    load = node.load
    return max(0.0, load.cores - load.job_cores), max(0, load.memory - load.job_memory)


def holder_of(job: str, owner: str, by_user: bool) -> str:
    """The tasks of an array count as one holder."""
    number, bracket, _ = job.partition("[")
    return owner if by_user else number + "[]" * bool(bracket)


def pieces(node: NodeRow, *, memory: bool, by_user: bool = False) -> list[Piece]:
    """The node's cores or memory from left to right; the amounts add up to all of it."""
    total, booked, reserved = (
        (node.memory, node.memory_used, node.reserved_memory)
        if memory
        else (node.cores, node.cores_used, node.reserved_cores)
    )
    held: dict[str, int] = {}
    for part in node.slices:
        holder = holder_of(part.job, part.owner, by_user)
        held[holder] = held.get(holder, 0) + (part.memory if memory else len(part.slots))
    wanted = [
        *(Piece(Use.BOOKED, amount, holder) for holder, amount in held.items()),
        Piece(Use.BOOKED, booked - sum(held.values())),
        Piece(Use.RESERVED, reserved),
    ]
    result = []
    for piece in wanted:
        result.append(piece._replace(amount=max(0, min(piece.amount, total))))
        total -= result[-1].amount
    idle = min(total, stranded(node)[memory])
    result.append(Piece(Use.FREE if node.state is NodeState.UP else Use.CLOSED, total - idle))
    result.append(Piece(Use.STRANDED, idle))
    return [piece for piece in result if piece.amount]


def gpu_pieces(node: NodeRow, *, by_user: bool = False) -> list[Piece]:
    """As `pieces`, in hundredths of a GPU, since jobs may share one."""
    held = Counter[str]()
    for part in node.slices:
        holder = holder_of(part.job, part.owner, by_user)
        held[holder] += round(100 * len(part.gpus) * part.gpu_share)
    held[""] += round(100 * node.gpus_used) - held.total()
    free = Use.FREE if node.state is NodeState.UP else Use.CLOSED
    result = [Piece(Use.BOOKED, amount, holder) for holder, amount in held.items()]
    result.append(Piece(free, 100 * node.gpus - held.total()))
    return [piece for piece in result if piece.amount > 0]


def summed(nodes: Sequence[NodeRow]) -> tuple[Counter[Use], Counter[Use]]:
    """The cores and the memory of all the nodes, by use."""
    sums = Counter[Use](), Counter[Use]()
    for node in nodes:
        for memory in False, True:
            for piece in pieces(node, memory=memory):
                sums[memory][piece.use] += piece.amount
    return sums
