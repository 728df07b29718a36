"""qacct: a record for each attempt that has ended, or totals."""

import time
from collections.abc import AsyncIterator

from qdeck_daemon.dialects.gridengine import formats
from qdeck_daemon.dialects.gridengine.describing import Requests
from qdeck_daemon.dialects.gridengine.labels import project_of
from qdeck_daemon.dialects.gridengine.placing import matches
from qdeck_daemon.dialects.gridengine.references import id_of, numbered, rows_for, search_word
from qdeck_daemon.dialects.gridengine.syntax import Syntax, items, read_arguments
from qdeck_daemon.dialects.options import Option, last
from qdeck_daemon.dialects.session import Session
from qdeck_daemon.explain.ending import brief_ending
from qdeck_daemon.explain.ending_causes import BY_ITSELF
from qdeck_daemon.reading.moments import parse_moment
from qdeck_daemon.reading.values import parse_whole
from qdeck_protocol.calls import GetJob, ListJobs
from qdeck_protocol.jobs import JobDetail, JobRow
from qdeck_protocol.reasons import End
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Request
from qdeck_protocol.runs import Ending, Run
from qdeck_protocol.service import all_jobs
from qdeck_protocol.spelling import parse_indexes, shortened
from qdeck_protocol.units import DAY, KIB

_QACCT = Syntax(
    "qacct",
    {
        "j": "[12]", "o": "[ann]", "u": "[ann]", "q": "[QUEUE]", "t": "1-5", "d": "7",
        "b": "203012010000", "e": "203012310000",
    },
    advice={
        "f": "The records are kept in the cluster's store, not in a file.",
        **dict.fromkeys(
            ("A", "D", "g", "h", "l", "P", "pe", "slots"), "For totals of other kinds: qdeck --help"
        ),
    },
)  # fmt: skip
_FAILED = {
    End.WALLTIME: 37, End.CPU_TIME: 37, End.MEMORY_LIMIT: 37, End.REQUEUED: 25, End.NODE_FAULT: 1,
    End.LAUNCH_FAILED: 1, End.NODE_LOST: 19, End.NOT_KNOWN: 19,
}  # fmt: skip
_KILLED = 100


async def qacct(session: Session) -> int:
    options, operands = read_arguments(_QACCT, session.invocation.arguments)
    if operands:
        raise Refusal(Fault.USAGE, f"To see one job, write: qacct -j {shortened(operands[0])}")
    chosen = _Chosen(session, options)
    if not (job := last(options, "j")):
        await _print_totals(session, chosen, last(options, "o", "u", "q"))
        return 0
    found = False
    async for row in chosen.rows(job.value):
        detail = await session.service.call(GetJob(row.id, brief=True))
        for run in detail.runs:
            if run.ending and chosen.covers(run.started):
                found = True
                await session.print(_record(detail, run, run.ending))
    if found or not job.value:
        return 0
    kind = "id" if numbered(job.value) else "name"
    session.complain(f"error: job {kind} {shortened(job.value)} not found")
    session.note("There is a record only once a job has run and ended. See: qdeck why JOB")
    return 1


class _Chosen:
    def __init__(self, session: Session, options: list[Option]) -> None:
        self._session, now = session, time.time()
        self._users, self._queues = items(options, "o", "u"), items(options, "q")
        begin, end, days, tasks = (last(options, name) for name in "bedt")
        self._tasks = parse_indexes(tasks.value) if tasks else None
        self._since = _moment(begin) if begin else 0
        self._until = _moment(end) if end else float("inf")
        if days:
            length = parse_whole(days.value, "number of days") * DAY
            if begin:
                self._until = self._since + length
            else:
                self._since = min(self._until, now) - length

    def covers(self, started: float) -> bool:
        return self._since <= started <= self._until

    async def rows(self, reference: str) -> AsyncIterator[JobRow]:
        """Jobs and tasks that may have run."""
        async for row in self._jobs(reference):
            if self._users and row.owner not in self._users:
                continue
            if self._queues and not any(matches(row.queue, each) for each in self._queues):
                continue
            if not row.tasks:
                yield row
                continue
            job = numbered(reference)
            wanted = parse_indexes(job.tasks) if job and job.tasks else self._tasks
            query = ListJobs("-state:waiting", array=row.id, explain=False)
            async for tasks in all_jobs(self._session.service, query):
                for task in tasks:
                    if wanted is None or id_of(task).task in wanted:
                        yield task
                await self._session.pace()

    async def _jobs(self, reference: str) -> AsyncIterator[JobRow]:
        service = self._session.service
        if reference:
            async for row in rows_for(service, reference, self._users, active=False):
                yield row
            return
        query = ListJobs(search_word("user", self._users), ended_since=self._since, explain=False)
        async for rows in all_jobs(service, query):
            for row in rows:
                yield row
            await self._session.pace()


