"""The files that jobs are given: scripts, host lists and the like."""

import os
from collections.abc import Set
from contextlib import suppress


def write_private(path: str, content: bytes, mode: int = 0o600) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        os.fchmod(file.fileno(), mode)  # The umask may be a job's just now.
        file.write(content)


class JobFiles:
    """The tasks of an array share one read-only copy of whatever is the same for them."""

    def __init__(self, spool: str) -> None:
        self._folder = os.path.join(spool, "jobs")
        os.makedirs(self._folder, 0o700, exist_ok=True)
        self._paths: dict[int, dict[tuple[bytes, int], str]] = {}
        self._any_left = True

    def new_path(self, number: int, suffix: str) -> str:
        self._any_left = True
        return f"{self._folder}/{number}.{os.urandom(6).hex()}.{suffix}"

    def provide(self, number: int, content: bytes, suffix: str, mode: int) -> str:
        paths = self._paths.setdefault(number, {})
        if not (path := paths.get((content, mode))):
            path = self.new_path(number, suffix)
            write_private(path, content, mode)
            paths[content, mode] = path
        return path

    def sweep(self, running: Set[int]) -> None:
        """Delete the files of every job that has nothing running here."""
        if not self._any_left:
            return
        self._any_left = bool(running)
        for number in set(self._paths) - running:
            del self._paths[number]
        kept = set(map(str, running))
        with suppress(OSError):
            for name in os.listdir(self._folder):
                if name.partition(".")[0] not in kept:
                    os.unlink(os.path.join(self._folder, name))
