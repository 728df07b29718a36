"""The launcher's side of a start by the forker: the calls to be made, and what became of them."""

import marshal
import os
import socket
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

from qdeck_daemon.agent.launcher import forker
from qdeck_daemon.agent.launcher.endings import LaunchError, NodeFault
from qdeck_daemon.agent.launcher.recipe import Recipe, Step, encoded

_COMMAND = [sys.executable, "-I", "-S", forker.__file__]
_FAILED = bytes([forker.FAILED])


class Progress:
    """The steps that a child has reported."""

    def __init__(self, channel: int, recipe: Recipe) -> None:
        self._channel, self._recipe, self._heard = channel, recipe, b""
        os.set_blocking(channel, False)

    def is_over(self) -> bool:
        try:
            while self._channel >= 0 and (data := os.read(self._channel, 64)):
                self._heard += data
        except BlockingIOError:
            return False
        except ConnectionError:  # It was killed before it had read its calls.
            pass
        self.close()
        return True

    def close(self) -> None:
        if self._channel >= 0:
            os.close(self._channel)
            self._channel = -1

    @property
    def step(self) -> Step:
        steps = self._heard.partition(_FAILED)[0]
        return Step(steps[-1]) if steps else Step.PROCESS

    def failure(self) -> LaunchError | None:
        self.is_over()
        if not (report := self._heard.partition(_FAILED)[2]):
            return None
        number, lacks_home = report
        step = self._recipe.root_cause(self.step, number, lambda _: not lacks_home)
        return self._recipe.failure(step, number)


class Forker:
    """Started when first needed, and again if it has died. It ends with the launcher."""

    def __init__(self, gate: AbstractContextManager[object]) -> None:
        self._gate = gate
        self._line: socket.socket | None = None

    def start(self, recipe: Recipe, prepare: Callable[[int], None]) -> tuple[int, Progress]:
        """`prepare` gets the id of the waiting child. Raises `OSError` or `LaunchError`."""
        calls = [(bytes([step]), name, values) for step, name, *values in _calls(recipe)]
        order = marshal.dumps((os.fsencode(recipe.account.home), calls))
        pid, channel = self._make_child(recipe.streams)
        with channel:
            prepare(pid)
            with suppress(ConnectionError):  # Its exit status will say why.
                channel.sendall(len(order).to_bytes(forker.NUMBER) + order)
            return pid, Progress(channel.detach(), recipe)

    def _make_child(self, streams: tuple[int, ...]) -> tuple[int, socket.socket]:
        """Asking again is safe, since a child that was never heard from gets no calls."""
        for is_again in False, True:
            if is_again or not self._line:
                self._line = self._start_program()
            ours, theirs = socket.socketpair()
            with theirs, suppress(ConnectionError):
                socket.send_fds(self._line, [b"\0"], [theirs.fileno(), *streams])
            if (pid := int.from_bytes(ours.recv(forker.NUMBER), signed=True)) > 0:
                return pid, ours
            ours.close()
            if pid:
                raise OSError(-pid, "")
        raise NodeFault(f"could not run {forker.__file__}; launcher.log may say why")

    def _start_program(self) -> socket.socket:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, self._gate, suppress(FileNotFoundError):  # The same as if it had died.
            line = os.POSIX_SPAWN_DUP2, theirs.fileno(), forker.LINE
            os.posix_spawn(sys.executable, _COMMAND, os.environ, file_actions=[line])
        return ours


def _calls(recipe: Recipe) -> Iterator[tuple[Any, ...]]:
    """Each is a step, the name of a call in the forker, and its arguments."""
    if recipe.terminal:
        yield Step.PROCESS, "ioctl", 0, termios.TIOCSCTTY, 0
    for door in recipe.doors:
        yield Step.CGROUP, "put", os.fsencode(door), b"0"
    for name, values in recipe.account.calls_to_become():
        yield Step.USER, name, *values
    yield Step.USER, "umask", recipe.umask
    yield Step.FOLDER, "chdir", *encoded([recipe.folder])
    for step, target, path, flags in recipe.files():
        yield step, "redirect", target, *encoded([path]), flags
    if recipe.joins_error:
        yield Step.ERROR, "dup2", 1, 2
    command, variables = encoded(recipe.command), recipe.environment
    environment = dict(zip(encoded([*variables]), encoded([*variables.values()]), strict=True))
    yield Step.PROGRAM, "execvpe" if recipe.streams else "execve", command[0], command, environment
