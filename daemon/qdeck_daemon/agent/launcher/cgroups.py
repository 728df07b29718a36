"""Control groups, of either version, beneath the one that the launcher was started in."""

import errno
import os
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from pathlib import Path

from qdeck_daemon.agent.complaints import complain
from qdeck_daemon.agent.launcher.files import make_folder, spool_label
from qdeck_daemon.agent.launcher.processes import Measure, read_live

_UNIFIED = ""  # Version 2's place in /proc/self/cgroup names no controller.
_OWN_LEAF = "agent"


def own_folders(mounts: str, memberships: str) -> dict[str, str]:
    """Our cgroup's folder by controller, from /proc/self/mountinfo and /proc/self/cgroup."""
    rows = (line.split(":", 2) for line in memberships.splitlines())
    places = {name: place for _, names, place in rows for name in names.split(",")}
    folders = {}
    for root, point, version, options in re.findall(
        r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$", mounts, re.MULTILINE
    ):
        for name in [_UNIFIED] if version == "cgroup2" else options.split(","):
            if name in places and Path(places[name]).is_relative_to(root):
                folders[name] = str(point / Path(places[name]).relative_to(root))
    return folders


class Group:
    """One job's cgroup: a folder for each of the controllers memory, cpu and cpuacct."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders
        self._distinct = sorted(set(folders.values()))
        self._unified = _UNIFIED in folders
        self.holds_memory = "memory" in folders
        # A process writes 0 to these. Version 1 moves a lone thread without a global lock.
        door = "cgroup.procs" if self._unified else "tasks"
        self.doors = [f"{folder}/{door}" for folder in self._distinct]

    def exists(self) -> bool:
        return os.path.isdir(self._distinct[0])

    def create(self, memory: int, cores: int) -> None:
        for folder in self._distinct:
            make_folder(folder, 0o755)
        if self._unified:
            self._set("cpu", "cpu.weight", min(100 * cores, 10_000))
        elif cores > 1:
            self._set("cpu", "cpu.shares", min(1024 * cores, 262_144))
        if memory:
            self._set("memory", "memory.max" if self._unified else "memory.limit_in_bytes", memory)
            with suppress(FileNotFoundError, PermissionError):  # The kernel does not count swap.
                if self._unified:
                    self._set("memory", "memory.swap.max", 0)
                else:
                    self._set("memory", "memory.memsw.limit_in_bytes", memory)

    def pids(self) -> list[int]:
        listed = read_live(f"{self._distinct[0]}/cgroup.procs").split()
        return [int(pid) for pid in listed if pid != b"0"]  # 0: outside our namespace.

    def kill(self) -> None:
        """Outruns a fork bomb, on Linux 5.14 and later."""
        with suppress(OSError):
            self._set(_UNIFIED, "cgroup.kill", 1)

    def cpu_seconds(self) -> float | None:
        if self._unified:
            return self._table(_UNIFIED, "cpu.stat").get(b"usage_usec", 0) / 1e6
        if "cpuacct" in self._folders:
            return int(self._read("cpuacct", "cpuacct.usage") or 0) / 1e9
        return None

    def measure(self) -> Measure | None:
        """None if a controller is missing."""
        if not self.holds_memory or (cpu_seconds := self.cpu_seconds()) is None:
            return None
        sizes = self._table("memory", "memory.stat")
        memory = sizes.get(b"anon" if self._unified else b"rss", 0) + sizes.get(b"shmem", 0)
        mapped = sizes.get(b"file_mapped" if self._unified else b"mapped_file", 0)
        return Measure(self.pids(), cpu_seconds, memory, mapped)

    def shared_memory(self) -> int:
        """With the files on a tmpfs."""
        return self._table("memory", "memory.stat").get(b"shmem", 0)

    def was_killed_for_memory(self) -> bool:
        name = "memory.events" if self._unified else "memory.oom_control"
        return bool(self._table("memory", name).get(b"oom_kill"))

    def was_killed_at_limit(self) -> bool:
        """Rather than because the whole machine ran out."""
        if not self.was_killed_for_memory():
            return False
        if self._unified:
            return bool(self._table("memory", "memory.events").get(b"oom"))
        peak, limit = (
            int(self._read("memory", f"memory.{name}_in_bytes") or 0)
            for name in ("max_usage", "limit")
        )
        return peak >= limit * 0.95  # With swap counted, that counter may be the one that filled.

    def remove(self) -> None:
        for folder in self._distinct:
            with suppress(OSError):  # A process is still on its way out; the next sweep gets it.
                os.rmdir(folder)

    def _set(self, controller: str, name: str, value: int) -> None:
        if folder := self._folders.get(controller):
            write_control(f"{folder}/{name}", b"%d" % value)

    def _read(self, controller: str, name: str) -> bytes:
        folder = self._folders.get(controller)
        return read_live(f"{folder}/{name}") if folder else b""

    def _table(self, controller: str, name: str) -> dict[bytes, int]:
        words = self._read(controller, name).split()
        return dict(zip(words[::2], map(int, words[1::2]), strict=True))


class Cgroups:
    """Jobs' groups lie in one folder of the launcher's, which exists only while there are any."""

    def __init__(self, spool: str) -> None:
        self._name = f"qdeck.{spool_label(spool)}"
        self._parents: dict[str, str] | None = None
        self._made = False
        self._any_left = False

    def settle(self) -> dict[str, str]:
        """Choose the folders, before any job stands in the way of version 2's controllers."""
        if self._parents is None:
            self._parents = {key: f"{own}/{self._name}" for key, own in _usable_folders()}
            self._any_left = True
            try:
                self._make_parents()
            except OSError as error:
                complain(f"Jobs get no cgroups: {error.filename}: {error.strerror}.")
                self._parents = {}
        return self._parents

    def find(self, name: str) -> Group | None:
        """One that an earlier launcher made."""
        group = self._group(name)
        return group if group and group.exists() else None

    def create(self, name: str, memory: int, cores: int) -> Group | None:
        """None without the privilege."""
        if group := self._group(name):
            self._any_left = True
            self._make_parents()
            group.create(memory, cores)
        return group

    def sweep(self, names: Set[str]) -> None:
        if not self._any_left or not self._parents:
            return
        self._any_left = bool(names)
        self._made = self._made and bool(names)
        for parent in set(self._parents.values()):
            # From the bottom up, as a job with privileges may have made groups of its own.
            for folder, _, _ in os.walk(parent, topdown=False):
                top = os.path.relpath(folder, parent).partition("/")[0]
                if top not in names and (folder != parent or not names):
                    with suppress(OSError):
                        os.rmdir(folder)
            self._any_left |= os.path.isdir(parent)

    def _group(self, name: str) -> Group | None:
        folders = {key: f"{parent}/{name}" for key, parent in self.settle().items()}
        return Group(folders) if folders else None

    def _make_parents(self) -> None:
        if self._parents and not self._made:
            for parent in set(self._parents.values()):
                with suppress(FileExistsError):
                    make_folder(parent, 0o755)
            if _UNIFIED in self._parents:
                for controller in filter(None, self._parents):
                    _enable(self._parents[_UNIFIED], controller)
            self._made = True


