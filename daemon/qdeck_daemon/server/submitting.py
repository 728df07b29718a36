"""New jobs and changed requests: read, checked against the cluster, then given to the core."""

import shutil
import time
from collections.abc import Sequence

from msgspec.structs import replace

from qdeck_daemon.core import control, governing
from qdeck_daemon.core.control import Actor, Target
from qdeck_daemon.core.dependencies import doom_words, is_met
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.scheduler import Parents, unmet_conditions
from qdeck_daemon.explain.remedies import check_size
from qdeck_daemon.explain.waiting import brief_explanation, explain_wait
from qdeck_daemon.reading.blame import ALTERED
from qdeck_daemon.reading.request import applied_settings, read_request
from qdeck_daemon.server import lookup
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.submissions import check_texts, for_retry, script_name
from qdeck_protocol.calls import Alter, Check, Outcome, Preview, Retry, Submitted
from qdeck_protocol.codec import encode
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import Hold, State
from qdeck_protocol.reasons import End, Explanation, Reason
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import After, Key, Reading, Request, Setting, Submission
from qdeck_protocol.units import MIB, clock_words, size_words

# Leaves room in a frame for all that is sent along with a submission.
MAX_SUBMISSION = 24 * MIB
_KEPT_FREE = 8 * MIB


async def submit(engine: Engine, actor: Actor, submission: Submission, token: str) -> Submitted:
    number = engine.store.number_for(actor.user, token)
    if not number:
        if engine.closing:
            raise Refusal(Fault.WRONG_STATE, "The cluster is shutting down. Run: qdeck up")
        _check_space(engine, _check_sendable(submission))
        governing.know_groups(engine.core, actor.user, actor.groups)
        reading, _, parents = _admit(engine, actor, submission, worded=False)
        job = engine.core.submit(actor.user, reading.request, parents, time.time())
        stored = replace(submission, settings=applied_settings(reading), notes=reading.notes)
        engine.store.stage(job, stored, token)
    else:
        job, stored = lookup.find(engine, JobId(number)).job, engine.store.submission(number)
    await engine.commit()
    return Submitted(job.label, engine.site.name, stored.notes)


def check(engine: Engine, actor: Actor, call: Check) -> Preview:
    submission = call.submission
    if call.altering:
        job = _changeable(engine, actor, call.altering)
        reading, draft, parents = _admit_alteration(engine, actor, job, submission.settings)
    else:
        _check_sendable(submission)
        reading, draft, parents = _admit(engine, actor, submission, worded=True)
    core, now = engine.core, time.time()
    own = (condition for condition in draft.unmet if condition.parent in parents)
    if doom := next((c for c in own if is_met(c, parents[c.parent][0]) is False), None):
        reason = Reason(End.DEPENDENCY_FAILED, doom_words(doom, *parents[doom.parent]))
        return Preview(reading, Explanation("", "It would end at once, without running.", [reason]))
    if not draft.unstarted:
        return Preview(reading, Explanation(draft.label, "It is running, and would go on."))
    if call.brief:
        return Preview(reading, brief_explanation(core, draft, now))
    return Preview(reading, explain_wait(core, draft, None, applied_settings(reading), [], now))


async def alter(engine: Engine, actor: Actor, call: Alter) -> Outcome:
    core, job, now = engine.core, _changeable(engine, actor, call.job), time.time()
    when = f"by {actor.user} at {clock_words(now, 0)}"
    changes = [replace(each, source=f"{each.source}{ALTERED}{when}") for each in call.settings]
    reading, _, parents = _admit_alteration(engine, actor, job, changes)
    stored = engine.store.submission(job.number)
    notes = [note for note in reading.notes if note not in stored.notes]
    stored = replace(stored, settings=applied_settings(reading), notes=stored.notes + notes)
    if call.extras:
        kept = {name: text for name, text in stored.extras.items() if name not in call.extras}
        stored.extras = kept | {name: text for name, text in call.extras.items() if text}
        _check_sendable(stored)
    words = ", ".join(
        f"{each.key}={each.value}" if each.value else f"{each.key} taken back"
        for each in call.settings
    )
    core.record(job, "altered", f"Altered by {actor.user}: {words}", now)
    if any(each.key is Key.HOLD for each in changes):
        if reading.request.hold:
            control.hold(core, Target(job), Hold(actor.user, now))
        else:
            control.release(core, Target(job), actor, now)
    control.alter(core, job, replace(reading.request, hold=job.request.hold), parents, now)
    engine.store.stage(job, stored)
    await engine.commit()
    return Outcome(
        job.label, " ".join([f"Job {job.label} is altered.", *notes]), notable=bool(notes)
    )


