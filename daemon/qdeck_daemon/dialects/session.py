"""One run of a q-command, as the code that carries it out sees it."""

import asyncio
import os
from collections.abc import Callable, Iterable
from typing import Literal

from qdeck_daemon.dialects.asking import Lacking
from qdeck_protocol.commands import Attend, Exit, Follow, Handed, Invocation, Print
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.service import Service
from qdeck_protocol.text import printable
from qdeck_protocol.wire import Channel

_MOST_QUESTIONS = 24
_CHUNK = 64 * 1024


class Session:
    """Output is gathered, so that a short answer and its exit code travel as one write."""

    def __init__(self, channel: Channel, service: Service, invocation: Invocation) -> None:
        self.service = service
        self.invocation = invocation
        self._channel = channel
        self._pending: list[Print | Follow | Attend] = []
        self._pending_bytes = 0

    async def read[Result](self, reader: Callable[[Handed], Result]) -> Result:
        """Run `reader`, fetching from the user's process whatever it lacks."""
        handed = Handed()
        for _ in range(_MOST_QUESTIONS):
            try:
                return reader(handed)
            except Lacking as lacking:
                self._channel.send(lacking.wanted)
            handed = handed.plus(await self._channel.receive(Handed))
        raise Refusal(Fault.BAD_MESSAGE, "The command did not hand over what it was asked for.")

    async def print(self, lines: Iterable[str]) -> None:
        """Write lines, already made printable, to stdout; wait while the reader is behind."""
        await self.write("\n".join([*lines, ""]))

    async def write(self, text: str) -> None:
        self._write(1, text)
        await self.pace()

    async def pace(self) -> None:
        """Send what has gathered if it is much, and let the scheduler have its turn."""
        if self._pending_bytes >= _CHUNK:
            self._flush()
            await self._channel.drain()
        await asyncio.sleep(0)

    def complain(self, text: str) -> None:
        self._write(2, "".join(f"{printable(line)}\n" for line in text.split("\n")))

    def note(self, text: str) -> None:
        """Say something only to a person: workflow tools take extra output for a failure."""
        if self.invocation.terminal:
            self.complain(f"{self.invocation.command}: note: {text}")

    def attend(self, job: str) -> None:
        """Have the command become this interactive job's terminal, in place of exiting."""
        self._pending.append(Attend(job))

    async def follow(self, job: str) -> None:
        """Tell the command that it waits for this job. Returns if the command speaks again."""
        self._pending.append(Follow(job))
        self._flush()
        await self._channel.receive(Handed)

    async def finish(self, code: int) -> None:
        self._flush(Exit(code))
        await self._channel.drain()

    def _write(self, stream: Literal[1, 2], text: str) -> None:
        if data := os.fsencode(text):
            self._pending.append(Print(stream, data))
            self._pending_bytes += len(data)

    def _flush(self, *last: Exit) -> None:
        self._channel.send(*self._pending, *last)
        self._pending, self._pending_bytes = [], 0
