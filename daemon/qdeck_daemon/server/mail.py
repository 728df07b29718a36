"""Mail about jobs that asked for it, handed to the system's sendmail after the commit."""

import asyncio
import logging
import os
import re
import shutil
import time
from collections import OrderedDict, deque
from contextlib import suppress
from email.message import EmailMessage
from typing import NamedTuple

from qdeck_daemon.core.control import Actor
from qdeck_daemon.core.effects import Effects
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.server import details, lookup
from qdeck_daemon.server.engine import Engine
from qdeck_protocol.ids import JobId
from qdeck_protocol.reasons import End
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Key
from qdeck_protocol.text import printable
from qdeck_protocol.units import HOUR

log = logging.getLogger(__name__)
MOST_EACH_HOUR = 500  # For one user.
MOST_RECIPIENTS = 10
_SEND_SECONDS = 60
_ADDRESS = re.compile(r"\w[\w.+%=-]{0,63}(@[A-Za-z0-9][A-Za-z0-9.-]{0,252})?", re.ASCII)
_OWN_DOING = (End.SUCCESS, End.EXIT_CODE, End.NOT_FOUND, End.NOT_EXECUTABLE)


class _Letter(NamedTuple):
    number: int
    begun: bool
    last: bool  # The last one that this hour allows.


class Post:
    """Letters wait in memory: a crash may lose one, but none is sent twice or too early."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waiting: OrderedDict[str, deque[_Letter]] = OrderedDict()  # Users take turns.
        self._sent: dict[str, deque[float]] = {}
        self._news = asyncio.Event()

    def notice(self, effects: Effects) -> None:
        first_starts = {
            (run.key.number, run.started) for run, _ in effects.launches if run.key in effects.runs
        }
        for job in effects.jobs.values():
            when = job.request.mail_when
            if "b" in when and (job.number, job.started) in first_starts:
                self._queue(job, begun=True)
            if job.ending and ("e" in when or self._tells_of_abort(job)):
                self._queue(job, begun=False)

    def _tells_of_abort(self, job: Job) -> bool:
        """Although it is the default, only a job that mentions mail gets any."""
        ending = job.ending
        if "a" not in job.request.mail_when or not ending or ending.cause in _OWN_DOING:
            return False
        if ending.by == job.owner:
            return False
        if job.request.mail_to or job.request.mail_when != "a":
            return True
        settings = self._engine.store.submission(job.number).settings
        return any(setting.key is Key.MAIL_WHEN for setting in settings)

    def _queue(self, job: Job, *, begun: bool) -> None:
        sent, now = self._sent.setdefault(job.owner, deque()), time.monotonic()
        while sent and sent[0] < now - HOUR:
            sent.popleft()
        if max(len(sent), len(self._waiting.get(job.owner, ()))) < MOST_EACH_HOUR:
            sent.append(now)
            letter = _Letter(job.number, begun, len(sent) == MOST_EACH_HOUR)
            self._waiting.setdefault(job.owner, deque()).append(letter)
            self._news.set()

    async def deliver(self) -> None:
        while True:
            await self._news.wait()
            owner, letters = self._waiting.popitem(last=False)
            letter = letters.popleft()
            if letters:
                self._waiting[owner] = letters
            if not self._waiting:
                self._news.clear()
            try:
                trouble = await self._send(letter)
            except (OSError, Refusal) as error:
                trouble = str(error)
            if trouble:
                self._complain(letter.number, trouble)

    def _complain(self, number: int, trouble: str) -> None:
        """On the job's timeline, where its owner looks."""
        log.warning("No mail was sent about job %d: %s", number, printable(trouble))
        if job := lookup.find_job(self._engine, number):
            self._engine.core.record(job, "mail", f"No mail was sent: {trouble}", time.time())
            self._engine.changed()

    async def _send(self, letter: _Letter) -> str:
        engine = self._engine
        engine.catch_up()
        job = lookup.find(engine, JobId(letter.number)).job
        named = filter(None, map(str.strip, job.request.mail_to.split(",")))
        recipients = list(named) or [job.owner]
        if len(recipients) > MOST_RECIPIENTS:
            return f"it names more than {MOST_RECIPIENTS} addresses."
        if odd := [each for each in recipients if not _ADDRESS.fullmatch(each)]:
            return f"'{odd[0][:80]}' is not a plain mail address."
        if not (program := find_sendmail(engine.site.sendmail)):
            return "the head node has no sendmail program."
        message = bytes(self._written(job, letter, recipients))
        process = await asyncio.create_subprocess_exec(
            *(program, "-oi", "--", *recipients),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
        )
        try:
            await asyncio.wait_for(process.communicate(message), _SEND_SECONDS)
        except TimeoutError:
            return f"{program} did not finish in {_SEND_SECONDS} seconds."
        finally:
            with suppress(OSError):
                process.kill()
        return f"{program} ended with status {process.returncode}." if process.returncode else ""

    def _written(self, job: Job, letter: _Letter, recipients: list[str]) -> EmailMessage:
        site, subject = self._engine.site, lookup.Subject(job, None)
        what = "has begun" if letter.begun else f"has ended: {job.state}"
        title = f"Job {job.label}.{site.name} ({job.request.name[:80]}) {what}"
        lines = [f"{title}."]
        if not letter.begun:
            said = details.why(self._engine, Actor(job.owner, False), subject, False)
            lines += ["", said.summary, *(reason.text for reason in said.reasons)]
        lines += ["", f"Owner: {job.owner}", f"Queue: {job.request.queue}"]
        lines += [f"More:  qdeck why {job.number}"]
        if letter.last:
            lines += ["", f"That makes {MOST_EACH_HOUR} mails in an hour; any more are left out."]
        message = EmailMessage()
        # The header's parser would decode an encoded word, line breaks and all.
        message["Subject"] = printable(title).replace("=?", "= ?")
        message["To"], message["Auto-Submitted"] = ", ".join(recipients), "auto-generated"
        message.set_content("\n".join(map(printable, lines)))
        return message


def find_sendmail(chosen: str) -> str | None:
    folders = [*os.get_exec_path(), "/usr/sbin", "/usr/lib"]
    return shutil.which(chosen or "sendmail", path=os.pathsep.join(folders))
