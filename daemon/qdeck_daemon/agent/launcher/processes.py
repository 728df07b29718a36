"""Finding and measuring a job's processes, with no privileges.

Every job has a mark: a random number set as its soft limit on file locks. Linux does not
enforce that limit, but passes it through fork, exec, setsid and a cleared environment. It so
identifies a job's processes after their parent or the launcher has gone, and unlike a process
id it is never reused.
"""

import os
import re
import resource
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from qdeck_protocol.units import KIB, MIB

_RLIMIT_LOCKS = 10
_TICKS = os.sysconf("SC_CLK_TCK")
_SIZES = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)
_SHARING_MATTERS = 64 * MIB
_READINGS_TO_CONFIRM = 3


class Measure(NamedTuple):
    pids: list[int]
    cpu_seconds: float  # Theirs, and that of the children they have waited for.
    memory: int  # Resident and not backed by a file.
    mapped: int  # The most that any one of them has resident from files.


def marks_are_usable() -> bool:
    return resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY


def new_mark() -> int:
    return 1 << 60 | int.from_bytes(os.urandom(7))


def set_mark(pid: int, mark: int) -> None:
    resource.prlimit(pid, _RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))


def pin(pid: int, processors: tuple[int, ...]) -> None:
    if set(processors) != os.sched_getaffinity(pid):
        with suppress(OSError):  # They have gone offline.
            os.sched_setaffinity(pid, processors)


def mark_of(pid: int) -> int:
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except PermissionError:  # Root in a container, asking about another user.
        mark = re.search(rb"Max file locks +(\d+)", read_live(f"/proc/{pid}/limits"))
        return int(mark[1]) if mark else 0
    except OSError:
        return 0


def may_be_of(pid: int, uid: int | None) -> bool:
    """Anyone can copy a mark, so a process counts only if it is the user's own, or root's."""
    real = re.search(rb"^Uid:\s+(\d+)", read_live(f"/proc/{pid}/status"), re.MULTILINE)
    return uid is None or not real or int(real[1]) in (uid, 0)


def state_of(pid: int) -> bytes:
    return b"".join(_stat(pid)[:1])


def session_of(pid: int) -> int:
    try:
        return os.getsid(pid)
    except OSError:
        return 0


def read_limits(table: str) -> dict[str, str]:
    """The soft limits in the text of /proc/PID/limits, but for the mark."""
    rows = re.findall(r"^Max (.+?)  +(\S+)", table, re.MULTILINE)
    return {name: soft for name, soft in rows if name != "file locks"}


def children(pid: int) -> list[int]:
    lists = (read_live(f"/proc/{pid}/task/{thread}/children") for thread in _threads(pid))
    return [int(child) for text in lists for child in text.split()]


def birth_of(pid: int) -> int | None:
    """When a living process started, which tells it from a later one with the same id."""
    stat = _stat(pid)
    return int(stat[19]) if stat and stat[0] != b"Z" else None


def marked_anywhere(mark: int, uid: int | None) -> list[int]:
    """Searches the whole machine; for jobs whose launcher has died."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdecimal())
    return [pid for pid in pids if mark_of(pid) == mark and birth_of(pid) and may_be_of(pid, uid)]


def with_descendants(roots: Iterable[int]) -> list[int]:
    """Parents come before their children."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for pid in found:
        fresh = [child for child in children(pid) if child not in seen]
        seen.update(fresh)
        found += fresh
    return found


def send_signals(roots: Iterable[int], *numbers: int) -> None:
    for pid in with_descendants(roots):
        for number in numbers:
            with suppress(OSError):
                os.kill(pid, number)


def measure(roots: list[int], limit: int) -> Measure:
    """Processes come and go during a reading, so one over the limit has to be confirmed."""
    readings = [_measure_once(roots, limit)]
    while 0 < limit < readings[-1].memory and len(readings) < _READINGS_TO_CONFIRM:
        readings.append(_measure_once(roots, limit))
    return min(readings, key=lambda reading: reading.memory)


def _measure_once(roots: list[int], limit: int) -> Measure:
    pids = with_descendants(roots)
    stats = {pid: stat for pid in pids if (stat := _stat(pid))}
    ticks = sum(int(field) for stat in stats.values() for field in stat[11:15])
    sizes = {pid: _sizes(f"/proc/{pid}/status") for pid in stats}
    resident = {
        pid: of.get(b"RssAnon", 0) + of.get(b"RssShmem", 0)
        for pid, of in sizes.items()
        # Between vfork and exec, a child shows its parent's memory as its own.
        if of != sizes.get(parent := int(stats[pid][1])) or not _awaits_exec(parent)
    }
    memory = sum(resident.values())
    if len(pids) > 1 and memory > min(limit or _SHARING_MATTERS, _SHARING_MATTERS):
        memory = sum(_fair_share(pid, size) for pid, size in resident.items())
    mapped = max((of.get(b"RssFile", 0) for of in sizes.values()), default=0)
    return Measure(pids, ticks / _TICKS, memory, mapped)


def _awaits_exec(pid: int) -> bool:
    """The thread that called vfork sleeps uninterruptibly; an idle forked twin's does not."""
    return any(state_of(int(thread)) == b"D" for thread in _threads(pid))


def _threads(pid: int) -> list[str]:
    try:
        return os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []


def own_peak() -> int:
    return _sizes("/proc/self/status").get(b"VmHWM", 0)


def _fair_share(pid: int, resident: int) -> int:
    """With each shared page divided among its users. The kernel walks every page for this."""
    if sizes := _sizes(f"/proc/{pid}/smaps_rollup"):
        return min(sizes[b"Pss"] - sizes.get(b"Pss_File", 0), resident)
    return resident if _sizes(f"/proc/{pid}/status") else 0  # Hidden from us, or gone.


def _sizes(path: str) -> dict[bytes, int]:
    return {name: int(size) * KIB for name, size in _SIZES.findall(read_live(path))}


def _stat(pid: int) -> list[bytes]:
    """The fields after the command's name, which may hold anything."""
    return read_live(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def read_live(path: str) -> bytes:
    """A file of the kernel's; empty if its process or group has gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
