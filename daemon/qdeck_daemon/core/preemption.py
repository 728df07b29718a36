"""Which running jobs must make way for the first job in line."""

from collections.abc import Mapping

from msgspec.structs import replace

from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.planner import Planner
from qdeck_daemon.core.task_links import Runs
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Run

BY = "preemption"


def note_for(job: Job) -> str:
    return f"It made way for job {job.number}, whose queue, {job.request.queue}, ranks higher."


def is_making_way(run: Run) -> bool:
    return bool(run.stopping and run.stopping.cause is End.REQUEUED and run.stopping.by == BY)


def victims(survey: Planner, jobs: Mapping[int, Job], runs: Runs) -> list[Run]:
    """None unless they let the job start at once. Those that have run least go first."""
    first, site = survey.first_blocked, survey.backlog.site
    line, soon = first and survey.backlog.line_of(first), survey.now + site.kill_delay
    if not line or (own := site.queues[line.lane.payer.queue]).preemptible:
        return []
    lower = {q.name for q in site.queues.values() if q.preemptible and q.priority < own.priority}
    offered = {
        run.key: run
        for number, tasks in (runs.items() if lower else ())
        if jobs[number].request.queue in lower and jobs[number].request.rerun
        for run in tasks.values()
        if not run.stopping
    }
    if not offered or survey.reservation.start <= soon:
        return []
    pool = survey.pool.scratch_copy()
    for key, run in offered.items():
        end = soon + 1 - 1 / (2 + abs(soon - run.started))  # Within a second, the youngest first.
        for bookings in (pool.nodes[share.node].bookings for share in run.shares):
            bookings[key] = replace(bookings[key], end=min(end, bookings[key].end))
    found = survey.reserve(line, pool)
    if not found or found.start > soon + 1:
        return []
    return [offered[b.key] for b in found.in_the_way() if b.key in offered and b.end > soon]
