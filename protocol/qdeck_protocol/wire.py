"""Frames and the handshake: four bytes of length, then one msgpack value.

The client sends `Hello` and may go on at once. The server's first frame is a `Reply` with id 0:
empty if the client is welcome, else the refusal, after which it hangs up.
"""

import asyncio
from typing import Any, Literal

from qdeck_protocol.codec import decode, encode
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.units import MIB, size_words

VERSION = 1
MAX_FRAME = 32 * MIB


class Hello(Record, array_like=True):
    version: int
    role: Literal["user", "agent", "relay"]


class Ask(Record, array_like=True):
    id: int
    mode: Literal["call", "watch", "unwatch"]
    call: Any = None


class Reply(Record, array_like=True):
    id: int
    answer: Any = None  # A watch of a page gets the page, then changes to it.
    refusal: tuple[Fault, str] | None = None

    def checked(self) -> Any:
        if self.refusal:
            raise Refusal(*self.refusal)
        return self.answer


class Disconnected(Refusal):
    """The other side cannot be reached, or went away."""

    def __init__(self, text: str = "The connection to the qdeck server was lost.") -> None:
        super().__init__(Fault.UNREACHABLE, text)


def frame(message: object) -> bytes:
    body = encode(message)
    _check_size(len(body))
    return len(body).to_bytes(4) + body


def _check_size(size: int) -> None:
    if size > MAX_FRAME:
        raise Refusal(
            Fault.BAD_MESSAGE,
            f"A message of {size_words(size)} is over the limit of {size_words(MAX_FRAME)}.",
        )


class Channel:
    """One connection, from either end."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer

    async def receive(self, kind: Any) -> Any:
        try:
            size = int.from_bytes(await self.reader.readexactly(4))
            _check_size(size)
            return decode(await self.reader.readexactly(size), kind)
        except (asyncio.IncompleteReadError, OSError):
            raise Disconnected from None

    def send(self, *messages: object) -> None:
        """Queue messages as one write. A lost connection shows in `receive` and `drain`."""
        if not self.writer.is_closing():
            self.writer.write(b"".join(map(frame, messages)))

    async def drain(self) -> None:
        """Wait while the other side is slow to read."""
        try:
            await self.writer.drain()
        except OSError:
            raise Disconnected from None

    def close(self) -> None:
        self.writer.close()
