"""Answering watches again, within a share of the server's time however many there are."""

import asyncio
import time
from typing import Any, NamedTuple

from qdeck_daemon.server.backend import Answering
from qdeck_protocol.calls import GetOverview, ListJobs, ListNodes, ListQueues, Query
from qdeck_protocol.codec import encode

_REST_OF_ONE = 20  # A watch rests this many times as long as it worked,
_REST_OF_ALL = 4  # and all the others this many times.
# A query that had to wait is charged for what others did meanwhile, so costs are capped.
_MOST_COST_SECONDS = 0.5
_SHORTEST_SLEEP_SECONDS = 0.002
_BUSY_WEIGHT = 0.9  # Below 1, so that they never starve.


class Look(NamedTuple):
    answer: Any
    news: asyncio.Event  # Set once the answer may be out of date.
    good_until: float  # Too costly to work out again before then.


class Rounds:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._free_at = 0.0
        self._common: dict[bytes, Look] = {}

    async def first(self, desk: Answering, query: Query[Any]) -> Look:
        """Somebody is waiting for this one, so it is answered at once."""
        began, news = time.process_time(), desk.news
        answer = await desk.call(query)
        cost, now = min(time.process_time() - began, _MOST_COST_SECONDS), time.monotonic()
        self._free_at = max(self._free_at, _spare_time() + _REST_OF_ALL * cost)
        return Look(answer, news, now + _REST_OF_ONE * cost)

    async def again(self, desk: Answering, query: Query[Any]) -> Look:
        key = encode(query) if _is_same_for_all(query) else b""
        async with self._turn:
            now = time.monotonic()
            if (known := self._common.get(key)) and now < known.good_until:
                return known
            while (rest := self._free_at - _spare_time()) > _SHORTEST_SLEEP_SECONDS:
                await asyncio.sleep(rest)
        # Outside the turn, since an answer may have to wait for its own user's allowance.
        look = await self.first(desk, query)
        if key:
            fresh = {k: each for k, each in self._common.items() if now < each.good_until}
            self._common = fresh | {key: look}
        return look


def _spare_time() -> float:
    """A clock that slows down as the server gets busy, so that watches give way."""
    return time.monotonic() - _BUSY_WEIGHT * time.thread_time()


def _is_same_for_all(query: Query[Any]) -> bool:
    if isinstance(query, ListJobs):
        return not query.array  # A task's parameter is for its owner only.
    return isinstance(query, GetOverview | ListNodes | ListQueues)
