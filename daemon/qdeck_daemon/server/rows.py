"""Listings of jobs and tasks: what is stored, with what only the live core knows added."""

import time
from functools import partial

from msgspec.structs import replace

from qdeck_daemon.core.control import Actor
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.explain.brief import brief_wait, gates_of
from qdeck_daemon.explain.ending import brief_ending
from qdeck_daemon.explain.running import brief_progress
from qdeck_daemon.server import columns, lookup
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.lookup import Subject
from qdeck_daemon.server.search import Search, Word, states_named
from qdeck_daemon.server.task_search import find_tasks
from qdeck_protocol.calls import ListJobs
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.pages import Page
from qdeck_protocol.runs import Run


async def list_jobs(engine: Engine, actor: Actor, query: ListJobs) -> Page[JobRow]:
    if query.array:
        return _list_tasks(engine, actor, query)

    def jobs_on(name: str) -> set[int]:
        node = engine.core.pool.nodes.get(name)
        return {key.number for key in node.bookings} if node else set()

    search, store, located = Search(query, jobs_on), engine.store, []
    if not (page := search.nearby(store.db)):
        found = await store.reader.read(search.locate, actor.user)
        engine.write_out()
        page, located = search.read(store.db, found), found.numbers
    core, now = engine.core, time.time()
    for row in page.rows:
        if row.ended is None:
            job = core.jobs[int(row.id.removesuffix("[]"))]
            _add_live(engine, row, job, None, query.explain, now)
    if search.is_by_id and len(page.rows) < len(located) == query.limit:
        # Some have ceased to match meanwhile, and a short page would be taken for the last.
        rest = replace(query, after=str(max(located)), limit=query.limit - len(page.rows))
        page.rows += (await list_jobs(engine, actor, rest)).rows
    return page


def row_of(
    engine: Engine, actor: Actor, subject: Subject, runs: list[Run], explain: bool = True
) -> JobRow:
    job, task = subject
    row = columns.row_of_job(job, columns.hosts(runs[-1]) if runs and not runs[-1].again else "")
    if task is not None:
        _narrow_to_task(row, subject, runs)
        parameters = engine.store.submission(job.number).parameters if actor.may_see(job) else []
        row.parameter = parameters[task - 1] if 0 < task <= len(parameters) else ""
    if row.ended is None:
        _add_live(engine, row, job, task, explain, time.time())
    return row


def live_runs(engine: Engine, subject: Subject) -> list[Run]:
    if subject.is_whole_array:
        return list(engine.core.runs.get(subject.job.number, {}).values())
    run = engine.core.run_of(subject.id)
    return [run] if run else []


def _narrow_to_task(row: JobRow, subject: Subject, runs: list[Run]) -> None:
    ending, run = lookup.ending_of(subject, runs), runs[-1] if runs else None
    row.id, row.tasks, row.state = str(subject.id), None, lookup.state_of(subject, runs)
    row.ended = ending.at if ending else None
    row.reason_code, row.reason = (ending.cause, brief_ending(ending)) if ending else ("", "")
    row.started, row.cpu_seconds, row.memory_peak = None, 0, 0
    if run and not run.again:  # The array may have been altered since this task started.
        row.started, row.walltime = run.started, run.walltime
        row.cores = sum(len(share.slots) for share in run.shares)
        row.memory = sum(share.memory for share in run.shares)
        if ending:
            row.cpu_seconds, row.memory_peak = run.usage.cpu_seconds, run.usage.memory_peak


def _add_live(
    engine: Engine, row: JobRow, job: Job, task: int | None, explain: bool, now: float
) -> None:
    core = engine.core
    if row.state is State.RUNNING:
        runs = live_runs(engine, subject := Subject(job, task))
        row.cpu_seconds += sum(run.usage.cpu_seconds for run in runs)
        row.memory_peak = max(row.memory_peak, *(run.usage.memory_peak for run in runs))
        row.reason_code, row.reason = brief_progress(core, runs)
        if not subject.is_whole_array:
            row.hosts = columns.hosts(runs[0])
    elif explain:
        row.reason_code, row.reason = brief_wait(core, job, task, now)
    elif task is None:
        row.reason_code = core.backlog.gate(job) or ""
    else:
        row.reason_code = next(iter(gates_of(core, job, task, now)), "")


def _list_tasks(engine: Engine, actor: Actor, query: ListJobs) -> Page[JobRow]:
    job = lookup.find(engine, JobId(JobId.parse(query.array).number)).job

    def task_row(task: int) -> JobRow:
        subject = Subject(job, task)
        runs = [] if job.waits(task) else lookup.runs_of(engine, subject)
        return row_of(engine, actor, subject, runs, query.explain)

    matching = partial(_matching, engine, actor, job)
    return find_tasks(job.number, job.request.array or (), query, matching, task_row)


def _matching(engine: Engine, actor: Actor, job: Job, word: Word) -> set[int]:
    tasks = job.request.array or ()
    values = [value.casefold() for value in word.values]
    match word.field:
        case "state":
            wanted = {state for value in values for state in states_named(value)}
            states = engine.store.task_states(job.number)
            states |= dict.fromkeys(
                job.ready.plus(job.awaiting), State.HELD if job.holds else State.WAITING
            )
            states |= dict.fromkeys(job.set_aside, State.HELD)
            return {task for task in tasks if states.get(task, State.CANCELLED) in wanted}
        case "node":
            runs = live_runs(engine, Subject(job, None))
            return {r.key.task or 0 for r in runs if any(s.node in word.values for s in r.shares)}
        case "user" | "queue":
            own = job.owner if word.field == "user" else job.request.queue
            return set(tasks) if own.casefold() in values else set()
    if any(value in job.request.name.casefold() for value in values):
        return set(tasks)
    parameters = engine.store.submission(job.number).parameters if actor.may_see(job) else []
    texts = dict(enumerate(parameters, 1))
    return {t for t in tasks if any(v in f"{t} {texts.get(t, '')}".casefold() for v in values)}
