"""When to ask Slurm. Only a question starts a refresh, so with nobody looking there is none."""

import asyncio
import logging
import time
from math import inf

from qdeck_daemon.slurm.jobs import Job
from qdeck_daemon.slurm.mirror import SLOW_ROUND_SECONDS, Mirror
from qdeck_protocol.ids import JobId
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.units import clock_words

log = logging.getLogger(__name__)
REST_FACTOR = 10  # Slurm is left alone for this many times as long as a refresh took.
_LONGEST_REST = 300
_REST_AFTER_FAILURE = 30
_PATIENCE_SECONDS = 15  # After that a refresh is late, and what there is gets shown as stale.
_LEAST_REST = 0.25


class Poller:
    def __init__(self, mirror: Mirror, least_seconds: float) -> None:
        self.mirror, self._least_seconds = mirror, least_seconds
        self._rest = least_seconds
        self._began = self._ended = self._changed = -inf  # On the monotonic clock.
        self._missed = self._rests_until = self._connected = -inf
        self._failure = ""
        self._refreshing: asyncio.Task[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._news = asyncio.Event()

    @property
    def news(self) -> asyncio.Event:
        """Also set when a refresh is due: whoever is still watching then asks, and so starts it."""
        if not self._alarm:
            delay = self._least_seconds if self._refreshing else self._due - time.monotonic()
            self._alarm = asyncio.get_running_loop().call_later(max(delay, 0.05), self.announce)
        return self._news

    def announce(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._news.set()
        self._alarm, self._news = None, asyncio.Event()

    def changed(self) -> None:
        """The user has done something, and will want to see it."""
        self._changed = time.monotonic()
        self.announce()

    def connected(self) -> None:
        self._connected = time.monotonic()

    @property
    def trouble(self) -> str:
        late = self._refreshing and time.monotonic() - self._began >= _PATIENCE_SECONDS
        if not (cause := self._failure or ("Slurm is slow to answer." if late else "")):
            return ""
        then = clock_words(self.mirror.seen_at, time.time())
        return f"{cause} What is shown is how things stood at {then}."

    @property
    def _due(self) -> float:
        hurried = self._changed >= self._began and not self._failure
        return self._ended + (max(_LEAST_REST, self._rest / 5) if hurried else self._rest)

    async def first(self) -> None:
        """There is nothing to show, even as stale, until Slurm has answered once."""
        await self._start()
        if self._failure:
            raise Refusal(Fault.SERVER_TROUBLE, self._failure)

    async def for_watcher(self) -> None:
        """Keys must not wait for Slurm, unless what there is dates from an earlier look."""
        if time.monotonic() - self._ended > 3 * self._rest and not self.trouble:
            await self.refresh()
        elif time.monotonic() >= self._due:
            self._start()

    async def for_command(self) -> None:
        """A command sees what the commands before it did."""
        if self._changed >= self._began and not self._failure:
            await self.refresh(self._changed)
        else:
            await self.recent()

    async def recent(self) -> None:
        if self._refreshing or time.monotonic() - self._ended >= self._rest:
            await self.refresh()

    async def for_layout(self) -> None:
        if time.monotonic() - self._ended > SLOW_ROUND_SECONDS:
            await self.refresh()

    async def refresh(self, begun_after: float = -inf) -> None:
        """Wait for one, but not for long if Slurm is slow."""
        while self._refreshing or begun_after == -inf or self._began < begun_after:
            running = self._start()
            in_time = self._began >= begun_after
            left = self._began + _PATIENCE_SECONDS - time.monotonic()
            done, _ = await asyncio.wait([running], timeout=max(left, 0))
            if in_time or not done:
                return

    async def find(self, job_id: JobId) -> Job:
        """A job that is not known may have been submitted with sbatch since the last refresh.

        After a look in vain there is a rest, so that a list of old ids costs one refresh in all.
        """
        jobs, asked = self.mirror.jobs, time.monotonic()
        if job_id.number not in jobs and not self.trouble and not self._rests(job_id, asked):
            await asyncio.sleep(self._ended + self._rest / 5 - asked)
            await self.refresh(asked)
            if job_id.number not in jobs:
                self._missed, self._rests_until = asked, time.monotonic() + self._rest
        if not (job := self.mirror.jobs.get(job_id.number)):
            if self.trouble:
                raise Refusal(Fault.SERVER_TROUBLE, f"Job {job_id} was not seen. {self.trouble}")
            text = f"Slurm has no job {job_id}. List them with: qdeck jobs"
            raise Refusal(Fault.UNKNOWN_JOB, text)
        if not job.entry_of(job_id.task):
            raise Refusal(Fault.UNKNOWN_JOB, f"Job {job.number} has no task {job_id.task}.")
        return job

    def _rests(self, job_id: JobId, now: float) -> bool:
        """Unless a later command names a job that may be newer than that look."""
        return now <= self._rests_until and (
            self._missed > self._connected or job_id.number < max(self.mirror.jobs, default=0)
        )

    def _start(self) -> asyncio.Task[None]:
        if not self._refreshing:
            self._began = time.monotonic()
            self._refreshing = asyncio.create_task(self._refresh())
        return self._refreshing

    async def _refresh(self) -> None:
        try:
            await self.mirror.refresh()
            self._failure = ""
        except Refusal as refusal:
            self._failure = refusal.text
        except Exception:
            log.exception("Slurm's answer could not be read")
            self._failure = "Slurm's answer could not be read; server.log has the details."
        self._ended, self._refreshing = time.monotonic(), None
        took = self._ended - self._began
        # How long a dead controller takes to fail says nothing of its load.
        rest = min(2 * took, _REST_AFTER_FAILURE) if self._failure else REST_FACTOR * took
        self._rest = max(self._least_seconds, min(rest, _LONGEST_REST))
        self.announce()