async def retry(engine: Engine, actor: Actor, call: Retry) -> Submitted:
    engine.catch_up()
    job, task = lookup.find(engine, JobId.parse(call.job))
    if job.owner != actor.user:
        raise Refusal(
            Fault.NOT_ALLOWED, f"Job {job.label} is {job.owner}'s; only they can retry it."
        )
    tasks = None
    if task is not None or (call.failed_only and job.is_array):
        tasks = _unsuccessful(engine, job) if task is None else Indexes.of_numbers([task])
    elif call.failed_only and job.state not in (State.FAILED, State.CANCELLED):
        raise Refusal(Fault.WRONG_STATE, f"Job {job.label} has not failed; it is {job.state}.")
    again = for_retry(engine.store.submission(job.number), call, tasks, job.request.throttle)
    return await submit(engine, actor, again, call.token)


def _unsuccessful(engine: Engine, job: Job) -> Indexes:
    states = engine.store.task_states(job.number)
    over = (State.FAILED, State.CANCELLED)
    bad = [task for task, state in states.items() if state in over and not job.waits(task)]
    tasks = Indexes.of_numbers([*bad, *(task for tasks, _ in job.dropped for task in tasks)])
    if not tasks:
        raise Refusal(Fault.WRONG_STATE, f"No task of job {job.label} has failed.")
    return tasks


def _changeable(engine: Engine, actor: Actor, text: str) -> Job:
    job, task = lookup.find(engine, JobId.parse(text))
    lookup.check_permission(actor, job)
    if job.ending:
        raise Refusal(
            Fault.WRONG_STATE,
            f"Job {job.label} has already ended. To run it again: qdeck retry {job.number}",
        )
    if task is not None:
        raise Refusal(
            Fault.BAD_ARRAY,
            f"An array's tasks share one request. Alter the whole job, {job.number}.",
        )
    return job


def _read(
    engine: Engine, submission: Submission, settings: Sequence[Setting], worded: bool = True
) -> Reading:
    name = script_name(submission)
    return read_request(
        settings, engine.site, engine.core.pool.nodes, time.time(), name, worded=worded
    )


def _admit(
    engine: Engine, actor: Actor, submission: Submission, worded: bool
) -> tuple[Reading, Job, Parents]:
    owner, settings = actor.user, submission.settings
    reading, now = _read(engine, submission, settings, worded), time.time()
    reading.notes = list(dict.fromkeys([*submission.notes, *reading.notes]))
    parents = _parents(engine, reading.request)
    governing.check_open(engine.core, reading.request.queue, now)
    governing.check_access(engine.core, owner, actor.groups, reading.request)
    governing.check_queued(engine.core, owner)
    control.check_precedence(engine.core, owner, reading.request)
    draft = engine.core.draft(owner, reading.request, parents, now)
    check_size(engine.core, draft, settings, now)
    return reading, draft, parents


def _admit_alteration(
    engine: Engine, actor: Actor, job: Job, changes: Sequence[Setting]
) -> tuple[Reading, Job, Parents]:
    stored, core = engine.store.submission(job.number), engine.core
    settings = [*stored.settings, *changes]
    reading = _read(engine, stored, settings)
    request = reading.request
    parents = _parents(engine, request)
    control.check_alteration(job, request, actor)
    control.check_for_cycle(core, job, request)
    if request.queue != job.request.queue:
        governing.check_open(core, request.queue, time.time())
    if (request.queue, request.account) != (job.request.queue, job.request.account):
        groups = core.ledger.groups.get(job.owner, frozenset())
        governing.check_access(core, job.owner, groups, request)
    draft = replace(job, request=request)
    if request.conditions != job.request.conditions:
        draft.unmet = unmet_conditions(request, parents)
    if job.unstarted:
        check_size(core, draft, settings, time.time())
    return reading, draft, parents


def _parents(engine: Engine, request: Request) -> Parents:
    parents = {}
    for condition in request.conditions:
        try:
            parent = lookup.find(engine, condition.parent)
        except Refusal as refusal:
            raise Refusal(
                Fault.BAD_DEPENDENCY, f"It cannot depend on that job. {refusal}"
            ) from None
        if condition.kind is After.TASK and not (parent.is_whole_array and request.array):
            raise Refusal(
                Fault.BAD_DEPENDENCY,
                f"To follow job {condition.parent} task by task, both must be arrays. To wait for "
                f"all of it, use afterany:{condition.parent}.",
            )
        parents[condition.parent] = lookup.standing_of(engine, parent), parent.is_whole_array
    return parents


def _check_space(engine: Engine, size: int) -> None:
    """A failed commit drops every agent, so the last of the disk is kept for jobs' endings."""
    if (free := shutil.disk_usage(engine.folder).free) < 2 * size + _KEPT_FREE:
        raise Refusal(
            Fault.SERVER_TROUBLE,
            f"The disk of the server's store has only {size_words(free)} free, so no job is taken. "
            f"Free some space in {engine.home}, then try again.",
        )


def _check_sendable(submission: Submission) -> int:
    """Gives its size."""
    check_texts(submission)
    if (size := len(encode(submission))) > MAX_SUBMISSION:
        raise Refusal(
            Fault.BAD_VALUE,
            f"The script, variables and parameters come to {size_words(size)}; the limit is "
            f"{size_words(MAX_SUBMISSION)}. Keep data in files that the job reads.",
        )
    return size
