"""Agents' arrivals and reports of endings, which wait here until the engine takes a batch.

Meanwhile the core is as it is on disk, so a user's question needs no pass and no commit.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

_BATCH = 32  # A user may have to wait for one.
_GROWTH = 64  # One more for so many that wait, since larger batches get through more.
_MOST_WAITING = 4000
_REST = 2  # Times as long as the last batch took, unless the next is already full.
_TURNS_OF_A_REQUEST = 8  # Of the event loop, from its arrival to its answer.
_SLOW_BATCH = 0.003
_SHORTEST_REST, _LONGEST_REST = 0.001, 0.03


class Flushing(Protocol):
    def land(self) -> None: ...
    def flush(self, *, aside: bool) -> None: ...


class Inbox:
    def __init__(self, engine: Flushing) -> None:
        self._engine, self._loop = engine, asyncio.get_running_loop()
        self._reports: deque[Callable[[], None]] = deque()
        self._places = asyncio.Semaphore(_MOST_WAITING)
        self._due: asyncio.Handle | None = None
        self._ended = self._took = 0.0

    @property
    def is_backed_up(self) -> bool:
        return len(self._reports) >= _BATCH

    @property
    def is_full(self) -> bool:
        return self._places.locked()

    async def put(self, take: Callable[[], None], is_busy: bool) -> None:
        """On a busy cluster it waits out a rest, which lets more share one commit."""
        await self._places.acquire()
        self._reports.append(take)
        if not self._due or len(self._reports) == _BATCH:
            self._plan(is_busy)

    async def call[Result](self, take: Callable[[], Result], is_busy: bool) -> Result:
        """As `put`, and waits for what it returns or raises."""
        done: asyncio.Future[Result] = self._loop.create_future()

        def take_and_tell() -> None:
            try:
                if not done.cancelled():
                    done.set_result(take())
            except Exception as error:
                done.set_exception(error)

        await self.put(take_and_tell, is_busy)
        return await done

    def close(self) -> None:
        """The agents keep what was not taken, and repeat it to the next server."""
        if self._due:
            self._due.cancel()

    def _plan(self, is_busy: bool) -> None:
        if self._due:
            self._due.cancel()
        times = _REST * (is_busy and len(self._reports) < _BATCH)
        rest = self._ended + min(times * self._took, _LONGEST_REST) - time.monotonic()
        turns = _TURNS_OF_A_REQUEST * (self._took > _SLOW_BATCH)
        if rest > _SHORTEST_REST:
            self._due = self._loop.call_later(rest, self._give_way, turns)
        else:
            self._due = self._loop.call_soon(self._give_way, turns)

    def _give_way(self, turns: int) -> None:
        """Otherwise a request would meet a batch at each of its steps."""
        if turns:
            self._due = self._loop.call_soon(self._give_way, turns - 1)
        else:
            self._take_batch()

    def _take_batch(self) -> None:
        self._due, waiting = None, len(self._reports)
        try:
            self._engine.land()
            began = time.monotonic()
            for _ in range(min(waiting, _BATCH + waiting // _GROWTH)):
                self._places.release()
                self._reports.popleft()()
            self._engine.flush(aside=self._took > _SLOW_BATCH)
            self._ended = time.monotonic()
            self._took = self._ended - began
        finally:
            if self._reports:
                self._plan(is_busy=True)
