"""The machine whose folders and environment jobs get: this one, or with --host the head node.

Scripts are always read here. Everything in a `Workplace` may block.
"""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar, NamedTuple

from qdeck_console.handing import Hand, current_folder, submitter_variables
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Submitter

NOT_A_FILE = "It is not an ordinary file"


class Status(NamedTuple):
    size: int
    version: tuple[int, ...]  # Differs once the content may.


class OpenFile(NamedTuple):
    status: Callable[[], Status]  # As it is now.
    read: Callable[[int, int], bytes]  # At most so many bytes, from this offset.


class Whereabouts(Record):
    """What a head node says of itself, on one line among whatever its login profile prints."""

    MARK: ClassVar[str] = "qdeck whereabouts: "
    home: str
    submitter: Submitter
    environment: dict[str, str]
    trouble: str = ""


class Workplace:
    address = ""  # If it is not this machine: user@head, and the cluster's folder there.
    cluster_home = ""

    def submitter(self) -> Submitter:
        offset = time.localtime().tm_gmtoff
        return Submitter(os.uname().nodename, current_folder(), submitter_variables(), offset)

    def environment(self) -> dict[str, str]:
        return dict(os.environ)

    def hand(self, arguments: list[str], script: bytes | None = None) -> Hand:
        return Hand(arguments, script)

    def absolute(self, path: str) -> str:
        try:
            return os.path.abspath(os.path.expanduser(path))
        except FileNotFoundError:
            text = "The current folder has been deleted. Change to one that exists."
            raise Refusal(Fault.BAD_PATH, text) from None

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def is_writable(self, path: str) -> bool:
        return os.access(path, os.W_OK)

    def make_folder(self, path: str) -> None:
        os.makedirs(path)

    def remove_folder(self, path: str) -> None:
        os.rmdir(path)

    @contextmanager
    def opened(self, path: str) -> Iterator[OpenFile]:
        """An ordinary file; anything else raises `OSError`."""
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)

        def status() -> Status:
            found = os.fstat(descriptor)
            return Status(found.st_size, (found.st_ino, found.st_size, found.st_mtime_ns))

        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise OSError(0, NOT_A_FILE)
            yield OpenFile(status, lambda size, offset: os.pread(descriptor, size, offset))
        finally:
            os.close(descriptor)


_current = Workplace()


def workplace() -> Workplace:
    return _current


def work_at(place: Workplace) -> None:
    global _current
    _current = place
