"""How a subcommand reaches the cluster."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing
from enum import IntEnum
from typing import TypeVar

import typer

from qdeck_console.cli.output import say, warn
from qdeck_protocol.calls import Answer, Call, Outcome, Query, Retry, Submit, Submitted
from qdeck_protocol.client import Client
from qdeck_protocol.home import find_home
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.units import duration_words
from qdeck_protocol.wire import Disconnected

Result = TypeVar("Result")

GREETING_SECONDS = 30
RECONNECT_SECONDS = 30


class ExitStatus(IntEnum):
    JOB_FAILED = 1
    REFUSED = 2
    UNREACHABLE = 3
    TIMED_OUT = 124


async def connect(home: str | None = None) -> Client:
    try:
        return await asyncio.wait_for(Client.connect(home), GREETING_SECONDS)
    except TimeoutError:
        raise Refusal(
            Fault.UNREACHABLE,
            f"The qdeck server in {home or find_home()} is running, but has not answered in "
            f"{duration_words(GREETING_SECONDS)}. See server.log there.",
        ) from None


def with_cluster(work: Callable[[Client], Awaitable[Result]]) -> Result:
    async def connected() -> Result:
        async with await connect() as client:
            return await work(client)

    return asyncio.run(connected())


def ask(call: Call[Answer]) -> Answer:
    return with_cluster(lambda client: client.call(call))


async def reconnect() -> Client:
    """Wait for a server that may be restarting."""
    deadline = time.monotonic() + RECONNECT_SECONDS
    while True:
        try:
            return await connect()
        except Disconnected:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.2)


async def submit(client: Client, call: Submit | Retry) -> Submitted:
    """The call carries a token, so repeating it after a lost connection makes no second job."""
    try:
        return await client.call(call)
    except Disconnected:
        deadline = time.monotonic() + RECONNECT_SECONDS
    while time.monotonic() < deadline:
        try:
            async with await connect() as again:
                return await again.call(call)
        except Refusal as refusal:
            if refusal.fault is not Fault.UNREACHABLE:
                raise
        await asyncio.sleep(0.2)
    raise Disconnected(
        "The connection was lost before the server answered, so it is not known whether the job "
        "was queued. Run qdeck up, then look for it with qdeck jobs before submitting it again."
    )


async def watch(client: Client, query: Query[Answer]) -> AsyncGenerator[Answer, None]:
    """The query's answers as they change, across restarts of the server."""
    current = client
    try:
        while True:
            try:
                async with aclosing(current.watch(query)) as answers:
                    async for answer in answers:
                        yield answer
            except Disconnected:
                current = await reconnect()
    finally:
        if current is not client:
            await current.close()


async def until(client: Client, query: Query[Answer], reached: Callable[[Answer], bool]) -> Answer:
    """The first answer to the query that is `reached`."""
    async with aclosing(watch(client, query)) as answers:
        while not reached(answer := await anext(answers)):
            pass
    return answer


def report(outcomes: Iterable[Outcome]) -> None:
    """Say what became of each job or node; one refusal does not stop the others."""
    refused = False
    for outcome in outcomes:
        (warn if outcome.fault else say)(outcome.text)
        refused |= outcome.fault is not None
    if refused:
        raise typer.Exit(ExitStatus.REFUSED)
