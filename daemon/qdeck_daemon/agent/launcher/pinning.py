"""Which of the machine's processors a job's cores are."""

import math
import os
import time
from contextlib import suppress

from qdeck_daemon.agent.launcher.processes import read_live

_LAUNCHER = b"\0-m\0qdeck_daemon.agent.launcher\0"
_RECOUNT_SECONDS = 10.0


class Processors:
    def __init__(self) -> None:
        self.all = tuple(sorted(os.sched_getaffinity(0)))
        self._alone, self._counted_at = False, -math.inf

    def of(self, slots: tuple[int, ...], offered: int) -> tuple[int, ...]:
        """All of them, unless each of the node's cores is a processor of its own."""
        if slots and max(slots) < offered <= len(self.all) and self.are_ours_alone():
            return tuple(self.all[slot] for slot in slots)
        return self.all

    def are_ours_alone(self) -> bool:
        """False if another node runs on them: both would pin their first job to the first."""
        if (now := time.monotonic()) - self._counted_at > _RECOUNT_SECONDS:
            pids = (int(name) for name in os.listdir("/proc") if name.isdecimal())
            self._alone, self._counted_at = not any(map(self._is_rival, pids)), now
        return self._alone

    def _is_rival(self, pid: int) -> bool:
        # Reading a command line waits for that process's memory, so only Python's are read.
        if not read_live(f"/proc/{pid}/comm").startswith(b"python"):
            return False
        with suppress(OSError):
            if _LAUNCHER in read_live(f"/proc/{pid}/cmdline") and pid != os.getpid():
                parent = read_live(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1:2]
                if parent != [b"%d" % os.getpid()]:
                    return not os.sched_getaffinity(pid).isdisjoint(self.all)
        return False
