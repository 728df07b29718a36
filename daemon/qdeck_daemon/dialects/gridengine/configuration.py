"""qconf's queries. The settings themselves are in qdeck.toml."""

from collections.abc import Awaitable, Callable

from qdeck_daemon.dialects.gridengine import formats, resources
from qdeck_daemon.dialects.gridengine.hosts import host_values
from qdeck_daemon.dialects.gridengine.instances import chosen_queues, is_among
from qdeck_daemon.dialects.gridengine.placing import ENVIRONMENTS, environment_named
from qdeck_daemon.dialects.gridengine.syntax import Syntax, read_arguments, split_list
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import GetStatus, ListNodes, ListQueues
from qdeck_protocol.cluster import NodeRow, QueueRow
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.service import Service
from qdeck_protocol.spelling import MAX_TASKS, parse_size, shortened
from qdeck_protocol.text import printable
from qdeck_protocol.units import duration_setting

_NONE, _INFINITY = "NONE", "INFINITY"
_LIMITS = ("rt", "cpu", "fsize", "data", "stack", "core", "rss", "vmem")
_START_MODE = {"shell_start_mode": "unix_behavior"}  # A script's #! line is obeyed.


async def qconf(session: Session) -> int:
    arguments = session.invocation.arguments
    if not arguments or arguments[0].startswith(tuple(f"-{letter}" for letter in "aAdDmMrRk")):
        raise Refusal(
            Fault.USAGE,
            "Here qconf only answers questions, such as -sql and -sq QUEUE (see qconf -help). "
            "The cluster's settings are changed in its qdeck.toml.",
        )
    options, operands = read_arguments(_QCONF, arguments)
    if operands:
        raise Refusal(Fault.USAGE, f"'{shortened(operands[0])}' is not an option. See: qconf -help")
    for option in options:
        await session.print(await _QUERIES[option.letter][0](session.service, option.value))
    return 0


async def _nodes(service: Service) -> list[NodeRow]:
    return (await service.call(ListNodes())).rows


async def _queue_names(service: Service, _: str) -> list[str]:
    return sorted(printable(queue.name) for queue in await service.call(ListQueues()))


async def _queues(service: Service, names: str) -> list[str]:
    queues, nodes = await service.call(ListQueues()), await _nodes(service)
    chosen = chosen_queues(split_list(names), queues)
    return [line for queue in queues if queue.name in chosen for line in _queue(queue, nodes)]


def _queue(queue: QueueRow, nodes: list[NodeRow]) -> list[str]:
    most = max((node.cores for node in nodes), default=0)
    smaller = [f"[{node.name}={node.cores}]" for node in nodes if node.cores != most]
    fields = {
        "qname": queue.name,
        "hostlist": "@allhosts",
        "seq_no": 0,
        "load_thresholds": _NONE,
        "priority": 0,
        "qtype": "BATCH INTERACTIVE",
        "ckpt_list": _NONE,
        "pe_list": " ".join(ENVIRONMENTS),
        "rerun": "FALSE",
        "slots": ",".join([str(most), *smaller]),
        "tmpdir": "/tmp",
        "shell": "/bin/sh",
        **_START_MODE,
        "notify": duration_setting(resources.NOTIFY_SECONDS),
        **dict.fromkeys(("user_lists", "xuser_lists", "complex_values", "projects"), _NONE),
        **{f"{kind}_{limit}": _INFINITY for limit in _LIMITS for kind in "sh"},
        "h_rt": queue.maxima.get("walltime", _INFINITY),
    }
    if memory := queue.maxima.get("mem"):
        fields |= dict.fromkeys(("h_rss", "h_vmem"), formats.exact_size(parse_size(memory)))
    return formats.padded(fields, 22)


async def _environment_names(_: Service, __: str) -> list[str]:
    return sorted(ENVIRONMENTS)


async def _environment(service: Service, name: str) -> list[str]:
    if not (environment := environment_named(name)):
        raise Refusal(Fault.UNKNOWN_RESOURCE, f"{shortened(name)} is not a parallel environment")
    fields = {
        "pe_name": environment.name,
        "slots": sum(node.cores for node in await _nodes(service)),
        **dict.fromkeys(("user_lists", "xuser_lists", "start_proc_args", "stop_proc_args"), _NONE),
        "allocation_rule": environment.rule,
        "control_slaves": "TRUE",
        "job_is_first_task": "TRUE",
        "urgency_slots": "min",
        "accounting_summary": "TRUE",
    }
    return formats.padded(fields, 19)


