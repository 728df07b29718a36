"""Holding, releasing, cancelling, requeuing, signalling and altering jobs."""

import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from qdeck_daemon.reading.blame import ALTERED
from qdeck_daemon.reading.precedence import SHAPE
from qdeck_daemon.reading.request import applied_settings
from qdeck_daemon.slurm import options, submitting
from qdeck_daemon.slurm.commands import MOST_IN_ONE_CALL
from qdeck_daemon.slurm.depending import dependency_of
from qdeck_daemon.slurm.details import story_of
from qdeck_daemon.slurm.entries import Entry
from qdeck_daemon.slurm.jobs import Job, tasks_in
from qdeck_daemon.slurm.model import SOURCE
from qdeck_daemon.slurm.poller import Poller
from qdeck_daemon.slurm.store import Sent, label_in
from qdeck_protocol.calls import Act, Alter, Outcome, Verb
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import State
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Reading, Setting
from qdeck_protocol.spelling import parse_indexes, shortened
from qdeck_protocol.text import printable
from qdeck_protocol.units import clock_words

_RESULTS = {
    Verb.HOLD: "is held",
    Verb.RELEASE: "is released",
    Verb.CANCEL: "is cancelled",
    Verb.REQUEUE: "will run again",
    Verb.SIGNAL: "was sent the signal",
}
LACKING_VERBS = tuple(verb.value for verb in Verb if verb not in _RESULTS)
_SUBJECT = re.compile(r"(?:^|\bjob (?:id )?)(\d+)(?![\d.])")
_STARTED = "Job is no longer pending execution"
_FAULTS = {
    "denied": Fault.NOT_ALLOWED,
    "Invalid user": Fault.NOT_ALLOWED,
    "Invalid job id": Fault.UNKNOWN_JOB,
    "Unable to contact": Fault.SERVER_TROUBLE,
    "timed out": Fault.SERVER_TROUBLE,
}


class _Target(NamedTuple):
    number: int
    words: list[str]  # As Slurm's commands take it.
    outcome: Outcome  # If Slurm does not object.


async def act(poller: Poller, call: Act) -> list[Outcome]:
    """One call to Slurm serves hundreds of jobs."""
    if call.verb not in _RESULTS:
        raise Refusal(Fault.NOT_ALLOWED, f"On Slurm only operators can {call.verb}, with scontrol.")
    await (poller.recent() if call.verb in (Verb.CANCEL, Verb.RELEASE) else poller.for_command())
    mirror, tasks = poller.mirror, parse_indexes(call.tasks) if call.tasks else None
    own = (j.row for j in mirror.jobs.values() if j.row.owner == mirror.user and not j.row.ended)
    targets: list[_Target] = []
    for text in [row.id for row in own] if call.jobs is None else call.jobs:
        try:
            job_id = JobId.parse(text)
            targets.append(_target(await poller.find(job_id), job_id, tasks, call.verb))
        except Refusal as refusal:
            targets.append(_Target(0, [], Outcome(text, refusal.text, refusal.fault)))
    complaints: dict[int, str] = {}
    words = [(each.number, word) for each in targets for word in each.words]
    for start in range(0, len(words), MOST_IN_ONE_CALL):
        complaints |= await _tell(poller, call, words[start : start + MOST_IN_ONE_CALL])
    return [
        _refused(each.outcome.subject, call.verb, complaints[each.number])
        if each.number in complaints
        else each.outcome
        for each in targets
    ]


