"""How a subcommand reaches the cluster."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from enum import IntEnum
from typing import TypeVar

import typer

from qdeck_console.cli.output import say, warn
from qdeck_console.steady import SteadyClient
from qdeck_protocol.calls import Answer, Call, Outcome

Result = TypeVar("Result")


class ExitStatus(IntEnum):
    JOB_FAILED = 1
    REFUSED = 2
    UNREACHABLE = 3
    TIMED_OUT = 124


def with_cluster(work: Callable[[SteadyClient], Awaitable[Result]]) -> Result:
    async def connected() -> Result:
        async with await SteadyClient.connect() as client:
            return await work(client)

    return asyncio.run(connected())


def ask(call: Call[Answer]) -> Answer:
    return with_cluster(lambda client: client.call(call))


def report(outcomes: Iterable[Outcome]) -> None:
    """Say what became of each job or node; one refusal does not stop the others."""
    refused = False
    for outcome in outcomes:
        (warn if outcome.fault else say)(outcome.text)
        refused |= outcome.fault is not None
    if refused:
        raise typer.Exit(ExitStatus.REFUSED)
