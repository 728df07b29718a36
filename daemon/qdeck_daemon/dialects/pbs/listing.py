"""qstat: which jobs to list, and in which layout."""

import re
import time
from abc import ABC, abstractmethod

from qdeck_daemon.dialects.options import Option, Syntax, read_arguments
from qdeck_daemon.dialects.pbs import tables
from qdeck_daemon.dialects.pbs.attributes import block, job_attributes, pro_attributes
from qdeck_daemon.dialects.pbs.documents import JsonDocument, element, nested, wants_json
from qdeck_daemon.dialects.pbs.errors import report
from qdeck_daemon.dialects.pbs.finding import (
    ACTIVE,
    ENDED,
    EVERY_STATE,
    WAITING,
    Filter,
    find_jobs,
    user_names,
)
from qdeck_daemon.dialects.pbs.queues import list_queues
from qdeck_daemon.dialects.session import Session
from qdeck_daemon.dialects.words import Origin
from qdeck_protocol.calls import GetJob, GetStatus
from qdeck_protocol.cluster import Status
from qdeck_protocol.jobs import JobDetail, JobRow, State
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import printable
from qdeck_protocol.wire import Disconnected

_DETAILS_AT_A_TIME = 50  # Between these the scheduler has its turn.
_OF_OTHER_SYSTEMS = {
    "-j": "is Grid Engine's. Here, qstat -f JOB shows a job and qdeck why JOB explains it.",
    "-T": "is PBS Pro's. Here, showstart JOB gives a job's expected start.",
}


def _inspect(text: str, _rest: object, origin: Origin) -> None:
    if text in _OF_OTHER_SYSTEMS:
        raise origin.refusal(Fault.USAGE, f"{text} {_OF_OTHER_SYSTEMS[text]}")


_QSTAT = Syntax("qstat", "1aBcefHiJnqQrstwx", {"u": "ann", "F": "json"}, _inspect)


async def qstat(session: Session) -> int:
    options, operands = read_arguments(_QSTAT, session.invocation.arguments)
    flags, as_json = {option.letter for option in options}, wants_json(options)
    status = await session.service.call(GetStatus())
    if status.stale_since:
        session.complain(f"qstat: {status.trouble}")
    if flags & set("BqQ"):
        if "x" in flags and not as_json:
            raise Refusal(Fault.USAGE, "-x is for jobs. For queues there is: qstat -Q -F json")
        return await list_queues(session, status, flags, operands)
    kind = _Json if as_json else _Xml if "x" in flags else _Full if "f" in flags else _Table
    layout, wanted, code = kind(session, status.name, flags), _filter(options, status), 0
    for operand in operands or [""]:
        try:
            async for rows in find_jobs(session.service, operand, wanted):
                await layout.show([row for row in rows if "[" in row.id] if "J" in flags else rows)
        except Disconnected:
            raise
        except Refusal as refusal:
            job = f"{operand}.{status.name}" if re.fullmatch(r"[\d\[\]-]+", operand) else operand
            code = report(session, refusal.fault, refusal.text, shortened(job))
    await layout.close()
    return code


def _filter(options: list[Option], status: Status) -> Filter:
    flags = {option.letter for option in options}
    by_flag = {"r": {State.RUNNING}, "i": WAITING, "H": ENDED}
    states = frozenset(state for flag in flags & by_flag.keys() for state in by_flag[flag])
    # With -F or -H, -x is PBS Pro's: ended jobs are listed with it, and only with it.
    history = "H" in flags or {"F", "x"} <= flags
    return Filter(
        states or (ACTIVE if "c" in flags else EVERY_STATE),
        user_names([option.value for option in options if option.letter == "u"]),
        None if history else 0 if "F" in flags else status.keep_completed,
        tasks="t" in flags,
        explain="s" in flags,
    )


class _Layout(ABC):
    def __init__(self, session: Session, server: str, flags: set[str]) -> None:
        self._session = session
        self._server = server
        self._flags = flags
        self._begun = False

    @abstractmethod
    async def show(self, rows: list[JobRow]) -> None: ...

    async def close(self) -> None:
        return


class _Detailed(_Layout):
    async def show(self, rows: list[JobRow]) -> None:
        call = self._session.service.call
        for start in range(0, len(rows), _DETAILS_AT_A_TIME):
            some = rows[start : start + _DETAILS_AT_A_TIME]
            details = [await call(GetJob(row.id, brief=True)) for row in some]
            await self._show_details({f"{each.row.id}.{self._server}": each for each in details})
            self._begun = True

    @abstractmethod
    async def _show_details(self, details: dict[str, JobDetail]) -> None: ...


class _Table(_Layout):
    """A header comes only with a first row: with nothing to list, Torque prints nothing."""

    async def show(self, rows: list[JobRow]) -> None:
        if self._flags & set("aHinrsu"):
            header, now = tables.wide_header(self._server), time.time()
            lines = [self._wide_lines(row, now) for row in rows]
        else:
            header = list(tables.PLAIN_HEADER)
            lines = [tables.plain_row(row, self._server) for row in rows]
        if lines and not self._begun:
            self._begun, lines = True, header + lines
        await self._session.print(lines)

    def _wide_lines(self, row: JobRow, now: float) -> str:
        extras = [
            text for flag, text in (("n", row.hosts), ("s", row.reason)) if flag in self._flags
        ]
        return ("   " if "1" in self._flags else "\n   ").join(
            [
                tables.wide_row(row, self._server, now),
                *(printable(text) or " -- " for text in extras),
            ]
        )


class _Full(_Detailed):
    async def _show_details(self, details: dict[str, JobDetail]) -> None:
        now, wrap, lines = time.time(), self._flags.isdisjoint("1w"), []
        for job, detail in details.items():
            lines += block(f"Job Id: {job}", job_attributes(detail, self._server, now), wrap=wrap)
        await self._session.print(lines)


class _Xml(_Detailed):
    _OPENING = '<?xml version="1.0"?>\n<Data>'

    async def _show_details(self, details: dict[str, JobDetail]) -> None:
        now, pieces = time.time(), [] if self._begun else [self._OPENING]
        for job, detail in details.items():
            attributes = job_attributes(detail, self._server, now, date=int)
            pieces.append(element("Job", {"Job_Id": job, **nested(attributes)}))
        await self._session.write("".join(pieces))

    async def close(self) -> None:
        await self._session.print([self._OPENING * (not self._begun) + "</Data>"])
        self._session.note("-x means XML, as in Torque. To list ended jobs: qstat -H")


class _Json(_Detailed):
    def __init__(self, session: Session, server: str, flags: set[str]) -> None:
        super().__init__(session, server, flags)
        self._document = JsonDocument(session, server, "Jobs")

    async def _show_details(self, details: dict[str, JobDetail]) -> None:
        now = time.time()
        await self._document.add(
            {job: pro_attributes(detail, self._server, now) for job, detail in details.items()}
        )

    async def close(self) -> None:
        await self._document.close()
