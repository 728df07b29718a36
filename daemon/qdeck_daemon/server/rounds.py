"""Answering watches again, within a share of the server's time however many there are."""

import asyncio
import time
from typing import Any, NamedTuple

from qdeck_daemon.server.backend import Answering
from qdeck_daemon.server.metering import with_cost
from qdeck_protocol.calls import GetOverview, ListJobs, ListNodes, ListQueues, Query
from qdeck_protocol.codec import encode

_REST_OF_ONE = 20  # A watch rests this many times as long as it worked,
_REST_OF_ALL = 4  # and all the others this many times.
_MOST_COST_SECONDS = 0.5
_SHORTEST_SLEEP, _LONGEST_WAIT_SECONDS = 0.002, 2
_BUSY_WEIGHT = 0.9


class Look(NamedTuple):
    answer: Any
    news: asyncio.Event  # Set once the answer may be out of date.
    good_until: float  # Too costly to work out again before then.


class Rounds:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._free_at = 0.0
        self._common: dict[bytes, Look] = {}
        self._under_way: dict[bytes, asyncio.Future[None]] = {}

    async def first(self, desk: Answering, query: Query[Any]) -> Look:
        """Somebody is waiting for this one, so it is answered at once."""
        news = desk.news
        answer, cost = await with_cost(desk.call(query))
        cost = min(cost, _MOST_COST_SECONDS)
        self._free_at = max(self._free_at, _spare_time() + _REST_OF_ALL * cost)
        return Look(answer, news, time.monotonic() + _REST_OF_ONE * cost)

    async def again(self, desk: Answering, query: Query[Any]) -> Look:
        key = encode(query) if _is_same_for_all(query) else b""
        async with self._turn:
            if (known := self._common.get(key)) and time.monotonic() < known.good_until:
                return known
            if not (under_way := self._under_way.get(key)):
                await self._rest()
        # Outside the turn, since an answer may have to wait for its own user's allowance.
        if under_way:
            await asyncio.wait([under_way], timeout=_LONGEST_WAIT_SECONDS)
            if (look := self._common.get(key)) and look is not known:
                return look
        return await (self._for_all(key, desk, query) if key else self.first(desk, query))

    async def _rest(self) -> None:
        free_at, latest = self._free_at, time.monotonic() + _LONGEST_WAIT_SECONDS
        while (rest := min(free_at - _spare_time(), latest - time.monotonic())) > _SHORTEST_SLEEP:
            await asyncio.sleep(rest)

    async def _for_all(self, key: bytes, desk: Answering, query: Query[Any]) -> Look:
        done = self._under_way[key] = asyncio.get_running_loop().create_future()
        try:
            look, now = await self.first(desk, query), time.monotonic()
            fresh = {k: each for k, each in self._common.items() if now < each.good_until}
            self._common = fresh | {key: look}
            return look
        finally:
            self._under_way.pop(key, None)
            done.set_result(None)


def _spare_time() -> float:
    """A clock that slows down as the server gets busy, so that watches give way."""
    return time.monotonic() - _BUSY_WEIGHT * time.thread_time()


def _is_same_for_all(query: Query[Any]) -> bool:
    if isinstance(query, ListJobs):
        return not query.array  # A task's parameter is for its owner only.
    return isinstance(query, GetOverview | ListNodes | ListQueues)
