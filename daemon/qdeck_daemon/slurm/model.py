"""Slurm's cluster and jobs in qdeck's own terms, so that its readers and verdicts apply."""

import re
from collections.abc import Sequence
from math import inf

from msgspec.structs import replace

from qdeck_daemon.core.jobs import Job as Draft
from qdeck_daemon.core.nodes import WHOLE_GPU, Booking, Node, NodeFacts
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.site import Queue, Site
from qdeck_daemon.reading.shape import spelled_nodes
from qdeck_daemon.reading.values import spelled_procs
from qdeck_daemon.slurm import fields
from qdeck_daemon.slurm.entries import Entry
from qdeck_daemon.slurm.hardware import Host, Partition
from qdeck_daemon.slurm.jobs import Job, tasks_in
from qdeck_daemon.slurm.mirror import Mirror
from qdeck_daemon.slurm.overview import tenants
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.request import Demand, Key, Part, Request, Setting
from qdeck_protocol.runs import RunKey
from qdeck_protocol.units import MIB, MINUTE, duration_setting, size_setting

SOURCE = "Slurm's record"
UNSEEN = RunKey(0, None)  # Stands for the jobs that Slurm does not show to this user.


def site_of(mirror: Mirror) -> Site:
    def make() -> Site:
        partitions = mirror.partitions.values()
        default = next((each.name for each in partitions if each.default), "")
        return Site(
            mirror.config.name,
            {each.name: _queue(each) for each in partitions},
            default or next(iter(mirror.partitions), ""),
            {host.name: host.features for host in mirror.hosts.values()},
        )

    return mirror.derived("site", make)


def _queue(partition: Partition) -> Queue:
    maxima = {"walltime": partition.most_time, "nodes": partition.most_nodes}
    queue = Queue(partition.name, maxima={name: most for name, most in maxima.items() if most})
    if partition.default_time:
        queue.defaults = {Key.WALLTIME: duration_setting(partition.default_time)}
    return queue


def stand_in(
    mirror: Mirror, partitions: str | None, without: frozenset[str] = frozenset()
) -> Scheduler:
    """A scheduler with no queue, holding these partitions' nodes as they are booked. None: all."""

    def make() -> Scheduler:
        core, known = Scheduler(site_of(mirror)), mirror.partitions
        chosen = [known[name] for name in (partitions or "").split(",") if name in known]
        names = mirror.hosts if partitions is None else {h for each in chosen for h in each.hosts}
        for name in names:
            if name not in without and (host := mirror.hosts.get(name)):
                core.pool.update(_node(mirror, host))
        return core

    return mirror.derived(("stand-in", partitions, without), make)


def _node(mirror: Mirror, host: Host) -> Node:
    facts = NodeFacts(host.name, host.cores, host.memory, note=host.note, since=host.since)
    if host.state in (NodeState.DRAINING, NodeState.DRAINED):
        facts.drained_by = host.by or "Slurm"
    node = Node(facts, frozenset(host.features), host.state is not NodeState.DOWN, gpus=host.gpus)
    cores, memory, free_gpus = host.cores_used, host.memory_used, set(range(host.gpus))
    for entry, share in tenants(mirror).get(host.name, ()):
        # The node's own totals are the truth; a job may have ended between the two listings.
        held = min(cores, len(share.slots)), min(memory, share.memory)
        key, end = RunKey(entry.number, entry.task), entry.end if entry.walltime else inf
        node.bookings[key] = Booking(key, *held, end, share.gpus, WHOLE_GPU)
        cores, memory = cores - held[0], memory - held[1]
        free_gpus -= set(share.gpus)
    gpus = tuple(sorted(free_gpus)[host.gpus - host.gpus_used :])
    if cores or memory or gpus:
        node.bookings[UNSEEN] = Booking(UNSEEN, cores, memory, inf, gpus, WHOLE_GPU)
    return node


