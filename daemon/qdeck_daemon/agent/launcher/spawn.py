"""Starts a job's first process: one `posix_spawn`, with no fork of Python and no extra exec.

It is called through ctypes because `os.posix_spawn` holds the interpreter's lock while the
child opens its output, which on a hung mount would stop every thread.
"""

import ctypes
import errno
import os
import threading
from collections.abc import Callable
from pathlib import Path

from qdeck_daemon.agent.launcher import processes
from qdeck_daemon.agent.launcher.endings import LaunchError
from qdeck_daemon.agent.launcher.recipe import Recipe

_blocking = ctypes.CDLL(None)
_instant = ctypes.PyDLL(None)  # Keeps the interpreter's lock, which is cheaper than passing it on.
_Opaque = ctypes.c_uint64 * 64  # Room for any C library's spawn structures.
_SETSIGDEF, _SETSIGMASK, _SETSID = 0x04, 0x08, 0x80
_PR_SET_CHILD_SUBREAPER = 36
_OOM_SCORE = "/proc/self/oom_score_adj"
_FIRST_TO_GO = 800
_WRITE = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOCTTY


class Spawner:
    """A child inherits its folder, umask, mark and out-of-memory score from this process.

    So one launch at a time holds the gate and lends those settings to the launcher itself.
    """

    def __init__(self) -> None:
        _instant.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.sockets: tuple[int, ...] = ()  # A child that is stuck must not keep these open.
        self._attributes = _Opaque()
        _instant.posix_spawnattr_init(self._attributes)
        _instant.posix_spawnattr_setflags(self._attributes, _SETSIGDEF | _SETSIGMASK | _SETSID)
        _instant.posix_spawnattr_setsigmask(self._attributes, bytes(128))
        _instant.posix_spawnattr_setsigdefault(self._attributes, b"\xff" * 128)
        self._gate = threading.Lock()
        self._holder: dict[int, bool] = {}  # The mark at the gate, and whether it raised the score.
        self._own_mark = processes.mark_of(0)
        self._own_score = Path(_OOM_SCORE).read_bytes()
        self._raised_score = b"%d" % max(int(self._own_score), _FIRST_TO_GO)
        self._score_file = os.open(_OOM_SCORE, os.O_WRONLY)

    def spawn(self, recipe: Recipe, mark: int, claim: Callable[[], bool]) -> int:
        """Return the process id, or 0 if the last-moment `claim` fails. May block for ever."""
        command = _c_strings(recipe.command)
        variables = _c_strings([f"{name}={text}" for name, text in recipe.environment.items()])
        streams = _encoded([recipe.input, recipe.output, recipe.error])
        try:
            folder = os.open(recipe.folder + "/.", os.O_PATH)
        except OSError as trouble:
            raise LaunchError.of_folder(recipe.folder, trouble.errno) from None
        pid, actions = ctypes.c_int(), self._file_actions(streams, recipe.append)
        try:
            self._gate.acquire()
            self._holder[mark] = recipe.first_to_go
            if not claim():
                return 0
            os.fchdir(folder)
            os.umask(recipe.umask)
            processes.set_own_mark(mark)
            if recipe.first_to_go:
                self._set_score(self._raised_score)
            failure = _blocking.posix_spawn(
                ctypes.byref(pid), command[0], actions, self._attributes, command, variables
            )
        finally:
            self.open_gate(mark)
            _instant.posix_spawn_file_actions_destroy(actions)
            _instant.close(folder)
        if failure:
            raise _diagnose(recipe, failure)
        return pid.value

    def open_gate(self, mark: int) -> None:
        """Also for the loop to call, once it sees that the child exists but is stuck."""
        raised = self._holder.pop(mark, None)
        if raised is not None:
            if raised:
                self._set_score(self._own_score)
            processes.set_own_mark(self._own_mark)
            _instant.chdir(b"/")
            self._gate.release()

    def _set_score(self, score: bytes) -> None:
        _instant.write(self._score_file, score, len(score))

    def _file_actions(self, streams: list[bytes], append: bool) -> object:
        source, output, error = streams
        actions, flags = _Opaque(), _WRITE if append else _WRITE | os.O_TRUNC
        _instant.posix_spawn_file_actions_init(actions)
        for descriptor in self.sockets:
            _instant.posix_spawn_file_actions_addclose(actions, descriptor)
        if source:
            _instant.posix_spawn_file_actions_addopen(actions, 0, source, os.O_NOCTTY, 0)
        _instant.posix_spawn_file_actions_addopen(actions, 1, output, flags, 0o666)
        if error == output:
            _instant.posix_spawn_file_actions_adddup2(actions, 1, 2)
        else:
            _instant.posix_spawn_file_actions_addopen(actions, 2, error, flags, 0o666)
        return actions  # Standard input is the launcher's own: /dev/null.


def _encoded(texts: list[str]) -> list[bytes]:
    items = os.fsencode("\0".join(texts)).split(b"\0")
    if len(items) != len(texts):
        raise LaunchError("an argument, a variable or a path holds a NUL character")
    return items


def _c_strings(texts: list[str]) -> "ctypes.Array[ctypes.c_char_p]":
    items = _encoded(texts)
    return (ctypes.c_char_p * (len(items) + 1))(*items)


def _diagnose(recipe: Recipe, failure: int) -> LaunchError:
    """`posix_spawn` gives the error but not the step, so the steps are tried again."""
    streams = [("input", recipe.input, os.O_NOCTTY)] if recipe.input else []
    streams += ("output", recipe.output, _WRITE), ("error", recipe.error, _WRITE)
    for name, path, flags in streams:
        try:
            os.close(os.open(os.path.join(recipe.folder, path), flags | os.O_NONBLOCK, 0o600))
        except OSError as trouble:
            if trouble.errno == failure:
                return LaunchError.of(f"open the {name} file {path}", failure)
    if failure == errno.E2BIG:
        return LaunchError.of("pass on the job's variables and arguments", failure)
    if recipe.handover:
        return LaunchError.of(f"start the login shell {recipe.command[0]}", failure)
    return LaunchError.of_program(recipe.command[0], failure)
