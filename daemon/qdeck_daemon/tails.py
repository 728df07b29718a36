"""The last lines of a job's or a hook's output."""

import os
import stat
from typing import BinaryIO

from qdeck_protocol.units import KIB

_TAIL_BYTES, _TAIL_LINES, _LINE_LENGTH = 8 * KIB, 10, 400


def read_tail(path: str) -> bytes | None:
    """None unless it is a plain file. It may block, on a file system that hangs."""
    # Opening a pipe or a device could block, or take what is meant for another reader.
    if not stat.S_ISREG((facts := os.stat(path)).st_mode):
        return None
    # Files of /proc claim to be empty, and would show the reader's side of things.
    if not facts.st_size:
        return b""
    with open(path, "rb") as file:
        return tail_of(file)


def tail_of(file: BinaryIO) -> bytes:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    return file.read(_TAIL_BYTES)


def last_lines(tail: bytes) -> tuple[str, ...]:
    """As a terminal would leave them: of a progress bar, only its last state."""
    lines = (line.rstrip().rpartition(b"\r")[2] for line in tail.split(b"\n"))
    return tuple(os.fsdecode(line)[:_LINE_LENGTH] for line in lines if line)[-_TAIL_LINES:]
