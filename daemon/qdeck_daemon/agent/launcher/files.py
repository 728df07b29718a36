"""The files that jobs are given: scripts, host lists, a temporary folder and the like.

Root makes them only under names of its own choosing, in folders where no user can replace them.
"""

import os
import stat
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

SCRATCH_PREFIX = "qdeck.job"


def write_private(path: str, content: bytes, mode: int = 0o600, owner: int = -1) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        os.fchmod(file.fileno(), mode)
        if owner >= 0:
            os.fchown(file.fileno(), owner, -1)


def make_folder(path: str, mode: int) -> None:
    os.mkdir(path, mode)
    os.chmod(path, mode)  # The umask may be a job's just now.


def spool_label(spool: str) -> str:
    """Tells apart what the launchers of one machine make outside their spools."""
    folder = os.stat(spool)  # Containers may each have a spool of the same path.
    return f"{folder.st_dev:x}.{folder.st_ino:x}"


def is_public(path: str) -> bool:
    """Whether every user can run this program."""
    try:
        places = {Path(path), Path(path).resolve()}
        folders = {folder for place in places for folder in place.parents}
        return all(one.stat().st_mode & stat.S_IXOTH for one in places | folders)
    except OSError:
        return False


class JobFiles:
    """Jobs of one user share one read-only copy of whatever is the same for them.

    `owner` is -1 for the agent's own user. Other users cannot reach the spool, so their files
    go in a folder under /run that they can pass through but not list.
    """

    def __init__(self, spool: str) -> None:
        self._own = os.path.join(spool, "jobs")
        self._others = f"/run/qdeck-jobs.{spool_label(spool)}"
        os.makedirs(self._own, 0o700, exist_ok=True)
        self._paths: dict[tuple[int, bytes, int], str] = {}
        self._users: dict[str, set[int]] = {}  # The numbers of the jobs that were given a path.
        self._any_left = True

    def new_path(self, number: int, owner: int, suffix: str) -> str:
        self._any_left = True
        if owner >= 0 and not os.path.isdir(self._others):
            make_folder(self._others, 0o711)
        folder = self._others if owner >= 0 else self._own
        return f"{folder}/{number}.{os.urandom(6).hex()}.{suffix}"

    def provide(self, number: int, owner: int, content: bytes, suffix: str, mode: int) -> str:
        if not (path := self._paths.get((owner, content, mode))):
            path = self.new_path(number, owner, suffix)
            write_private(path, content, mode, owner)
            self._paths[owner, content, mode] = path
        self._users.setdefault(path, set()).add(number)
        return path

    def sweep(self, running: Set[int], inherited: bool) -> None:
        """Delete what no running job was given. Of `inherited` jobs, that is not known."""
        if not self._any_left:
            return
        self._any_left = bool(running)
        self._users = {path: now for path, all in self._users.items() if (now := all & running)}
        self._paths = {what: path for what, path in self._paths.items() if path in self._users}
        if inherited:
            return
        kept = set(map(str, running))
        for folder in self._own, self._others:
            with suppress(OSError):
                for entry in list(os.scandir(folder)):
                    if entry.path not in self._users and entry.name.partition(".")[0] not in kept:
                        os.unlink(entry.path)
        if not running:
            with suppress(OSError):
                os.rmdir(self._others)
