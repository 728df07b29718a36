"""A connection that outlasts restarts of the server."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Self

from qdeck_protocol.calls import Call, GetRow, Query, Retry, Submit
from qdeck_protocol.client import Client
from qdeck_protocol.home import find_home
from qdeck_protocol.jobs import JobRow
from qdeck_protocol.units import duration_words
from qdeck_protocol.wire import Disconnected

GREETING_SECONDS = 30
RECONNECT_SECONDS = 30


def new_token() -> str:
    """Names one submission or errand, so that a repeat of it is known for one."""
    return secrets.token_hex(16)


async def connect(home: str | None = None) -> Client:
    try:
        return await asyncio.wait_for(Client.connect(home), GREETING_SECONDS)
    except TimeoutError:
        raise Disconnected(
            f"The qdeck server in {home or find_home()} is running, but has not answered in "
            f"{duration_words(GREETING_SECONDS)}. See server.log there."
        ) from None


class SteadyClient:
    """Repeats only what is safe to repeat: queries, and submissions, which carry a token."""

    def __init__(self, client: Client, home: str | None) -> None:
        self._client, self._home = client, home
        self._lost = asyncio.create_task(client.closed())
        self._reconnecting: asyncio.Task[None] | None = None

    @classmethod
    async def connect(cls, home: str | None = None) -> Self:
        return cls(await connect(home), home)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._reconnecting:
            self._reconnecting.cancel()
        await self._client.close()
        await self._lost

    async def call[Answer](self, call: Call[Answer]) -> Answer:
        if self._lost.done():
            await self._reconnect(self._client)
        deadline = time.monotonic() + RECONNECT_SECONDS
        while True:
            client = self._client
            try:
                return await client.call(call)
            except Disconnected:
                if not isinstance(call, Query | Submit | Retry) or time.monotonic() > deadline:
                    raise _given_up(call) from None
            try:
                await self._reconnect(client)
            except Disconnected:
                raise _given_up(call) from None

    async def watch[Answer](self, query: Query[Answer]) -> AsyncGenerator[Answer]:
        while True:
            client = self._client
            try:
                async with aclosing(client.watch(query)) as answers:
                    async for answer in answers:
                        yield answer
            except Disconnected:
                await self._reconnect(client)

    async def until[Answer](
        self, query: Query[Answer], reached: Callable[[Answer], bool]
    ) -> Answer:
        """The first answer to the query that is `reached`."""
        async with aclosing(self.watch(query)) as answers:
            while not reached(answer := await anext(answers)):
                pass
        return answer

    async def until_ended(self, job: str) -> JobRow:
        return await self.until(GetRow(job), lambda row: row.state.ended)

    async def _reconnect(self, lost: Client) -> None:
        """Once, however many calls lost the same connection."""
        if self._client is lost:
            if not self._reconnecting or self._reconnecting.done():
                self._reconnecting = asyncio.create_task(self._wait_for_server())
            await asyncio.shield(self._reconnecting)

    async def _wait_for_server(self) -> None:
        deadline = time.monotonic() + RECONNECT_SECONDS
        while True:
            await asyncio.sleep(0.1)
            try:
                self._client = await connect(self._home)
                self._lost = asyncio.create_task(self._client.closed())
                return
            except Disconnected:
                if time.monotonic() > deadline:
                    raise


def _given_up[Answer](call: Call[Answer]) -> Disconnected:
    if isinstance(call, Query):
        return Disconnected()
    outcome = "the job was queued" if isinstance(call, Submit | Retry) else "that was done"
    return Disconnected(
        f"The connection was lost before the server answered, so it is not known whether "
        f"{outcome}. Run qdeck up, then look with qdeck jobs before trying again."
    )
