"""One job in full."""

from collections import defaultdict

from msgspec.structs import replace

from qdeck_daemon.dialects.launching import output_paths
from qdeck_daemon.explain.ending import brief_ending
from qdeck_daemon.reading.request import choices_for
from qdeck_daemon.slurm import fields, model
from qdeck_daemon.slurm.entries import Entry, output_path
from qdeck_daemon.slurm.jobs import (
    Job,
    array_ending,
    dependencies,
    ending_of,
    row_of,
    shares_of,
    tasks_in,
)
from qdeck_daemon.slurm.mirror import Mirror
from qdeck_daemon.slurm.submitting import passes_through, sent_for
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import Event, FailureGroup, Hold, JobDetail, JobRow, Link, State
from qdeck_protocol.reasons import End
from qdeck_protocol.request import Reading, Submission, Submitter
from qdeck_protocol.runs import Run, RunKey, Usage
from qdeck_protocol.text import count, listed, printable

_MOST_LINKS = 60


def entry_for(job: Job, task: int | None) -> Entry:
    return job.entry_of(task) or job.lead


def row_for(job: Job, task: int | None) -> JobRow:
    return job.row if task is None else row_of(entry_for(job, task), task)


def story_of(mirror: Mirror, job: Job, entry: Entry) -> tuple[Reading, Submission | None]:
    """The request as it was typed, if it went through qdeck's reader; else as Slurm has it."""
    sent = sent_for(mirror, job)
    if sent and not passes_through(sent.submission):
        request, changes = model.as_in_record(sent.request, entry)
        submission = replace(sent.submission, settings=sent.submission.settings + changes)
        choices = choices_for(submission.settings, request)
        return Reading(request, choices, submission.notes), submission
    request = model.request_of(job, entry)
    settings = model.settings_of(request)
    reading = Reading(request, choices_for(settings, request))
    if entry.owner != mirror.user:
        return reading, None
    reading.notes = sent.submission.notes if sent else []
    given = Submission([], b"", Submitter("", entry.folder), entry.command)
    return reading, replace(sent.submission if sent else given, settings=settings)


def job_detail(mirror: Mirror, job: Job, task: int | None, now: float) -> JobDetail:
    """All but the comment, and what `add_surroundings` and `add_tasks` give."""
    entry, row = entry_for(job, task), row_for(job, task)
    reading, submission = story_of(mirror, job, entry)
    detail = JobDetail(row, reading, submission and replace(submission, parameters=[]))
    if submission and task and task <= len(submission.parameters):
        row.parameter = submission.parameters[task - 1]
    if entry.state is State.HELD:
        by_owner = entry.reason != "JobHeldAdmin"
        who = entry.owner if by_owner else "an administrator"
        detail.holds = [Hold(who, entry.submitted, administrative=not by_owner)]
    if row.ended:
        detail.ending = array_ending(job.entries) if row.tasks else ending_of(entry)
    if entry.began and not row.tasks:
        usage = Usage(
            (row.ended or now) // 1 - entry.start, entry.cpu_seconds, 0, entry.memory_peak
        )
        key = RunKey(job.number, task, entry.restarts + 1)
        run = Run(key, shares_of(entry), entry.start, entry.walltime)
        detail.runs = [replace(run, usage=usage, ending=detail.ending)] * bool(run.shares)
    detail.output, detail.error = _paths(mirror, job, task)
    if row.tasks and not row.ended:
        detail.ready_tasks = tasks_in(e for e in job.entries if e.state is State.WAITING)
        detail.held_tasks = tasks_in(e for e in job.entries if e.state is State.HELD)
    return detail


def running_tasks(job: Job) -> list[JobRow]:
    running = (entry for entry in job.entries if entry.tasks and entry.state is State.RUNNING)
    return [row_of(entry, entry.task) for entry in running]


def _paths(mirror: Mirror, job: Job, task: int | None) -> tuple[str, str]:
    entry = job.entries[0] if task is None else entry_for(job, task)
    task = entry.task if task is None else task
    sent = sent_for(mirror, job)
    if sent and not passes_through(sent.submission) and "%N" not in entry.output:
        request, site = sent.first_request or sent.request, model.site_of(mirror)
        return output_paths(site, JobId(job.number, task), entry.owner, request, sent.submission)
    if not entry.output and entry.number not in mirror.live:
        return "", ""  # Accounting does not keep them.
    return output_path(entry, entry.output, task), output_path(entry, entry.error, task)


def add_surroundings(mirror: Mirror, job: Job, task: int | None, detail: JobDetail) -> None:
    """Its history, its failed tasks, and the dependencies that Slurm still lists."""
    entry, row = entry_for(job, task), detail.row
    detail.events = [Event(row.submitted, "submitted", f"Submitted by {row.owner}.")]
    if row.started:
        where = f"on {listed(fields.hosts(entry.hosts))} with {count(entry.cores, 'core')}"
        text = "Its first task started." if row.tasks else f"Started {where}."
        detail.events.append(Event(row.started, "started", text))
    if detail.ending:
        text = f"Ended: {brief_ending(detail.ending)}."
        detail.events.append(Event(detail.ending.at, "ended", text))
    detail.failures = _failures(job) if row.tasks else []
    parents = ((kind, mirror.jobs.get(p.number), p.task) for kind, p, _ in dependencies(entry))
    detail.parents = [_link(row_for(p, t), kind) for kind, p, t in parents if p][:_MOST_LINKS]
    children = mirror.derived("children", lambda: _children(mirror)).get(job.number, [])
    detail.children = [_link(child.row, kind) for kind, child in children[:_MOST_LINKS]]


def _link(row: JobRow, kind: str) -> Link:
    return Link(row.id, row.name, row.state, kind, met=False)


def _children(mirror: Mirror) -> dict[int, list[tuple[str, Job]]]:
    children = defaultdict(list)
    for job in mirror.jobs.values():
        if job.entries[-1].dependency:
            for kind, parent, _ in dependencies(job.entries[-1]):
                children[parent.number].append((kind, job))
    return children


def _failures(job: Job) -> list[FailureGroup]:
    groups: dict[tuple[End, str], list[Entry]] = defaultdict(list)
    for entry in job.entries:
        if entry.state is State.FAILED:
            ending = ending_of(entry)
            groups[ending.cause, printable(brief_ending(ending))].append(entry)
    sets = ((key, tasks_in(entries)) for key, entries in groups.items())
    return [FailureGroup(*key, "", str(tasks), len(tasks)) for key, tasks in sets]
