"""Nodes, what is booked on them, and an index of where there is room."""

from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import dataclass, field
from math import inf
from operator import attrgetter
from typing import NamedTuple

from sortedcontainers import SortedList

from qdeck_protocol.cluster import NodeState
from qdeck_protocol.reasons import Wait
from qdeck_protocol.record import Record, Value
from qdeck_protocol.runs import Machine, RunKey
from qdeck_protocol.text import count, natural_key

WHOLE_GPU = 1000  # GPUs are counted in thousandths, so that shares add up exactly.
Room = tuple[int, int, tuple[int, ...]]  # Cores, memory, and how much of each GPU.
Want = tuple[int, int, int]  # Cores, memory and GPUs.
WILL_RUN = "will run: "  # In the note of a node that has a command to run.
_END = attrgetter("end")


class NodeFacts(Record):
    """The part of a node that is stored."""

    name: str
    cores: int
    memory: int
    machine: Machine = Machine()
    spool: str = ""
    drained_by: str = ""
    note: str = ""
    since: float = 0  # When it went down or was drained.
    command: str = ""  # To run once it is idle.
    resumes_after_boot: bool = False
    gpus: tuple[str, ...] = ()  # The model of each that its agent found.


class Booking(Value, frozen=True):
    key: RunKey
    cores: int
    memory: int
    end: float  # The latest it can end; infinite without a walltime.
    gpus: tuple[int, ...] = ()
    gpu_share: int = 0


class Grant(NamedTuple):
    """What one node gives to a job."""

    node: Node
    cores: int
    memory: int
    gpus: tuple[int, ...] = ()
    gpu_share: int = 0

    @property
    def want(self) -> Want:
        return self.cores, self.memory, len(self.gpus) * self.gpu_share


def gpus_free(free: tuple[int, ...], wanted: int) -> int:
    """What counts for such a request: whole GPUs, or for a share the most of any one."""
    return max(free, default=0) if wanted < WHOLE_GPU else WHOLE_GPU * free.count(WHOLE_GPU)


