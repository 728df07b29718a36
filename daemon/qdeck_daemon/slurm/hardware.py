"""Slurm's nodes, partitions and reservations, and what each running job has on each node."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from qdeck_daemon.slurm import fields
from qdeck_daemon.slurm.commands import MARK
from qdeck_daemon.slurm.entries import Entry
from qdeck_daemon.slurm.fields import text, whole
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.runs import Share
from qdeck_protocol.text import natural_key

_NODE_FIELDS = (
    "NodeList", "StateComplete", "CPUsState", "Memory", "AllocMem", "CPUsLoad", "Features", "Gres",
    "GresUsed", "Reason", "TimeStamp", "User",
)  # fmt: skip
NODE_FORMAT = ",".join(f"{name}:0{MARK}" for name in _NODE_FIELDS)
_DOWN = frozenset({"down", "error", "future", "unknown", "not_responding", "invalid_reg", "inval"})
_CLOSED = frozenset({"drain", "drained", "draining", "fail", "maintenance", "maint"})
_ALLOCATION = re.compile(
    r"^JobId=(\d+) |^ {5}Nodes=(\S{1,65536}) CPU_IDs=([\d,-]*) Mem=(\d+) GRES=(\S*)$", re.M
)


class Host(NamedTuple):
    name: str
    state: NodeState
    cores: int
    cores_used: int
    memory: int
    memory_used: int
    load: float
    features: tuple[str, ...]
    gpus: int
    gpus_used: int
    gpu_model: str
    note: str
    since: int
    by: str


class Partition(NamedTuple):
    name: str
    default: bool
    state: str
    priority: int
    hosts: tuple[str, ...]
    default_time: int
    most_time: int
    most_nodes: int
    qos: str


class Reservation(NamedTuple):
    name: str
    start: int
    end: int
    hosts: frozenset[str]
    maintenance: bool

    @property
    def kind(self) -> str:
        return "maintenance" if self.maintenance else "reservation"

    def meets(self, start: float, walltime: int) -> bool:
        return self.end > start and self.start < start + (walltime or fields.FOR_EVER)


def read_hosts(output: str) -> dict[str, Host]:
    """In natural order. sinfo repeats a node for each of its partitions."""
    hosts = (_host(*record.split(MARK)) for record in set(output.split(f"{MARK}\n")[:-1]))
    return {host.name: host for host in sorted(hosts, key=lambda host: natural_key(host.name))}


def _host(*cells: str) -> Host:
    name, states, cpus, memory, booked, load, features, gres, gres_used, note, since, by = cells
    flags, counts = set(re.findall(r"[a-z_]+", states.lower())), cpus.split("/")
    state, used = NodeState.UP, whole(counts[0])
    if flags & _DOWN or "*" in states:
        state = NodeState.DOWN
    elif flags & _CLOSED:
        state = NodeState.DRAINING if used else NodeState.DRAINED
    gpus, model = fields.gpus(gres)
    return Host(
        name,
        state,
        whole(counts[-1]),
        used,
        fields.size(memory),
        fields.size(booked),
        float(load) if load[:1].isdigit() else 0,
        tuple(sorted(filter(None, text(features).split(",")))),
        gpus,
        fields.gpus(gres_used)[0],
        model,
        text(note) or ("" if state is NodeState.UP else f"Slurm's state: {states}"),
        whole(since),
        text(by),
    )


def read_partitions(output: str) -> dict[str, Partition]:
    return {
        record["PartitionName"]: Partition(
            record["PartitionName"],
            record.get("Default") == "YES",
            record.get("State", "UP"),
            whole(record.get("PriorityTier", "")),
            fields.hosts(record.get("Nodes", "")),
            fields.time_limit(record.get("DefaultTime", "")),
            fields.time_limit(record.get("MaxTime", "")),
            whole(record.get("MaxNodes", "")),
            record.get("QoS", ""),
        )
        for record in map(fields.pairs, output.split("\n"))
        if "PartitionName" in record
    }


def read_reservations(output: str) -> list[Reservation]:
    reservations = (
        Reservation(
            record["ReservationName"],
            whole(record.get("StartTime", "")),
            whole(record.get("EndTime", "")),
            frozenset(fields.hosts(record.get("Nodes", ""))),
            "MAINT" in record.get("Flags", ""),
        )
        for record in map(fields.pairs, output.split("\n"))
        if "ReservationName" in record
    )
    return sorted(reservations, key=lambda each: each.start)


def read_shares(output: str, running: Mapping[int, Entry]) -> dict[int, tuple[Share, ...]]:
    """From `scontrol --details show job`, by each job's own id.

    A name or a comment can pass for lines of that listing, so a job's shares count only if they
    are on exactly the nodes that squeue gave.
    """
    found: dict[int, list[re.Match[str]]] = {}
    lines: list[re.Match[str]] = []
    for match in _ALLOCATION.finditer(output):
        if match[1]:
            lines = found.setdefault(whole(match[1][:12]), [])
        else:
            lines.append(match)
    shares = {}
    for own_id, entry in running.items():
        names = fields.hosts(entry.hosts)
        by_node = {s.node: s for line in found.get(own_id, ()) for s in _shares(line, entry)}
        if names and by_node.keys() == set(names):
            shares[own_id] = tuple(by_node[name] for name in names)
    return shares


def _shares(line: re.Match[str], entry: Entry) -> list[Share]:
    names, gpus = fields.hosts(line[2]), re.findall(r"gpu[^(]*\(IDX:([\d,-]+)\)", line[5][:4096])
    if len(names) > entry.nodes or re.search(r"\d{5}", " ".join([line[3], *gpus])):
        return []
    slots, memory = tuple(fields.indexes(line[3][:4096])), fields.size(line[4][:12])
    return [Share(name, slots, memory, tuple(fields.indexes(",".join(gpus)))) for name in names]


def even_shares(entry: Entry) -> tuple[Share, ...]:
    """For a job whose true shares were not seen: its totals, divided over its nodes."""
    names = fields.hosts(entry.hosts)
    each, more = divmod(entry.cores, len(names) or 1)
    return tuple(
        Share(name, tuple(range(each + (place < more))), entry.memory // len(names))
        for place, name in enumerate(names)
    )
