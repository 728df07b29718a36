"""Used against requested, and what to ask for next time."""

from math import ceil

from msgspec.structs import replace

from qdeck_daemon.explain.ending_causes import demand_as_run
from qdeck_daemon.reading.shape import spelled_nodes
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobDetail
from qdeck_protocol.reasons import End, Remedy
from qdeck_protocol.request import Demand, Key, Setting
from qdeck_protocol.runs import Ending, Usage
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import (
    GIB,
    HOUR,
    MIB,
    MINUTE,
    duration_setting,
    duration_words,
    size_setting,
    size_words,
)

_SOURCE = "qdeck retry"
_HEADROOM = 1.25
_TELLING_SECONDS = 10  # A shorter run has too few samples to advise from.
_NOT_ITS_FAULT = (End.NODE_LOST, End.NOT_KNOWN)


def usage_remark(demand: Demand, usage: Usage) -> str:
    took = duration_words(usage.seconds) if usage.seconds >= 1 else "under a second"
    text = f"It ran for {took}"
    if demand.walltime:
        text += f" (walltime {duration_words(demand.walltime)})"
    facts = [text]
    if usage.memory_peak:
        asked = size_words(demand.memory) if demand.memory else "none"
        facts.append(f"used up to {size_words(usage.memory_peak)} of memory (asked for {asked})")
    if usage.seconds >= _TELLING_SECONDS:
        busy = usage.cpu_seconds / usage.seconds
        facts.append(f"kept {busy:.1f} of its {count(demand.cores, 'core')} busy")
    return f"{listed(facts)}."


def leaner_request(demand: Demand, usage: Usage) -> Remedy | None:
    """After a success: what would have been enough, where that differs much from the request."""
    better = []
    if usage.seconds < _TELLING_SECONDS:
        return None
    # Only the first node's use is measured.
    if demand.nodes == 1 and not demand.loose:
        memory = _round_size(usage.memory_peak * _HEADROOM)
        if usage.memory_peak and (not demand.memory or 2 * memory <= demand.memory):
            better.append(f"mem={size_setting(memory)}")
        cores = max(1, ceil(usage.cpu_seconds / usage.seconds - 0.1))
        if 2 * cores <= demand.cores:
            better.append(f"nodes={spelled_nodes([replace(demand.parts[0], cores=cores)])}")
    walltime = _round_time(usage.seconds * 1.5)
    if not demand.walltime or 2 * walltime <= demand.walltime:
        better.append(f"walltime={duration_setting(walltime)}")
    if not better:
        return None
    return Remedy(
        f"For the same work next time, -l {','.join(better)} would be enough. "
        "A request that is close to the need tends to start sooner.",
        None,
    )


def retry_remedy(detail: JobDetail, ending: Ending) -> Remedy | None:
    """Running it again, where that alone or a larger request can help."""
    request = detail.reading.request
    command = f"qdeck retry {JobId.parse(detail.row.id).shell_word}"
    them = "it"
    if detail.row.tasks:
        command, them = f"{command} --failed", "the tasks that did not succeed"
    memory = demand_as_run(detail).memory
    if ending.cause is End.WALLTIME:
        longer = _round_time(2 * (ending.limit or request.demand.walltime))
        return Remedy(
            f"Run {them} again with a walltime of {duration_words(longer)}.",
            f"{command} --walltime {duration_setting(longer)}",
            [Setting(Key.WALLTIME, duration_setting(longer), _SOURCE)],
        )
    if ending.cause is End.CPU_TIME:
        longer = _round_time(2 * (ending.limit or request.cpu_time))
        return Remedy(
            f"Submit it again with -l cput={duration_setting(longer)}.",
            None,
            [Setting(Key.CPU_TIME, duration_setting(longer), _SOURCE)],
        )
    if ending.cause is End.MEMORY_LIMIT:
        # What it was using when it was stopped is only the least that it needs.
        growth = max(2, _HEADROOM * ending.used / ending.limit) if ending.limit else 2
        return _with_memory(them, command, memory * growth)
    if ending.cause is End.NODE_OUT_OF_MEMORY and not memory and detail.row.memory_peak:
        return _with_memory(them, command, detail.row.memory_peak * _HEADROOM)
    if ending.cause in (End.NODE_OUT_OF_MEMORY, *_NOT_ITS_FAULT):
        return Remedy(f"If its work is not done, run {them} again.", command)
    if ending.cause is End.LAUNCH_FAILED:
        return Remedy(f"Once that is put right, run {them} again.", command)
    if ending.cause is End.DEPENDENCY_FAILED:
        return Remedy(f"Run {them} without waiting for other jobs.", command)
    return Remedy(f"Run {them} again.", command) if detail.row.tasks else None


def _with_memory(them: str, command: str, size: float) -> Remedy:
    memory = _round_size(size)
    return Remedy(
        f"Run {them} again with {size_words(memory)} of memory, or more if you know the need.",
        f"{command} --memory {size_setting(memory)}",
        [Setting(Key.MEM, size_setting(memory), _SOURCE)],
    )


def _round_size(size: float) -> int:
    if size > 1000 * MIB:
        return _round_up(size, GIB if size > 4 * GIB else GIB // 2)
    return _round_up(size, 100 * MIB)


def _round_time(seconds: float) -> int:
    if seconds > 4 * HOUR:
        return _round_up(seconds, HOUR)
    return _round_up(seconds, 5 * MINUTE if seconds > 10 * MINUTE else MINUTE)


def _round_up(amount: float, step: int) -> int:
    return max(1, ceil(amount / step)) * step
