"""Replies and launches, which wait here in order while a thread syncs their commit to disk."""

import asyncio
import logging
import os
from collections import deque
from collections.abc import Callable, Container
from concurrent.futures import Future
from typing import NamedTuple

from qdeck_daemon.server.aside import started_thread

log = logging.getLogger(__name__)


class _Held(NamedTuple):
    synced: Future[None]
    tell: Callable[[], None]
    jobs: Container[int]


class Outbox:
    def __init__(self) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), started_thread()
        self._held: deque[_Held] = deque()

    def __bool__(self) -> bool:
        return bool(self._held)

    def concerns(self, job: int) -> bool:
        return any(job in held.jobs for held in self._held)

    def hold(
        self, sync: Callable[[], None], tell: Callable[[], None], jobs: Container[int]
    ) -> None:
        """A sync that has yet to begin covers this commit too, so no more than two are ever due."""
        synced = self._held[-1].synced if self._held else None
        if not synced or synced.running() or synced.done():
            synced = self._thread.submit(sync)
            synced.add_done_callback(lambda _: self._loop.call_soon_threadsafe(self._send_synced))
        self._held.append(_Held(synced, tell, jobs))

    async def passed(self) -> None:
        """Until what is held now has been sent."""
        if self._held:
            sent = asyncio.Event()
            self._held.append(_Held(self._held[-1].synced, sent.set, ()))
            await sent.wait()

    def empty(self) -> None:
        """Waits for the disk."""
        while self._held:
            self._send_first()

    def _send_synced(self) -> None:
        while self._held and self._held[0].synced.done():
            self._send_first()

    def _send_first(self) -> None:
        synced, tell, _ = self._held.popleft()
        if error := synced.exception():
            # The commit can be neither trusted nor undone. Closing the store would build on it.
            log.critical(
                "Stopping, because the store's disk failed (%s). Mend it, then run: qdeck up", error
            )
            os._exit(1)
        tell()
