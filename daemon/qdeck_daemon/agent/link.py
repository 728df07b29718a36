"""What the agent and its launcher say to each other, besides the orders and reports passed on."""

from qdeck_protocol.cluster import Load
from qdeck_protocol.record import Record
from qdeck_protocol.runs import RunKey


class Inventory(Record, tag=True):
    """The launcher's first message on a connection. Reports for the server follow."""

    spool: str
    runs: list[RunKey]


class Poll(Record, tag=True):
    """Asks for a heartbeat, which thereby shows that both processes are at work."""

    machine: Load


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
