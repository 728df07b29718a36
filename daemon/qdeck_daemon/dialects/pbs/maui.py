"""Maui's checkjob and showstart: the lines that people know, then the plain explanation."""

import time
from collections.abc import Callable, Iterator

from qdeck_daemon.dialects.options import Syntax, read_arguments
from qdeck_daemon.dialects.pbs.attributes import exit_status
from qdeck_daemon.dialects.pbs.control import require_jobs
from qdeck_daemon.dialects.pbs.tables import state_letter
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import GetJob, Why
from qdeck_protocol.explaining import explanation_lines
from qdeck_protocol.jobs import JobDetail, State
from qdeck_protocol.reasons import Explanation
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import printable
from qdeck_protocol.units import DAY, HOUR, MIB, duration_setting

_STATES = {
    "Q": "Idle", "W": "Idle", "H": "Hold", "R": "Running", "E": "Running", "S": "Suspended",
    "C": "Completed",
}  # fmt: skip


async def checkjob(session: Session) -> int:
    return await _describe(session, Syntax("checkjob", "v", {}), _check_lines)


async def showstart(session: Session) -> int:
    return await _describe(session, Syntax("showstart", "", {}), _start_lines)


async def _describe(
    session: Session,
    syntax: Syntax,
    describe: Callable[[JobDetail, Explanation, float], Iterator[str]],
) -> int:
    options, jobs = read_arguments(syntax, session.invocation.arguments)
    require_jobs(session, jobs)
    code = 0
    for job in jobs:
        try:
            detail = await session.service.call(GetJob(job, brief=True))
            explanation = await session.service.call(Why(job, nodes=bool(options)))
        except Refusal as refusal:
            if refusal.fault not in (Fault.UNKNOWN_JOB, Fault.BAD_JOB_ID):
                raise
            session.complain(
                f"ERROR:    '{syntax.command}' failed\n"
                f"ERROR:  cannot locate job '{shortened(job)}'\n{refusal.text}"
            )
            code = 1
            continue
        lines = [*describe(detail, explanation, time.time()), ""]
        if explanation.nodes:
            verdicts = (f"{verdict.node:24} {verdict.text}" for verdict in explanation.nodes)
            lines += ["Detailed Node Availability Information:", *verdicts, ""]
        await session.print([*map(printable, lines), *explanation_lines(explanation)])
    return code


def _check_lines(detail: JobDetail, explanation: Explanation, now: float) -> Iterator[str]:
    row, request = detail.row, detail.reading.request
    state = "Removed" if row.state is State.CANCELLED else _STATES[state_letter(row)]
    used = 0 if row.started is None else (row.ended or now) - row.started
    account = f"account:{request.account}  " if request.account else ""
    yield from (f"checking job {row.id}", "", f"State: {state}")
    yield f"Creds:  user:{row.owner}  {account}class:{row.queue}  qos:DEFAULT"
    yield f"WallTime: {duration(used)} of {limit(row.walltime)}"
    yield f"SubmitTime: {date(row.submitted)}"
    if row.started is not None:
        yield f"StartTime: {date(row.started)}"
    if (status := exit_status(detail)) is not None:
        yield f"Completion Code: {status}"
    yield from (f"Total Tasks: {row.cores}", "")
    for number, part in enumerate(request.demand.parts):
        features = "".join(f"[{feature}]" for feature in part.features)
        yield f"Req[{number}]  TaskCount: {part.count * part.cores}  Partition: ALL"
        if features:
            yield f"Features: {features}"
    memory = f"  MEM: {-(-row.memory // row.cores // MIB)}M" if row.memory else ""
    yield f"Dedicated Resources Per Task: PROCS: 1{memory}"
    if detail.runs:
        yield "Allocated Nodes:"
        yield "".join(f"[{share.node}:{len(share.slots)}]" for share in detail.runs[-1].shares)
    yield from ("", f"StartCount: {len(detail.runs)}  StartPriority:  {request.priority}")
    if detail.holds:
        kinds = {"System" if hold.administrative else "User" for hold in detail.holds}
        yield f"Holds:    {'  '.join(sorted(kinds))}"


def _start_lines(detail: JobDetail, explanation: Explanation, now: float) -> Iterator[str]:
    row = detail.row
    procs = f"{row.cores} proc{'s' * (row.cores != 1)}"
    yield f"job {row.id} requires {procs} for {limit(row.walltime)}"
    expected = explanation.expected_start and max(explanation.expected_start, now)
    if not (start := row.started or expected):
        yield f"cannot determine start time for job {row.id}"
        return
    yield f"Earliest start in      {duration(start - now):>11} on {date(start)}"
    if end := row.ended or (row.walltime and start + row.walltime):
        yield f"Earliest completion in {duration(end - now):>11} on {date(end)}"
    yield "Best Partition: DEFAULT"


def duration(seconds: float) -> str:
    """`00:09:49`, `1:00:00`, `2:03:00:00`; with a minus for what is past."""
    days, rest = divmod(abs(round(seconds)), DAY)
    clock = duration_setting(rest)
    text = f"{days}:{clock}" if days else clock.removeprefix("0") if rest >= HOUR else clock
    return "-" * (round(seconds) < 0) + text


def limit(walltime: int) -> str:
    return duration(walltime) if walltime else "INFINITY"


def date(moment: float) -> str:
    return time.ctime(moment).rpartition(" ")[0]
