"""The asyncio client."""

import asyncio
import socket
from collections.abc import AsyncGenerator, Callable
from itertools import count
from typing import Any, Literal, Self

from qdeck_protocol import home as homes
from qdeck_protocol.calls import Call, Query
from qdeck_protocol.codec import typed
from qdeck_protocol.pages import Page, with_change
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.wire import (
    OLDEST_VERSION,
    VERSION,
    Ask,
    Channel,
    Disconnected,
    Hello,
    Reply,
    Role,
)


async def open_channel(home: str, role: Role) -> Channel:
    """Connect and shake hands."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        homes.connect(connection, home)
    except OSError as error:
        connection.close()
        raise Disconnected(homes.why_unreachable(home, error)) from None
    return await shake_hands(Channel(*await asyncio.open_unix_connection(sock=connection)), role)


async def shake_hands(channel: Channel, role: Role, *credentials: object) -> Channel:
    try:
        channel.send(Hello(VERSION, role, OLDEST_VERSION), *credentials)
        (await channel.receive(Reply)).checked()
    except BaseException:
        channel.close()
        raise
    return channel


class Client:
    """Calls and watches over one connection. All raise `Disconnected` once it is lost."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._ids = count(1)
        self._listeners: dict[int, Callable[[Reply | Refusal], None]] = {}
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def connect(cls, home: str | None = None) -> Self:
        return cls(await open_channel(home or homes.find_home(), "user"))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._channel.close()
        self._reader.cancel()
        await self.closed()

    async def closed(self) -> None:
        """Wait until the connection is gone."""
        await asyncio.wait([self._reader])

    async def call[Answer](self, call: Call[Answer]) -> Answer:
        reply: asyncio.Future[Reply | Refusal] = asyncio.get_running_loop().create_future()
        ask_id = self._ask(
            "call", call, lambda got: None if reply.done() else reply.set_result(got)
        )
        try:
            answer: Answer = _answer(await reply, call)
        finally:
            del self._listeners[ask_id]
        return answer

    async def watch[Answer](self, query: Query[Answer]) -> AsyncGenerator[Answer]:
        """Yield the whole answer, now and whenever it changes. A slow reader gets the latest."""
        fresh = asyncio.Event()
        latest: Any = None

        def take(reply: Reply | Refusal) -> None:
            nonlocal latest
            try:
                answer = _answer(reply, query)
                latest = with_change(latest, answer) if isinstance(latest, Page) else answer
            except Refusal as refusal:
                latest = refusal
            fresh.set()

        ask_id = self._ask("watch", query, take)
        try:
            while True:
                await fresh.wait()
                fresh.clear()
                if isinstance(latest, Refusal):
                    raise latest
                yield latest
        finally:
            del self._listeners[ask_id]
            self._channel.send(Ask(ask_id, "unwatch"))

    def _ask(
        self,
        mode: Literal["call", "watch"],
        call: Call[Any],
        listener: Callable[[Reply | Refusal], None],
    ) -> int:
        if self._reader.done():
            raise Disconnected
        ask_id = next(self._ids)
        self._channel.send_soon(Ask(ask_id, mode, call))
        self._listeners[ask_id] = listener
        return ask_id

    async def _read(self) -> None:
        trouble: Refusal = Disconnected()
        try:
            while True:
                reply = await self._channel.receive(Reply)
                if reply.id == 0:
                    reply.checked()
                elif listener := self._listeners.get(reply.id):
                    listener(reply)
        except Refusal as refusal:
            trouble = refusal
        finally:
            self._channel.close()
            for listener in self._listeners.values():
                listener(trouble)


def _answer(reply: Reply | Refusal, call: Call[Any]) -> Any:
    if isinstance(reply, Refusal):
        raise reply
    return typed(reply.checked(), call.answer_type())
