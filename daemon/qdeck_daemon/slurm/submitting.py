"""New jobs: read, checked against the nodes, and handed to sbatch at most once."""

import asyncio
import re
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from qdeck_daemon.explain.remedies import check_size
from qdeck_daemon.reading.request import applied_settings, read_request
from qdeck_daemon.server.submissions import check_texts, for_retry, script_name
from qdeck_daemon.slurm import model, options, passing
from qdeck_daemon.slurm.commands import Done
from qdeck_daemon.slurm.depending import TASK_NOTE, dependency_of
from qdeck_daemon.slurm.entries import Entry
from qdeck_daemon.slurm.jobs import Job, tasks_in
from qdeck_daemon.slurm.mirror import Mirror
from qdeck_daemon.slurm.poller import Poller
from qdeck_daemon.slurm.store import Sent, label_in, label_of
from qdeck_daemon.slurm.wrapper import wrap
from qdeck_protocol.calls import Retry, Submitted
from qdeck_protocol.errands import INTERACTIVE_SCRIPT
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import State
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import After, Key, Reading, Setting, Submission

_MOST_AT_ONCE = 4
# After any of these the controller may have the job, though sbatch failed.
_UNCERTAIN = re.compile(
    r"timed out|zero bytes|(send|receive|shutdown) failure|unexpected (message|missing)", re.I
)
# All that a job inherits from the server: whose it is, and how Slurm is reached.
_INHERITED = (
    "HOME", "USER", "LOGNAME", "SHELL", "LANG", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT",
    "KRB5CCNAME", "TZ",
)  # fmt: skip
_PLAIN_PATH = "/usr/local/bin:/usr/bin:/bin"


class Admitted(NamedTuple):
    reading: Reading
    options: list[str]  # All that bears on when it can start.


def passes_through(submission: Submission) -> bool:
    """Its requests are #SBATCH lines, which only Slurm reads."""
    return "sbatch" in submission.extras


def sent_for(mirror: Mirror, job: Job) -> Sent | None:
    label = next(filter(None, map(label_in, job.entries)), "")
    found = mirror.store.sent(label) if label and job.row.owner == mirror.user else None
    return found[1] if found else None


def read(mirror: Mirror, settings: list[Setting], name: str, *, sized: bool = True) -> Reading:
    now = time.time()
    reading = read_request(settings, model.site_of(mirror), mirror.hosts, now, name)
    if sized:
        # With no queue named, the site may route the job to any of its partitions.
        queue = reading.request.queue if Key.QUEUE in options.typed_keys(reading) else None
        core = model.stand_in(mirror, queue)
        if core.pool.nodes:  # A cloud's nodes are listed only while they run.
            check_size(core, model.draft_of(core, reading.request, now), settings, now)
    reading.notes += options.notes_on(reading.request)
    reading.notes += [TASK_NOTE] * any(c.kind is After.TASK for c in reading.request.conditions)
    return reading


async def admit(poller: Poller, submission: Submission) -> Admitted:
    if submission.script == INTERACTIVE_SCRIPT:
        raise Refusal(Fault.USAGE, "On Slurm, start an interactive job with: srun --pty bash")
    check_texts(submission)
    await poller.for_layout()
    name, own = script_name(submission), passes_through(submission)
    reading = read(poller.mirror, submission.settings, name, sized=not own)
    reading.notes = list(dict.fromkeys([*submission.notes, *reading.notes]))
    keys = options.typed_keys(reading) | (set() if own else {Key.NAME, Key.NODES})
    dependency = await dependency_of(poller, reading.request)
    words = options.sbatch_options(reading.request, keys, dependency, poller.mirror.hosts)
    return Admitted(reading, words)


