"""Use by the hour, added up as runs end so that a report reads few rows; and past runs."""

import time
from collections.abc import Iterator
from sqlite3 import Connection
from typing import Any

from qdeck_daemon.core.booking import charge_for
from qdeck_daemon.core.effects import Effects
from qdeck_daemon.core.nodes import WHOLE_GPU
from qdeck_daemon.server.columns import listed_row
from qdeck_protocol.codec import decode
from qdeck_protocol.jobs import State
from qdeck_protocol.policy import GetReport, Party, PastJob, PastJobs, Report, ReportRow
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.runs import Run
from qdeck_protocol.text import printable
from qdeck_protocol.units import HOUR

_SUMS = (
    "jobs", "failed", "core_seconds", "cpu_seconds", "gpu_seconds", "waited",
    "memory_asked", "memory_used", "walltime_asked", "walltime_used",
)  # fmt: skip
ADD_USAGE = f"""
    INSERT INTO usage VALUES ({", ".join("?" * (len(_SUMS) + 5))}) ON CONFLICT DO UPDATE SET
    {", ".join(f"{name} = {name} + excluded.{name}" for name in _SUMS)},
    longest_wait = max(longest_wait, excluded.longest_wait)
"""
_PAGE = 2000


def usage_rows(effects: Effects) -> Iterator[tuple[Any, ...]]:
    for run in effects.runs.values():
        if not run.ending:
            continue
        job, usage, charge = effects.jobs[run.key.number], run.usage, charge_for(run)
        seconds, request, counts = usage.seconds, job.request, not run.again
        waited = max(0, run.started - job.submitted) * counts
        memory = charge.memory * seconds if request.demand.memory else 0
        yield (
            int(run.ending.at // HOUR), printable(job.owner), request.account, request.queue,
            counts, counts and State.after(run.ending.cause) is State.FAILED,
            charge.cores * seconds, usage.cpu_seconds, charge.gpus / WHOLE_GPU * seconds, waited,
            memory, memory and usage.memory_peak * seconds,
            run.walltime, run.walltime and seconds, waited,
        )  # fmt: skip


def report(query: GetReport, db: Connection) -> Report:
    if query.by is Party.GROUP:
        raise Refusal(Fault.BAD_VALUE, "A report is by user, account or queue.")
    sql = f"""SELECT {query.by}, max(longest_wait), {", ".join(f"sum({name})" for name in _SUMS)}
              FROM usage WHERE hour >= ? GROUP BY 1 ORDER BY sum(core_seconds) DESC, 1"""
    rows = []
    for name, longest, *sums in db.execute(sql, ((time.time() - query.seconds) // HOUR,)):
        jobs, failed, cores, cpu, gpus, waited, memory, peak, walltime, ran = sums
        hours = cores / HOUR, cpu / HOUR, gpus / HOUR
        used = _part(cpu, cores), _part(peak, memory), _part(ran, walltime)
        rows.append(ReportRow(name, jobs, failed, *hours, waited / (jobs or 1), longest, *used))
    return Report(query.by, query.seconds, rows)


def _part(used: float, asked: float) -> float | None:
    return min(1, used / asked) if asked else None


def past_jobs(db: Connection, after: int) -> PastJobs:
    sql = """SELECT runs.rowid, runs.record, listed FROM runs
             JOIN jobs USING (number)
             WHERE runs.rowid > ? AND runs.state != 'running' ORDER BY runs.rowid LIMIT ?"""
    page = PastJobs([], after)
    for page.after, record, listed in db.execute(sql, (after, _PAGE)):
        run, job = decode(record, Run), listed_row(listed)
        amounts = run.usage.seconds, charge_for(run).cores, run.walltime
        page.jobs.append(PastJob(run.key.number, job.submitted, *amounts, job.owner, job.queue))
    return page
