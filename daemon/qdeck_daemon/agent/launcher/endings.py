"""Names the cause of a run's end, and gathers the evidence for it."""

import os
import re
import signal
import time
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from typing import Self

from msgspec.structs import replace

from qdeck_daemon.tails import last_lines, read_tail
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending
from qdeck_protocol.text import printable
from qdeck_protocol.units import KIB, duration_words, size_pair, size_words

PROFILE_ENDED = (
    "the login shell ended while reading its profile, before the script began; "
    "look for an exit, an exec or an error in the profile"
)
_BY_EXIT_CODE = {0: End.SUCCESS, 126: End.NOT_EXECUTABLE, 127: End.NOT_FOUND}
_SIGNATURE = re.compile(rb"^qdeck: This job .*\n", re.MULTILINE)  # Ends an earlier attempt.
_OOM_KILL = re.compile(rb"\d+,\d+,(\d+),[^;]*;[^\n]*[Oo]ut of memory[^\n]*Killed process (\d+) ")


class LaunchError(Exception):
    """The script never began. The text names the step, the path and the system's error."""

    cause = End.LAUNCH_FAILED

    @classmethod
    def of(cls, step: str, errno: int | None) -> Self:
        return cls(f"could not {step}: {os.strerror(errno or 0)}")

    def ending(self) -> Ending:
        return Ending(self.cause, time.time(), note=str(self))


class NodeFault(LaunchError):
    """It may well begin on another node."""

    cause = End.NODE_FAULT

    @classmethod
    def of_write(cls, error: OSError) -> Self:
        return cls.of(f"write {error.filename or 'to the spool folder'}", error.errno)


def conclude(status: int | None, cause: Ending | None) -> Ending:
    """`status` is the script's wait status, if known; `cause` is what we stopped it for."""
    exit_code = number = None
    if status is not None and not (cause and cause.cause in (End.LAUNCH_FAILED, End.NODE_FAULT)):
        code = os.waitstatus_to_exitcode(status)
        exit_code, number = (code, None) if code >= 0 else (None, -code)
    if cause:
        return replace(cause, at=time.time(), exit_code=exit_code, signal=number)
    if exit_code is not None:
        return Ending(_BY_EXIT_CODE.get(exit_code, End.EXIT_CODE), time.time(), exit_code)
    if number:
        return Ending(End.SIGNAL, time.time(), signal=number)
    note = "the process that was to collect its exit status died"
    return Ending(End.NOT_KNOWN, time.time(), note=note)


def last_words(ending: Ending) -> str:
    """The sentence for the job's error file; empty if the job ended by itself."""
    match ending.cause:
        case End.WALLTIME:
            limit, used = duration_words(ending.limit), duration_words(ending.used)
            return f"This job was stopped at its walltime limit of {limit}. It ran for {used}."
        case End.CPU_TIME:
            limit, used = duration_words(ending.limit), duration_words(ending.used)
            return f"This job was stopped at its CPU time limit of {limit}. It used {used}."
        case End.MEMORY_LIMIT if ending.used <= ending.limit:
            limit = size_words(ending.limit)
            return f"This job was killed at its memory limit of {limit}. It used all of that."
        case End.MEMORY_LIMIT:
            limit, used = size_pair(ending.limit, ending.used)
            return f"This job went over its memory limit of {limit}. It used {used}."
        case End.NODE_OUT_OF_MEMORY:
            return "This job was killed by the system, because the node ran out of memory."
        case End.CANCELLED | End.NODE_LOST | End.REQUEUED:
            what = "stopped" if ending.cause is End.NODE_LOST else ending.cause.value
            who = f" by {ending.by}" if ending.by else ""
            why = f": {ending.note.rstrip('.')}" if ending.note else ""
            return printable(f"This job was {what}{who}{why}.")
    return ""


def with_kernels_word(ending: Ending, pids: Set[int], began: float) -> Ending:
    killed = ending.signal == signal.SIGKILL or ending.exit_code == 128 + signal.SIGKILL
    by_itself = ending.cause in (End.SIGNAL, End.EXIT_CODE)
    if killed and by_itself and pids & killed_for_memory(_kernel_log(), began):
        return replace(ending, cause=End.NODE_OUT_OF_MEMORY)
    return ending


def read_and_sign(ending: Ending, error_file: str) -> Ending:
    """Take the error file's last lines, and add ours. For the job's user to do; may block."""
    with suppress(OSError):
        if (tail := read_tail(error_file)) is not None:
            ending = replace(ending, error_lines=last_lines(_SIGNATURE.split(tail)[-1]))
            if sentence := last_words(ending):
                gap = "\n" if tail and not tail.endswith(b"\n") else ""
                with open(error_file, "ab") as file:
                    file.write(os.fsencode(f"{gap}qdeck: {sentence}\n"))
    return ending


def killed_for_memory(records: Iterable[bytes], since: float) -> set[int]:
    """The processes that these records of /dev/kmsg name as victims of a shortage of memory."""
    kills = filter(None, map(_OOM_KILL.match, records))
    return {int(kill[2]) for kill in kills if int(kill[1]) / 1e6 >= since}


def _kernel_log() -> Iterator[bytes]:
    """Nothing where only root may read it."""
    with suppress(OSError):
        descriptor = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        try:
            while record := os.read(descriptor, 8 * KIB):
                yield record
        finally:
            os.close(descriptor)
