"""Makes processes: by one `posix_spawn` where that is enough, else through the forker.

`posix_spawn` costs less, but can neither change user nor enter a cgroup. It is
called through ctypes because `os.posix_spawn` holds the interpreter's lock while the child opens
its output, which on a hung mount would stop every thread.
"""

import _thread
import ctypes
import errno
import os
from pathlib import Path

from qdeck_daemon.agent.launcher import processes
from qdeck_daemon.agent.launcher.cgroups import write_control
from qdeck_daemon.agent.launcher.forked import Forker, Progress
from qdeck_daemon.agent.launcher.job import Job
from qdeck_daemon.agent.launcher.recipe import Recipe, Step, encoded

_blocking = ctypes.CDLL(None)
_instant = ctypes.PyDLL(None)  # Keeps the interpreter's lock, which is cheaper than passing it on.
_Opaque = ctypes.c_uint64 * 64  # Room for any C library's spawn structures.
_SETSIGDEF, _SETSIGMASK, _SETSID = 0x04, 0x08, 0x80
_PR_SET_CHILD_SUBREAPER = 36
_OOM_SCORE = "/proc/self/oom_score_adj"
_FIRST_TO_GO = 800
_SELF = 0  # This process, or for pinning this thread.


class Spawner:
    """A child inherits its folder, umask, mark and out-of-memory score from this process.

    So one launch at a time holds the gate and lends those settings to the launcher itself.
    None of this is for the loop's thread, which has to be free to open the gate.
    """

    def __init__(self) -> None:
        _instant.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.sockets: tuple[int, ...] = ()  # A child that is stuck must not keep these open.
        self._attributes = _Opaque()
        _instant.posix_spawnattr_init(self._attributes)
        _instant.posix_spawnattr_setflags(self._attributes, _SETSIGDEF | _SETSIGMASK | _SETSID)
        _instant.posix_spawnattr_setsigmask(self._attributes, bytes(128))
        _instant.posix_spawnattr_setsigdefault(self._attributes, b"\xff" * 128)
        self._gate = _thread.allocate_lock()
        self._holder: dict[int, bool] = {}  # The mark at the gate, and whether it raised the score.
        self._own_mark = processes.mark_of(os.getpid())
        self._own_score = Path(_OOM_SCORE).read_bytes()
        self._raised_score = b"%d" % max(int(self._own_score), _FIRST_TO_GO)
        self._score_file = os.open(_OOM_SCORE, os.O_WRONLY)
        self._forker = Forker(self._gate)

    def start_script(self, recipe: Recipe, job: Job) -> tuple[int, Progress | None]:
        """The process id is 0 if the job was called off first. May block for ever."""
        if not recipe.account.foreign and not recipe.doors:
            return self._spawn(recipe, job), None
        return self.start_forked(recipe, job.booked.mark) if job.claim() else (0, None)

    def start_forked(self, recipe: Recipe, mark: int) -> tuple[int, Progress]:
        def prepare(pid: int) -> None:
            processes.set_mark(pid, mark)
            processes.pin(pid, recipe.processors)
            if recipe.first_to_go:
                write_control(f"/proc/{pid}/oom_score_adj", self._raised_score)

        try:
            return self._forker.start(recipe, prepare)
        except OSError as error:
            raise recipe.failure(Step.PROCESS, error.errno) from None

    def fork(self) -> int:
        """A child that belongs to no job."""
        with self._gate:
            return os.fork()

    def open_gate(self, mark: int) -> None:
        """Also for the loop to call, once it sees that the child exists but is stuck."""
        raised = self._holder.pop(mark, None)
        if raised is not None:
            if raised:
                self._set_score(self._own_score)
            processes.set_mark(_SELF, self._own_mark)
            _instant.chdir(b"/")
            self._gate.release()

    def _take_gate(self, mark: int, first_to_go: bool) -> None:
        self._gate.acquire()
        self._holder[mark] = first_to_go
        processes.set_mark(_SELF, mark)
        if first_to_go:
            self._set_score(self._raised_score)

    def _spawn(self, recipe: Recipe, job: Job) -> int:
        command = _c_strings(recipe.command)
        variables = _c_strings([f"{name}={text}" for name, text in recipe.environment.items()])
        files = [(target, encoded([path])[0], flags) for _, target, path, flags in recipe.files()]
        job.step = Step.FOLDER
        try:
            folder = os.open(recipe.folder + "/.", os.O_PATH)
        except OSError as trouble:
            step = recipe.root_cause(Step.FOLDER, trouble.errno, os.path.exists)
            raise recipe.failure(step, trouble.errno) from None
        job.step = Step.OUTPUT
        processes.pin(_SELF, recipe.processors)
        pid, actions = ctypes.c_int(), self._file_actions(recipe, files)
        try:
            self._take_gate(job.booked.mark, recipe.first_to_go)
            if not job.claim():
                return 0
            os.fchdir(folder)
            os.umask(recipe.umask)
            failure = _blocking.posix_spawn(
                ctypes.byref(pid), command[0], actions, self._attributes, command, variables
            )
        finally:
            self.open_gate(job.booked.mark)
            _instant.posix_spawn_file_actions_destroy(actions)
            _instant.close(folder)
        if failure:
            step = recipe.root_cause(_diagnose(recipe, failure), failure, os.path.exists)
            raise recipe.failure(step, failure)
        return pid.value

    def _set_score(self, score: bytes) -> None:
        _instant.write(self._score_file, score, len(score))

    def _file_actions(self, recipe: Recipe, files: list[tuple[int, bytes, int]]) -> object:
        actions = _Opaque()
        _instant.posix_spawn_file_actions_init(actions)
        for descriptor in self.sockets:
            _instant.posix_spawn_file_actions_addclose(actions, descriptor)
        for target, path, flags in files:
            _instant.posix_spawn_file_actions_addopen(actions, target, path, flags, 0o666)
        if recipe.joins_error:
            _instant.posix_spawn_file_actions_adddup2(actions, 1, 2)
        return actions


def _c_strings(texts: list[str]) -> ctypes.Array[ctypes.c_char_p]:
    items = encoded(texts)
    return (ctypes.c_char_p * (len(items) + 1))(*items)


def _diagnose(recipe: Recipe, failure: int) -> Step:
    """`posix_spawn` gives the error but not the step, so the steps are tried again."""
    if failure in (errno.EAGAIN, errno.ENOMEM):
        return Step.PROCESS
    for step, _, path, flags in recipe.files():
        try:
            harmless = flags & ~os.O_TRUNC | os.O_NONBLOCK
            os.close(os.open(os.path.join(recipe.folder, path), harmless, 0o600))
        except OSError as trouble:
            if trouble.errno == failure:
                return step
    return Step.PROGRAM
