"""What the agent and its launcher say to each other, besides the orders and reports passed on."""

import signal

from qdeck_protocol.cluster import Load
from qdeck_protocol.errands import Errand
from qdeck_protocol.record import Record
from qdeck_protocol.runs import RunKey

ERRANDS = "errands"  # The folder, in the spool, of the launcher's socket for a `Visit`.
# The byte that answers a `Visit`. With STREAMS come the descriptors, and later the result.
STREAMS, NOT_YET, UNHEARD_OF = b"+", b"~", b"?"
# What systemd sends to all of the launcher's scope to stop it. Jobs ignore this one, so none can
# seem to have ended by itself before the launcher knows why.
SHUTDOWN_SIGNAL = signal.SIGURG


class Inventory(Record, tag=True):
    """The launcher's first message on a connection. Reports for the server follow."""

    spool: str
    runs: list[RunKey]


class Poll(Record, tag=True):
    """Asks for a heartbeat, which thereby shows that both processes are at work."""

    machine: Load


class Visit(Record, tag=True):
    key: RunKey
    errand: Errand


class Delivered(Record, tag=True):
    """A command's output and result have been passed on."""


class Frames:
    """Cuts a stream into messages, so that all that has arrived is handled as one batch."""

    def __init__(self) -> None:
        self._unread = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The frames that `data` completes, each with its four bytes of length."""
        unread, start, frames = self._unread, 0, []
        unread += data
        while (end := start + 4 + int.from_bytes(unread[start : start + 4])) <= len(unread):
            frames.append(bytes(unread[start:end]))
            start = end
        del unread[:start]
        return frames
