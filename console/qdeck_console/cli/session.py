"""How a subcommand reaches the cluster."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from qdeck_console.cli.output import say, warn
from qdeck_console.exit_status import ExitStatus
from qdeck_console.steady import SteadyClient
from qdeck_protocol.calls import Call, GetStatus, Outcome, Query


def with_cluster[Result](work: Callable[[SteadyClient], Awaitable[Result]]) -> Result:
    async def connected() -> Result:
        async with await SteadyClient.connect() as client:
            return await work(client)

    return asyncio.run(connected())


def ask[Answer](call: Call[Answer]) -> Answer:
    return with_cluster(lambda client: client.call(call))


def report(outcomes: Iterable[Outcome]) -> None:
    """Say what became of each job or node; one refusal does not stop the others."""
    refused = False
    for outcome in outcomes:
        (warn if outcome.fault else say)(outcome.text)
        refused |= outcome.fault is not None
    if refused:
        raise SystemExit(ExitStatus.REFUSED)


def look[Answer](query: Query[Answer]) -> Answer:
    return looking(lambda client: client.call(query))


def looking[Answer](fetch: Callable[[SteadyClient], Awaitable[Answer]]) -> Answer:
    """Warns if the answer is old, because the scheduler behind the server does not answer."""

    async def fetching(client: SteadyClient) -> Answer:
        answer = await fetch(client)
        if (status := await client.call(GetStatus())).stale_since:
            warn(status.trouble)
        return answer

    return with_cluster(fetching)