def write_control(path: str, value: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, value)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(descriptor)


def _usable_folders() -> Iterator[tuple[str, str]]:
    """Version 1 where it has the memory controller, else version 2."""
    texts = (os.fsdecode(read_live(f"/proc/self/{name}")) for name in ("mountinfo", "cgroup"))
    own = {name: path for name, path in own_folders(*texts).items() if os.access(path, os.W_OK)}
    if "memory" in own:
        yield from ((name, own[name]) for name in ("memory", "cpu", "cpuacct") if name in own)
    elif (base := own.get(_UNIFIED)) and os.access(f"{base}/cgroup.procs", os.W_OK):
        if os.path.basename(base) == _OWN_LEAF and os.access(os.path.dirname(base), os.W_OK):
            base = os.path.dirname(base)
        yield _UNIFIED, base
        offered = os.fsdecode(read_live(f"{base}/cgroup.controllers")).split()
        try:
            for controller in (one for one in ("memory", "cpu") if one in offered):
                _vacate(base)
                _enable(base, controller)
                yield controller, base
        except OSError as error:
            complain(f"Jobs get no controllers from {base}: {error.strerror}.")


def _enable(folder: str, controller: str) -> None:
    write_control(f"{folder}/cgroup.subtree_control", f"+{controller}".encode())


def _vacate(base: str) -> None:
    """Version 2 gives controllers only to the children of a group that holds no process.

    The root, which has no type, is exempt. A group shared with other programs is left alone.
    """
    pids = read_live(f"{base}/cgroup.procs").split()
    if not pids or not os.path.exists(f"{base}/cgroup.type"):
        return
    commands = (read_live(f"/proc/{int(pid)}/cmdline") for pid in pids)
    if any(command and b"qdeck" not in command for command in commands):
        raise OSError(errno.EBUSY, "other programs are in that cgroup too")
    with suppress(FileExistsError):
        make_folder(f"{base}/{_OWN_LEAF}", 0o755)
    for pid in pids:
        with suppress(ProcessLookupError):
            write_control(f"{base}/{_OWN_LEAF}/cgroup.procs", pid)