def draft_of(core: Scheduler, request: Request, now: float) -> Draft:
    """A job that wants what the request wants of the nodes, and waits for nothing else."""
    return core.draft("", Request(request.name, request.queue, request.demand), {}, now)


def demand_of(entry: Entry) -> Demand:
    """Of a feature list with alternatives or counts, nothing is kept."""
    plain = re.fullmatch(r"[\w.&,-]+", entry.features)
    features = tuple(sorted(set(re.findall(r"[\w.-]+", entry.features)))) if plain else ()
    (each, rest), gpus = divmod(entry.cores, entry.nodes), entry.gpus // entry.nodes
    # For tasks that may go anywhere, Slurm shows the fewest nodes that could hold them.
    if rest or (
        entry.waits and max(entry.nodes, entry.most_nodes) > 1 and each > entry.least_cores
    ):
        grain = 1 if entry.cores % entry.least_cores else entry.least_cores
        whole = Part(1, entry.cores, features, gpus=gpus)
        return Demand((whole,), True, entry.memory, entry.walltime, grain)
    part = Part(1, each, features, gpus=gpus)
    parts = [replace(part, host=name) for name in fields.hosts(entry.asked_hosts)[: entry.nodes]]
    parts += [replace(part, count=entry.nodes - len(parts))] * (len(parts) < entry.nodes)
    return Demand(tuple(parts), False, entry.memory, entry.walltime)


def request_of(job: Job, entry: Entry) -> Request:
    return Request(
        entry.name,
        entry.partition,
        demand_of(entry),
        array=tasks_in(job.entries) if entry.tasks else None,
        throttle=job.lead.throttle,
        folder=entry.folder,
        account=entry.account,
        join="oe" if entry.error in ("", entry.output) else "n",
    )


def settings_of(request: Request) -> list[Setting]:
    """What would have to be typed to get a request that was read from Slurm's record."""
    demand = request.demand
    shape = Key.NODES, spelled_nodes(demand.parts)
    if demand.loose:
        shape = Key.PROCS, spelled_procs(demand.cores, demand.grain)
    values: Sequence[tuple[Key, object]] = (
        (Key.NAME, request.name),
        (Key.QUEUE, request.queue.partition(",")[0]),
        shape,
        (Key.FEATURE, demand.loose and ":".join(demand.parts[0].features)),
        (Key.GPUS, demand.loose and int(demand.parts[0].gpus)),
        (Key.MEM, demand.memory and size_setting(demand.memory)),
        (Key.WALLTIME, demand.walltime and duration_setting(demand.walltime)),
        (Key.ARRAY, request.array),
        (Key.THROTTLE, request.throttle),
        (Key.FOLDER, request.folder),
        (Key.ACCOUNT, request.account),
    )
    return [Setting(key, str(value), SOURCE, stored=True) for key, value in values if value]


def as_in_record(request: Request, entry: Entry) -> tuple[Request, list[Setting]]:
    """With what the site or scontrol has changed since it was sent, and the settings for that."""
    demand, values = request.demand, dict[Key, str]()
    if entry.name != request.name:
        values[Key.NAME] = entry.name
    if entry.partition not in (request.queue, "") and "," not in entry.partition:
        values[Key.QUEUE] = entry.partition
    # Slurm rounds both up, and memory for each node or core.
    if entry.walltime and not 0 <= entry.walltime - demand.walltime < MINUTE:
        demand = replace(demand, walltime=entry.walltime)
        values[Key.WALLTIME] = duration_setting(entry.walltime)
    slack = max(demand.cores * MIB, demand.memory // 100)
    if demand.memory and entry.memory and abs(entry.memory - demand.memory) > slack:
        demand = replace(demand, memory=entry.memory)
        values[Key.MEM] = size_setting(entry.memory)
    request = replace(request, name=entry.name, queue=entry.partition, demand=demand)
    return request, [Setting(key, value, SOURCE) for key, value in values.items()]
