"""Jobs, nodes and queues as tables."""

import time
from collections.abc import Sequence

from qdeck_console import presenting
from qdeck_console.cli.output import Column, print_facts, print_table
from qdeck_protocol.cluster import NodeRow, NodeState, QueueRow
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.units import size_words

_STATE = Column(
    "STATE",
    colours={
        State.RUNNING: "green",
        State.WAITING: "yellow",
        State.HELD: "magenta",
        State.FAILED: "red",
        NodeState.UP: "green",
        NodeState.DRAINING: "yellow",
        NodeState.DRAINED: "yellow",
        NodeState.DOWN: "red",
        presenting.node_state_words(NodeState.OUT_OF_MEMORY): "red",
    },
)


def print_jobs(rows: Sequence[JobRow], *, history: bool = False) -> None:
    now = time.time()
    several_owners = len({row.owner for row in rows}) > 1
    columns = [
        Column("ID"),
        Column("NAME", least=12),
        Column("PARAMETER", least=16),
        Column("USER", least=8),
        Column("QUEUE", least=8, spare=5),
        _STATE,
        Column("ENDED", spare=1),
        Column("CORES", right=True, spare=3),
        Column("MEMORY", right=True, spare=4),
        Column("GPUS", right=True, spare=3),
        Column("PEAK", right=True, spare=2),
        Column("TIME", right=True),
        Column("DETAIL", least=26),
    ]
    print_table(
        columns,
        (
            (
                row.id,
                row.name,
                row.parameter,
                row.owner if several_owners else "",
                row.queue,
                row.state,
                presenting.moment_words(row.ended, now) if history and row.ended else "",
                str(row.cores),
                presenting.memory_words(row.memory),
                presenting.gpu_words(row.gpus),
                presenting.memory_words(row.memory_peak) if history else "",
                presenting.time_words(row, now),
                job_detail(row),
            )
            for row in rows
        ),
    )


def job_detail(row: JobRow) -> str:
    if not row.tasks or row.tasks.waiting == row.tasks.total:
        return row.reason
    tally = presenting.tally_words(row)
    return f"{row.reason}; {tally}" if row.state in (State.WAITING, State.HELD) else tally


def print_nodes(nodes: Sequence[NodeRow]) -> None:
    columns = [
        Column("NODE"),
        _STATE,
        Column("CORES", right=True),
        Column("MEMORY BOOKED", right=True),
        Column("GPUS", right=True),
        Column("CPU", right=True, spare=1),
        Column("IN USE", right=True, spare=2),
        Column("GPU USE", right=True, spare=1),
        Column("FEATURES", least=10, spare=3),
        Column("NOTE", least=16),
    ]
    print_table(
        columns,
        (
            (
                node.name,
                presenting.node_state_words(node.state),
                f"{node.cores_used} of {node.cores}",
                f"{size_words(node.memory_used) if node.memory_used else 0} of "
                f"{size_words(node.memory)}",
                presenting.gpus_booked(node),
                f"{node.load.cores / node.cores:.0%}",
                presenting.memory_words(node.load.memory),
                "" if (load := presenting.gpu_load(node)) is None else f"{load:.0%}",
                ",".join(node.features),
                presenting.node_remark(node),
            )
            for node in nodes
        ),
    )


def print_queues(queues: Sequence[QueueRow]) -> None:
    counts = [Column(title, right=True) for title in ("RUNNING", "WAITING", "HELD", "CORES")]
    print_table(
        [Column("QUEUE", least=30), *counts, Column("STATE")],
        (
            (
                f"{queue.name} (default)" if queue.default else queue.name,
                *(f"{n:,}" for n in (queue.running, queue.waiting, queue.held, queue.cores_used)),
                presenting.queue_condition(queue),
            )
            for queue in queues
        ),
    )


def print_queue_rules(queues: Sequence[QueueRow]) -> None:
    facts = [
        (f"{queue.name} {kind}", ", ".join(f"{key}={value}" for key, value in rules.items()))
        for queue in queues
        for kind, rules in (("defaults", queue.defaults), ("limits", queue.maxima))
        if rules
    ]
    if facts:
        print()
        print_facts(facts, indent="")
