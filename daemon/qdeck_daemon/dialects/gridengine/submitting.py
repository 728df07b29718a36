"""qsub, qresub, qrsh and qalter."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from qdeck_daemon.dialects.draft import Draft
from qdeck_daemon.dialects.following import first_failure, follow
from qdeck_daemon.dialects.gridengine.holding import add_holds, look_up_holds
from qdeck_daemon.dialects.gridengine.places import add_places
from qdeck_daemon.dialects.gridengine.placing import (
    has_hosts_in_queue,
    names_hosts,
    placements,
)
from qdeck_daemon.dialects.gridengine.ranges import most_with_room, numbers_to_try
from qdeck_daemon.dialects.gridengine.references import dotted, id_of
from qdeck_daemon.dialects.gridengine.remedies import respelled, take_suggested
from qdeck_daemon.dialects.gridengine.resources import (
    SOFT_TIME_GRACE,
    asked_resources,
    outdated_extras,
)
from qdeck_daemon.dialects.gridengine.settings import add_settings
from qdeck_daemon.dialects.gridengine.sources import QSUB, in_force
from qdeck_daemon.dialects.gridengine.submission import Qsub, read_unplaced, with_drafts
from qdeck_daemon.dialects.gridengine.syntax import Syntax, is_yes, read_arguments, split_list
from qdeck_daemon.dialects.gridengine.targets import Targets, change_holds
from qdeck_daemon.dialects.options import Option, last
from qdeck_daemon.dialects.session import Session
from qdeck_daemon.explain.ending_causes import BY_ITSELF
from qdeck_protocol.calls import (
    Alter,
    Check,
    GetJob,
    GetRow,
    ListJobs,
    ListQueues,
    Retry,
    Submit,
    Verb,
)
from qdeck_protocol.commands import Handed
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.reasons import Wait
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Submission, Submitter
from qdeck_protocol.service import all_jobs
from qdeck_protocol.spelling import parse_indexes
from qdeck_protocol.text import printable

_FIXED = (
    "@", "b", "C", "clear", "i", "notify", "now", "pty", "shell", "sync", "t", "terse", "v", "V",
    "verify",
)  # fmt: skip
_QALTER = replace(
    QSUB,
    command="qalter",
    options={name: each for name, each in QSUB.options.items() if name not in _FIXED}
    | {"h": "u", "u": "ann"},
    operands_end_options=False,
    advice={
        **QSUB.advice,
        **dict.fromkeys(_FIXED, "It is fixed at submission, so submit the job again."),
    },
)
_CHANGED = {
    "N": "job name", "l": "hard resource list", "q": "hard queue list", "pe": "slot range",
    "hold_jid": "job id hold list", "hold_jid_ad": "job id array hold list", "p": "priority",
    "o": "stdout path list", "e": "stderr path list", "a": "start time", "A": "account",
    "P": "project", "tc": "task concurrency", "r": "restart flag", "j": "output merging",
    "m": "mail options", "M": "mail list", "S": "shell list", "cwd": "working directory",
    "wd": "working directory",
}  # fmt: skip


async def qsub(session: Session) -> int:
    invocation = session.invocation
    if invocation.following:
        return await _wait_for(session, invocation.following, "-terse" in invocation.arguments)
    read = await _read(session)
    level = last(read.options, "w")
    if last(read.options, "verify") or (level and level.value in "pv"):
        return await _verify(session, read)
    job, terse = await _submit(session, read), bool(last(read.options, "terse"))
    tasks = last(read.options, "t")
    label = _label(job, parse_indexes(tasks.value) if tasks else None)
    if not terse:
        label = _receipt(label, await session.service.call(GetRow(job)))
    await session.print([label])
    return await _wait_for(session, job, terse) if is_yes(last(read.options, "sync")) else 0


async def qresub(session: Session) -> int:
    _, operands = read_arguments(Syntax("qresub", {}), session.invocation.arguments)
    references = [each for operand in operands for each in split_list(operand)]
    if not references or not all(each.isdecimal() for each in references):
        raise Refusal(Fault.USAGE, "Name whole jobs by their ids, as in: qresub 12")
    targets = Targets(session, "")
    for place, job in enumerate(references):
        try:
            await _copy(session, job, f"{session.invocation.token[:50]}.{place}")
        except Refusal as refusal:
            await targets.deny(refusal)
        await session.pace()
    return targets.code


async def _copy(session: Session, job: str, token: str) -> None:
    detail = await session.service.call(GetJob(job, brief=True))
    copy = await session.service.call(Retry(job, token))
    label = _label(copy.job, detail.reading.request.array)
    await session.print([_receipt(label, await session.service.call(GetRow(copy.job)))])


def _label(job: str, tasks: Indexes | None) -> str:
    spans = ",".join("{}-{}:{}".format(*span) for span in tasks.spans) if tasks else ""
    return f"{JobId.parse(job).number}.{spans}".removesuffix(".")


def _receipt(label: str, row: JobRow) -> str:
    return f'Your job{"-array" * bool(row.tasks)} {label} ("{row.name}") has been submitted'


async def qrsh(session: Session) -> int:
    session.attend(await _submit(session, await _read(session)))
    return 0


async def qalter(session: Session) -> int:
    typed, operands = read_arguments(_QALTER, session.invocation.arguments)
    hold = last(typed, "h")
    options = in_force([each for each in typed if each.letter not in ("h", "u")])
    if last(typed, "w"):
        return await _explain(await Targets.find(session, typed, operands), options)
    if hold and hold.value not in ("u", "U", "n"):
        raise hold.origin.refusal(Fault.USAGE, "-h takes u to hold a job, or U to release it.")
    if not options and not hold:
        raise Refusal(Fault.USAGE, "Say what to change, as in: qalter -l h_rt=2:00:00 12")
    targets = await Targets.find(session, typed, operands)
    for row, tasks in targets.found if options else ():
        try:
            if tasks:
                raise Refusal(Fault.BAD_ARRAY, "An array's tasks share one request; name the job.")
            await _alter(session, options, row)
        except Refusal as refusal:
            await targets.deny(refusal)
    if hold and not targets.code:
        await change_holds(targets, Verb.HOLD if hold.value == "u" else Verb.RELEASE)
    return targets.code


async def _explain(targets: Targets, options: list[Option]) -> int:
    """qalter -w v is how Grid Engine's users ask why a job waits."""
    if len(options) > 1 or options[0].value not in ("v", "p"):
        raise Refusal(Fault.USAGE, "-w v says why a job waits, and takes no other options.")
    for row, _ in targets.found:
        detail = await targets.session.service.call(GetJob(row.id, brief=True))
        await targets.session.print([printable(f"verification: {detail.comment}")])
    return targets.code


