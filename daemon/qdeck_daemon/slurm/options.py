"""A request as options of sbatch, and its alterations as words for `scontrol update`."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from qdeck_daemon.core.choosing import is_chosen, only_node
from qdeck_daemon.reading.precedence import DEFAULT, FROM_QUEUE, SHAPE
from qdeck_daemon.slurm import fields
from qdeck_daemon.slurm.entries import Entry
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Demand, Key, Reading, Request
from qdeck_protocol.text import listed
from qdeck_protocol.units import MIB, MINUTE, duration_words

MEMORY = frozenset({Key.MEM, Key.PMEM})
_MAIL = {"a": "FAIL", "b": "BEGIN", "e": "END"}


class Option(NamedTuple):
    keys: Collection[Key]  # It is sent if any of these was set.
    sbatch: str
    scontrol: str
    value: object


def typed_keys(reading: Reading) -> set[Key]:
    """What the user did not set is left to the site's own defaults and routing."""
    winners = (choice.winner for choice in reading.choices)
    return {each.key for each in winners if each.source not in (DEFAULT, *FROM_QUEUE)}


def sbatch_options(
    request: Request, keys: Collection[Key], dependency: str, nodes: Iterable[str]
) -> list[str]:
    if Key.PMEM in keys and not {Key.MEM, *SHAPE} & {*keys}:  # Only the script knows its cores.
        request = replace(request, demand=replace(request.demand, loose=True))
    words = [
        f"--{option.sbatch}={option.value}"
        for option in _options(request, dependency, nodes)
        if option.sbatch and option.value and any(key in keys for key in option.keys)
    ]
    if request.array:
        words.append(f"--array={request.array}" + f"%{request.throttle}" * bool(request.throttle))
    flags = {
        "--hold": request.hold,
        "--exclusive": request.demand.exclusive,
        "--kill-on-invalid-dep=yes": dependency,
        "--requeue" if request.rerun else "--no-requeue": Key.RERUN in keys,
    }
    return words + [flag for flag, wanted in flags.items() if wanted]


def update_words(
    old: Demand, request: Request, keys: Collection[Key], dependency: str, nodes: Iterable[str]
) -> list[str]:
    new = request.demand
    options = [option for option in _options(request, dependency, nodes) if option.scontrol]
    alterable = {Key.HOLD, Key.GPUS, *(key for option in options for key in option.keys)}
    if fixed := [str(key) for key in keys if key not in alterable]:
        raise Refusal(
            Fault.BAD_VALUE,
            f"On Slurm, {listed(fixed)} cannot be changed after submission. Submit the job again.",
        )
    if old.gpus and not new.gpus:  # Even with none of them, it would need a node that has some.
        text = "Slurm cannot take all of a job's GPUs away. Submit it again without them."
        raise Refusal(Fault.BAD_VALUE, text)
    if MEMORY & {*keys} and not new.memory:  # To Slurm, none means all that a node has.
        raise Refusal(
            Fault.BAD_VALUE,
            "Slurm cannot go back to its default memory after submission. Name an amount.",
        )
    return [f"{each.scontrol}={each.value}" for each in options if {*keys} & {*each.keys}]


def check_reshaping(records: Sequence[Entry], old: Demand, new: Demand) -> None:
    """`records` are all that Slurm's controller has of the job."""
    reshaped = (new.parts, new.loose, new.grain) != (old.parts, old.loose, old.grain)
    if reshaped and (new.loose > old.loose or any(entry.has_layout for entry in records)):
        raise Refusal(
            Fault.BAD_VALUE,
            "The job has a layout of tasks on nodes that qdeck cannot change on Slurm. "
            "Submit it again with the nodes and cores that you want.",
        )
    if len(records) > 1 and (_node_range(new), _named(new)) != (_node_range(old), _named(old)):
        raise Refusal(
            Fault.BAD_VALUE,
            "Slurm cannot change the number or names of an array's nodes once some of its tasks "
            "have started. Cancel those that wait, and submit them again.",
        )


def _named(demand: Demand) -> str:
    return ",".join(each.host for each in demand.parts if each.host) or only_node(demand.hosts)


def _node_range(demand: Demand) -> str:
    return f"1-{demand.cores // demand.grain}" if demand.loose else f"{demand.nodes}-{demand.nodes}"


