"""Notices that the user's own jobs have ended."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing

from qdeck_console.tui.host import Host
from qdeck_console.tui.link import RETRY_SECONDS
from qdeck_protocol.calls import GetStatus, ListJobs, Order
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.text import printable

_MOST_NAMED = 3
_LATEST = 20
_SHORTEST_GAP, _LONGEST_GAP = 2.0, 30.0


def notice(rows: Sequence[JobRow], number: int) -> str:
    """`rows` are the latest of the `number` jobs that have ended; failures are named first."""
    named = sorted(rows, key=lambda row: row.state is not State.FAILED)[:_MOST_NAMED]
    lines = [f"Job {row.id} ({printable(row.name)[:30]}) {_fate(row)}" for row in named]
    if more := number - len(named):
        lines.append(f"And {more:,} more of yours ended.")
    return "\n".join(lines)


def _fate(row: JobRow) -> str:
    if row.state is State.FAILED:
        return f"failed: {row.reason}."
    return "is done." if row.state is State.DONE else "was cancelled."


async def announce_endings(app: Host) -> None:
    """Runs for ever. While jobs keep ending, notices come ever further apart and sum them up."""
    since, told, gap = time.time(), set[str](), _SHORTEST_GAP
    counted, last_told = 0, 0.0
    while True:
        try:
            client = await app.link.client()
            search = f"user:{(await client.call(GetStatus())).user} state:ended"
            query = ListJobs(search, Order.ENDED, True, limit=_LATEST, ended_since=since)
            async with aclosing(client.watch(query)) as pages:
                async for page in pages:
                    fresh = [row for row in page.rows if row.id not in told]
                    news = [row for row in fresh if row.id not in app.cancelled_here]
                    number = max(page.total - counted, len(fresh)) - len(fresh) + len(news)
                    told, counted = {row.id for row in page.rows}, page.total
                    if news:
                        failed = any(row.state is State.FAILED for row in news)
                        app.tell(notice(news, number), "error" if failed else "information")
                        busy = time.monotonic() - last_told < 2 * gap
                        gap = min(2 * gap, _LONGEST_GAP) if busy else _SHORTEST_GAP
                        last_told = time.monotonic()
                        await asyncio.sleep(gap)
        except Refusal:
            await asyncio.sleep(RETRY_SECONDS)
