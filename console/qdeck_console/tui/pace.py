"""Keeps live updates within what a slow link can carry, by counting the bytes really sent."""

import asyncio
import time
from contextlib import suppress

BYTES_PER_SECOND = 12_000
_BURST_SECONDS = 0.5  # This much may be sent at once without delaying anything.
_LONGEST_DELAY = 4.0
_ANSWER_SECONDS = 0.5  # What is painted this soon after a key was asked for, and is free.


class Pace:
    def __init__(self) -> None:
        self._clear_at = 0.0  # When the link will have carried all that was sent.
        self._touched_at = time.monotonic()
        self._touched = asyncio.Event()

    def touched(self) -> None:
        """The user pressed a key or a button, and must not wait to see its effect."""
        self._clear_at, self._touched_at = 0.0, time.monotonic()
        self._touched.set()
        self._touched.clear()

    def answered(self) -> None:
        self._touched_at = 0.0

    def sent(self, size: int) -> None:
        now = time.monotonic()
        if now - self._touched_at > _ANSWER_SECONDS:
            clear_at = max(self._clear_at, now) + size / BYTES_PER_SECOND
            self._clear_at = min(clear_at, now + _LONGEST_DELAY)

    @property
    def delay(self) -> float:
        return max(0, self._clear_at - _BURST_SECONDS - time.monotonic())

    async def wait(self) -> None:
        if delay := self.delay:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._touched.wait(), delay)