async def _read(session: Session) -> Qsub:
    invocation = session.invocation
    reader = partial(read_unplaced, invocation.arguments, invocation.submitter)
    return await session.read(partial(reader, command=invocation.command))


async def _submit(session: Session, read: Qsub) -> str:
    at_once = is_yes(last(read.options, "now"))

    async def submit(submission: Submission) -> str:
        if at_once:
            said = (await session.service.call(Check(submission))).explanation
            if any(reason.code != Wait.STARTING for reason in said.reasons):
                text = f"It cannot start at once, as -now y demands. {said.reasons[0].text}"
                raise Refusal(Fault.TOO_BIG, text)
        submitted = await session.service.call(Submit(submission, session.invocation.token))
        for note in submitted.notes:
            session.note(note)
        return submitted.job

    return await _first_that_fits(session, read, submit)


async def _verify(session: Session, read: Qsub) -> int:
    preview = await _first_that_fits(session, read, lambda each: session.service.call(Check(each)))
    for note in preview.reading.notes:
        session.note(note)
    if last(read.options, "verify"):
        choices = preview.reading.choices
        await session.print(printable(f"{f'{c.winner.key}:':28}{c.meaning}") for c in choices)
    await session.print(["verification: found suitable queue(s)"])
    return 0


async def _first_that_fits[Answer](
    session: Session,
    read: Qsub,
    attempt: Callable[[Submission], Awaitable[Answer]],
    altering: JobRow | None = None,
) -> Answer:
    """Try each placement that the options allow. If none fits, the first one's refusal stands."""
    options, holds = read.options, Draft(altering=bool(altering))
    found = await look_up_holds(session, options, id_of(altering).number if altering else 0)
    add_holds(options, found, holds)
    queues = await session.service.call(ListQueues()) if last(options, "q", "l") else []
    numbers, refusals = await numbers_to_try(session, options), []

    def check(placement: Callable[[int], Draft], number: int) -> Check:
        trial = with_drafts(read.submission, placement(number))
        return Check(trial, altering.id if altering else "", brief=True)

    for placement in placements(options, queues, altering.cores if altering else 0):
        most = await most_with_room(session, numbers, partial(check, placement))
        for number in dict.fromkeys((most, 0)):
            try:
                return await attempt(with_drafts(read.submission, holds, placement(number)))
            except Refusal as refusal:
                if refusal.fault not in (Fault.TOO_BIG, Fault.NOT_ALLOWED):
                    raise
                refusals.append(refusal)
            await session.pace()
    raise Refusal(refusals[0].fault, respelled(refusals[0].text, has_hosts_in_queue(options)))


