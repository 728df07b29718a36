"""Relays a command's streams between a tunnel and the launcher, which runs the command."""

import asyncio
import os
import socket
import termios
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Literal
from weakref import WeakValueDictionary

from qdeck_daemon.agent.link import ERRANDS, NOT_YET, STREAMS, Delivered, Visit
from qdeck_daemon.agent.racing import first_of
from qdeck_protocol.errands import Begun, Errand, Exit, Failed, Input, Output, ToNode, Window
from qdeck_protocol.home import attach
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.runs import RunKey
from qdeck_protocol.units import KIB, MIB
from qdeck_protocol.wire import Channel, frame

_ORDER_SECONDS = 10.0  # A tunnel may overtake the order that starts the job on this node.
_RETRY_SECONDS = 0.05
# What a user sends is held in the agent's memory, outside the job's limit.
_MOST_ERRAND, _MOST_INPUT = 4 * MIB, 128 * KIB
_HEARD_AT_ONCE, _MOST_WAITING = 4, 512
_LAST_WORDS_SECONDS = 0.05  # A terminal that a background process holds open never ends.
_LAST_WORDS_READS = 64
_HANG_UP_SECONDS = 30.0


class _Queue:
    """A run's tunnels that have yet to reach the launcher, which limits those that have."""

    def __init__(self) -> None:
        self.length = 0
        self.turn = asyncio.Semaphore(_HEARD_AT_ONCE)


_queues: WeakValueDictionary[RunKey, _Queue] = WeakValueDictionary()


async def serve_errand(channel: Channel, key: RunKey, spool: str) -> None:
    """The server has checked that the other end of `channel` owns the run."""
    queue = _queues.setdefault(key, _Queue())
    with suppress(Refusal, OSError), closing(channel), ExitStack() as cleanup:
        if queue.length >= _MOST_WAITING:
            channel.send(Failed(f"{_MOST_WAITING} commands of the job are waiting to start here"))
            return
        queue.length += 1
        try:
            async with queue.turn:
                reached = await _visit(spool, key, channel)
        finally:
            queue.length -= 1
        if not reached:
            return
        connection, ends = reached
        relay = _Relay(channel, ends)
        cleanup.callback(relay.close)
        launcher = Channel(*await asyncio.open_unix_connection(sock=connection))
        cleanup.callback(launcher.close)
        await relay.run(launcher)


async def _visit(
    spool: str, key: RunKey, client: Channel
) -> tuple[socket.socket, list[int]] | None:
    """None once the client has been told why not."""
    try:
        errand = await asyncio.wait_for(client.receive(Errand, _MOST_ERRAND), _ORDER_SECONDS)
    except Refusal as refusal:
        client.send(Failed(refusal.text.rstrip(".")))
        return None
    loop, visit = asyncio.get_running_loop(), Visit(key, errand)
    deadline = loop.time() + _ORDER_SECONDS
    while loop.time() < deadline and not client.reader.at_eof():
        with suppress(OSError), ExitStack() as cleanup:
            connection = cleanup.enter_context(socket.socket(socket.AF_UNIX))
            connection.setblocking(False)
            attach(connection, os.path.join(spool, ERRANDS))
            await loop.sock_sendall(connection, frame(visit))
            await _ready(connection.fileno(), loop.add_reader, loop.remove_reader)
            answer, ends, _, _ = socket.recv_fds(connection, 1, 3, socket.MSG_CMSG_CLOEXEC)
            if answer == STREAMS:
                cleanup.pop_all()
                return connection, ends
            if answer == NOT_YET:
                deadline = loop.time() + _ORDER_SECONDS
        await asyncio.sleep(_RETRY_SECONDS)
    client.send(Failed("the job is not running on this node"))
    return None


class _Relay:
    def __init__(self, client: Channel, ends: list[int]) -> None:
        self._client, self._ends = client, ends
        self._terminal = len(ends) == 1
        if self._terminal:
            ends += -1, os.dup(ends[0])  # Reading and writing are watched apart.
        for end in ends:
            if end >= 0:
                os.set_blocking(end, False)

    def close(self) -> None:
        for end in self._ends:
            if end >= 0:
                os.close(end)

    async def run(self, launcher: Channel) -> None:
        await first_of(self._from_client(launcher), self._to_client(launcher))

    async def _to_client(self, launcher: Channel) -> None:
        if self._ends:
            self._client.send(Begun())
        pumps = [asyncio.create_task(self._pump(1))] if self._ends else []
        if self._ends and not self._terminal:
            pumps.append(asyncio.create_task(self._pump(2)))
        try:
            result = await launcher.receive(Exit | Failed)
            if not self._terminal:
                await asyncio.gather(*pumps)
        finally:
            for pump in pumps:
                pump.cancel()
            await asyncio.gather(*pumps, return_exceptions=True)
        if self._terminal:
            await self._last_words()
        self._client.send(result)
        await self._client.drain()
        launcher.send(Delivered())
        launcher.close()
        # The client hangs up first: input sent to a closed socket would cost it the unread result.
        await asyncio.sleep(_HANG_UP_SECONDS)

    async def _pump(self, stream: Literal[1, 2]) -> None:
        while data := await _read(self._ends[stream - 1]):
            self._client.send(Output(stream, data))
            await self._client.drain()

    async def _last_words(self) -> None:
        with suppress(TimeoutError):
            for _ in range(_LAST_WORDS_READS):
                if not (data := await asyncio.wait_for(_read(self._ends[0]), _LAST_WORDS_SECONDS)):
                    return
                self._client.send(Output(1, data))

    async def _from_client(self, launcher: Channel) -> None:
        while True:
            match message := await self._client.receive(ToNode, _MOST_INPUT):
                case Window(rows, columns):
                    if self._terminal:
                        termios.tcsetwinsize(self._ends[0], (rows, columns))
                case Input(data) if data:
                    if self._ends[2:]:
                        await _write(self._ends[2], data)
                case Input():
                    if self._ends[2:] and not self._terminal:
                        os.close(self._ends.pop())
                        launcher.send(message)
                case _:
                    launcher.send(message)


async def _read(end: int) -> bytes:
    loop = asyncio.get_running_loop()
    while True:
        await _ready(end, loop.add_reader, loop.remove_reader)
        try:
            return os.read(end, 64 * KIB)
        except BlockingIOError:
            continue
        except OSError:
            return b""  # How a terminal says that its last user has gone.


async def _write(end: int, data: bytes) -> None:
    loop, rest = asyncio.get_running_loop(), memoryview(data)
    while rest:
        await _ready(end, loop.add_writer, loop.remove_writer)
        try:
            rest = rest[os.write(end, rest) :]
        except BlockingIOError:
            continue
        except OSError:
            return  # The command wants no more.


async def _ready(
    end: int, watch: Callable[[int, Callable[[], object]], None], stop: Callable[[int], object]
) -> None:
    ready = asyncio.Event()
    watch(end, ready.set)
    try:
        await ready.wait()
    finally:
        stop(end)
