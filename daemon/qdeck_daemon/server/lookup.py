"""Finding a job or task, whether it is still in the core or only on disk."""

from typing import NamedTuple

from qdeck_daemon.core.control import Actor
from qdeck_daemon.core.dependencies import Standing
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.server.engine import Engine
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import State
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.runs import Ending, Run
from qdeck_protocol.units import duration_words


class Subject(NamedTuple):
    job: Job
    task: int | None

    @property
    def id(self) -> JobId:
        return JobId(self.job.number, self.task)

    @property
    def is_whole_array(self) -> bool:
        return self.job.is_array and self.task is None


def find_job(engine: Engine, number: int) -> Job | None:
    # One that has just ended is in neither the core nor the store until the next commit.
    core = engine.core
    return core.jobs.get(number) or core.effects.jobs.get(number) or engine.store.job(number)


def find(engine: Engine, job_id: JobId) -> Subject:
    job = find_job(engine, job_id.number)
    if not job:
        site, advice = engine.site, "List them with: qdeck jobs"
        if site.keep_history and site.first_job_number <= job_id.number < engine.core.next_number:
            advice = f"Jobs are deleted {duration_words(site.keep_history)} after their end."
        raise Refusal(Fault.UNKNOWN_JOB, f"There is no job {job_id}. {advice}")
    if job_id.task is not None and job_id.task not in (job.request.array or ()):
        raise no_such_task(job, job_id.task)
    return Subject(job, job_id.task)


def no_such_task(job: Job, task: object) -> Refusal:
    tasks = f"its tasks are {str(job.request.array)[:80]}" if job.is_array else "it is no array"
    return Refusal(Fault.UNKNOWN_JOB, f"Job {job.number} has no task {str(task)[:80]}: {tasks}.")


def check_permission(actor: Actor, job: Job) -> None:
    if not actor.may_see(job):
        raise Refusal(
            Fault.NOT_ALLOWED,
            f"Job {job.label} is {job.owner}'s; only they or an administrator can change it.",
        )


def runs_of(engine: Engine, subject: Subject) -> list[Run]:
    """Every attempt, oldest first. The engine must have caught up."""
    job, live = subject.job, engine.core.run_of(subject.id)
    if subject.is_whole_array or not job.begun:
        return []
    if not live:
        return engine.store.runs(subject.id)
    return [*engine.store.runs(subject.id)[:-1], live] if live.key.attempt > 1 else [live]


def ending_of(subject: Subject, runs: list[Run]) -> Ending | None:
    if subject.task is None:
        return subject.job.ending
    last = runs[-1].ending if runs and not runs[-1].again else None
    return subject.job.dropped_ending(subject.task) or last


def state_of(subject: Subject, runs: list[Run]) -> State:
    job, task = subject
    if task is None:
        return job.state
    if ending := ending_of(subject, runs):
        return State.after(ending.cause)
    if not job.waits(task):
        return State.RUNNING
    return State.HELD if job.holds_on(task) else State.WAITING


def standing_of(engine: Engine, subject: Subject) -> Standing:
    if subject.task is None:
        return Standing.of_job(subject.job)
    engine.catch_up()
    runs = runs_of(engine, subject)
    return Standing.of_task(state_of(subject, runs), bool(runs))