def _target(job: Job, job_id: JobId, tasks: Indexes | None, verb: Verb) -> _Target:
    if tasks is not None and not job.row.tasks:
        raise Refusal(Fault.BAD_ARRAY, f"Job {job_id} is not an array, so it has no tasks to pick.")
    tasks = tasks if job_id.task is None else Indexes.of_numbers([job_id.task])
    label = job.row.id if tasks is None else f"{job.number}[{tasks}]"
    if not (entries := _narrowed(job, tasks)):
        raise Refusal(Fault.UNKNOWN_JOB, f"Job {job.number} has no task {shortened(str(tasks))}.")
    if not (going := [entry for entry in entries if not entry.state.ended]):
        raise Refusal(Fault.WRONG_STATE, f"Job {label} has already ended.")
    waiting = [entry for entry in going if entry.waits]
    running = [entry for entry in going if not entry.waits]
    chosen = {Verb.CANCEL: going, Verb.HOLD: waiting, Verb.RELEASE: waiting}.get(verb, running)
    if not chosen and verb in (Verb.HOLD, Verb.RELEASE):
        text = f"Job {label} is running and goes on; a hold stops only what has not started."
        return _Target(job.number, [], Outcome(label, text, notable=True))
    if not chosen:
        raise Refusal(Fault.WRONG_STATE, f"Job {label} is not running.")
    words = [str(job.number)]
    if job.row.tasks and not (tasks is None and verb is Verb.CANCEL):
        words = [f"{job.number}_{span}" for span in _spans(tasks_in(chosen))]
    rest = " What is running goes on." * bool(verb is Verb.HOLD and running)
    outcome = Outcome(label, f"Job {label} {_RESULTS[verb]}.{rest}", notable=bool(rest))
    return _Target(job.number, words, outcome)


def _narrowed(job: Job, tasks: Indexes | None) -> list[Entry]:
    if tasks is None:
        return job.entries
    wanted = set(tasks)
    parts = ((entry, wanted.intersection(entry.tasks or ())) for entry in job.entries)
    return [replace(entry, tasks=Indexes.of_numbers(part)) for entry, part in parts if part]


def _spans(tasks: Indexes) -> list[str]:
    """Without steps, which Slurm takes only at submission."""
    spans = Indexes.of_numbers(tasks).spans
    return [str(first) if first == last else f"[{first}-{last}]" for first, last, _ in spans]


async def _tell(poller: Poller, call: Act, targets: list[tuple[int, str]]) -> dict[int, str]:
    """What Slurm had against it, by job."""
    words = [word for _, word in targets]
    if call.verb in (Verb.CANCEL, Verb.SIGNAL):
        signal = ["--full", f"--signal={call.signal}"] * (call.verb is Verb.SIGNAL)
        command = ["scancel", "--verbose", *signal, *words]
    else:
        verb = "uhold" if call.verb is Verb.HOLD and not call.administrative else call.verb.value
        command = ["scontrol", verb, ",".join(words)]
    done = await poller.mirror.commands.run(*command)
    poller.changed()
    numbers, complaints = {number for number, _ in targets}, {}
    lines = [line for line in done.errors.split("\n") if not re.match(r"scancel: (?!error)", line)]
    for line in lines:
        if (subject := _SUBJECT.search(line)) and int(subject[1]) in numbers:
            complaints[int(subject[1])] = done._replace(errors=line).complaint
    if done.code and not complaints:
        return dict.fromkeys(numbers, done._replace(errors="\n".join(lines)).complaint)
    return complaints


def _refused(subject: str, deed: str, complaint: str) -> Outcome:
    fault = next((fault for words, fault in _FAULTS.items() if words in complaint), None)
    text = f"Slurm did not {deed} job {subject}: {complaint}."
    return Outcome(subject, text, fault or Fault.WRONG_STATE)