def _options(request: Request, dependency: str, nodes: Iterable[str]) -> Iterator[Option]:
    demand = request.demand
    start = f"{datetime.fromtimestamp(request.start_after):%Y-%m-%dT%H:%M:%S}"
    mail = ",".join(word for letter, word in _MAIL.items() if letter in request.mail_when)
    yield Option([Key.NAME], "job-name", "JobName", request.name)
    yield Option([Key.QUEUE], "partition", "Partition", request.queue)
    yield from _shape(demand)
    others = [node for node in nodes if not is_chosen(node, demand.hosts)] if demand.hosts else []
    yield Option([Key.HOSTS], "exclude", "ExcNodeList", fields.host_list(others))
    minutes = ceil(demand.walltime / MINUTE)
    yield Option([Key.WALLTIME], "time", "", minutes)
    yield Option([Key.WALLTIME], "", "TimeLimit", minutes or "UNLIMITED")
    yield Option([Key.DEPEND], "dependency", "Dependency", dependency)
    yield Option([Key.START_AFTER], "begin", "StartTime", start if request.start_after else "now")
    yield Option([Key.PRIORITY], "nice", "Nice", max(0, -request.priority))
    yield Option([Key.THROTTLE, Key.ARRAY], "", "ArrayTaskThrottle", request.throttle)
    yield Option([Key.RERUN], "", "Requeue", int(request.rerun))
    yield Option([Key.FOLDER], "chdir", "", request.folder)
    yield Option([Key.ACCOUNT], "account", "Account", request.account)
    yield Option([Key.MAIL_WHEN, Key.MAIL_TO], "mail-type", "MailType", mail or "NONE")
    yield Option([Key.MAIL_TO], "mail-user", "MailUser", request.mail_to)


def _shape(demand: Demand) -> Iterator[Option]:
    part = demand.parts[0]
    if len({(each.cores, each.features, each.gpus) for each in demand.parts}) > 1:
        widest = max(each.cores for each in demand.parts)
        raise Refusal(
            Fault.BAD_VALUE,
            "Slurm gives all of a job's nodes the same cores, GPUs and features, but this asks "
            f"for different ones. Ask for nodes={demand.nodes}:ppn={widest}, or for "
            f"procs={demand.cores}.",
        )
    if part.gpus % 1:
        raise Refusal(Fault.BAD_VALUE, "Slurm gives out whole GPUs. Ask for gpus=1 or more.")
    if demand.loose:
        yield Option(SHAPE, "ntasks", "NumTasks", demand.cores // demand.grain)
        yield Option(SHAPE, "cpus-per-task", "CPUsPerTask", demand.grain)
        yield Option(SHAPE, "", "NumNodes", _node_range(demand))
        yield Option(SHAPE, "", "MinCPUsNode", demand.grain)
        yield Option(MEMORY, "mem-per-cpu", "MinMemoryCPU", _mebibytes(demand, demand.cores))
    else:
        hosts = ",".join(each.host for each in demand.parts if each.host)
        yield Option(SHAPE, "nodes", "NumNodes", _node_range(demand))
        yield Option(SHAPE, "ntasks", "NumTasks", demand.cores)
        # Not --ntasks-per-node, which only an operator could alter afterwards.
        yield Option(SHAPE, "mincpus", "MinCPUsNode", part.cores)
        # Leaving out the others would not keep it off nodes that Slurm does not list yet.
        yield Option({*SHAPE, Key.HOSTS}, "nodelist", "", _named(demand))
        yield Option({*SHAPE, Key.HOSTS}, "", "ReqNodeList", hosts)
        yield Option(MEMORY, "mem", "MinMemoryNode", _mebibytes(demand, demand.nodes))
    yield Option(SHAPE, "", "NumCPUs", f"{demand.cores}-{demand.cores}")
    yield Option({*SHAPE, Key.FEATURE}, "constraint", "Features", "&".join(part.features))
    if part.gpus:
        yield Option({*SHAPE, Key.GPUS}, "gres", "Gres", f"gpu:{part.gpus:.0f}")


def _mebibytes(demand: Demand, shares: int) -> int:
    return ceil(demand.memory / shares / MIB)


def notes_on(request: Request) -> list[str]:
    """Where Slurm does not do quite what was asked."""
    notes, walltime = [], request.demand.walltime
    if walltime % MINUTE:
        rounded = duration_words(ceil(walltime / MINUTE) * MINUTE)
        notes.append(f"Slurm counts walltime in minutes, so the job gets {rounded}.")
    if request.priority > 0:
        notes.append("Slurm lets users only lower a priority, so the job gets the usual one.")
    return notes
