"""`qdeck wait`: stay until jobs have ended, and say how they did."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

lazy from rich import progress

from qdeck_console import presenting
from qdeck_console.cli.options import JOBS, text_option
from qdeck_console.cli.output import say, warn
from qdeck_console.cli.session import with_cluster
from qdeck_console.cli.tables import job_detail
from qdeck_console.exit_status import ExitStatus
from qdeck_console.presenting import shell_id
from qdeck_console.steady import SteadyClient
from qdeck_protocol.calls import GetRow, GetStatus, ListJobs
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.service import all_jobs
from qdeck_protocol.spelling import parse_duration
from qdeck_protocol.text import printable
from qdeck_protocol.units import duration_words


@JOBS
@text_option("--timeout", "TIME", "Give up after this long: 90, 10m.")
def wait(jobs: list[str], timeout: str | None) -> None:
    """Wait for jobs to end; with no ids, for all of mine.

    The exit status is 0 if all succeeded, 1 if any did not, and 124 if the time ran out.
    """
    seconds = parse_duration(timeout) if timeout else None

    async def waiting(client: SteadyClient) -> bool:
        rows = [await client.call(GetRow(job)) for job in jobs] if jobs else await _mine(client)
        if not rows:
            say("You have no jobs to wait for.")
        succeeded = True
        async with asyncio.timeout(seconds):
            for row in rows:
                ended = row if row.state.ended else await _wait_for(client, row)
                say(ending_words(ended))
                succeeded &= ended.state is State.DONE
        return succeeded

    try:
        succeeded = with_cluster(waiting)
    except TimeoutError:
        warn(f"Gave up waiting after {duration_words(seconds or 0)}. The jobs go on.")
        raise SystemExit(ExitStatus.TIMED_OUT) from None
    if not succeeded:
        raise SystemExit(ExitStatus.JOB_FAILED)


async def _mine(client: SteadyClient) -> list[JobRow]:
    query = ListJobs(f"state:active user:{(await client.call(GetStatus())).user}", explain=False)
    return [row async for page in all_jobs(client, query) for row in page]


async def _wait_for(client: SteadyClient, row: JobRow) -> JobRow:
    with ExitStack() as stack:
        show = stack.enter_context(_progress(row)) if sys.stdout.isatty() else None

        def has_ended(latest: JobRow) -> bool:
            if show:
                show(latest)
            return latest.state.ended

        return await client.until(GetRow(row.id), has_ended)


@contextmanager
def _progress(row: JobRow) -> Iterator[Callable[[JobRow], None]]:
    columns: list[progress.ProgressColumn] = [
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(20) if row.tasks else progress.SpinnerColumn("line"),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        progress.TimeRemainingColumn(compact=True) if row.tasks else progress.TimeElapsedColumn(),
    ]
    with progress.Progress(*columns, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(
            printable(f"{row.id} {row.name[:20]}"),
            total=row.tasks.total if row.tasks else None,
            completed=row.tasks.ended if row.tasks else 0,
            detail="",
        )

        def show(latest: JobRow) -> None:
            detail = job_detail(latest) if latest.tasks else f"{latest.state}: {latest.reason}"
            ended = latest.tasks.ended if latest.tasks else 0
            bar.update(task, completed=ended, detail=printable(detail))

        yield show


def ending_words(row: JobRow) -> str:
    title = f"{'Array' if row.tasks else 'Job'} {row.id} ({row.name})"
    if row.state is State.DONE:
        return f"{title} succeeded."
    detail = presenting.tally_words(row) if row.tasks else row.reason
    advice = f"qdeck why {shell_id(row.id)}"
    return f"{title} did not succeed: {detail}. See: {advice}"
