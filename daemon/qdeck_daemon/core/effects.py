"""What the core asks of the world: store these, and only then tell the agents."""

from dataclasses import dataclass, field

from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.nodes import NodeFacts
from qdeck_protocol.agents import Kill, Order
from qdeck_protocol.jobs import Event
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, Run, RunKey

PASSING = (End.REQUEUED, End.NODE_FAULT, End.NODE_LOST)  # Causes that may lead to another attempt.


@dataclass(slots=True)
class Effects:
    jobs: dict[int, Job] = field(default_factory=dict)
    runs: dict[RunKey, Run] = field(default_factory=dict)
    nodes: dict[str, NodeFacts | None] = field(default_factory=dict)  # None: removed.
    events: list[tuple[int, Event]] = field(default_factory=list)
    launches: list[tuple[Run, int]] = field(default_factory=list)  # With the share's place.
    orders: list[tuple[str, Order]] = field(default_factory=list)  # By node.
    policy: dict[tuple[str, str], object] = field(default_factory=dict)  # By kind and name.

    def __bool__(self) -> bool:
        return bool(
            self.jobs or self.runs or self.nodes or self.launches or self.orders or self.policy
        )

    def stop(self, run: Run, ending: Ending) -> None:
        """Have the run killed. The first cause stands, but cancelling beats running again."""
        if not run.stopping or (ending.cause is End.CANCELLED and run.stopping.cause in PASSING):
            run.stopping = ending
        self.runs[run.key] = run
        for share in run.shares:
            if share.node not in run.cleared:
                self.orders.append((share.node, Kill(run.key, run.stopping)))
