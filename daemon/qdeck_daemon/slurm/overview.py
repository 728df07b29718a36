"""The cluster as a whole: nodes, partitions as queues, totals and what needs attention."""

import time
from collections import Counter, defaultdict

from qdeck_daemon.slurm.entries import Entry
from qdeck_daemon.slurm.hardware import Host, Partition
from qdeck_daemon.slurm.jobs import shares_of
from qdeck_daemon.slurm.mirror import Mirror
from qdeck_daemon.slurm.reasons import meaning_of
from qdeck_protocol.calls import ListNodes
from qdeck_protocol.cluster import (
    Concern,
    Load,
    NodeRow,
    NodeState,
    Overview,
    QueueRow,
    Slice,
    Totals,
)
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import State
from qdeck_protocol.pages import Page
from qdeck_protocol.reasons import Wait
from qdeck_protocol.runs import Share
from qdeck_protocol.text import count, listed, printable
from qdeck_protocol.units import duration_setting

KEEP_COMPLETED = 300
_MOST_OF_A_KIND = 5
_WAITS = {wait.value: wait for wait in Wait}


def tenants(mirror: Mirror) -> dict[str, list[tuple[Entry, Share]]]:
    """What runs on each node. A suspended job has given its cores back."""

    def gather() -> dict[str, list[tuple[Entry, Share]]]:
        found = defaultdict(list)
        for entries in mirror.live.values():
            for entry in entries:
                if entry.state is State.RUNNING and entry.slurm_state != "SUSPENDED":
                    for share in shares_of(entry):
                        found[share.node].append((entry, share))
        return dict(found)

    return mirror.derived("tenants", gather)


def list_nodes(mirror: Mirror, query: ListNodes) -> Page[NodeRow]:
    names = mirror.hosts.keys() if query.names is None else set(query.names)
    rows = [
        NodeRow(
            host.name,
            host.state,
            host.cores,
            host.cores_used,
            host.memory,
            host.memory_used,
            features=host.features,
            note=host.note,
            since=host.since,
            load=Load(host.load, job_cores=min(host.load, host.cores_used)),
            slices=_slices(host, tenants(mirror).get(host.name, [])) if query.slices else [],
            gpus=host.gpus,
            gpus_used=host.gpus_used,
            gpu_model=host.gpu_model,
        )
        for host in mirror.hosts.values()
        if host.name in names
    ]
    return Page(rows, len(rows))


def _slices(host: Host, here: list[tuple[Entry, Share]]) -> list[Slice]:
    """A job whose own cores were not seen is drawn on free ones."""
    taken = {slot for entry, share in here if entry.shares for slot in share.slots}
    free = (slot for slot in range(host.cores) if slot not in taken)
    slices = [
        Slice(
            str(JobId(entry.number, entry.task)),
            printable(entry.owner),
            printable(entry.name),
            share.slots
            if entry.shares
            else tuple(s for _, s in zip(share.slots, free, strict=False)),
            share.memory,
            gpus=share.gpus,
        )
        for entry, share in here
    ]
    return sorted(slices, key=lambda each: each.slots)


def queue_row(partition: Partition) -> QueueRow:
    row = QueueRow(partition.name, partition.default, partition.priority)
    row.stopped = partition.state in ("DOWN", "INACTIVE")
    row.closed = partition.state in ("DRAIN", "INACTIVE")
    if partition.default_time:
        row.defaults = {"walltime": duration_setting(partition.default_time)}
    most_time = partition.most_time and duration_setting(partition.most_time)
    maxima = {"walltime": most_time, "nodes": partition.most_nodes}
    row.maxima = {name: str(most) for name, most in maxima.items() if most}
    return row


def census(mirror: Mirror) -> tuple[list[QueueRow], Counter[Wait]]:
    """The queues, and the waiting tasks by their reasons."""
    return mirror.derived("census", lambda: _census(mirror))


def _census(mirror: Mirror) -> tuple[list[QueueRow], Counter[Wait]]:
    rows = {name: queue_row(partition) for name, partition in mirror.partitions.items()}
    waiting, lately = Counter[Wait](), time.time() - KEEP_COMPLETED
    groups: dict[tuple[str, State, str, int], int] = defaultdict(int)
    for job in mirror.jobs.values():
        if (job.row.ended or lately) >= lately:
            for entry in job.entries:
                groups[entry.partition, entry.state, entry.reason, entry.cores] += entry.count
    for (partitions, state, reason, cores), tasks in groups.items():
        name = printable(partitions.partition(",")[0])
        row = rows.setdefault(name, QueueRow(name))
        if state.ended:
            row.ended += tasks
        elif state is State.RUNNING:
            row.running += tasks
            row.cores_used += tasks * cores
        elif state is State.HELD:
            row.held += tasks
            waiting[Wait.HELD] += tasks
        else:
            row.waiting += tasks
            if wait := _WAITS.get(meaning_of(reason).code):
                waiting[wait] += tasks
            row.deferred += tasks * (wait is Wait.START_TIME)
            row.dependent += tasks * (wait is Wait.DEPENDENCY)
    return list(rows.values()), waiting


def totals(mirror: Mirror, at: float = 0) -> Totals:
    up = [host for host in mirror.hosts.values() if host.state is not NodeState.DOWN]
    return Totals(
        at,
        sum(host.cores for host in up),
        sum(host.cores_used for host in up),
        round(sum(min(host.load, host.cores_used) for host in up), 1),
        sum(host.memory for host in up),
        sum(host.memory_used for host in up),
        0,
    )


def overview(mirror: Mirror, history: list[Totals], trouble: str) -> Overview:
    queues, waiting = census(mirror)
    concerns = [Concern(trouble, severe=True)] * bool(trouble)
    concerns += mirror.derived("concerns", lambda: _stuck_jobs(mirror) + _node_concerns(mirror))
    nodes = Counter(host.state for host in mirror.hosts.values())
    return Overview(totals(mirror), history, queues, nodes, dict(waiting.most_common()), concerns)


def _stuck_jobs(mirror: Mirror) -> list[Concern]:
    """The user's own that will not start unless they do something."""
    stuck = [
        job.row
        for job in mirror.jobs.values()
        if job.row.state is State.WAITING
        and job.row.owner == mirror.user
        and meaning_of(job.entries[-1].reason).cleared_by
    ]
    return [
        Concern(f"Job {row.id} ({row.name}) cannot start: {row.reason}.", row.id, severe=True)
        for row in stuck[:_MOST_OF_A_KIND]
    ]


def _node_concerns(mirror: Mirror) -> list[Concern]:
    out = [host for host in mirror.hosts.values() if host.state is not NodeState.UP]
    concerns = [
        Concern(f"{host.name} is {host.state} ({printable(host.note)}).", node=host.name)
        for host in out[:_MOST_OF_A_KIND]
    ]
    if rest := [host.name for host in out[_MOST_OF_A_KIND:]]:
        text = f"Also out of service, {count(len(rest), 'node')}: {listed(rest)}."
        concerns.append(Concern(text, node=rest[0]))
    return concerns