def _moment(option: Option) -> float:
    """Without a year it is this year's, where a start time would be the next to come."""
    digits = option.value.partition(".")[0]
    year = time.strftime("%Y") if len(digits) == 8 and digits.isdigit() else ""
    return parse_moment(year + option.value, time.time())


async def _print_totals(session: Session, chosen: _Chosen, grouping: Option | None) -> None:
    by_queue = bool(grouping and grouping.letter == "q")
    totals: dict[str, tuple[float, float]] = {} if grouping else {"": (0, 0)}
    async for row in chosen.rows(""):
        if row.started and row.ended and chosen.covers(row.started):
            key = (row.queue if by_queue else row.owner) if grouping else ""
            seconds, cpu = totals.get(key, (0, 0))
            totals[key] = seconds + row.ended - row.started, cpu + row.cpu_seconds
    title = ("CLUSTER QUEUE" if by_queue else "OWNER") if grouping else ""
    width = max(map(len, [title, *totals]))
    header = f"{title:{width}}{'WALLCLOCK':>14}{'UTIME':>14}{'STIME':>14}{'CPU':>14}"
    lines = [
        f"{key:{width}}{seconds:14.0f}{cpu:14.3f}{0:14.3f}{cpu:14.3f}"
        for key, (seconds, cpu) in sorted(totals.items())
    ]
    await session.print(
        [*["Total System Usage"] * (not grouping), header, "=" * len(header), *lines]
    )


def _record(detail: JobDetail, run: Run, ending: Ending) -> list[str]:
    row, request, usage = detail.row, detail.reading.request, run.usage
    fields = {
        "qname": row.queue,
        "hostname": run.shares[0].node,
        "group": "NONE",
        "owner": row.owner,
        "project": project_of(detail.submission) or "NONE",
        "department": "defaultdepartment",
        "jobname": row.name,
        "jobnumber": run.key.number,
        "taskid": "undefined" if run.key.task is None else run.key.task,
        "account": request.account or "sge",
        "priority": request.priority,
        "qsub_time": time.ctime(row.submitted),
        "start_time": time.ctime(run.started),
        "end_time": time.ctime(ending.at),
        "granted_pe": Requests.of(detail).environment or "NONE",
        "slots": sum(len(share.slots) for share in run.shares),
        "failed": _failure(request, run, ending),
        "exit_status": _exit_status(ending),
        "ru_wallclock": round(usage.seconds),
        "ru_utime": f"{usage.cpu_seconds:.3f}",
        "ru_stime": "0.000",
        "ru_maxrss": usage.memory_peak // KIB,
        "cpu": f"{usage.cpu_seconds:.3f}",
        "maxvmem": formats.size(usage.memory_peak, 3),
        "arid": "undefined",
    }
    return [formats.RULE, *formats.padded(fields, 13)]


def _failure(request: Request, run: Run, ending: Ending) -> str:
    """About the scheduler, not the script."""
    if ending.cause not in BY_ITSELF:
        return f"{_FAILED.get(ending.cause, _KILLED):<3} : {brief_ending(ending)}"
    if not run.again:
        return "0"
    if ending.exit_code == request.hold_on:
        return "30  : application error returned"
    return "25  : rescheduling"


def _exit_status(ending: Ending) -> int:
    """Never 0 for a run that did not succeed: many tools read nothing else."""
    if ending.signal:
        return 128 + ending.signal
    return ending.exit_code or int(ending.cause is not End.SUCCESS)
