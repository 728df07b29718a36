"""What runs in a forked copy of the launcher: whatever must first become another user.

A thread can change its own user, but that user could then signal the whole launcher.
"""

import fcntl
import gc
import os
import select
import signal
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from errno import EINVAL
from typing import NoReturn

from qdeck_daemon.agent.launcher.accounts import Account
from qdeck_daemon.agent.launcher.cgroups import write_control
from qdeck_daemon.agent.launcher.endings import LaunchError
from qdeck_daemon.agent.launcher.recipe import WRITE, Recipe, Step
from qdeck_protocol.codec import decode, encode
from qdeck_protocol.units import KIB

Fork = Callable[[], int]
_REPORT = 3  # The child's end of its pipe.
_FAILED = 255  # Followed by the error's number.


class Progress:
    """The steps that a child has reported. Its pipe closes when it has started the program."""

    def __init__(self, pipe: int, recipe: Recipe) -> None:
        self._pipe, self._recipe, self._heard = pipe, recipe, b""
        os.set_blocking(pipe, False)

    def is_over(self) -> bool:
        with suppress(BlockingIOError):
            while self._pipe >= 0:
                if data := os.read(self._pipe, 64):
                    self._heard += data
                else:
                    self.close()
        return self._pipe < 0

    def close(self) -> None:
        if self._pipe >= 0:
            os.close(self._pipe)
            self._pipe = -1

    @property
    def step(self) -> Step:
        steps = self._heard.partition(bytes([_FAILED]))[0]
        return Step(steps[-1]) if steps else Step.PROCESS

    def failure(self) -> LaunchError | None:
        self.is_over()
        errno = self._heard.partition(bytes([_FAILED]))[2]
        return self._recipe.failure(self.step, errno[0]) if errno else None


def start(recipe: Recipe, fork: Fork) -> tuple[int, Progress]:
    """Returns at once; whatever may block happens in the child."""
    pid, pipe = _fork_with_pipe(fork)
    if not pid:
        _become_program(recipe, pipe)
    return pid, Progress(pipe, recipe)


def in_child[Result](
    fork: Fork,
    account: Account | None,
    work: Callable[[], Result],
    kind: type[Result],
    seconds: float,
) -> Result:
    """Do `work` with no more than this user's rights. Blocks, and raises `OSError`.

    After `seconds`, the child and what it started are killed, and the error is `TimeoutError`.
    """
    pid, pipe = _fork_with_pipe(fork)
    if not pid:
        try:
            _detach(pipe)
            os.umask(0o022)
            if account:
                account.become()
            with open(_REPORT, "wb") as report:
                report.write(encode(work()))
        finally:
            os._exit(0)
    answer, deadline, watch = b"", time.monotonic() + seconds, select.poll()
    watch.register(pipe, select.POLLIN)
    try:
        while watch.poll(max(deadline - time.monotonic(), 0) * 1000):
            if data := os.read(pipe, 64 * KIB):
                answer += data
            elif answer:
                result: Result = decode(answer, kind)
                return result
            else:
                raise ChildProcessError("its process died")
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)  # It holds the pipe open, so the id is still its own.
        raise TimeoutError
    finally:
        os.close(pipe)


def _fork_with_pipe(fork: Fork) -> tuple[int, int]:
    """The process id and this side's end."""
    ours, theirs = os.pipe()
    try:
        if not (pid := fork()):
            return 0, theirs
    except BaseException:
        os.close(ours)
        os.close(theirs)
        raise
    os.close(theirs)
    return pid, ours


def _detach(pipe: int) -> None:
    gc.disable()  # A collected socket would close a descriptor that is by now something else.
    signal.set_wakeup_fd(-1)
    os.setsid()
    os.dup2(pipe, _REPORT, inheritable=False)
    # A Python built without close_range tries every number up to the bound.
    os.closerange(_REPORT + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)


def _become_program(recipe: Recipe, pipe: int) -> NoReturn:
    steps = [Step.PROCESS]

    def begin(step: Step) -> None:
        steps.append(step)
        os.write(pipe, bytes([step]))

    def redirect(step: Step, target: int, path: str, flags: int) -> None:
        begin(step)
        os.dup2(os.open(path, flags, 0o666), target)

    try:
        for target, source in enumerate(recipe.streams):
            os.dup2(source, target)
        _detach(pipe)
        pipe = _REPORT
        if recipe.terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        if recipe.doors:
            begin(Step.CGROUP)
            for door in recipe.doors:
                write_control(door, b"0")
        begin(Step.USER)
        recipe.account.become()
        os.umask(recipe.umask)
        begin(Step.FOLDER)
        os.chdir(recipe.folder)
        if not recipe.streams:
            flags = WRITE if recipe.append else WRITE | os.O_TRUNC
            if recipe.input:
                redirect(Step.INPUT, 0, recipe.input, os.O_NOCTTY)
            redirect(Step.OUTPUT, 1, recipe.output, flags)
            if recipe.error == recipe.output:
                os.dup2(1, 2)
            else:
                redirect(Step.ERROR, 2, recipe.error, flags)
        begin(Step.PROGRAM)
        execute = os.execvpe if recipe.streams else os.execve
        execute(recipe.command[0], recipe.command, recipe.environment)
    except OSError as error:
        step = recipe.root_cause(steps[-1], error.errno)
        os.write(pipe, bytes([step, _FAILED, error.errno or 0]))
    except ValueError:
        os.write(pipe, bytes([_FAILED, EINVAL]))
    finally:
        os._exit(127)
