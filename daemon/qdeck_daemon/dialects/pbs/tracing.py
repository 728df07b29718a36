"""What became of a job: tracejob's log lines, and the one word that workflow tools ask for."""

import time
from collections.abc import Iterator

from qdeck_daemon.dialects.options import Syntax, read_arguments
from qdeck_daemon.dialects.pbs.attributes import job_attributes
from qdeck_daemon.dialects.pbs.control import require_jobs
from qdeck_daemon.dialects.pbs.errors import report
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import GetJob, GetRow, GetStatus
from qdeck_protocol.jobs import JobDetail, State
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import printable

# The options choose among log files and days, and one record holds them all.
_TRACEJOB = Syntax("tracejob", "almqsvz", {"n": "7", "w": "80"})


async def tracejob(session: Session) -> int:
    jobs = read_arguments(_TRACEJOB, session.invocation.arguments)[1]
    require_jobs(session, jobs)
    server, code = (await session.service.call(GetStatus())).name, 0
    for job in jobs:
        try:
            detail = await session.service.call(GetJob(job))
        except Refusal as refusal:
            if refusal.fault not in (Fault.UNKNOWN_JOB, Fault.BAD_JOB_ID):
                raise
            code = report(session, refusal.fault, refusal.text, shortened(job))
        else:
            await session.print(map(printable, _lines(detail, server)))
    return code


async def job_status(session: Session) -> int:
    syntax = Syntax(session.invocation.command, "", {})
    jobs = read_arguments(syntax, session.invocation.arguments)[1]
    require_jobs(session, jobs)
    for job in jobs:
        state = (await session.service.call(GetRow(job))).state
        word = "success" if state is State.DONE else "failed" if state.ended else "running"
        await session.print([word])
    return 0


def _lines(detail: JobDetail, server: str) -> Iterator[str]:
    yield from ("", f"Job: {detail.row.id}.{server}", "")
    for event in detail.events:
        yield _line(event.at, event.text)
    if detail.ending and detail.events:
        attributes = job_attributes(detail, server, time.time())
        facts = {name: value for name, value in attributes.items() if "resources_used" in name}
        if attributes["exit_status"] is not None:
            facts = {"Exit_status": attributes["exit_status"], **facts}
            yield _line(detail.events[-1].at, " ".join(f"{k}={v}" for k, v in facts.items()))


def _line(moment: float, text: str) -> str:
    clock = time.strftime("%m/%d/%Y %H:%M:%S", time.localtime(moment))
    return f"{clock}.{int(moment % 1 * 1000):03} S    {text}"
