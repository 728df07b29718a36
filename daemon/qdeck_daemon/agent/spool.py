"""A node's private folder, and the locks that keep it to one agent and one launcher."""

import fcntl
import os
from collections.abc import Callable

WATCH_SECONDS = 1.0  # How often agent and launcher look whether the folder was deleted.


def make_spool(home: str, node: str) -> str:
    nodes = os.path.join(home, "nodes")
    spool = os.path.join(nodes, node)
    for folder in nodes, spool:
        os.makedirs(folder, 0o700, exist_ok=True)
    return spool


class Lock:
    """Held until this process exits. Raises `BlockingIOError` if another process holds it."""

    def __init__(self, path: str, take: Callable[[int, int], object] = fcntl.flock) -> None:
        self._path = path
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        take(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._file = os.fstat(descriptor)

    def was_deleted(self) -> bool:
        try:
            return not os.path.samestat(os.stat(self._path), self._file)
        except FileNotFoundError, NotADirectoryError:
            return True
        except OSError:
            return False  # A file server's passing trouble is no reason to end jobs.
