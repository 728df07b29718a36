"""The server's side of one user's connection: calls, and watches that push changes."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from copy import deepcopy
from functools import cache
from typing import Any

from qdeck_daemon.server.backend import Answering
from qdeck_daemon.server.rounds import Rounds
from qdeck_protocol.calls import Call, Query
from qdeck_protocol.codec import typed
from qdeck_protocol.jobs import JobDetail
from qdeck_protocol.pages import Page, change_between
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.wire import Ask, Channel, Disconnected, Reply

log = logging.getLogger(__name__)
MOST_WATCHES = 64
MOST_CALLS_AT_ONCE = 512
_WATCH_PAUSE_SECONDS = 0.25
_LEAST_PAUSE_SECONDS = 0.02


@cache
def _kinds() -> dict[str, type]:
    """Found at the first call, when every module that defines some has been imported."""
    kinds = [*Call.__subclasses__(), *Query.__subclasses__()]
    return {kind.__name__: kind for kind in kinds if kind is not Query}


def refusal_of(error: Exception) -> tuple[Fault, str]:
    if isinstance(error, Refusal):
        return error.fault, error.text
    log.error("A request could not be answered", exc_info=error)
    return Fault.SERVER_TROUBLE, "The server failed to answer this. Its log has the details."


class UserLink:
    def __init__(self, desk: Answering, channel: Channel, rounds: Rounds) -> None:
        self.desk, self.channel, self.rounds = desk, channel, rounds
        self._watches: dict[int, asyncio.Task[None]] = {}
        self._calls: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        try:
            while True:
                # A client that does not read its answers gets no more of them.
                await self.channel.drain()
                if len(self._calls) >= MOST_CALLS_AT_ONCE:
                    await asyncio.wait(self._calls, return_when=asyncio.FIRST_COMPLETED)
                ask: Ask = await self.channel.receive(Ask)
                try:
                    await self._take(ask)
                except Exception as error:
                    self.channel.send(Reply(ask.id, refusal=refusal_of(error)))
        finally:
            for watch in self._watches.values():
                watch.cancel()

    async def _take(self, ask: Ask) -> None:
        if ask.mode != "call" and (earlier := self._watches.pop(ask.id, None)):
            earlier.cancel()
        if ask.mode == "unwatch":
            return
        name = ask.call.get("type") if isinstance(ask.call, dict) else None
        if not isinstance(name, str) or name not in _kinds():
            raise Refusal(
                Fault.BAD_MESSAGE,
                "The server does not know this kind of request. After an upgrade: qdeck restart",
            )
        call = typed(ask.call, _kinds()[name])
        if ask.mode == "watch":
            if not isinstance(call, Query) or len(self._watches) >= MOST_WATCHES:
                text = f"Only queries can be watched, and at most {MOST_WATCHES} at once."
                raise Refusal(Fault.BAD_MESSAGE, text)
            self._watches[ask.id] = self._start(ask.id, self._watch(ask.id, call))
        elif isinstance(call, Query):
            await asyncio.sleep(0)  # After the changes sent before it, and in turn with others.
            self.channel.send(Reply(ask.id, await self.desk.call(call)))
        else:
            self._calls.add(task := self._start(ask.id, self._change(ask.id, call)))
            task.add_done_callback(self._calls.discard)

    def _start(self, ask_id: int, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def report(task: asyncio.Task[None]) -> None:
            error = None if task.cancelled() else task.exception()
            if isinstance(error, Exception):
                self.channel.send(Reply(ask_id, refusal=refusal_of(error)))

        task = asyncio.create_task(work)
        task.add_done_callback(report)
        return task

    async def _change(self, ask_id: int, call: Call[Any]) -> None:
        reply = Reply(ask_id, await self.desk.call(call))
        (self.channel.send_soon if len(self._calls) > 1 else self.channel.send)(reply)

    async def _watch(self, ask_id: int, query: Query[Any]) -> None:
        """Holds only the last answer, so a stalled client costs nothing that grows."""
        sent, look = None, await self.rounds.first(self.desk, query)
        with suppress(Disconnected):
            while True:
                answer, pause = look.answer, _LEAST_PAUSE_SECONDS
                if answer != sent:
                    # The first change is seen at once; only a stream of them is slowed.
                    pause = pause if sent is None else _WATCH_PAUSE_SECONDS
                    change = change_between(sent, answer) if isinstance(sent, Page) else answer
                    self.channel.send(Reply(ask_id, change))
                    sent = _snapshot(answer)
                await asyncio.sleep(max(pause, look.good_until - time.monotonic()))
                await self.channel.drain()
                await look.news.wait()
                look = await self.rounds.again(self.desk, query)


def _snapshot(answer: Any) -> Any:
    """A job's detail shares its runs with the core, where they go on changing."""
    return deepcopy(answer) if isinstance(answer, JobDetail) else answer
