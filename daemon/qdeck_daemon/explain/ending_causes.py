"""The cause of an end in words: briefly, as a headline, and in full."""

from math import isclose
from signal import Signals

from msgspec.structs import replace

from qdeck_protocol.jobs import JobDetail
from qdeck_protocol.reasons import End, Reason
from qdeck_protocol.request import Demand, Key, Setting
from qdeck_protocol.runs import Ending
from qdeck_protocol.spelling import parse_size, shortened
from qdeck_protocol.text import printable
from qdeck_protocol.units import clock_words, duration_words, size_pair, size_words

BY_ITSELF = (End.SUCCESS, End.EXIT_CODE, End.NOT_FOUND, End.NOT_EXECUTABLE)
HEADLINES = {
    End.SUCCESS: "finished successfully",
    End.EXIT_CODE: "failed with {brief}",
    End.NOT_FOUND: "failed because a command was not found",
    End.NOT_EXECUTABLE: "failed because a command could not be run",
    End.SIGNAL: "was {brief}",
    End.WALLTIME: "was stopped for running past its walltime",
    End.CPU_TIME: "was stopped for going over its CPU time limit",
    End.MEMORY_LIMIT: "was stopped for going over its memory limit",
    End.CANCELLED: "was {brief}",
    End.DEPENDENCY_FAILED: "was cancelled because its dependency can no longer come true",
    End.LAUNCH_FAILED: "could not be started",
    End.NODE_OUT_OF_MEMORY: "was killed because its node ran out of memory",
    End.NODE_LOST: "was lost with its node",
    End.NODE_FAULT: "could not be started by its node",
    End.REQUEUED: "was stopped so that it could run again",
    End.NOT_KNOWN: "has ended, but whether it succeeded is not known",
    End.TASKS_FAILED: "has ended, and not all of its tasks succeeded",
}
LIMIT_KEYS = {
    End.MEMORY_LIMIT: (Key.MEM, Key.PMEM),
    End.WALLTIME: (Key.WALLTIME,),
    End.CPU_TIME: (Key.CPU_TIME,),
}

_BRIEFS = {
    End.SUCCESS: "exit code 0",
    End.NOT_FOUND: "command not found",
    End.NOT_EXECUTABLE: "a command could not be run",
    End.DEPENDENCY_FAILED: "dependency can no longer come true",
    End.LAUNCH_FAILED: "could not be started",
    End.NODE_OUT_OF_MEMORY: "its node ran out of memory",
    End.NODE_LOST: "lost with its node",
    End.NODE_FAULT: "its node failed to start it",
    End.REQUEUED: "stopped to run again",
    End.NOT_KNOWN: "exit status not known",
    End.TASKS_FAILED: "tasks failed",
}
_SIGNAL_NAMES = {each.value: each.name for each in Signals}
_SIGNAL_MEANINGS = {
    "SIGSEGV": "the program crashed by touching memory that is not its own",
    "SIGBUS": "the program crashed on memory it could not reach, such as a file that was cut short",
    "SIGABRT": "the program gave up, usually after a failed check or an uncaught exception",
    "SIGFPE": "the program crashed on arithmetic, such as a division by zero",
    "SIGILL": "the program used an instruction that this CPU lacks; it may be built for another",
    "SIGPIPE": "the program wrote to a pipe that nothing was reading any more",
    "SIGXCPU": "a process reached its own limit of CPU time (ulimit -t)",
    "SIGXFSZ": "a file grew past the limit on file size (ulimit -f)",
    "SIGKILL": "a person or a program killed it, or the system did for lack of memory",
    "SIGTERM": "a person or a program asked it to stop",
    "SIGINT": "a person or a program interrupted it",
    "SIGHUP": "a person or a program told it that its terminal had gone",
}
_SIGNAL_BASE = 128  # A shell reports a command that died of signal N as exit code 128 + N.


def brief_ending(ending: Ending) -> str:
    """A few words for a listing. They hold no path and no note, so anyone may see them."""
    match ending.cause:
        case End.EXIT_CODE:
            return f"exit code {ending.exit_code}"
        case End.SIGNAL:
            return f"killed by {signal_words(ending.signal or 0)}"
        case End.WALLTIME:
            return f"over its walltime of {duration_words(ending.limit)}"
        case End.CPU_TIME:
            return f"over its CPU time limit of {duration_words(ending.limit)}"
        case End.MEMORY_LIMIT:
            return (
                f"over its memory limit of {size_words(ending.limit)}"
                + f" on {printable(ending.by)}" * bool(ending.by)
            )
        case End.CANCELLED:
            return f"cancelled by {printable(ending.by)}" if ending.by else "cancelled"
    return _BRIEFS[ending.cause]


def signal_words(number: int) -> str:
    name = _SIGNAL_NAMES.get(number)
    return f"signal {number} ({name})" if name else f"signal {number}"


def cause_reason(detail: JobDetail, ending: Ending, now: float) -> Reason:
    text = " ".join(filter(None, (_cause_text(detail, ending, now), _aftermath(ending))))
    if ending.limit:
        return Reason(ending.cause, text, ending.used, ending.limit, ending.at)
    return Reason(ending.cause, text, since=ending.at)


def demand_as_run(detail: JobDetail) -> Demand:
    """With the limits of its last attempt. An array's may be altered after a task has had them."""
    demand = detail.reading.request.demand
    if not detail.runs or detail.runs[-1].key.task is None:
        return demand
    run = detail.runs[-1]
    booked = sum(share.memory for share in run.shares)
    # Memory is divided over the nodes with rounding, and may be booked without being asked for.
    same = not (demand.memory and booked) or isclose(booked, demand.memory, rel_tol=0.01)
    return replace(demand, walltime=run.walltime, memory=demand.memory if same else booked)


