"""The names in `-l name=value,...`. What the values mean is read elsewhere."""

import re

from msgspec.structs import replace

from qdeck_daemon.dialects.options import Option, check_count
from qdeck_daemon.dialects.pbs.draft import PbsDraft
from qdeck_daemon.dialects.pbs.selection import add_place
from qdeck_daemon.dialects.words import COMMAND_LINE, Origin
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import closest, listed

KEYS = {
    "nodes": Key.NODES, "procs": Key.PROCS, "ncpus": Key.CORES, "mem": Key.MEM, "pmem": Key.PMEM,
    "walltime": Key.WALLTIME, "cput": Key.CPU_TIME, "feature": Key.FEATURE, "gpus": Key.GPUS,
    "exclusive": Key.EXCLUSIVE, "hosts": Key.HOSTS,
}  # fmt: skip
_READ_APART = ("ppn", "ngpus", "select", "place")
_ACCESS = {"shared": "no", "singlejob": "yes", "singletask": "yes"}
_VIRTUAL = {"vmem": Key.MEM, "pvmem": Key.PMEM}
_HINTS = frozenset((
    "advres", "arch", "file", "flags", "minwclimit", "nice", "nodeset", "opsys", "partition",
    "pcput", "qos", "signal", "software",
))  # fmt: skip
_UNSUPPORTED = {
    "gres": "This cluster books cores, memory and GPUs, as in -l gpus=2.",
    "host": "Name the node instead: -l nodes=NAME",
    "hostlist": "Name the nodes instead: -l nodes=NAME+NAME",
    "nodect": "Ask for nodes instead: -l nodes=COUNT",
    "tpn": "Give the cores on each node instead: -l nodes=COUNT:ppn=CORES",
    "prologue": "Call it at the start of the job's script instead.",
    "epilogue": "Call it from the job's script instead: trap PROGRAM EXIT",
    "mpiprocs": "It is a part of select, as in select=1:ncpus=4:mpiprocs=4",
    "ompthreads": "It is a part of select, as in select=1:ncpus=4:ompthreads=4",
    "naccesspolicy": "It takes shared, or singlejob for whole nodes.",
}
_OTHER_NAMES = {
    "h_rt": "walltime", "s_rt": "walltime", "time": "walltime", "wall": "walltime",
    "runtime": "walltime", "h_cpu": "cput", "h_vmem": "pmem", "s_vmem": "pmem", "h_rss": "pmem",
    "mem_free": "pmem", "m_mem_free": "pmem", "virtual_free": "pmem", "memory": "mem", "ram": "mem",
    "cores": "ncpus", "cpus": "ncpus", "cpu": "ncpus", "threads": "ncpus", "slots": "procs",
    "np": "procs", "ntasks": "procs", "gpu": "gpus", "hostname": "hosts",
}  # fmt: skip
_OTHER_OPTIONS = {"depend": "-W depend=", "queue": "-q ", "name": "-N ", "umask": "-W umask="}
_GPU_MODE = re.compile(r"(?<=gpus=\d):(exclusive_process|exclusive_thread|shared|default)\b")
# A comma before a digit is a decimal or thousands mark, and stays in the value.
_SEPARATOR = re.compile(r"[,;](?!(?<=\d,)\d)|(?<=[^\s:+]) (?=\w++=)")


def is_resource(name: str) -> bool:
    name = name.lower()
    return any(name in table for table in (_READ_APART, KEYS, _VIRTUAL, _HINTS, _UNSUPPORTED))


def add_resources(option: Option, draft: PbsDraft) -> None:
    text = re.sub(r" ?([=,;:+]) ?", r"\1", " ".join(option.value.split()))
    items = list(filter(None, _SEPARATOR.split(text)))
    check_count(len(draft.settings) + len(draft.notes) + len(items))
    for item in items:
        typed, equals, value = item.partition("=")
        name = typed.lower()
        if not equals:
            raise _no_value(item, option)
        if name == "nodes" and (mode := _GPU_MODE.search(value)):
            draft.pass_over(f"The GPU mode {mode[1]}", option)
            value = _GPU_MODE.sub("", value)
        if name in KEYS:
            draft.set(KEYS[name], value, option, f"-l {typed}=")
        elif name == "ngpus":
            draft.set(Key.GPUS, value, option, f"-l {typed}=")
        elif name == "gres" and (gpus := re.fullmatch(r"(?i)gpus?(?:[:+](\d+))?", value)):
            draft.set(Key.GPUS, gpus[1] or "1", option, "-l gpus=")
        elif name == "select":
            draft.check_value(value, option, f"-l {typed}=")
            draft.selection = len(draft.settings), value, option
        elif name == "place":
            add_place(value, option, draft)
        elif name == "naccesspolicy" and value.lower() in _ACCESS:
            draft.set(Key.EXCLUSIVE, _ACCESS[value.lower()], option, f"-l {typed}=")
        elif name in _VIRTUAL:
            draft.virtual_memory.append(
                draft.setting(_VIRTUAL[name], value, option, f"-l {typed}=")
            )
        elif name in _HINTS:
            draft.pass_over(f"-l {item}", option)
        elif name == "ppn":
            raise _loose_ppn(item, option, draft)
        elif name in _UNSUPPORTED:
            raise option.origin.refusal(
                Fault.UNKNOWN_RESOURCE, f"qdeck cannot honour -l {name}. {_UNSUPPORTED[name]}"
            )
        else:
            raise _unknown(typed, option)


