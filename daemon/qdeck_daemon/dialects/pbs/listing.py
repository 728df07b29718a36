"""qstat: which jobs or queues to list, and in which layout."""

import re
import time
from collections.abc import AsyncIterator

from qdeck_daemon.dialects.options import Syntax, read_arguments
from qdeck_daemon.dialects.pbs import tables
from qdeck_daemon.dialects.pbs.attributes import block, job_attributes, queue_attributes
from qdeck_daemon.dialects.pbs.errors import report
from qdeck_daemon.dialects.session import Session
from qdeck_daemon.reading.blame import real_ones
from qdeck_protocol.calls import GetJob, GetRow, GetStatus, ListJobs, ListQueues
from qdeck_protocol.cluster import QueueRow, Status
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.service import all_jobs
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import closest, printable
from qdeck_protocol.wire import Disconnected

_QSTAT = Syntax("qstat", "1acefinQrst", {"u": "ann"})
_ROWS_AT_A_TIME = 1000


async def qstat(session: Session) -> int:
    options, operands = read_arguments(_QSTAT, session.invocation.arguments)
    flags = {option.letter for option in options}
    users = {
        user.strip().partition("@")[0]
        for option in options
        if option.letter == "u"
        for user in option.value.split(",")
    }
    status = await session.service.call(GetStatus())
    listing = _Listing(session, status, flags, set() if "*" in users else users)
    code = 0
    for operand in operands or [""]:
        try:
            await (listing.show_queues if "Q" in flags else listing.show_jobs)(operand)
        except Disconnected:
            raise
        except Refusal as refusal:
            job = f"{operand}.{status.name}" if re.fullmatch(r"[\d\[\]-]+", operand) else operand
            code = report(session, refusal.fault, refusal.text, shortened(job))
    return code


class _Listing:
    """A header comes only with a first row: with nothing to list, Torque prints nothing."""

    def __init__(self, session: Session, status: Status, flags: set[str], users: set[str]) -> None:
        self._session = session
        self._service = session.service
        self._status = status
        self._flags = flags
        self._users = users
        self._wide = bool(flags & set("ainrsu"))
        self._headed = False

    async def show_queues(self, operand: str) -> None:
        for queue in await self._queues(operand):
            if "f" in self._flags:
                await self._print_block(f"Queue: {queue.name}", queue_attributes(queue))
            else:
                await self._print_rows(list(tables.QUEUE_HEADER), [tables.queue_row(queue)])

    async def show_jobs(self, operand: str) -> None:
        async for rows in self._rows(operand):
            for start in range(0, len(rows), _ROWS_AT_A_TIME):
                await self._show(rows[start : start + _ROWS_AT_A_TIME])

    async def _queues(self, operand: str) -> list[QueueRow]:
        queues = await self._service.call(ListQueues())
        if not (name := operand.partition("@")[0]):
            return queues
        if named := [queue for queue in queues if queue.name.lower() == name.lower()]:
            return named
        if name[0].isdigit() and "Q" not in self._flags:
            JobId.parse(operand)  # Says how an id is written.
        names = [queue.name for queue in queues]
        meant = closest(name, names)
        raise Refusal(
            Fault.UNKNOWN_QUEUE,
            f"Unknown queue destination {shortened(name)} - {real_ones('queue', names)}"
            + (f" Did you mean {meant}?" if meant else ""),
        )

    async def _rows(self, operand: str) -> AsyncIterator[list[JobRow]]:
        if _is_job_id(operand):
            async for rows in self._with_tasks([await self._service.call(GetRow(operand))]):
                yield rows
            return
        queue = (await self._queues(operand))[0].name if operand.partition("@")[0] else ""
        query = ListJobs(
            search=self._search(queue),
            ended_since=time.time() - self._status.keep_completed,
            explain="s" in self._flags,
        )
        async for page in all_jobs(self._service, query):
            in_queue = [row for row in page if row.queue == queue] if queue else page
            async for rows in self._with_tasks(in_queue):
                yield rows

    def _search(self, queue: str) -> str:
        """Narrows what the server has to list; `_is_wanted` has the last word."""
        words = [f"queue:{queue}"] if queue else []
        if len(self._users) == 1 and re.fullmatch(r"[\w.-]{1,64}", user := min(self._users)):
            words.append(f"user:{user}")
        if "r" in self._flags and "i" not in self._flags:
            words.append("state:running")
        elif self._flags & set("ci"):
            words.append("state:active")
        return " ".join(words)

    async def _with_tasks(self, rows: list[JobRow]) -> AsyncIterator[list[JobRow]]:
        start = 0
        for place, row in enumerate(rows if "t" in self._flags else ()):
            if row.tasks is not None:
                yield rows[start:place]
                start = place + 1
                query = ListJobs(array=row.id, explain="s" in self._flags)
                async for tasks in all_jobs(self._service, query):
                    yield tasks
        yield rows[start:]

    def _is_wanted(self, row: JobRow) -> bool:
        if self._users and row.owner not in self._users:
            return False
        if row.state.ended:
            return self._flags.isdisjoint("cir")
        asked_by = "r" if row.state is State.RUNNING else "i"
        return asked_by in self._flags or self._flags.isdisjoint("ir")

    async def _show(self, rows: list[JobRow]) -> None:
        if not self._flags.isdisjoint("ciru"):
            rows = list(filter(self._is_wanted, rows))
        server, now = self._status.name, time.time()
        if "f" in self._flags:
            for row in rows:
                detail = await self._service.call(GetJob(row.id, brief=True))
                attributes = job_attributes(detail, server, now)
                await self._print_block(f"Job Id: {row.id}.{server}", attributes)
        elif self._wide:
            lines = [self._wide_lines(row, now) for row in rows]
            await self._print_rows(tables.wide_header(server), lines)
        else:
            lines = [tables.plain_row(row, server) for row in rows]
            await self._print_rows(list(tables.PLAIN_HEADER), lines)

    def _wide_lines(self, row: JobRow, now: float) -> str:
        extras = [
            text for flag, text in (("n", row.hosts), ("s", row.reason)) if flag in self._flags
        ]
        return ("   " if "1" in self._flags else "\n   ").join(
            [
                tables.wide_row(row, self._status.name, now),
                *(printable(text) or " -- " for text in extras),
            ]
        )

    async def _print_rows(self, header: list[str], lines: list[str]) -> None:
        if lines and not self._headed:
            self._headed, lines = True, header + lines
        await self._session.print(lines)

    async def _print_block(self, heading: str, attributes: dict[str, object]) -> None:
        await self._session.print(block(heading, attributes, wrap="1" not in self._flags))


def _is_job_id(operand: str) -> bool:
    try:
        JobId.parse(operand)
    except Refusal:
        return False
    return True