def where_set(detail: JobDetail, cause: End) -> str:
    """` (mem=100mb, script line 3)`. Of `mem` and `pmem`, the one that was booked."""
    winners = [
        choice.winner
        for choice in detail.reading.choices
        if choice.winner.key in LIMIT_KEYS.get(cause, ()) and choice.winner.value.strip()
    ]
    if not winners:
        return ""
    cores = detail.reading.request.demand.cores

    def booked(setting: Setting) -> int:
        return parse_size(setting.value) * (cores if setting.key is Key.PMEM else 1)

    winner = max(winners, key=booked) if len(winners) > 1 else winners[0]
    return f" ({winner.key}={shortened(winner.value)}, {shortened(winner.source)})"


def _cause_text(detail: JobDetail, ending: Ending, now: float) -> str:
    node = detail.runs[-1].shares[0].node if detail.runs else "its node"
    note = _sentence(ending.note)
    match ending.cause:
        case End.SUCCESS:
            return "Its script ended with exit code 0, which means success."
        case End.EXIT_CODE:
            return _exit_code_text(ending.exit_code or 0)
        case End.NOT_FOUND:
            return "Its script ended with exit code 127, a shell's way to say: no such command."
        case End.NOT_EXECUTABLE:
            return (
                "Its script ended with exit code 126, a shell's way to say that a command "
                "exists but cannot be run."
            )
        case End.SIGNAL:
            number = ending.signal or 0
            return f"Its script died of {_signal_story(number)}. qdeck did not send that signal."
        case End.WALLTIME:
            current = ending.limit == detail.reading.request.demand.walltime
            limit = duration_words(ending.limit) + where_set(detail, ending.cause) * current
            return f"Its walltime was {limit}, and it had run for {duration_words(ending.used)}."
        case End.CPU_TIME:
            current = ending.limit == detail.reading.request.cpu_time
            limit = duration_words(ending.limit) + where_set(detail, ending.cause) * current
            return f"Its CPU time limit was {limit}, and it had used {duration_words(ending.used)}."
        case End.MEMORY_LIMIT:
            return f"{_memory_text(detail, ending, printable(ending.by) or node)} {note}".strip()
        case End.CANCELLED:
            return _cancellation_text(detail, ending, now)
        case End.DEPENDENCY_FAILED:
            return note or "A job that it depends on did not end as it required."
        case End.LAUNCH_FAILED | End.NODE_FAULT:
            return f"Its script never began on {node}. {note}".strip()
        case End.NODE_OUT_OF_MEMORY:
            if memory := detail.reading.request.demand.memory:
                fault = f"The job was within its own {size_words(memory)}, so it was not at fault."
            else:
                fault = "Jobs that ask for no memory, as this one did, are the first to go."
            return f"The memory of {node} ran out, and the job was killed to free some. {fault}"
        case End.NODE_LOST:
            return f"{note or f'Contact with {node} was lost.'} The job was not at fault."
        case _:
            return (
                f"No exit status could be recovered from {node}. "
                f"{note} Check its output to see how far it got."
            ).replace("  ", " ")


def _exit_code_text(code: int) -> str:
    text = f"Its script ended by itself with exit code {code}; anything but 0 means failure."
    if code - _SIGNAL_BASE in _SIGNAL_NAMES:
        text += (
            " qdeck did not stop it. Unless the script chose that code, a command in it died of "
            f"{_signal_story(code - _SIGNAL_BASE)}."
        )
    return text


def _signal_story(number: int) -> str:
    meaning = _SIGNAL_MEANINGS.get(_SIGNAL_NAMES.get(number, ""))
    return f"{signal_words(number)}: {meaning}" if meaning else signal_words(number)


def _memory_text(detail: JobDetail, ending: Ending, node: str) -> str:
    limit, used = size_pair(ending.limit, ending.used)
    whole = demand_as_run(detail).memory
    source = where_set(detail, ending.cause) * (whole == detail.reading.request.demand.memory)
    if ending.limit < whole:
        return (
            f"It asked for {size_words(whole)} over all its nodes{source}, which leaves "
            f"{limit} on {node}. It was using {used} there."
        )
    if ending.used <= ending.limit:  # The kernel stopped it there.
        return f"Its limit was {limit}{source}, and it was using all of that on {node}."
    return f"Its limit was {limit}{source}, and it was using {used} on {node}."


def _cancellation_text(detail: JobDetail, ending: Ending, now: float) -> str:
    stage = "before it started" if detail.row.started is None else "after it had started"
    who = f" by {printable(ending.by)}" if ending.by else ""
    text = f"It was cancelled{who} at {clock_words(ending.at, now)}, {stage}."
    if ending.note:
        text += f' Their note: "{printable(ending.note)}"' if who else f" {_sentence(ending.note)}"
    return text


def _aftermath(ending: Ending) -> str:
    """The kill that follows a cause is its effect, and is told as such."""
    stopped = (End.WALLTIME, End.CPU_TIME, End.MEMORY_LIMIT, End.CANCELLED, End.NODE_OUT_OF_MEMORY)
    if ending.cause not in stopped:
        return ""
    if ending.signal:
        return f"The script was then ended by {signal_words(ending.signal)}."
    if ending.exit_code is not None:
        return f"The script then ended with exit code {ending.exit_code}."
    return ""


def _sentence(note: str) -> str:
    """Notes come as sentences or as clauses."""
    text = printable(note)
    return text if not text or text.endswith(".") else f"{text[0].upper()}{text[1:]}."
