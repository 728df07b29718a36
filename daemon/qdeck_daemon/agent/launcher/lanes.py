"""Threads for work that may block, so that the launcher's loop never does."""

import _thread
import os
import time
import traceback
from _queue import SimpleQueue
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from qdeck_daemon.agent.complaints import complain

Chore = Callable[[], object]
STALL_SECONDS = 0.1


class Mailbox:
    """Carries results to the loop, which alone changes the state of jobs."""

    def __init__(self) -> None:
        self._ear, self.bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._letters: deque[Chore] = deque()

    def fileno(self) -> int:
        return self._ear

    def post(self, letter: Chore) -> None:
        """It is read the next time the loop wakes, for whatever reason."""
        self._letters.append(letter)

    def aside[Result](
        self, work: Callable[[], Result], then: Callable[[Result | Exception], object]
    ) -> None:
        """Do `work` on a thread of its own, and post what it returns or raises."""

        def run() -> None:
            try:
                self.post(partial(then, work()))
            except Exception as error:
                self.post(partial(then, error))
            self.ring()

        try:
            _thread.start_new_thread(run, ())
        except RuntimeError as error:
            self.post(partial(then, error))
            self.ring()

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self.bell, b"\0")

    def silence(self) -> None:
        os.read(self._ear, 4096)

    def deliver(self) -> None:
        while self._letters:
            self._letters.popleft()()


class Lane:
    """Runs chores in order on one thread, and leaves that thread behind if it gets stuck."""

    def __init__(self) -> None:
        self._chores: SimpleQueue[Chore] = SimpleQueue()
        self.add = self._chores.put
        self._busy_since = 0.0
        self._current = 0
        self._start_thread()

    def overtake_if_stuck(self, now: float) -> None:
        since = self._busy_since
        if since and now - since > STALL_SECONDS and not self._chores.empty():
            with suppress(RuntimeError):  # No thread to be had: the chores wait their turn.
                self._start_thread()

    def _start_thread(self) -> None:
        _thread.start_new_thread(self._work, ())

    def _work(self) -> None:
        me = self._current = _thread.get_ident()
        while self._current == me:
            self._busy_since = 0.0
            chore = self._chores.get()
            self._busy_since = time.monotonic()
            try:
                chore()
            except Exception:
                complain(f"A chore failed. {traceback.format_exc()}")