def gpu_words(thousandths: int) -> str:
    """`2 GPUs`, `0.5 of a GPU`."""
    if not thousandths % WHOLE_GPU:
        return count(thousandths // WHOLE_GPU, "GPU")
    return f"{thousandths / WHOLE_GPU:g} {'of a GPU' if thousandths < WHOLE_GPU else 'GPUs'}"


def freed(room: Room, held: Booking) -> Room:
    gpus = _shifted(room[2], held.gpus, held.gpu_share) if held.gpus else room[2]
    return room[0] + held.cores, room[1] + held.memory, gpus


def taken(room: Room, held: Grant) -> Room:
    gpus = _shifted(room[2], held.gpus, -held.gpu_share) if held.gpus else room[2]
    return max(0, room[0] - held.cores), max(0, room[1] - held.memory), gpus


def _shifted(free: tuple[int, ...], which: tuple[int, ...], by: int) -> tuple[int, ...]:
    return tuple(max(0, each + by) if gpu in which else each for gpu, each in enumerate(free))


@dataclass(slots=True, eq=False)
class Node:
    facts: NodeFacts
    features: frozenset[str] = frozenset()
    connected: bool = False
    gpus: int = 0
    barred: frozenset[str] = frozenset()  # The queues whose jobs may not run here.
    memory_per_core: int = 0  # Booked for a job that asks for none.
    out_of_memory: bool = False
    faults: int = 0  # Jobs in a row that it failed to start and another node did start.
    strays: set[RunKey] = field(default_factory=set)  # Written off, and not yet gone from it.
    bookings: dict[RunKey, Booking] = field(default_factory=dict)
    free_slots: list[int] = field(default_factory=list)
    # Kept in step by the pool, because placement reads them for every node it looks at.
    takes_jobs: bool = False
    free_cores: int = 0
    free_memory: int = 0
    free_gpus: tuple[int, ...] = ()
    order: str = ""
    ready_times: dict[Want, tuple[float, float]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.facts.name

    @property
    def state(self) -> NodeState:
        if not self.connected:
            return NodeState.DOWN
        if self.facts.drained_by:
            return NodeState.DRAINING if self.bookings else NodeState.DRAINED
        return NodeState.OUT_OF_MEMORY if self.out_of_memory else NodeState.UP

    @property
    def room(self) -> Room:
        return self.free_cores, self.free_memory, self.free_gpus

    @property
    def size(self) -> Room:
        return self.facts.cores, self.facts.memory, (WHOLE_GPU,) * self.gpus

    def room_at(self, moment: float) -> Room:
        """The room sure to be free by then. A job with no walltime is never sure."""
        room = self.room
        for booking in self.bookings.values():
            if booking.end <= moment and booking.end != inf:
                room = freed(room, booking)
        return room

    def in_the_way(self, want: Want) -> list[Booking]:
        """The bookings that end first, as many as must go to leave this much room."""
        (cores, memory, gpus), room, found = want, self.room, []
        for booking in sorted(self.bookings.values(), key=_END):
            no_gpus = gpus and gpus_free(room[2], gpus) < gpus
            if (
                cores > room[0]
                or (memory > room[1] and booking.memory)
                or (no_gpus and booking.gpus)
            ):
                found.append(booking)
                room = freed(room, booking)
            elif memory <= room[1] and not no_gpus:
                break
        return found

    def ready_at(self, want: Want) -> tuple[float, float]:
        """When this much room is sure, then how many jobs must end for it: less is better."""
        if (known := self.ready_times.get(want)) is None:
            blockers = self.in_the_way(want)
            known = (blockers[-1].end if blockers else 0, len(blockers))
            self.ready_times[want] = known
        return known


_Entry = tuple[int, int, int, str, Node]
_FirstEnd = tuple[float, str, Node]


class Pool:
    """All nodes. Every change to one goes through here, to keep the index true."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.out_of_service: set[Node] = set()
        self.cores = self.memory = 0  # Of the nodes in contact.
        self.free_cores = 0  # On nodes that take jobs.
        self.obstacles: dict[object, Wait | None] = {}  # By shape, until a node changes.
        self._sizes: dict[str, tuple[int, int]] = {}
        self._kinds = range(2)
        self._with_room: SortedList[_Entry] = SortedList()
        self._entries: dict[Node, _Entry] = {}
        self._by_first_end: SortedList[_FirstEnd] = SortedList()
        self._first_ends: dict[Node, _FirstEnd] = {}
        self._changed: set[Node] = set()  # Since `_by_first_end` was last brought up to date.

    def update(self, node: Node) -> None:
        """Add a node, or take in a change to its size or availability."""
        self.nodes[node.name] = node
        node.order = f"{natural_key(node.name)} {node.name}"
        node.takes_jobs = node.state is NodeState.UP and not node.strays
        node.free_cores = node.facts.cores - sum(b.cores for b in node.bookings.values())
        node.free_memory = node.facts.memory - sum(b.memory for b in node.bookings.values())
        node.free_gpus = (WHOLE_GPU,) * node.gpus
        for booking in node.bookings.values():
            node.free_gpus = _shifted(node.free_gpus, booking.gpus, -booking.gpu_share)
        before = self._sizes.get(node.name, (0, 0))
        size = self._sizes[node.name] = node.size[:2] if node.connected else (0, 0)
        self.cores += size[0] - before[0]
        self.memory += size[1] - before[1]
        (self.out_of_service.discard if node.takes_jobs else self.out_of_service.add)(node)
        self._kinds = range(4) if node.gpus else self._kinds
        self.obstacles.clear()
        self._index(node)

    def remove(self, node: Node) -> None:
        node.connected = False
        self.update(node)
        del self.nodes[node.name]
        self.out_of_service.remove(node)

    def book(self, node: Node, booking: Booking) -> None:
        node.bookings[booking.key] = booking
        node.free_cores -= booking.cores
        node.free_memory -= booking.memory
        if booking.gpus:
            node.free_gpus = _shifted(node.free_gpus, booking.gpus, -booking.gpu_share)
        self._index(node)

    def release(self, node: Node, key: RunKey) -> Booking:
        booking = node.bookings.pop(key)
        node.free_cores, node.free_memory, node.free_gpus = freed(node.room, booking)
        self._index(node)
        return booking

    def with_free_cores(self, cores: int, gpus: bool = False) -> Iterator[Node]:
        """Tightest fit first, then idle nodes, then those with GPUs: these are to stay free."""
        for kind in self._kinds[2 * gpus :]:
            for entry in self._with_room.irange((kind, cores), (kind + 1,)):  # type: ignore[arg-type]
                yield entry[-1]

    @property
    def with_room(self) -> Collection[Node]:
        """In no order."""
        return self._entries

    def by_first_end(self) -> Iterator[_FirstEnd]:
        """The busy nodes in service, by the first moment that anything is sure to come free."""
        while self._changed:
            if entry := self._first_ends.pop(node := self._changed.pop(), None):
                self._by_first_end.remove(entry)
            if node.takes_jobs and node.bookings:
                entry = min(map(_END, node.bookings.values())), node.order, node
                self._first_ends[node] = entry
                self._by_first_end.add(entry)
        return iter(self._by_first_end)

    def scratch_copy(self) -> Pool:
        pool = Pool()
        pool.cores, pool._kinds, pool.obstacles = self.cores, self._kinds, self.obstacles
        for node in self.nodes.values():
            twin = pool.nodes[node.name] = copy(node)
            twin.bookings, twin.ready_times = dict(node.bookings), {}
            pool._index(twin)
        return pool

    def _index(self, node: Node) -> None:
        node.ready_times.clear()
        self._changed.add(node)
        if entry := self._entries.pop(node, None):
            self._with_room.remove(entry)
            self.free_cores -= entry[1]
        if node.takes_jobs and node.free_cores > 0:
            kind = 2 * bool(node.gpus) + (not node.bookings)
            entry = (kind, node.free_cores, node.free_memory, node.order, node)
            self._entries[node] = entry
            self._with_room.add(entry)
            self.free_cores += node.free_cores
