"""The reasons that keep a job out of line: holds, other jobs, a start time, an array's limit."""

from math import inf

from qdeck_daemon.core.dependencies import wanted_words
from qdeck_daemon.core.fitting import obstacle
from qdeck_daemon.core.forecast import expected_end
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.explain.brief import brief_wait
from qdeck_daemon.explain.phrases import by_words, jobs_words, progress_words, roughly, titled
from qdeck_daemon.explain.running import brief_progress
from qdeck_protocol.ids import JobId
from qdeck_protocol.reasons import Progress, Reason, Wait
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import count
from qdeck_protocol.units import clock_words, zone_name

_MOST_CONDITIONS = 4


def gate_reasons(
    core: Scheduler, job: Job, task: int | None, gate: Wait, now: float
) -> list[Reason]:
    request = job.request
    match gate:
        case Wait.HELD:
            reasons = []
            for hold in job.holds_on(task):
                who = "an administrator" if hold.administrative else "its owner"
                text = f"{hold.by} put it on hold at {clock_words(hold.at, now)}"
                if hold.at == job.submitted:
                    text = f"{hold.by} submitted it on hold at {clock_words(hold.at, now)}"
                text += f" ({hold.note})" * bool(hold.note) + f". It stays until {who} releases it."
                by = who if hold.administrative else "you"
                reasons.append(Reason(gate, text, since=hold.at, cleared_by=by))
            return reasons
        case Wait.DEPENDENCY:
            return _dependency_reasons(core, job, now)
        case Wait.START_TIME:
            moment = request.start_after
            text = (
                f"It was asked not to start before {clock_words(moment, now)} {zone_name(moment)}, "
                f"which is in {roughly(moment - now)}."
            )
            return [Reason(gate, text, since=job.submitted)]
        case Wait.THROTTLE:
            text = (
                f"The array is limited to {count(request.throttle, 'task')} at a time, and "
                f"{job.running:,} {'is' if job.running == 1 else 'are'} running."
            )
            return [Reason(gate, text, job.running + 1, request.throttle, job.started)]
    text = f"Its queue, {request.queue}, is no longer in the cluster's settings."
    return [Reason(gate, text, cleared_by="you")]


def held_tasks_reasons(job: Job, now: float) -> list[Reason]:
    """For an array that has tasks held one by one, and others that are not."""
    if not (hold := job.task_hold) or not job.set_aside or job.is_held:
        return []
    which = f"{count(len(job.set_aside), 'task')} ({shortened(str(job.set_aside), 40)})"
    text = f"{hold.by} put {which} on hold at {clock_words(hold.at, now)}"
    text += f" ({hold.note})" * bool(hold.note) + ", and the array cannot end until that is undone."
    by = "an administrator" if hold.administrative else "you"
    return [Reason(Wait.HELD, text, since=hold.at, cleared_by=by)]


def is_held_up(core: Scheduler, job_id: JobId) -> bool:
    """Whether a hold keeps this job or task, or any task of this array, from starting."""
    job = core.jobs[job_id.number]
    return job.waits(job_id.task) and bool(job.holds_on(job_id.task))


def root_of(core: Scheduler, job: Job) -> tuple[JobId, int]:
    """The job or task at the start of the dependency chain, and how many links away it is."""

    def promise(parent_id: JobId) -> tuple[bool, bool, bool]:
        parent = core.jobs[parent_id.number]
        stuck = parent.waits(parent_id.task) and bool(obstacle(core.pool, parent.shape))
        return not is_held_up(core, parent_id), not stuck, not parent.unmet

    root, links = JobId(job.number), 0
    while job.unmet and job.waits_for_others:
        root = min((condition.parent for condition in job.unmet), key=promise)
        job, links = core.jobs[root.number], links + 1
    return root, links


def titled_id(core: Scheduler, job_id: JobId) -> str:
    return titled(core.jobs[job_id.number], job_id.task)


def _dependency_reasons(core: Scheduler, job: Job, now: float) -> list[Reason]:
    reasons = []
    if (missing := job.request.awaits - len(job.imposed)) > 0:
        text = (
            f"It waits for {count(missing, 'more job')} to be submitted with before…:{job.number}."
        )
        reasons.append(Reason(Wait.DEPENDENCY, text, since=job.submitted, cleared_by="you"))
    for condition in job.unmet[:_MOST_CONDITIONS]:
        parent = core.jobs[condition.parent.number]
        of_array = parent.is_array and condition.parent.task is None
        text = (
            f"It waits for {wanted_words(condition, of_array)}. "
            f"That one ({parent.request.name}) {_state_words(core, condition.parent, now)}."
        )
        reasons.append(
            Reason(Wait.DEPENDENCY, text, since=job.submitted, jobs=[str(condition.parent)])
        )
    if more := [str(condition.parent) for condition in job.unmet[_MOST_CONDITIONS:]]:
        text = f"It also waits for {jobs_words(more)}."
        reasons.append(Reason(Wait.DEPENDENCY, text, since=job.submitted, jobs=more))
    root, links = root_of(core, job)
    if links > 1:
        text = (
            f"The chain goes back {links:,} steps to {titled_id(core, root)}, which "
            f"{_state_words(core, root, now)}."
        )
        reasons.append(Reason(Wait.DEPENDENCY, text, since=job.submitted, jobs=[str(root)]))
    return reasons


def _state_words(core: Scheduler, job_id: JobId, now: float) -> str:
    job = core.jobs[job_id.number]
    if run := core.run_of(job_id):
        code, words = brief_progress(core, [run])
        if code is not Progress.RUNNING:
            return f"is {words}"
        end = expected_end(core, run.key, now) if run.walltime else inf
        limit = "has no walltime" if end == inf else f"ends {by_words(end, now)}"
        return f"is running and {limit}"
    progress = ""
    if job.is_array and job_id.task is None:
        tally = job.tally
        progress = f"has {progress_words(tally)}"
        if job.running:
            return f"{progress} and {job.running:,} running"
        progress += " and "
    wait, words = brief_wait(core, job, job_id.task, now)
    return f"{progress}is {words}" if wait is Wait.HELD else f"{progress}is waiting: {words}"
