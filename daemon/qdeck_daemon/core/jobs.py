"""A job as the scheduler holds it. A plain job is handled as an array of one."""

from enum import StrEnum

from qdeck_daemon.core.fitting import Shape, shape_of
from qdeck_daemon.core.ranking import Parts
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import Hold, State, Tally
from qdeck_protocol.record import Record
from qdeck_protocol.request import After, Condition, Request
from qdeck_protocol.runs import Ending, RunKey

NO_TASKS = Indexes()
ONLY_TASK = Indexes(((0, 0, 1),))


class Passage(StrEnum):
    """How a job came to start."""

    IN_TURN = "in_turn"
    SHORT = "short"  # Ahead of its turn: it ends before the reserved start.
    BESIDE = "beside"  # Ahead of its turn: it takes only what the reservation does not need.
    PROMISED = "promised"
    FORCED = "forced"

    @property
    def yields(self) -> bool:
        """Whether it left the room kept for the first job alone."""
        return self in (Passage.SHORT, Passage.BESIDE)


_PASSAGE_WORDS = {
    Passage.SHORT: "its walltime let it end before the room was needed",
    Passage.BESIDE: "it fitted into room that the first job in line does not need",
    Passage.PROMISED: "it had waited long and was promised a start",
    Passage.FORCED: "an administrator started it",
}


class Job(Record, gc=False):
    number: int
    owner: str
    request: Request
    submitted: float
    ready: Indexes = NO_TASKS  # Not started, and not held one by one.
    set_aside: Indexes = NO_TASKS  # Held one by one, by `task_hold`.
    awaiting: Indexes = NO_TASKS  # Each waits for its own task of another array.
    task_hold: Hold | None = None
    holds: tuple[Hold, ...] = ()
    unmet: tuple[Condition, ...] = ()
    imposed: tuple[Condition, ...] = ()  # By the jobs that named it in `precedes`.
    attempts: dict[int, int] = {}  # So far, for each task that waits to run again.
    faults: tuple[tuple[str, str], ...] = ()  # Nodes that failed to start it, and their errors.
    eligible_since: float | None = None
    started: float | None = None
    passage: Passage = Passage.IN_TURN
    parts: Parts = Parts(0, 0, 0, 0)  # Of its place in line when it started.
    promised: bool = False
    moves: int = 0  # How often its history tells of a start that moved.
    begun: int = 0  # Counts of tasks.
    running: int = 0
    done: int = 0
    failed: int = 0
    cancelled: int = 0
    dropped: tuple[tuple[Indexes, Ending], ...] = ()  # Tasks that ended without starting.
    cpu_seconds: float = 0
    memory_peak: int = 0
    ending: Ending | None = None

    @property
    def is_array(self) -> bool:
        return self.request.array is not None

    @property
    def shape(self) -> Shape:
        return shape_of(self.request.demand, self.request.queue)

    @property
    def passage_words(self) -> str:
        return _PASSAGE_WORDS.get(self.passage, "")

    @property
    def label(self) -> str:
        return f"{self.number}[]" if self.is_array else str(self.number)

    @property
    def unstarted(self) -> bool:
        return bool(self.ready.spans or self.set_aside.spans or self.awaiting.spans)

    @property
    def startable(self) -> int:
        """How many tasks the array's own limit lets start now."""
        ready, throttle = len(self.ready), self.request.throttle
        return max(0, min(ready, throttle - self.running)) if throttle else ready

    @property
    def is_held(self) -> bool:
        return bool(self.holds or (self.set_aside.spans and not (self.ready or self.awaiting)))

    @property
    def waits_for_others(self) -> bool:
        if self.request.awaits > len(self.imposed) or (self.awaiting.spans and not self.ready):
            return True
        return bool(self.unmet) and any(each.kind is not After.TASK for each in self.unmet)

    @property
    def tally(self) -> Tally:
        waiting = len(self.ready) + len(self.set_aside) + len(self.awaiting)
        return Tally(waiting, self.running, self.done, self.failed, self.cancelled)

    @property
    def state(self) -> State:
        if self.ending:
            return State.after(self.ending.cause)
        if self.running:
            return State.RUNNING
        return State.HELD if self.is_held else State.WAITING

    def waits(self, task: int | None) -> bool:
        """Whether this task, or with None any task, has yet to start."""
        if task is None:
            return self.unstarted
        return task in self.ready or task in self.set_aside or task in self.awaiting

    def holds_on(self, task: int | None) -> tuple[Hold, ...]:
        aside = bool(self.set_aside) if task is None else task in self.set_aside
        return (*self.holds, self.task_hold) if aside and self.task_hold else self.holds

    def dropped_ending(self, task: int) -> Ending | None:
        return next((ending for tasks, ending in self.dropped if task in tasks), None)

    def begin_task(self) -> RunKey:
        index, self.ready = self.ready.split_first()
        attempt = self.attempts.pop(index, 0) + 1
        self.begun += attempt == 1
        self.running += 1
        return RunKey(self.number, index if self.is_array else None, attempt)

    def count_ended(self, state: State, tasks: int) -> None:
        if state is State.DONE:
            self.done += tasks
        elif state is State.FAILED:
            self.failed += tasks
        else:
            self.cancelled += tasks
