"""Drives the core: gathers events, schedules, commits, and only then tells anybody."""

import asyncio
import gc
import logging
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import itemgetter

from qdeck_daemon.core import attempts
from qdeck_daemon.core.effects import Effects
from qdeck_daemon.core.site import Site
from qdeck_daemon.server.aside import started_thread
from qdeck_daemon.server.inbox import Inbox
from qdeck_daemon.server.launches import launch_order, standby_order
from qdeck_daemon.server.outbox import Outbox
from qdeck_daemon.server.restoring import restore
from qdeck_daemon.server.store import Store
from qdeck_protocol.agents import Configure, Forget
from qdeck_protocol.cluster import Load
from qdeck_protocol.home import state_folder
from qdeck_protocol.reasons import End
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Submission
from qdeck_protocol.runs import Ending, Run, RunKey, Usage
from qdeck_protocol.wire import Channel, frame

log = logging.getLogger(__name__)
_CLOCK_CHECK_SECONDS = 30  # Start times follow the wall clock, which may be set meanwhile.
_PAUSE_AFTER_TROUBLE = 3
_COLLECTION_SECONDS = 0.1
_NODES_FOR_A_STEP = 1000
_FEWEST_HEARTBEATS = 5  # One in five: three must fit in the time after which a node is silent.


@dataclass(slots=True)
class _Batch:
    """What one commit stores, and who is told once it has."""

    waiting: list[asyncio.Future[None]]
    syncs_later: bool
    effects: Effects = field(default_factory=Effects)
    frames: dict[str, list[bytes]] = field(default_factory=dict)  # By node.
    commit: Future[None] | None = None
    error: Exception | None = None

    @property
    def listeners(self) -> list[asyncio.Future[None]]:
        return [done for done in self.waiting if not done.cancelled()]


