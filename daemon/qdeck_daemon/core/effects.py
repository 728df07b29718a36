"""What the core asks of the world: store these, and only then tell the agents."""

from dataclasses import dataclass, field

from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.nodes import NodeFacts
from qdeck_protocol.agents import Order
from qdeck_protocol.jobs import Event
from qdeck_protocol.runs import Run, RunKey


@dataclass(slots=True)
class Effects:
    jobs: dict[int, Job] = field(default_factory=dict)
    runs: dict[RunKey, Run] = field(default_factory=dict)
    nodes: dict[str, NodeFacts | None] = field(default_factory=dict)  # None: removed.
    events: list[tuple[int, Event]] = field(default_factory=list)
    launches: list[tuple[Run, int]] = field(default_factory=list)  # With the share's place.
    orders: list[tuple[str, Order]] = field(default_factory=list)  # By node.

    def __bool__(self) -> bool:
        return bool(self.jobs or self.runs or self.nodes or self.launches or self.orders)
