"""Between blocking code and asyncio, in both directions."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from selectors import PollSelector
from threading import Thread
from typing import Any


async def off_thread[Result](work: Callable[[], Result]) -> Result:
    """For work that may never return, as on a hung mount.

    The threads of `asyncio.to_thread` would be waited for when the program ends.
    """
    outcome: Future[Result] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


class BackgroundLoop:
    """An event loop in a thread of its own, for callers that block."""

    def __init__(self) -> None:
        # A forked child would share an epoll set, and empty it as it ends.
        self.loop = asyncio.SelectorEventLoop(PollSelector())
        self._thread = Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        """False once closed, and in a forked child."""
        return self._thread.is_alive()

    def run[Result](self, work: Coroutine[Any, Any, Result]) -> Result:
        future = asyncio.run_coroutine_threadsafe(work, self.loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C.

    def close(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
