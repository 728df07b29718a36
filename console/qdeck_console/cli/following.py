"""`qdeck logs`: what a job has written, or writes as it runs."""

import asyncio
import codecs
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack

from qdeck_console.cli.options import JOB, flag
from qdeck_console.cli.output import heading, warn
from qdeck_console.cli.session import with_cluster
from qdeck_console.cli.waiting import ending_words
from qdeck_console.presenting import shell_id
from qdeck_console.steady import SteadyClient
from qdeck_console.workplace import OpenFile, workplace
from qdeck_protocol.calls import GetJob, GetRow, ListJobs
from qdeck_protocol.jobs import JobDetail, JobRow
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.service import all_jobs
from qdeck_protocol.text import printable
from qdeck_protocol.units import MIB

_POLL_SECONDS = 0.1  # Network file systems send no notice of a change.
_BETWEEN_LAYOUT = re.compile(r"[^\n\r\t]+")


@JOB
@flag("--follow", "-f", help_text="Keep printing until the job ends.")
@flag("--error", "-e", help_text="Its errors instead.")
def logs(job: str, follow: bool, error: bool) -> None:
    """Print what a job has written; for an array, each task in turn."""

    async def printing(client: SteadyClient) -> None:
        row = await client.call(GetRow(job))
        if not row.tasks:
            await print_log(client, row.id, error=error, follow=follow)
            if follow and sys.stderr.isatty():
                warn(ending_words(await client.until_ended(row.id)))
            return
        if row.started is None and not follow:
            raise _not_started(row)
        query = ListJobs("" if follow else "-state:waiting,held", array=row.id, explain=False)
        tasks = [task async for page in all_jobs(client, query) for task in page]
        for task in tasks:
            if follow or task.started is not None:
                heading(f"==> {task.id} {task.parameter}".rstrip() + " <==", first=True)
                try:
                    await print_log(client, task.id, error=error, follow=follow)
                except Refusal as refusal:
                    if refusal.fault not in (Fault.BAD_PATH, Fault.WRONG_STATE):
                        raise
                    warn(refusal.text)

    with_cluster(printing)


async def print_log(
    client: SteadyClient, job: str, *, error: bool = False, follow: bool = False
) -> None:
    # Until the script starts, the file may be an earlier job's.
    detail = await client.until(GetJob(job, brief=True), lambda job: not follow or _has_begun(job))
    if detail.row.started is None:
        raise _not_started(detail.row)
    path, write = detail.error if error else detail.output, _writer()
    with ExitStack() as stack:
        file, place = _opened(path, detail.row, stack), 0
        if follow:
            ending = asyncio.ensure_future(client.until_ended(job))
            try:
                while not ending.done():
                    place = _copy(file, place, write)
                    await asyncio.wait([ending], timeout=_POLL_SECONDS)
                ending.result()
            finally:
                ending.cancel()
        _copy(file, place, write)
        write(b"")


def _has_begun(job: JobDetail) -> bool:
    return job.row.state.ended or bool(job.runs and job.runs[-1].setup)


def _not_started(row: JobRow) -> Refusal:
    number = shell_id(row.id)
    if row.state.ended:
        text = f"Job {row.id} ended before it started, so it has no output. See: qdeck why {number}"
    else:
        text = f"Job {row.id} has not started yet. Wait for its output with: qdeck logs -f {number}"
    return Refusal(Fault.WRONG_STATE, text)


def _opened(path: str, row: JobRow, stack: ExitStack) -> OpenFile:
    try:
        return stack.enter_context(workplace().opened(path))
    except OSError as error:
        trouble = str(error.strerror)
    raise Refusal(
        Fault.BAD_PATH,
        f"Job {row.id} writes to {printable(path)}, which cannot be read here. {trouble}. "
        f"See: qdeck why {shell_id(row.id)}",
    )


def _copy(file: OpenFile, place: int, write: Callable[[bytes], None]) -> int:
    """Up to the present end only, however fast the job writes. Gives the place reached."""
    size = file.status().size
    place = 0 if size < place else place
    while chunk := file.read(min(MIB, size - place), place):
        write(chunk)
        place += len(chunk)
    return place


def _writer() -> Callable[[bytes], None]:
    """A pipe gets the very bytes, a terminal safe text. An empty chunk marks the end."""
    decoder = codecs.getincrementaldecoder(sys.getfilesystemencoding())("surrogateescape")

    def write(chunk: bytes) -> None:
        if sys.stdout.isatty():
            text = decoder.decode(chunk, final=not chunk)
            sys.stdout.write(_BETWEEN_LAYOUT.sub(lambda match: printable(match[0]), text))
        else:
            sys.stdout.flush()
            sys.stdout.buffer.write(chunk)
        sys.stdout.flush()

    return write
