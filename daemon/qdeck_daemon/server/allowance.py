"""What one user of a shared cluster may take of the server, over all their connections."""

import asyncio
import time
from collections.abc import Iterator, Sized
from contextlib import contextmanager, nullcontext
from typing import Any

import msgpack

from qdeck_daemon.server.backend import Answering
from qdeck_daemon.server.metering import metered
from qdeck_protocol.calls import Act, Call
from qdeck_protocol.codec import decode
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.units import KIB, MIB, size_words
from qdeck_protocol.wire import Channel, Role

MOST_CONNECTIONS = 256
MOST_TUNNELS = 4096  # Up to one for each core of a parallel job.
MOST_IN_TRANSIT = 64 * MIB  # In each direction.
MOST_ITEMS = 1_200_000  # In one message; the largest sweep has a million.
MOST_JOBS_NAMED = 100_000
SHARE = 0.4  # Of the server's time, once the burst is spent.
BURST_SECONDS = 2.0
_MESSAGE_SECONDS = 0.0001  # Stands for the work that a message causes and that is not timed.
_CONTAINER_ITEMS = 4  # What a list or map itself counts as.
_SMALL = 64 * KIB


class Allowance:
    def __init__(self, user: str) -> None:
        self.user = user
        self.channels: set[Channel] = set()
        self._tunnels: set[Channel] = set()
        self._arriving = 0
        self._credit, self._counted = BURST_SECONDS, time.monotonic()
        self._line = asyncio.Lock()

    @contextmanager
    def connection(self, channel: Channel, role: Role | None) -> Iterator[None]:
        """Until its `role` is known, a connection may yet be a tunnel."""
        if role in ("tunnel", None):
            members, most = self._tunnels, MOST_TUNNELS
            what = "shells, remote commands and new connections"
        else:
            members, most, what = self.channels, MOST_CONNECTIONS, "connections to the server"
        if len(members) >= most:
            raise self._too_many(f"{most:,} {what}")
        members.add(channel)
        try:
            yield
        finally:
            members.discard(channel)

    @contextmanager
    def arriving(self, size: int) -> Iterator[None]:
        if size > _SMALL and self._arriving + size > MOST_IN_TRANSIT:
            raise self._too_many(f"{size_words(MOST_IN_TRANSIT)} of requests on their way")
        self._arriving += size
        try:
            yield
        finally:
            self._arriving -= size

    def check_unread(self) -> None:
        writers = (each.writer for each in self.channels if not each.writer.is_closing())
        if sum(writer.transport.get_write_buffer_size() for writer in writers) > MOST_IN_TRANSIT:
            raise self._too_many(f"{size_words(MOST_IN_TRANSIT)} of answers waiting to be read")

    @contextmanager
    def timed(self) -> Iterator[None]:
        began = time.thread_time()
        try:
            yield
        finally:
            self.pay(time.thread_time() - began)

    def pay(self, seconds: float) -> None:
        self._credit -= seconds + _MESSAGE_SECONDS

    async def turn(self) -> None:
        """Past their share a user is slowed, not refused, so that their scripts still work."""
        async with self._line:
            while self._topped_up() < 0:
                await asyncio.sleep(max(-self._credit / SHARE, 0.005))

    def _topped_up(self) -> float:
        now = time.monotonic()
        self._credit = min(BURST_SECONDS, self._credit + (now - self._counted) * SHARE)
        self._counted = now
        return self._credit

    def _too_many(self, what: str) -> Refusal:
        return Refusal(
            Fault.NOT_ALLOWED,
            f"{self.user} already has {what}, the most for one user. Let some of those commands "
            "end, then try again.",
        )


def check_items(data: bytes) -> None:
    """A byte of msgpack can become sixty of memory, so items are counted before they are kept."""
    left = MOST_ITEMS

    def count(container: Sized) -> None:
        nonlocal left
        left -= _CONTAINER_ITEMS + len(container)
        if left < 0:
            raise Refusal(Fault.BAD_MESSAGE, f"A message may hold at most {MOST_ITEMS:,} items.")

    try:
        hooks: Any = {"list_hook": count, "object_pairs_hook": count}
        msgpack.unpackb(data, raw=True, max_array_len=MOST_ITEMS, max_map_len=MOST_ITEMS, **hooks)
    except (ValueError, TypeError) as error:
        raise Refusal(Fault.BAD_MESSAGE, f"The message cannot be read: {error!r}") from None


class MeteredChannel(Channel):
    """Counts against an allowance, once its user is known to have one."""

    allowance: Allowance | None = None

    async def _take(self, size: int, kind: Any) -> Any:
        if not self.allowance:
            return await super()._take(size, kind)
        with self.allowance.arriving(size):
            data = await self._read(size)
            await self.allowance.turn()
            with self.allowance.timed():
                if size > _SMALL:
                    check_items(data)
                return decode(data, kind)

    def send(self, *messages: object) -> None:
        with self.allowance.timed() if self.allowance else nullcontext():
            super().send(*messages)

    async def drain(self) -> None:
        await super().drain()
        await self._pay_for_a_piece()

    async def read_some(self) -> bytes:
        await self._pay_for_a_piece()
        return await super().read_some()

    async def _pay_for_a_piece(self) -> None:
        """What passes through a tunnel counts too."""
        if self.allowance:
            with self.allowance.timed():
                pass
            await self.allowance.turn()


class MeteredDesk:
    def __init__(self, desk: Answering, allowance: Allowance) -> None:
        self._desk, self._allowance = desk, allowance

    @property
    def news(self) -> asyncio.Event:
        return self._desk.news

    async def call[Answer](self, call: Call[Answer]) -> Answer:
        if isinstance(call, Act) and len(call.jobs or ()) > MOST_JOBS_NAMED:
            raise Refusal(Fault.BAD_VALUE, f"Name at most {MOST_JOBS_NAMED:,} jobs at once.")
        await self._allowance.turn()
        self._allowance.check_unread()
        return await metered(self._desk.call(call), self._allowance.pay)