class Engine:
    def __init__(self, home: str, site: Site, store: Store) -> None:
        self.home, self.folder = home, state_folder(home)
        self.site = site
        self.store = store
        self.started = time.time()
        self.agents: dict[str, Channel] = {}
        self.agent_pids: dict[str, int] = {}
        self.loads: dict[str, Load] = {}
        self.to_forget: defaultdict[str, list[RunKey]] = defaultdict(list)
        self.observers: list[Callable[[Effects], None]] = []  # Told after each commit.
        self.kept: dict[object, tuple[float, object]] = {}  # Costly figures, and until when.
        self.being_removed = Counter[str]()  # Nodes that may not join meanwhile.
        self.closing = False  # Nothing more is started.
        self.stopped = asyncio.Event()
        self.paused_until = 0.0  # On the loop's clock, after the store failed.
        self.core = restore(self.site, self.store)
        self.inbox = Inbox(self)
        self._loop = asyncio.get_running_loop()
        self._news = asyncio.Event()
        self._waiting: list[asyncio.Future[None]] = []
        self._due: asyncio.Handle | None = None
        self._committer = started_thread()
        self._outbox = Outbox()
        self._in_flight: _Batch | None = None
        self._collected_at = 0.0
        self._heartbeat_every = 1
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def news(self) -> asyncio.Event:
        """Set at the next change that a client could see."""
        return self._news

    def announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    def changed(self) -> None:
        """Flush once the events that have already arrived are in, so they share one commit."""
        self._due = self._due or self._loop.call_soon(self.flush)

    async def commit(self) -> None:
        self.changed()
        self._waiting.append(done := self._loop.create_future())
        await done

    def write_out(self) -> None:
        """Before reading: the store is then as the core. `synced` must come before telling."""
        self.land()
        if self._due:
            self.flush()

    async def synced(self) -> None:
        """Until all that has been committed is on disk."""
        self.land()
        await self._outbox.passed()

    def catch_up(self, job: int | None = None) -> None:
        """Both at once, for all jobs or for one. The whole server waits for the disk."""
        self.write_out()
        if job is None or self._outbox.concerns(job):
            self._outbox.empty()

    def send_launches(self) -> None:
        """As `catch_up`, but other changes may wait for the next commit."""
        self.land()
        if self.core.effects.launches:
            self.flush()
        self._outbox.empty()

    def flush(self, *, aside: bool = False) -> None:
        """With `aside` a thread commits, and agents' reports are read meanwhile."""
        self.land()
        if self._due:
            self._due.cancel()
        # Only where it pays: a sync that fails within the commit can still be undone.
        is_flooded = self.store.is_large and (aside or self.inbox.is_backed_up)
        batch = _Batch(self._waiting, is_flooded or bool(self._outbox))
        self._waiting, self._due = [], None
        try:
            if aside:
                self.store.checkpoint_aside()
            if not self.closing:
                self.core.schedule(time.time())
            batch.effects = effects = self.core.take_effects()
            self.store.fit(len(self.core.jobs))
            fresh = self.store.write(effects, syncs_later=batch.syncs_later)
            launched = {run.key.number for run, _ in effects.launches}
            submissions = {n: fresh.get(n) or self.store.submission(n) for n in launched}
            if aside:
                batch.commit = self._committer.submit(self.store.commit)
                batch.commit.add_done_callback(
                    lambda _: self._loop.call_soon_threadsafe(self._land_if_done)
                )
            else:
                self.store.commit()
            batch.frames = self._frames(effects, submissions)
        except Exception as error:
            batch.error = error
        self._in_flight = batch
        if not batch.commit or batch.error:
            self.land()

    def _land_if_done(self) -> None:
        if (batch := self._in_flight) and batch.commit and batch.commit.done():
            self.land()

    def land(self) -> None:
        """Wait for a commit that is under way. Comes before any change."""
        if not (batch := self._in_flight):
            return
        self._in_flight, error = None, (batch.commit and batch.commit.exception()) or batch.error
        if error:
            self._outbox.empty()
            trouble = self._recover(error)
            for done in batch.listeners:
                done.set_exception(trouble)
        elif batch.syncs_later:
            self._outbox.hold(self.store.sync, partial(self._tell, batch), batch.effects.jobs)
        else:
            self._tell(batch)
        self._set_alarm()
        self.announce()
        for observer in () if error else self.observers:
            observer(batch.effects)
        if (now := time.monotonic()) - self._collected_at > _COLLECTION_SECONDS:
            # Python counts net growth only, so by itself it would let a long pause build up.
            self._loop.call_soon(gc.collect, 1)
            self._collected_at = now

    def _tell(self, batch: _Batch) -> None:
        for node, ready in batch.frames.items():
            if channel := self.agents.get(node):
                channel.send_frames(ready)
        for done in batch.listeners:
            done.set_result(None)

    def reconfigure(self, site: Site) -> None:
        self.catch_up()
        self.site = site
        self.core.reconfigure(site, time.time())
        for node in self.agents:
            self._configure(node)
        self.changed()

    def welcome(self, node: str) -> None:
        """The more nodes there are, the less often each reports."""
        every = min(_FEWEST_HEARTBEATS, 1 + len(self.core.pool.nodes) // _NODES_FOR_A_STEP)
        told = self.agents if every != self._heartbeat_every else [node]
        self._heartbeat_every = every
        for name in told:
            self._configure(name)

    def _configure(self, node: str) -> None:
        site, found = self.site, self.core.pool.nodes[node]
        order = Configure(
            cgroups=site.cgroups,
            prologue=site.prologue,
            epilogue=site.epilogue,
            health_script=site.health_script,
            health_seconds=site.health_interval,
            cores=found.facts.cores,
            gpus=found.gpus,
            heartbeat_every=self._heartbeat_every,
        )
        self.agents[node].send(order)

    def _frames(
        self, effects: Effects, submissions: dict[int, Submission]
    ) -> dict[str, list[bytes]]:
        frames: defaultdict[str, list[bytes]] = defaultdict(list)
        for run, group in groupby(effects.launches, key=itemgetter(0)):
            if not run.ending:
                places = [place for _, place in group]
                for node, order in self._launches(run, places, submissions[run.key.number]):
                    frames[node].append(order)
        for node, other in effects.orders:
            frames[node].append(frame(other))
        for node, keys in self.to_forget.items():
            frames[node].append(frame(Forget(keys)))
        self.to_forget.clear()
        return frames

    def _launches(
        self, run: Run, places: list[int], submission: Submission
    ) -> list[tuple[str, bytes]]:
        """A job whose orders cannot be made fails alone."""
        job, now = self.core.jobs[run.key.number], time.time()
        try:
            first = launch_order(self.site, self.home, job, submission, run)
            orders = [standby_order(first, job, run, place) if place else first for place in places]
            return [(run.shares[p].node, frame(o)) for p, o in zip(places, orders, strict=True)]
        except Exception as error:
            log.warning("Job %s cannot be launched: %r", run.key.job, error)
            note = f"The server could not prepare its launch: {str(error)[:200]}"
            for place in places:
                ending = Ending(End.LAUNCH_FAILED, now, note=note)
                attempts.report_end(self.core, run, run.shares[place].node, ending, Usage(), now)
            self.changed()
            return []

    def _recover(self, error: BaseException) -> Refusal:
        """Go back to what is on disk. The agents reconnect, and report again what was lost."""
        log.error("Nothing of the last changes was kept: %s", error, exc_info=error)
        for channel in self.agents.values():
            channel.close()
        self.agents.clear()
        self.to_forget.clear()
        self.paused_until = self._loop.time() + _PAUSE_AFTER_TROUBLE
        self.store.roll_back()
        self.core = restore(self.site, self.store)
        cause = (
            f"cannot write its store ({error})" if isinstance(error, sqlite3.Error) else "failed"
        )
        return Refusal(
            Fault.SERVER_TROUBLE,
            f"The server {cause}, so nothing was changed. Check the free space and the server's "
            f"log in {self.folder}, then try again.",
        )

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        wait = self.core.next_start_time - time.time()
        if wait != float("inf") and not self.closing:
            self._alarm = self._loop.call_later(min(wait, _CLOCK_CHECK_SECONDS), self.changed)
