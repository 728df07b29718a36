"""What runs in a forked copy of the launcher: chores that need a process of their own.

A thread can become another user, but that user could then signal the whole launcher.
"""

import gc
import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from qdeck_daemon.agent.launcher.accounts import Account
from qdeck_daemon.agent.launcher.forker import close_the_rest
from qdeck_protocol.codec import decode, encode
from qdeck_protocol.units import KIB

Fork = Callable[[], int]
_REPORT = 3  # The child's end of its pipe.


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
    close_the_rest(_REPORT)
