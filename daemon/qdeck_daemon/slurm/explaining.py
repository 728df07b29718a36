"""The answer to "why?", and to "what if I submitted this?"."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress

from msgspec.structs import replace

from qdeck_daemon.explain.ending import explain_ending
from qdeck_daemon.explain.phrases import progress_words
from qdeck_daemon.slurm import acting, details, fields, options, submitting, waiting
from qdeck_daemon.slurm.entries import Entry
from qdeck_daemon.slurm.extras import PATIENCE_SECONDS, Extras
from qdeck_daemon.slurm.jobs import Job, brief_wait, progress_of
from qdeck_daemon.slurm.poller import Poller
from qdeck_daemon.slurm.reasons import meaning_of
from qdeck_daemon.slurm.remedies import remedies_for, trial
from qdeck_daemon.tails import last_lines, read_tail
from qdeck_protocol.calls import Check, GetJob, Preview
from qdeck_protocol.explaining import as_comment
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobDetail, State
from qdeck_protocol.reasons import End, Explanation, Fit, NodeVerdict, Reason, Remedy, Wait
from qdeck_protocol.request import Key
from qdeck_protocol.runs import Usage
from qdeck_protocol.text import count, listed, printable
from qdeck_protocol.units import clock_words


class Explainer:
    """For one connection. A watcher gets at once what is known, and the rest as news."""

    def __init__(self, poller: Poller, extras: Extras) -> None:
        self._poller, self._mirror, self._extras = poller, poller.mirror, extras
        self.patient = True

    async def detail(self, query: GetJob) -> JobDetail:
        job_id = JobId.parse(query.job)
        job, task, now = await self._poller.find(job_id), job_id.task, time.time()
        detail, entry = await self._detail(job, task, query.brief), details.entry_for(job, task)
        if query.tasks and detail.row.tasks:
            detail.running_tasks = details.running_tasks(job)
        said = self._said(entry, detail, "", now)
        detail.comment = as_comment(said)
        return detail

    async def why(self, text: str, with_nodes: bool) -> Explanation:
        job_id, mirror = JobId.parse(text), self._mirror
        job, task = await self._poller.find(job_id), job_id.task
        detail, entry = await self._detail(job, task, False), details.entry_for(job, task)
        own, code, limits = entry.owner == mirror.user, meaning_of(entry.reason).code, ""
        if own and entry.waits and code == Wait.LIMIT:
            limits = await self._extra(("limits", entry.number, entry.reason), self._limits) or ""
        said = self._said(entry, detail, limits, now := time.time())
        if entry.waits and not detail.ending:
            request = detail.reading.request
            # Where no memory was asked for, Slurm books the site's default.
            booked = replace(request.demand, memory=request.demand.memory or entry.memory)
            waiting.add_room(mirror, replace(request, demand=booked), said, now, entry.reservation)
            if own and entry.state is State.HELD and entry.reason != "JobHeldAdmin":
                word = job_id.shell_word
                said.remedies = [Remedy("To release it.", f"qrls {word}", release=word)]
            elif own and code in waiting.FOR_ROOM and detail.submission:
                settings = detail.submission.settings
                key = "remedies", entry.number, entry.reason, entry.partition, request.demand
                found = await self._extra(
                    key, lambda: remedies_for(mirror, entry, request, settings)
                )
                said.remedies = found or []
        if not submitting.sent_for(mirror, job):  # It cannot be retried.
            said.remedies = [r for r in said.remedies if "qdeck retry" not in (r.command or "")]
        return said if with_nodes else replace(said, nodes=[])

    async def check(self, query: Check) -> Preview:
        if query.altering:
            settings = query.submission.settings
            _, reading, _ = await acting.read_alteration(self._poller, query.altering, settings)
            keys = options.typed_keys(reading) | {Key.NODES}
            words = options.sbatch_options(reading.request, keys, "", self._poller.mirror.hosts)
        else:
            reading, words = await submitting.admit(self._poller, query.submission)
        said, request, now = Explanation("", "Slurm would take it."), reading.request, time.time()
        if submitting.passes_through(query.submission):
            said.summary = "Its #SBATCH lines are read by Slurm when it is submitted."
        elif self._poller.trouble:
            said.summary = self._poller.trouble
        else:
            waiting.add_room(self._mirror, request, said, now)
            if query.brief and said.reasons:  # Else only Slurm knows if its limits allow it.
                return Preview(reading, said)
            start = await self._extra(("trial", *words), lambda: trial(self._mirror, words), True)
            if request.hold or request.conditions:
                said.outlook = f"It would wait {'on hold' if request.hold else 'for other jobs'}."
            else:
                waiting.add_outlook(said, start or 0, now)
        return Preview(reading, said)

    async def _detail(self, job: Job, task: int | None, brief: bool) -> JobDetail:
        detail = details.job_detail(self._mirror, job, task, time.time())
        if brief:
            return detail
        details.add_surroundings(self._mirror, job, task, detail)
        entry, submission, ending = details.entry_for(job, task), detail.submission, detail.ending
        if submission and not submission.script and job.number in self._mirror.live:
            script = await self._extra(("script", job.number), lambda: self._script(entry))
            detail.submission = replace(submission, script=script or b"")
        if submission and ending and detail.runs and ending.cause is not End.SUCCESS:
            lines = await self._extra(("tail", detail.error), lambda: _last_lines(detail.error))
            detail.ending = detail.runs[-1].ending = replace(ending, error_lines=lines or ())
        return detail

    def _said(self, entry: Entry, detail: JobDetail, limits: str, now: float) -> Explanation:
        row = detail.row
        if detail.ending:
            # Without accounting nothing was measured, which is not the same as nothing used.
            runs = [r if r.usage.cpu_seconds else replace(r, usage=Usage()) for r in detail.runs]
            said = explain_ending(replace(detail, runs=runs), now)
            if detail.ending.cause is End.NOT_KNOWN:
                said.outlook = "Whether it ran, and when it ended, was not seen."
            return said
        subject = f"{'Array' if row.tasks else 'Job'} {row.id} ({row.name})"
        remarks = [f"Tasks: {progress_words(row.tasks)}."] if row.tasks else []
        if not entry.waits:
            said = _running(subject, entry, detail, now)
        else:
            reason = waiting.slurm_reason(self._mirror, entry, limits, now)
            summary = f"{subject} is waiting: {brief_wait(entry)[1]}."
            if row.tasks and row.tasks.running:
                summary = f"{subject} has {row.reason}; the rest wait: {brief_wait(entry)[1]}."
            elif entry.state is State.HELD:
                summary = f"{subject} is held."
            said = Explanation(row.id, summary, [reason])
            if entry.state is State.WAITING:
                waiting.add_outlook(said, entry.start, now)
            if entry.reason not in ("", reason.code):
                remarks.append(f"Slurm's own word for this: {printable(entry.reason)}.")
        said.remarks += remarks
        return said

    async def _extra[Extra](
        self, key: object, fetch: Callable[[], Awaitable[Extra]], needed: bool = False
    ) -> Extra | None:
        answer: Extra | None = await self._extras.get(key, fetch, self.patient, needed)
        return answer

    async def _limits(self) -> str:
        words = "--oneliner", "show", "assoc_mgr", "flags=assoc,qos", f"users={self._mirror.user}"
        return await self._mirror.commands.read("scontrol", *words)

    async def _script(self, entry: Entry) -> bytes:
        words = "write", "batch_script", str(entry.own_id), "-"
        return os.fsencode(await self._mirror.commands.read("scontrol", *words))


def _running(subject: str, entry: Entry, detail: JobDetail, now: float) -> Explanation:
    row, (code, words), hosts = detail.row, progress_of(entry), fields.hosts(entry.hosts)
    if row.tasks:
        return Explanation(
            row.id, f"{subject} is running.", [Reason(code, f"It has {row.reason}.")]
        )
    text = f"It started at {clock_words(entry.start, now)} with {count(entry.cores, 'core')}."
    end = f"Its walltime ends at {clock_words(entry.end, now)}."
    return Explanation(
        row.id,
        f"{subject} is running on {listed(hosts)}" + f" ({words})" * bool(words) + ".",
        [Reason(code, text, since=entry.start)],
        outlook=end if entry.walltime and entry.end else "It has no walltime.",
        remarks=[f"Its output is in {printable(detail.output)}"],
        nodes=[NodeVerdict(name, Fit.RUNS_HERE, "runs here") for name in hosts],
    )


async def _last_lines(path: str) -> tuple[str, ...]:
    """Read in a thread that can be left behind, because the file system may hang."""
    result: Future[bytes] = Future()

    def read() -> None:
        tail = b""
        with suppress(OSError):
            tail = read_tail(path) or b""
        result.set_result(tail)

    result.set_running_or_notify_cancel()
    threading.Thread(target=read, daemon=True).start()
    tail = await asyncio.wait_for(asyncio.wrap_future(result), PATIENCE_SECONDS)
    return last_lines(tail)
