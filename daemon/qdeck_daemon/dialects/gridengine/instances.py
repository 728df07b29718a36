"""Queue instances. Grid Engine has one for each queue on each host; here they share its cores."""

from collections.abc import Collection
from typing import NamedTuple

from qdeck_daemon.dialects.gridengine.placing import matches, queues_named
from qdeck_daemon.reading.blame import real_ones
from qdeck_protocol.calls import ListNodes, ListQueues
from qdeck_protocol.cluster import NodeRow, NodeState, QueueRow
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.service import Service
from qdeck_protocol.spelling import shortened

QUEUE_TYPE = "BIP"  # Batch, interactive and parallel.
_STATES = {
    NodeState.DRAINING: "d", NodeState.DRAINED: "d", NodeState.OUT_OF_MEMORY: "a",
    NodeState.DOWN: "au",
}  # fmt: skip


class Instance(NamedTuple):
    queue: QueueRow
    node: NodeRow

    @property
    def name(self) -> str:
        return f"{self.queue.name}@{self.node.name}"

    @property
    def state(self) -> str:
        letters = _STATES.get(self.node.state, "") + "d" * self.queue.stopped
        return "".join(sorted(set(letters)))


def chosen_queues(patterns: Collection[str], queues: list[QueueRow]) -> dict[str, list[str]]:
    """For each queue that `queue[@host]` patterns name, its host patterns. None means all."""
    chosen: dict[str, list[str]] = {}
    for pattern in patterns or ["*"]:
        queue, _, host = pattern.partition("@")
        if not (names := queues_named(queue or "*", queues)):
            raise Refusal(
                Fault.UNKNOWN_QUEUE,
                f'No cluster queue or queue instance matches the phrase "{shortened(pattern)}". '
                + real_ones("queue", (each.name for each in queues)),
            )
        for name in names:
            chosen.setdefault(name, []).append(host or "*")
    return chosen


async def find_instances(service: Service, patterns: Collection[str] = ()) -> list[Instance]:
    queues, nodes = await service.call(ListQueues()), (await service.call(ListNodes())).rows
    chosen = chosen_queues(patterns, queues)
    return [
        Instance(queue, node)
        for queue in queues
        for node in nodes
        if any(is_among(node, host) for host in chosen.get(queue.name, ()))
    ]


def is_among(node: NodeRow, hosts: str) -> bool:
    """`hosts` is a pattern, or a host group: @allhosts, or @ and a feature."""
    if hosts.startswith("@"):
        return hosts[1:] in ("allhosts", *node.features)
    return matches(node.name, hosts)