async def _host_names(service: Service, _: str) -> list[str]:
    return [node.name for node in await _nodes(service)]


async def _host(service: Service, name: str) -> list[str]:
    if not (nodes := (await service.call(ListNodes([name]))).rows):
        raise Refusal(Fault.UNKNOWN_NODE, f"{shortened(name)} is not an execution host")
    node, values = nodes[0], host_values(nodes[0])
    offered = [f"slots={node.cores}", f"h_vmem={formats.exact_size(node.memory)}"]
    offered += [f"gpu={node.gpus}"] * bool(node.gpus) + [f"{each}=true" for each in node.features]
    fields = {
        "hostname": node.name,
        "load_scaling": _NONE,
        "complex_values": ",".join(offered),
        "load_values": ",".join(f"{k.removesuffix('_string')}={v}" for k, v in values.items()),
        "processors": node.cores,
        **dict.fromkeys(("user_lists", "xuser_lists", "projects", "xprojects"), _NONE),
    }
    return formats.padded(fields, 22)


async def _server_name(service: Service, _: str) -> list[str]:
    return [printable((await service.call(GetStatus())).name)]


async def _features(service: Service) -> list[str]:
    return sorted({printable(each) for node in await _nodes(service) for each in node.features})


async def _group_names(service: Service, _: str) -> list[str]:
    return [f"@{name}" for name in ("allhosts", *await _features(service))]


async def _group(service: Service, name: str) -> list[str]:
    if name not in await _group_names(service, ""):
        raise Refusal(Fault.UNKNOWN_NODE, f'Host group "{shortened(name)}" does not exist')
    hosts = " ".join(node.name for node in await _nodes(service) if is_among(node, name))
    return [f"group_name {name}", f"hostlist {hosts or _NONE}"]


async def _projects(_: Service, __: str) -> list[str]:
    raise Refusal(Fault.USAGE, "no project list defined; qsub -P takes any name")


async def _configuration(_: Service, __: str) -> list[str]:
    fields = {**_START_MODE, "enforce_project": "false", "max_aj_tasks": MAX_TASKS}
    return ["#global:", *formats.padded(fields, 29)]


async def _resources(service: Service, _: str) -> list[str]:
    kinds = {
        **dict.fromkeys((*resources.HINTS, *resources.MEMORY), ("MEMORY", "<=")),
        **dict.fromkeys(resources.TIMES, ("TIME", "<=")),
        **dict.fromkeys(("arch", "hostname", "qname"), ("STRING", "==")),
        **dict.fromkeys(("num_proc", "slots"), ("INT", "<=")),
        "gpu": ("DOUBLE", "<="),
        "exclusive": ("BOOL", "EXCL"),
        **dict.fromkeys(await _features(service), ("BOOL", "==")),
    }
    shortcuts = {name: short for short, name in resources.SHORTCUTS.items()}
    header = (
        "#name               shortcut     type      relop requestable consumable default  urgency"
    )
    lines = [header, "#" + "-" * (len(header) - 1)]
    for name, (kind, relation) in sorted(kinds.items()):
        booked = "YES" if name in (*resources.MEMORY, "slots", "gpu", "exclusive") else "NO"
        lines.append(
            f"{name:19} {shortcuts.get(name, name):12} {kind:9} {relation:5} {'YES':11} "
            f"{booked:10} {_NONE if kind == 'STRING' else '0':8} 0"
        )
    return lines


# For each option: what answers it, and an example of its value.
_QUERIES: dict[str, tuple[Callable[[Service, str], Awaitable[list[str]]], str]] = {
    "sql": (_queue_names, ""),
    "sq": (_queues, "QUEUE"),
    "spl": (_environment_names, ""),
    "sp": (_environment, "smp"),
    "sel": (_host_names, ""),
    "se": (_host, "NODE"),
    "sh": (_server_name, ""),
    "ss": (_server_name, ""),
    "shgrpl": (_group_names, ""),
    "shgrp": (_group, "@allhosts"),
    "shgrp_resolved": (_group, "@allhosts"),
    "sprjl": (_projects, ""),
    "sconf": (_configuration, "[global]"),
    "sc": (_resources, ""),
}
_QCONF = Syntax("qconf", {name: example for name, (_, example) in _QUERIES.items()})
