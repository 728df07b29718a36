"""Frames and the handshake: four bytes of length, then one msgpack value.

The client sends `Hello` and may go on at once. The server's first frame is a `Reply` with id 0:
empty if the client is welcome, else the refusal, after which it hangs up.
"""

from collections.abc import Iterable
from typing import Any, Literal
lazy import asyncio  # The launcher needs only frames.

from qdeck_protocol.codec import decode, encode
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.units import KIB, MIB, size_words

VERSION = 1
OLDEST_VERSION = 1  # Stays at least one release behind, so that nodes can be upgraded in turn.
MAX_FRAME = 32 * MIB
Role = Literal["user", "relay", "tunnel", "agent", "errand", "member"]
USER_ROLES: tuple[Role, ...] = ("user", "relay", "tunnel")


class Hello(Record, array_like=True):
    version: int
    role: str  # A `Role`, or one of a later release.
    oldest: int | None = None  # The oldest version it also speaks.

    @property
    def is_understood(self) -> bool:
        return self.version >= OLDEST_VERSION and (self.oldest or self.version) <= VERSION


class Tagged(Record):
    """Any tagged message, read only for its kind: one from a later release may be new."""

    type: str = ""


class Ask(Record, array_like=True):
    id: int
    mode: Literal["call", "watch", "unwatch"]
    call: Any = None


class Reply(Record, array_like=True):
    id: int
    answer: Any = None  # A watch of a page gets the page, then changes to it.
    refusal: tuple[Fault, str] | None = None

    def checked(self) -> Any:
        if self.refusal and self.refusal[0] is Fault.UNREACHABLE:  # From a go-between.
            raise Disconnected(self.refusal[1])
        if self.refusal:
            raise Refusal(*self.refusal)
        return self.answer


class Disconnected(Refusal):
    """The other side cannot be reached, or went away."""

    def __init__(self, text: str = "The connection to the qdeck server was lost.") -> None:
        super().__init__(Fault.UNREACHABLE, text)


def frame(message: object) -> bytes:
    body = encode(message)
    _check_size(len(body), MAX_FRAME)
    return len(body).to_bytes(4) + body


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise Refusal(
            Fault.BAD_MESSAGE,
            f"A message of {size_words(size)} is over the limit of {size_words(most)}.",
        )


class Channel:
    """One connection, from either end."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer
        self._gathered: list[bytes] = []

    async def receive(self, kind: Any, most: int = MAX_FRAME) -> Any:
        size = int.from_bytes(await self._read(4))
        _check_size(size, most)
        return await self._take(size, kind)

    async def _take(self, size: int, kind: Any) -> Any:
        return decode(await self._read(size), kind)

    async def _read(self, size: int) -> bytes:
        try:
            return await self.reader.readexactly(size)
        except asyncio.IncompleteReadError, OSError:
            raise Disconnected from None

    async def read_some(self) -> bytes:
        """Unframed bytes, as they come; empty at the end."""
        return await self.reader.read(64 * KIB)

    def send(self, *messages: object) -> None:
        """Queue messages as one write. A lost connection shows in `receive` and `drain`."""
        self.send_frames(map(frame, messages))

    def send_soon(self, message: object) -> None:
        """Share one write with whatever else is sent in this turn of the event loop."""
        self._gathered.append(frame(message))
        if len(self._gathered) == 1:
            asyncio.get_running_loop().call_soon(self.send_frames, ())

    def send_frames(self, frames: Iterable[bytes]) -> None:
        data = b"".join([*self._gathered, *frames])
        self._gathered.clear()
        if data and not self.writer.is_closing():
            self.writer.write(data)

    async def drain(self) -> None:
        """Wait while the other side is slow to read."""
        try:
            await self.writer.drain()
        except OSError:
            raise Disconnected from None

    def close(self) -> None:
        self.send_frames(())
        self.writer.close()