class Submitter:
    def __init__(self, poller: Poller, outbox: Path, umask: int) -> None:
        self._poller, self._mirror, self._outbox, self._umask = poller, poller.mirror, outbox, umask
        self._sending: dict[str, asyncio.Task[Submitted]] = {}
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)
        shutil.rmtree(outbox, ignore_errors=True)

    async def submit(self, submission: Submission, token: str) -> Submitted:
        """It goes on if the caller leaves, and a repeat of the token joins it."""
        label = label_of(token)
        if not (task := self._sending.get(label)):
            task = self._sending[label] = asyncio.create_task(self._submit(submission, label))
            task.add_done_callback(lambda _: self._sending.pop(label))
        return await asyncio.shield(task)

    async def retry(self, call: Retry) -> Submitted:
        job_id = JobId.parse(call.job)
        job = await self._poller.find(job_id)
        if not (sent := sent_for(self._mirror, job)):
            raise Refusal(
                Fault.WRONG_STATE,
                f"Job {job_id} was not submitted through this qdeck, which so does not know its "
                "options and variables. Submit its script again.",
            )
        bad = [e for e in job.entries if e.state in (State.FAILED, State.CANCELLED)]
        if call.failed_only and not bad:
            raise Refusal(Fault.WRONG_STATE, f"Nothing of job {job.row.id} has failed.")
        tasks = None
        if job.row.tasks and job_id.task is not None:
            tasks = Indexes.of_numbers([job_id.task])
        elif job.row.tasks and call.failed_only:
            tasks = tasks_in(bad)
        again = for_retry(sent.submission, call, tasks, sent.request.throttle)
        return await self.submit(again, call.token)

    async def _submit(self, submission: Submission, label: str) -> Submitted:
        store = self._mirror.store
        if earlier := store.sent(label):
            number, sent = earlier
            return self._answer(number or await self._recover(label, sent, "cut short"), sent)
        reading, words = await admit(self._poller, submission)
        script, more, notes = self._script(reading, submission)
        kept = replace(submission, settings=applied_settings(reading), notes=reading.notes + notes)
        sent = Sent(kept, reading.request)
        async with self._turns:
            store.put_intent(label, sent)  # From here on, a repeat only looks for the job.
            try:
                done = await self._sbatch(label, sent, script, words + more)
            except Refusal, OSError:
                store.drop_sent(label)
                raise
        self._poller.changed()
        if match := re.search(r"^(\d+)(?:;\S+)?$", done.output, re.M):
            number = int(match[1])
            if done.errors.strip():  # A site's own warnings, or what Slurm made of the request.
                kept.notes.append(f"Slurm said: {done.complaint}.")
            self._mirror.expect(_expected(number, self._mirror.user, label, sent))
            store.put_sent(label, number, sent)
        elif done.code < 0 or not done.errors or _UNCERTAIN.search(done.errors):
            number = await self._recover(label, sent, done.complaint)
        else:
            store.drop_sent(label)
            down = "Unable to contact" in done.errors
            fault = Fault.SERVER_TROUBLE if down else Fault.BAD_VALUE
            raise Refusal(fault, f"Slurm did not take the job: {done.complaint}.")
        return self._answer(number, sent)

    def _script(
        self, reading: Reading, submission: Submission
    ) -> tuple[bytes, list[str], list[str]]:
        mirror, request = self._mirror, reading.request
        if passes_through(submission):
            notes = passing.notes_on(request, options.typed_keys(reading))
            return submission.script, passing.stream_options(request, mirror.config.name), notes
        scontrol = shutil.which("scontrol") or "scontrol"
        wrapped = wrap(model.site_of(mirror), mirror.user, request, submission, scontrol)
        return wrapped.script, ["--ignore-pbs", *wrapped.options], wrapped.notes

    async def _sbatch(self, label: str, sent: Sent, script: bytes, words: list[str]) -> Done:
        submission, commands = sent.submission, self._mirror.commands
        known = commands.environment | submission.submitter.variables
        environment = {name: known[name] for name in _INHERITED if name in known}
        umask, arguments = sent.request.umask, []
        if passes_through(submission):
            environment |= submission.variables
            arguments = submission.arguments
            if all(each.key is not Key.UMASK for each in submission.settings):
                umask = self._umask
        else:
            environment["PATH"] = _PLAIN_PATH
        # Slurm names a job after its script's file, unless it is told a name.
        path = self._outbox / label / script_name(submission)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.write_bytes(script)
            words = [shutil.which("sbatch") or "sbatch", "--parsable", *words, str(path)]
            return await commands.run(
                *words,
                *arguments,
                settings={},
                environment=environment,
                folder=submission.submitter.folder,
                umask=umask,
            )
        finally:
            shutil.rmtree(path.parent, ignore_errors=True)

    async def _recover(self, label: str, sent: Sent, complaint: str) -> int:
        """Look among the user's jobs for one whose reply was lost."""
        await self._poller.refresh(time.monotonic())
        for job in self._mirror.jobs.values():
            if job.row.owner == self._mirror.user and label_in(job.entries[0]) == label:
                self._mirror.store.put_sent(label, job.number, sent)
                return job.number
        raise Refusal(
            Fault.SERVER_TROUBLE,
            f"Slurm's reply was lost ({complaint}), and the job has not shown up yet. It was not "
            "sent again, because it may still appear. Look with qdeck jobs before you resubmit.",
        )

    def _answer(self, number: int, sent: Sent) -> Submitted:
        brackets = "[]" * bool(sent.request.array)
        return Submitted(f"{number}{brackets}", self._mirror.config.name, sent.submission.notes)


def _expected(number: int, owner: str, label: str, sent: Sent) -> Entry:
    request, demand = sent.request, sent.request.demand
    return Entry(
        number,
        number,
        request.array,
        State.HELD if request.hold else State.WAITING,
        "PENDING",
        request.name,
        owner,
        request.queue,
        demand.cores,
        demand.nodes,
        demand.memory,
        demand.walltime,
        int(time.time()),
        folder=sent.submission.submitter.folder,
        command=f"/{label}/",
    )
