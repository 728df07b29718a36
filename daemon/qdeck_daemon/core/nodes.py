"""Nodes, what is booked on them, and an index of where there is room."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from itertools import chain
from math import inf

from sortedcontainers import SortedList

from qdeck_protocol.cluster import NodeState
from qdeck_protocol.record import Record
from qdeck_protocol.runs import Machine, RunKey
from qdeck_protocol.text import natural_key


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


@dataclass(slots=True, eq=False)
class Booking:
    key: RunKey
    cores: int
    memory: int
    end: float  # The latest it can end; infinite without a walltime.


@dataclass(slots=True, eq=False)
class Node:
    facts: NodeFacts
    features: frozenset[str] = frozenset()
    connected: bool = False
    out_of_memory: bool = False
    faults: int = 0  # Jobs in a row that it failed to start and another node did start.
    strays: set[RunKey] = field(default_factory=set)  # Written off, and not yet gone from it.
    bookings: dict[RunKey, Booking] = field(default_factory=dict)
    free_slots: list[int] = field(default_factory=list)
    # Kept in step by the pool, because placement reads them for every node it looks at.
    takes_jobs: bool = False
    free_cores: int = 0
    free_memory: int = 0
    order: str = ""
    ready_times: dict[tuple[int, int], tuple[float, float]] = field(default_factory=dict)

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

    def room_at(self, moment: float) -> tuple[int, int]:
        """The cores and memory sure to be free by then. A job with no walltime is never sure."""
        cores, memory = self.free_cores, self.free_memory
        for booking in self.bookings.values():
            if booking.end <= moment and booking.end != inf:
                cores += booking.cores
                memory += booking.memory
        return cores, memory

    def in_the_way(self, cores: int, memory: int) -> list[Booking]:
        """The bookings that end first, as many as must go to leave this much room."""
        cores, memory, found = cores - self.free_cores, memory - self.free_memory, []
        for booking in sorted(self.bookings.values(), key=lambda booking: booking.end):
            if cores > 0 or (memory > 0 and booking.memory):
                found.append(booking)
                cores, memory = cores - booking.cores, memory - booking.memory
        return found

    def ready_at(self, cores: int, memory: int) -> tuple[float, float]:
        """When this much room is sure, then how many jobs must end for it: less is better."""
        if (known := self.ready_times.get((cores, memory))) is None:
            blockers = self.in_the_way(cores, memory)
            known = (blockers[-1].end if blockers else 0, len(blockers))
            self.ready_times[cores, memory] = known
        return known


_Entry = tuple[bool, int, int, str, Node]


class Pool:
    """All nodes. Every change to one goes through here, to keep the index true."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.free_cores = 0  # On nodes that take jobs.
        self.layout = 0  # Rises whenever the set of usable nodes may have changed.
        self._with_room: SortedList[_Entry] = SortedList()
        self._entries: dict[Node, _Entry] = {}

    def update(self, node: Node) -> None:
        """Add a node, or take in a change to its size or availability."""
        self.nodes[node.name] = node
        node.order = f"{natural_key(node.name)} {node.name}"
        node.takes_jobs = node.state is NodeState.UP and not node.strays
        node.free_cores = node.facts.cores - sum(b.cores for b in node.bookings.values())
        node.free_memory = node.facts.memory - sum(b.memory for b in node.bookings.values())
        self.layout += 1
        self._index(node)

    def remove(self, node: Node) -> None:
        node.connected = False
        self.update(node)
        del self.nodes[node.name]

    def book(self, node: Node, booking: Booking) -> None:
        node.bookings[booking.key] = booking
        node.free_cores -= booking.cores
        node.free_memory -= booking.memory
        self._index(node)

    def release(self, node: Node, key: RunKey) -> Booking:
        booking = node.bookings.pop(key)
        node.free_cores += booking.cores
        node.free_memory += booking.memory
        self._index(node)
        return booking

    def with_free_cores(self, cores: int) -> Iterator[Node]:
        """Tightest fit first and idle nodes last, so that whole nodes stay free."""
        busy = self._with_room.irange((False, cores), (True,))  # type: ignore[arg-type]
        idle = self._with_room.irange((True, cores))  # type: ignore[arg-type]
        return (entry[-1] for entry in chain(busy, idle))

    def scratch_copy(self) -> "Pool":
        pool = Pool()
        for node in self.nodes.values():
            twin = pool.nodes[node.name] = copy(node)
            twin.bookings, twin.ready_times = dict(node.bookings), {}
            pool._index(twin)
        return pool

    def _index(self, node: Node) -> None:
        node.ready_times.clear()
        if entry := self._entries.pop(node, None):
            self._with_room.remove(entry)
            self.free_cores -= entry[1]
        if node.takes_jobs and node.free_cores > 0:
            entry = (not node.bookings, node.free_cores, node.free_memory, node.order, node)
            self._entries[node] = entry
            self._with_room.add(entry)
            self.free_cores += node.free_cores