async def _wait_for(session: Session, job: str, terse: bool) -> int:
    """Report each task's end. The status is that of the first that did not succeed."""
    row = await follow(session, job)
    async for task in _tasks_of(session, row):
        label = f"Job {dotted(id_of(task))}"
        if task.state is State.DONE:
            await session.print([f"{label} exited with exit code 0."] * (not terse))
            continue
        ending = (await session.service.call(GetJob(task.id, brief=True))).ending
        if ending and ending.exit_code and not ending.signal:
            session.complain(f"{label} exited with exit code {ending.exit_code}.")
        else:
            session.complain(f"{label} did not finish: {task.reason}.")
        await session.pace()
    failure = await first_failure(session, row)
    if not failure:
        return 0
    ending = failure.ending
    return ending.exit_code or 1 if ending and ending.cause in BY_ITSELF else 1


async def _tasks_of(session: Session, row: JobRow) -> AsyncIterator[JobRow]:
    if not row.tasks:
        yield row
        return
    async for tasks in all_jobs(session.service, ListJobs(array=row.id, explain=False)):
        for task in tasks:
            yield task


async def _alter(session: Session, options: list[Option], row: JobRow) -> None:
    request = (await session.service.call(GetJob(row.id, brief=True))).reading.request
    suggested, folder = Draft(altering=True), request.folder
    others = take_suggested(options, suggested)
    if names_hosts(others) and request.demand.nodes == 1 and request.demand.parts[0].host:
        suggested.set(Key.CORES, str(row.cores), others[0])  # The new hosts replace that one.
    changes, extras = await session.read(
        partial(_read_changes, others, session.invocation.submitter, folder)
    )

    async def alter(placed: Submission) -> None:
        if placed.settings:
            outcome = await session.service.call(Alter(row.id, placed.settings, extras))
            if outcome.notable:
                session.note(outcome.text)
        for note in placed.notes:
            session.note(note)

    unplaced = with_drafts(Submission([], b"", session.invocation.submitter), suggested, changes)
    await _first_that_fits(session, Qsub(unplaced, others), alter, row)
    if row.state is State.RUNNING and SOFT_TIME_GRACE in extras:
        session.note("What is already running keeps the warning signal that it started with.")
    changed = dict.fromkeys(_CHANGED[each.letter] for each in options if each.letter in _CHANGED)
    await session.print(f"modified {what} of job {id_of(row).number}" for what in changed)


def _read_changes(
    options: list[Option], submitter: Submitter, folder: str, handed: Handed
) -> tuple[Draft, dict[str, str]]:
    draft = Draft(altering=True, utc_offset=submitter.utc_offset)
    extras = outdated_extras(asked_resources(options)) | add_settings(options, draft)
    if last(options, "o", "e", "cwd", "wd"):
        add_places(options, submitter, handed, draft, folder)
    return draft, extras
