"""Each job's TMPDIR. Root neither follows a link here nor deletes what is inside."""

import os
import stat
from collections import defaultdict
from contextlib import suppress
from functools import partial

from qdeck_daemon.agent.launcher.accounts import PATH, Account
from qdeck_daemon.agent.launcher.files import make_folder
from qdeck_daemon.agent.launcher.forking import Fork, in_child

_PRIVATE = stat.S_IFDIR | 0o700
_REMOVAL_SECONDS = 300.0
# Build tools leave folders that even their owner cannot write to.
_REMOVE = 'rm -rf -- "$0" || { find "$0" -xdev -type d -exec chmod u+rwx {} \\; ; rm -rf -- "$0"; }'


class Scratch:
    """A folder left empty is renamed for its user's next job, until the next sweep.

    On ext4, making and removing one for every task takes a fifth of a busy node's time.
    """

    def __init__(self) -> None:
        self._spare: defaultdict[int, list[str]] = defaultdict(list)

    def make(self, path: str, account: Account) -> None:
        """Raises `OSError`."""
        if spare := self._spare[account.uid]:
            with suppress(OSError):
                os.rename(old := spare.pop(), path)
                if _is_as_new(path, account):
                    return
                os.rename(path, old)  # Somebody has been at it since.
        make_folder(path, 0o700)
        if account.foreign:
            os.chown(path, account.uid, account.gid, follow_symlinks=False)

    def take_back(self, path: str, account: Account | None) -> bool:
        """False if it is still there, because it is not empty."""
        if account and _is_as_new(path, account):
            with suppress(OSError):
                os.rename(path, spare := f"{path}.{os.urandom(4).hex()}")
                self._spare[account.uid].append(spare)
                return True
        return _remove_if_empty(path)

    def sweep(self) -> None:
        while self._spare:
            for path in self._spare.popitem()[1]:
                _remove_if_empty(path)


def remove_scratch(fork: Fork, path: str, account: Account | None) -> str:
    """What went wrong, if anything. May block."""
    if account and not _remove_if_empty(path):
        command = ["sh", "-c", f"cd /; exec >/dev/null 2>&1; {_REMOVE}", path]
        remove = partial(os.spawnve, os.P_WAIT, "/bin/sh", command, {"PATH": PATH})
        with suppress(OSError):
            in_child(fork, account, remove, int, _REMOVAL_SECONDS)
    return "" if _remove_if_empty(path) else f"its TMPDIR {path} could not be removed"


def _is_as_new(path: str, account: Account) -> bool:
    try:
        folder = os.open(path, os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return False
    try:
        facts = os.fstat(folder)
        if (facts.st_uid, facts.st_gid, facts.st_mode) != (account.uid, account.gid, _PRIVATE):
            return False
        with os.scandir(folder) as entries:
            return not any(entries)
    finally:
        os.close(folder)


def _remove_if_empty(path: str) -> bool:
    try:
        os.rmdir(path)
    except FileNotFoundError:
        pass
    except OSError:
        return False
    return True
