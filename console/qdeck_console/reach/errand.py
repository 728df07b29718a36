"""Runs one command inside a job, with this process's own streams and terminal."""

import asyncio
import os
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Coroutine, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from msgspec.structs import replace

from qdeck_console.steady import new_token
from qdeck_protocol.errands import (
    Begun,
    Errand,
    Exit,
    Failed,
    FromNode,
    Input,
    Output,
    Signal,
    ToNode,
    Window,
)
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import printable
from qdeck_protocol.tunnel import open_tunnel
from qdeck_protocol.units import KIB
from qdeck_protocol.wire import Channel, Disconnected

_RETRY_SECONDS = 0.5
_INTERRUPT_KEY = b"\x03"
_ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def own_window() -> Window | None:
    """None unless both input and output are a terminal."""
    return Window(*termios.tcgetwinsize(0)) if os.isatty(0) and os.isatty(1) else None


def shell_errand(*, main: bool = False) -> Errand:
    terminal = {name: os.environ[name] for name in ("TERM", "COLORTERM") if name in os.environ}
    return Errand(new_token(), variables=terminal, window=own_window(), main=main)


def exit_status(program: str, work: Coroutine[Any, Any, int], refused: int = 255) -> int:
    try:
        return asyncio.run(work)
    except Refusal as refusal:
        print(f"{program}: {refusal.text}", file=sys.stderr)
        return refused
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE


class Remote:
    """A command on one of a job's nodes. It is found again after a restart of the server."""

    def __init__(self, home: str, job: str, node: str, errand: Errand) -> None:
        self._place, self._errand = (home, job, node), errand
        self._channel: Channel | None = None
        self._attached = asyncio.Event()
        self._input_over = False
        self._signalled = 0
        self._typed = b""  # While not attached.

    async def run_attached(self, *, read_input: bool = True) -> int:
        """With standard input, signals and, if the errand asks for one, the terminal."""
        loop = asyncio.get_running_loop()
        with ExitStack() as cleanup:
            if self._errand.window:
                cleanup.enter_context(_raw_terminal())
                loop.add_signal_handler(signal.SIGWINCH, self._resize)
                cleanup.callback(loop.remove_signal_handler, signal.SIGWINCH)
            running = asyncio.create_task(self.run(read_input=read_input))
            for number in _ENDING_SIGNALS:
                loop.add_signal_handler(number, self._pass_signal, number, running)
                cleanup.callback(loop.remove_signal_handler, number)
            await asyncio.wait([running])
            return 128 + self._signalled if running.cancelled() else running.result()

    async def run(self, *, read_input: bool = False) -> int:
        patient = "QDECK_JOB_ID" in os.environ  # A job waits out a restart; a person is told.
        self._input_over = not read_input
        if read_input:
            # A thread, as standard input may be a file, and is shared and so must stay blocking.
            loop = asyncio.get_running_loop()
            threading.Thread(target=self._read_input, args=[loop], daemon=True).start()
        while True:
            try:
                with closing(await open_tunnel(*self._place)) as channel:
                    return await self._relay(channel)
            except Refusal as refusal:
                if refusal.fault is not Fault.UNREACHABLE or not (self._errand.again or patient):
                    raise
                if self._channel:
                    self._say(
                        "The connection to the job was lost. Waiting for it; Ctrl-C gives up."
                    )
            self._channel = None
            self._attached.clear()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _relay(self, channel: Channel) -> int:
        channel.send(self._errand)
        while True:
            match await channel.receive(FromNode):
                case Begun():
                    self._errand, self._channel = replace(self._errand, again=True), channel
                    self._attached.set()
                    self._resize()
                    if typed := self._typed[-64 * KIB :]:
                        self._typed = b""
                        self._send(Input(typed))
                    if self._input_over:
                        self._send(Input(b""))
                case Output(stream, data):
                    _write(stream, data)
                case Exit(status):
                    return status
                case Failed(text):
                    node = self._place[2] or "the job's node"
                    raise Refusal(Fault.WRONG_STATE, f"On {node}: {printable(text)}.")

    def _read_input(self, loop: asyncio.AbstractEventLoop) -> None:
        data = b"?"
        with suppress(RuntimeError, CancelledError):  # The command is over.
            while data:
                try:
                    select.select([0], [], [])
                    data = os.read(0, 64 * KIB)
                except OSError:
                    data = b""
                asyncio.run_coroutine_threadsafe(self._feed(data), loop).result()

    async def _feed(self, data: bytes) -> None:
        if self._errand.window and not self._channel:
            self._typed += data
            if _INTERRUPT_KEY in data:  # The terminal is raw, and would otherwise be stuck.
                signal.raise_signal(signal.SIGINT)
            return
        await self._attached.wait()
        self._input_over = not data
        self._send(Input(data))
        with suppress(Disconnected):
            if self._channel:
                await self._channel.drain()

    def _resize(self) -> None:
        if self._errand.window and (window := own_window()):
            self._send(window)

    def _pass_signal(self, number: int, running: asyncio.Task[int]) -> None:
        """A second signal, or one with nobody to pass it to, ends the wait."""
        self._send(Signal(signal.SIGHUP if self._errand.window else number))
        if self._signalled or not self._channel or self._errand.window:
            running.cancel()
        self._signalled = number

    def _send(self, message: ToNode) -> None:
        if self._channel:
            self._channel.send(message)

    def _say(self, text: str) -> None:
        """On a terminal, below the prompt or whatever else is half written."""
        line = f"\r\nqdeck: {text}\r" if self._errand.window else f"qdeck: {text}"
        print(line, file=sys.stderr)


def _write(stream: int, data: bytes) -> None:
    """Whoever shares the descriptor may have made it non-blocking."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(stream, rest) :]
        except BlockingIOError:
            select.select([], [stream], [])


@contextmanager
def _raw_terminal() -> Iterator[None]:
    modes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):  # It has hung up.
            termios.tcsetattr(0, termios.TCSADRAIN, modes)