def settle_ncpus(draft: PbsDraft) -> None:
    """Old scripts give both nodes= and ncpus=. Across script and command line, the later wins."""
    nodes, cores = draft.last(Key.NODES), draft.last(Key.CORES)
    if not (nodes and cores and nodes.value and cores.value):
        return
    if (nodes.source == COMMAND_LINE) != (cores.source == COMMAND_LINE):
        return
    origin, asked = Origin(cores.source, cores.line), f"ncpus={shortened(cores.value)}"
    if "ppn" in nodes.value.lower():
        draft.notes.append(origin.note(f"{asked} has no effect, because nodes= gives the cores."))
    elif re.match(r"(1|[^\d+][^+:]*)(:[^+]*)?$", nodes.value):
        place = len(draft.settings) - 1 - draft.settings[::-1].index(nodes)
        draft.settings[place] = replace(nodes, value=f"{nodes.value}:ppn={cores.value}")
    else:
        raise origin.refusal(
            Fault.USAGE,
            f"{asked} means cores on one node, but nodes={shortened(nodes.value)} asks for several "
            "nodes. Leave it out, and give the cores on each node: nodes=COUNT:ppn=CORES",
        )
    draft.settings = [each for each in draft.settings if each.key is not Key.CORES]


def book_virtual_memory(draft: PbsDraft) -> None:
    """vmem and pvmem stand in for real memory when that is not asked for."""
    if not draft.virtual_memory:
        return
    last = draft.virtual_memory[-1]
    name = "vmem" if last.key is Key.MEM else "pvmem"
    subject = f"{last.source.capitalize()}: {name}={shortened(last.value, 40)}"
    if draft.last(Key.MEM) or draft.last(Key.PMEM):
        draft.notes.append(f"{subject} has no effect: only real memory is booked and limited.")
    else:
        draft.settings += draft.virtual_memory
        draft.notes.append(f"{subject} is booked and limited as real memory ({last.key}).")


def _no_value(item: str, option: Option) -> Refusal:
    origin = option.origin
    problem = f"'{shortened(item)}' has no value. A resource is written name=value."
    if (cut := re.fullmatch(r"([A-Za-z]+)[-: ]?(\d.*)", item)) and is_resource(cut[1]):
        return origin.refusal(Fault.USAGE, problem, origin.replacing(item, f"{cut[1]}={cut[2]}"))
    if is_resource(item):
        return origin.refusal(Fault.USAGE, problem)
    return origin.refusal(
        Fault.USAGE,
        f"{problem} A kind of node is feature=NAME, and several nodes are nodes=n1+n2.",
    )


def _loose_ppn(item: str, option: Option, draft: PbsDraft) -> Refusal:
    origin, nodes = option.origin, draft.last(Key.NODES)
    base = re.sub(r"(?i):ppn=[^:+]*", "", nodes.value) if nodes else "1"
    corrected = re.sub(r"(?i)(nodes\s*=\s*[^\s,;]+)[\s,;]+(?:-l\s*)?ppn", r"\1:ppn", origin.line)
    if corrected == origin.line:
        corrected = origin.replacing(item, f"nodes={base}:{item.lower()}")
    return origin.refusal(
        Fault.UNKNOWN_RESOURCE,
        "ppn, the cores on each node, is a part of nodes= and is joined to it by a colon.",
        corrected,
    )


def _unknown(typed: str, option: Option) -> Refusal:
    origin, name = option.origin, typed.lower()
    problem = f"There is no resource '{shortened(typed)}'."
    if name in _OTHER_OPTIONS:
        advice = f"Did you mean {_OTHER_OPTIONS[name].strip()}?"
        corrected = origin.replacing(f"-l {typed}=", _OTHER_OPTIONS[name])
    elif meant := _OTHER_NAMES.get(name) or closest(name, [*KEYS, *_VIRTUAL, "select", "place"]):
        advice, corrected = f"Did you mean {meant}?", origin.replacing(typed, meant)
    else:
        advice, corrected = f"The resources are {listed(list(KEYS), len(KEYS))}.", ""
    return origin.refusal(Fault.UNKNOWN_RESOURCE, f"{problem} {advice}", corrected)
