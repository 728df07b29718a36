"""qstat's entries and queues, as plain text and as XML."""

from collections.abc import Iterator
from typing import NamedTuple

from qdeck_daemon.dialects.gridengine import formats
from qdeck_daemon.dialects.gridengine.describing import Requests
from qdeck_daemon.dialects.gridengine.entries import ENDED, Entry
from qdeck_daemon.dialects.gridengine.formats import element, elements, indented, nested
from qdeck_daemon.dialects.gridengine.instances import QUEUE_TYPE, Instance
from qdeck_daemon.dialects.gridengine.launching import ARCHITECTURE
from qdeck_daemon.dialects.gridengine.references import range_text
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.text import printable

# Grid Engine's weighted priority has no counterpart; `qdeck why` gives a job's place in line.
PRIORITY = "0.00000"
JOB_HEADER = (
    "job-ID  prior   name       user         state submit/start at     "
    "queue                          slots ja-task-ID ",
    "-" * 113,
)
INSTANCE_HEADER = (
    "queuename                      qtype resv/used/tot. load_avg arch          states"
)
SUMMARY_HEADER = (
    "CLUSTER QUEUE                   CQLOAD   USED    RES  AVAIL  TOTAL aoACDS  cdsuE  ",
    "-" * 80,
)


class Summary(NamedTuple):
    name: str
    load: float
    used: int
    resv: int
    available: int
    total: int
    temp_disabled: int
    manual_intervention: int


def banner(title: str) -> list[str]:
    return ["", "#" * 76, f" - {title}" * (76 // (len(title) + 3)), "#" * 76]


def entry_lines(entry: Entry, requests: Requests | None, *, with_queue: bool) -> list[str]:
    row = entry.row
    queue = f"{row.queue}@{entry.host}" if entry.running else ""
    line = (
        f"{row.id.partition('[')[0]:>7} {PRIORITY} {row.name:10.10} {row.owner:12.12} "
        f"{entry.state:5} {formats.clock(entry.since)} {f'{queue:30.30} ' if with_queue else ''}"
        f"{row.cores:5} {range_text(entry.tasks) if entry.tasks else '       '}"
    )
    return [line, *(f"       {printable(each)}" for each in _request_lines(entry, requests))]


def entry_xml(entry: Entry, requests: Requests | None, *, with_queue: bool) -> list[str]:
    row = entry.row
    fields: dict[str, object] = {
        "JB_job_number": row.id.partition("[")[0],
        "JAT_prio": PRIORITY,
        "JB_name": row.name,
        "JB_owner": row.owner,
        "state": entry.state,
        "JAT_start_time" if entry.running else "JB_submission_time": formats.iso_clock(entry.since),
    }
    if with_queue:
        fields["queue_name"] = f"{row.queue}@{entry.host}" if entry.running else ""
    fields["slots"] = row.cores
    if entry.tasks:
        fields["tasks"] = range_text(entry.tasks)
    lines = elements(fields)
    if requests:
        lines.append(element("full_job_name", row.name))
        tags = ["requested_pe", *["granted_pe"] * entry.running] if requests.environment else []
        lines += [element(tag, row.cores, name=requests.environment) for tag in tags]
        lines += [element("hard_request", v, name=k) for k, v in requests.resources.items()]
        lines.append(element("hard_req_queue", row.queue))
        lines += [element("predecessor_jobs", job) for job in requests.predecessors]
        lines += [element("ad_predecessor_jobs", job) for job in requests.array_predecessors]
    kind = "running" if entry.running else "zombie" if entry.state == ENDED else "pending"
    return nested("job_list", lines, state=kind)


def instance_lines(instance: Instance, *, with_resources: bool) -> list[str]:
    node = instance.node
    load = "-NA-" if node.state is NodeState.DOWN else f"{node.load.cores:.2f}"
    slots = f"0/{node.cores_used}/{node.cores}"
    line = f"{instance.name:30.30} {QUEUE_TYPE:5} {slots:14} {load:8} {ARCHITECTURE:13} "
    resources = _resources(instance) if with_resources else {}
    return ["-" * 81, line + instance.state, *(f"\t{k}={v}" for k, v in resources.items())]


def instance_xml(instance: Instance, jobs: list[str], *, with_resources: bool) -> list[str]:
    node = instance.node
    fields = {
        "name": instance.name, "qtype": QUEUE_TYPE, "slots_used": node.cores_used, "slots_resv": 0,
        "slots_total": node.cores, "load_avg": f"{node.load.cores:.5f}", "arch": ARCHITECTURE,
    }  # fmt: skip
    lines = elements(fields | ({"state": instance.state} if instance.state else {}))
    for key, value in _resources(instance).items() if with_resources else ():
        kind, _, name = key.partition(":")
        lines.append(element("resource", value, name=name, type=kind))
    return indented(nested("Queue-List", lines + jobs), 2)


def summaries(instances: list[Instance]) -> Iterator[Summary]:
    by_queue: dict[str, list[Instance]] = {}
    for instance in instances:
        by_queue.setdefault(instance.queue.name, []).append(instance)
    for name, own in by_queue.items():
        total = sum(each.node.cores for each in own)
        yield Summary(
            name,
            sum(each.node.load.cores for each in own) / max(total, 1),
            own[0].queue.cores_used,
            0,
            sum(each.node.cores - each.node.cores_used for each in own if not each.state),
            total,
            sum(each.node.cores for each in own if each.state == "a"),
            sum(each.node.cores for each in own if each.state not in ("", "a")),
        )


def summary_line(summary: Summary) -> str:
    return f"{summary.name:30.30} {summary.load:7.2f} " + "".join(f"{n:6} " for n in summary[2:])


def summary_xml(summary: Summary) -> list[str]:
    fields = summary._asdict() | {"load": f"{summary.load:.5f}"}
    return indented(nested("cluster_queue_summary", elements(fields)))


def _request_lines(entry: Entry, requests: Requests | None) -> Iterator[str]:
    if not requests:
        return
    row = entry.row
    yield f"Full jobname:     {row.name}"
    if entry.running:
        yield f"Master Queue:     {row.queue}@{entry.host}"
    if requests.environment:
        yield f"Requested PE:     {requests.environment} {row.cores}"
        if entry.running:
            yield f"Granted PE:       {requests.environment} {row.cores}"
    first, *others = [f"{name}={value}" for name, value in requests.resources.items()] or [""]
    yield f"Hard Resources:   {first}"
    yield from (" " * 18 + each for each in others)
    yield "Soft Resources:   "
    yield f"Hard requested queues: {row.queue}"
    if requests.predecessors:
        yield f"Predecessor Jobs: {', '.join(requests.predecessors)}"
    if requests.array_predecessors:
        yield f"Predecessor Array Jobs: {', '.join(requests.array_predecessors)}"


def _resources(instance: Instance) -> dict[str, object]:
    """By their prefix: hl is a host's load value, hc what is left of a consumable."""
    node = instance.node
    return {
        "hl:arch": ARCHITECTURE,
        "hl:num_proc": node.cores,
        "hl:mem_total": formats.size(node.memory, 3),
        "hl:mem_used": formats.size(node.load.memory, 3),
        "hc:mem_free": formats.size(node.memory - node.memory_used, 3),
        "hc:h_vmem": formats.size(node.memory - node.memory_used, 3),
        "hc:gpu": f"{node.gpus - node.gpus_used:g}",
        "hc:slots": node.cores - node.cores_used,
        "qf:qname": instance.queue.name,
        "qf:hostname": node.name,
    }
