"""What takes a call to Slurm of its own: fetched one thing at a time, and kept for a minute."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from qdeck_daemon.slurm.poller import Poller

PATIENCE_SECONDS = 5
_KEPT_SECONDS = 60


class Extras:
    def __init__(self, poller: Poller) -> None:
        self._poller = poller
        self._kept: dict[object, tuple[float, asyncio.Future[Any]]] = {}
        self._fetching: asyncio.Future[Any] | None = None

    async def get(
        self, key: object, fetch: Callable[[], Awaitable[Any]], patient: bool, needed: bool
    ) -> Any:
        """None if it is not there in time. Only the failure of what is `needed` is raised."""
        now = time.monotonic()
        self._kept = {k: kept for k, kept in self._kept.items() if now - kept[0] < _KEPT_SECONDS}
        if key not in self._kept:
            busy = self._fetching and not self._fetching.done()
            if self._poller.trouble or (busy and not (patient or needed)):
                return None
            self._fetching = asyncio.ensure_future(fetch())
            self._fetching.add_done_callback(self._arrived)
            self._kept[key] = now, self._fetching
        future = self._kept[key][1]
        if patient or needed:
            await asyncio.wait([future], timeout=PATIENCE_SECONDS)
        return future.result() if future.done() and (needed or not future.exception()) else None

    def _arrived(self, future: asyncio.Future[Any]) -> None:
        if not future.cancelled():
            future.exception()
            self._poller.announce()
