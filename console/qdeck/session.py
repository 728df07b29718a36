"""An `AsyncCluster` in a thread of its own, for the blocking callers of one process."""

import asyncio
import atexit
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from threading import RLock, Thread
from typing import Any

from qdeck.asynchronous import AsyncCluster
from qdeck.errors import CLOSED
from qdeck_console.threads import BackgroundLoop
from qdeck_protocol.wire import Disconnected


class Session:
    def __init__(self, home: str) -> None:
        self._cluster, self._background = AsyncCluster(home), BackgroundLoop()
        # No call may be handed to a loop that is about to stop. A signal handler may re-enter.
        self._lock = RLock()
        self._calls = 0  # Under way.
        try:
            self._background.run(self._cluster.__aenter__())
        except BaseException:
            self._background.close()
            raise
        atexit.register(self._at_exit)

    def run[Result](self, work: Callable[[AsyncCluster], Coroutine[Any, Any, Result]]) -> Result:
        loop, tasks = self._background.loop, list[asyncio.Task[Result]]()
        ended: Future[asyncio.Task[Result]] = Future()

        async def working() -> Result:
            self._calls += 1
            try:
                return await work(self._cluster)
            finally:
                self._calls -= 1

        def start() -> None:
            tasks.append(loop.create_task(working()))
            tasks[0].add_done_callback(ended.set_result)

        if not self._hand_over(start):
            raise Disconnected(CLOSED)
        try:
            task = ended.result()
        except BaseException as interruption:  # Ctrl-C: hear how far the call got.
            self._hand_over(lambda: tasks[0].cancel())
            try:
                ended.result().exception()
            except asyncio.CancelledError as cancellation:
                for note in getattr(cancellation, "__notes__", ()):
                    interruption.add_note(note)
            raise
        if task.cancelled():
            raise Disconnected(CLOSED)
        return task.result()

    def close(self) -> None:
        if not self._background.is_running:  # In a forked child the lock may be held for ever.
            return
        with self._lock:
            if self._background.is_running:
                self._background.run(self._wind_up())
                self._background.close()
        atexit.unregister(self._at_exit)

    def close_soon(self) -> None:
        """For the garbage collector, which may run in any thread and so must not wait."""
        if self._background.is_running:
            Thread(target=self.close, daemon=True).start()

    def _at_exit(self) -> None:
        """Open, its tasks would complain; but a daemon thread in a call would print a refusal."""
        if not self._calls:
            self.close()

    def _hand_over(self, step: Callable[[], object]) -> bool:
        if not self._background.is_running:
            return False
        with self._lock:
            if running := self._background.is_running:
                self._background.loop.call_soon_threadsafe(step)
        return running

    async def _wind_up(self) -> None:
        """Other threads' calls end with a refusal. One that is stuck on a file is cancelled."""
        await self._cluster.__aexit__()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for stuck in (await asyncio.wait(others, timeout=1))[1]:
                stuck.cancel()
        await self._background.loop.shutdown_asyncgens()
