"""One run on this node: where it stands, what it has used, and which limit it has passed."""

import _thread
import math
import time
from enum import Enum, auto

from qdeck_daemon.agent.launcher.accounts import Account
from qdeck_daemon.agent.launcher.cgroups import Group
from qdeck_daemon.agent.launcher.forked import Progress
from qdeck_daemon.agent.launcher.ledger import Booked
from qdeck_daemon.agent.launcher.processes import Measure
from qdeck_daemon.agent.launcher.recipe import Context, Recipe, Step
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, Setup, Usage
from qdeck_protocol.units import size_words

FIRST_LOOK_SECONDS = 0.05  # A run that is over by then is never sampled or reported as started.
_LIMITED_PAUSE, _UNLIMITED_PAUSE = 0.25, 1.0
_PAUSE_PER_COST = 100  # Sampling a job takes at most about 1% of a core.
_SHARED_NOTE = "{} of it was shared memory or files on a tmpfs: /dev/shm, and on some systems /tmp."


class Phase(Enum):
    STARTING = auto()  # Its first process is being made.
    PROLOGUE = auto()
    RUNNING = auto()
    CLEARING = auto()  # The script is over; processes that it left may not be.
    CLOSING = auto()  # Nothing is left; its error file, epilogue and TMPDIR are seen to.
    DONE = auto()


class Job:
    def __init__(self, booked: Booked) -> None:
        self.booked = booked
        self.key = booked.key
        self.name = f"job{self.key.number}.{booked.mark:x}"
        self.account: Account | None = None
        self.context: Context | None = None
        self.recipe: Recipe | None = None
        self.group: Group | None = None
        self.script = ""
        self.step = Step.PROCESS  # Of a spawn. A forked child reports its own, as `progress`.
        self.progress: Progress | None = None
        self.stillborn = False  # Its first process never reached a program.
        self.commands: set[int] = set()  # Processes started beside the script,
        self.forking = 0  # and how many more are being made.
        self.walltime = booked.walltime
        self.phase = Phase.STARTING
        self.adopted = False  # From a launcher that died, so its exit status is out of reach.
        self.pid = 0
        self.birth: int | None = None
        self.setup: Setup | None = None
        self.announced: Setup | None = None
        self.handover = ""
        self.profile_read = False
        self._unclaimed = _thread.allocate_lock()
        self.early_exits: dict[int, int] = {}  # Statuses collected before `pid` was known.
        self.status: int | None = None
        self.cause: Ending | None = None
        self.ended_at = 0.0

        self.look_at = booked.began + FIRST_LOOK_SECONDS
        self.terminate_at = self.kill_at = math.inf

        self.sampling = False
        self.sample_at = 0.0
        self.pids: set[int] = set()  # Those of the last two samples.
        self._last_pids: list[int] = []
        self._sampled_at = booked.began
        self.cpu_collected = self._cpu_sampled = self.busy_cores = 0.0
        self.memory = self._peak = self._mapped = self._gpu_peak = 0
        self._gpu_busy = 0.0

    def claim(self) -> bool:
        """True for the first to ask: the thread that starts it, or the loop that calls it off."""
        return self._unclaimed.acquire(blocking=False)

    @property
    def awaits_turn(self) -> bool:
        """Nothing has been done to start it, so it has no process."""
        return self.phase is Phase.STARTING and not self._unclaimed.locked()

    @property
    def uid(self) -> int | None:
        return self.account.uid if self.account else None

    @property
    def deadline(self) -> float:
        limited = self.walltime and not self.cause and not self.ended_at
        return (
            self.booked.began + self.walltime
            if limited and self.phase is not Phase.PROLOGUE
            else math.inf
        )

    @property
    def due(self) -> float:
        return min(self.look_at, self.deadline, self.terminate_at, self.kill_at)

    @property
    def sample_pause(self) -> float:
        return _LIMITED_PAUSE if self.booked.memory or self.booked.cpu_time else _UNLIMITED_PAUSE

    def usage(self, now: float) -> Usage:
        cpu_seconds = max(self.cpu_collected, self._cpu_sampled)
        seconds = (self.ended_at or now) - self.booked.began
        return Usage(seconds, cpu_seconds, self.memory, self._peak, self._gpu_busy, self._gpu_peak)

    def count_gpus(self, busy: float, memory: int) -> None:
        self._gpu_busy, self._gpu_peak = busy, max(self._gpu_peak, memory)

    def give_up_group(self) -> None:
        """After a last reading, which includes processes that nobody waited for."""
        if self.group:
            self._cpu_sampled = max(self._cpu_sampled, self.group.cpu_seconds() or 0)
            self.group.remove()

    def is_over(self, roots: list[int]) -> bool:
        """For a run whose end no exit status will announce."""
        if self.booked.standby or (self.booked.interactive and not self.adopted):
            return bool(self.cause) and not self.pid and not self.forking
        return self.adopted and (not roots or (self.pid != 0 and self.pid not in roots))

    def count_exit(self, cpu_seconds: float, peak: int) -> None:
        """The kernel's peak includes mapped files, which no limit counts."""
        self.cpu_collected += cpu_seconds
        self._peak = max(self._peak, peak - self._mapped)

    def count_sample(self, sample: Measure, collected: float, cost: float, now: float) -> None:
        """`collected` is `cpu_collected` when the sample began, so nothing is counted twice."""
        cpu_seconds = max(self._cpu_sampled, collected + sample.cpu_seconds)
        self.busy_cores = (cpu_seconds - self._cpu_sampled) / (now - self._sampled_at)
        self._cpu_sampled, self._sampled_at = cpu_seconds, now
        self.memory = sample.memory
        self._peak = max(self._peak, sample.memory)
        self._mapped = max(self._mapped, sample.mapped)
        self.pids, self._last_pids = {*self._last_pids, *sample.pids}, sample.pids
        self.sampling, self.sample_at = False, now + cost * _PAUSE_PER_COST

    def passed_memory_limit(self) -> Ending | None:
        if self.group and self.group.holds_memory:
            if (limit := self.booked.memory) and self.group.was_killed_at_limit():
                self._peak = limit
                shared = self.group.shared_memory()
                note = _SHARED_NOTE.format(size_words(shared)) if shared > limit / 4 else ""
                return Ending(End.MEMORY_LIMIT, time.time(), limit=limit, used=limit, note=note)
        elif 0 < self.booked.memory < self._peak:
            return Ending(End.MEMORY_LIMIT, time.time(), limit=self.booked.memory, used=self._peak)
        return None

    def passed_limit(self, now: float) -> Ending | None:
        if now >= self.deadline:
            used = round(now - self.booked.began)
            return Ending(End.WALLTIME, time.time(), limit=self.walltime, used=used)
        if 0 < self.booked.cpu_time < self._cpu_sampled:
            used = round(self._cpu_sampled)
            return Ending(End.CPU_TIME, time.time(), limit=self.booked.cpu_time, used=used)
        return self.passed_memory_limit()