async def read_alteration(
    poller: Poller, text: str, changes: Sequence[Setting]
) -> tuple[Job, Reading, list[str]]:
    """The job, its request with the changes, and the words that tell Slurm of them."""
    job_id = JobId.parse(text)
    job = await poller.find(job_id)
    if job.row.ended:
        raise Refusal(Fault.WRONG_STATE, f"Job {job.row.id} has already ended.")
    if job_id.task is not None:
        text = f"An array's tasks share one request. Alter the whole job, {job.number}."
        raise Refusal(Fault.BAD_ARRAY, text)
    old, submission = story_of(poller.mirror, job, job.lead)
    stored = submission.settings if submission else applied_settings(old)
    reading = submitting.read(poller.mirror, [*stored, *changes], job.row.name)
    request, keys = reading.request, {each.key for each in changes}
    if request.array != old.request.array:
        text = "Slurm cannot change an array's tasks. Cancel some, or submit another array."
        raise Refusal(Fault.BAD_ARRAY, text)
    if job.row.state is State.RUNNING and not job.lead.waits and keys & SHAPE:
        text = f"Job {job.row.id} is running, so its nodes and cores cannot be changed."
        raise Refusal(Fault.FIXED_WHILE_RUNNING, text)
    before, records = old.request.demand, poller.mirror.live.get(job.number, job.entries)
    if keys & {*SHAPE, Key.HOSTS}:
        options.check_reshaping(records, before, request.demand)
    if keys & SHAPE:
        # Slurm is told memory by the node or the core, so what was asked of qdeck moves with the
        # shape. What was asked of Slurm itself keeps the meaning that it has there.
        winners = (choice.winner for choice in reading.choices)
        keys |= {w.key for w in winners if w.value and w.source != SOURCE} & options.MEMORY
    dependency = await dependency_of(poller, request) if Key.DEPEND in keys else ""
    reading.notes = [note for note in reading.notes if note not in old.notes]
    words = options.update_words(before, request, keys, dependency, poller.mirror.hosts)
    if len(records) > 1:  # scontrol refuses these for such an array even if they are unchanged.
        words = [word for word in words if not word.startswith(("NumNodes=", "ReqNodeList="))]
    return job, reading, words


async def alter(poller: Poller, call: Alter) -> Outcome:
    await poller.for_command()
    mirror, when = poller.mirror, clock_words(time.time(), 0)
    changes = [replace(each, source=f"{each.source}{ALTERED}at {when}") for each in call.settings]
    job, reading, words = await read_alteration(poller, call.job, changes)
    if words and _STARTED in await _update(poller, job, words):
        # At a running task, Slurm stops at the first change that it cannot make.
        if rest := [word for word in words if word.startswith(("JobName=", "TimeLimit="))]:
            await _update(poller, job, rest)
        reading.notes.append("Tasks that have started keep their place and resources.")
    if sent := submitting.sent_for(mirror, job):
        _remember(poller, job, sent, reading, changes)
    if any(each.key is Key.HOLD for each in changes):
        verb = Verb.HOLD if reading.request.hold else Verb.RELEASE
        (outcome,) = await act(poller, Act(verb, [job.row.id]))
        if outcome.fault:
            return outcome
    notes = [printable(note) for note in reading.notes]
    return Outcome(
        job.row.id, " ".join([f"Job {job.row.id} is altered.", *notes]), None, bool(notes)
    )


async def _update(poller: Poller, job: Job, words: list[str]) -> set[str]:
    """The answers for tasks. scontrol fails if any is past changing, yet does the rest."""
    done = await poller.mirror.commands.run("scontrol", "update", f"JobId={job.number}", *words)
    poller.changed()
    lines = (done.errors + done.output).splitlines()
    answers = {re.sub(r"^\d+_\S+: ", "", line) for line in lines if job.row.tasks}
    harmless = {"No error", "Job has already finished", *[_STARTED] * job.lead.waits}
    if done.code and not (answers and answers <= harmless):
        outcome = _refused(job.row.id, "alter", done.complaint)
        raise Refusal(outcome.fault or Fault.WRONG_STATE, outcome.text)
    return answers


def _remember(
    poller: Poller, job: Job, sent: Sent, reading: Reading, changes: list[Setting]
) -> None:
    """A script's own #SBATCH lines stay the source of everything that was not altered."""
    submission = sent.submission
    if submitting.passes_through(submission):
        sent = replace(sent, submission=replace(submission, settings=submission.settings + changes))
    else:
        altered = replace(submission, settings=applied_settings(reading))
        sent = Sent(altered, reading.request, sent.first_request or sent.request)
    poller.mirror.store.put_sent(label_in(job.lead), job.number, sent)
