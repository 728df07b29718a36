"""How the `qdeck` command ends."""

from enum import IntEnum


class ExitStatus(IntEnum):
    JOB_FAILED = 1
    REFUSED = 2
    UNREACHABLE = 3
    TIMED_OUT = 124
