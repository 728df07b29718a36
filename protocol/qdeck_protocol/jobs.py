"""Jobs as clients see them."""

from enum import StrEnum

from qdeck_protocol.errands import INTERACTIVE_SCRIPT
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.reasons import End
from qdeck_protocol.record import Record, Value
from qdeck_protocol.request import Reading, Submission
from qdeck_protocol.runs import Ending, Run


class State(StrEnum):
    """An array is running while any of its tasks is."""

    RUNNING = "running"
    WAITING = "waiting"
    HELD = "held"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self in (State.DONE, State.FAILED, State.CANCELLED)

    @staticmethod
    def after(cause: End) -> State:
        if cause in (End.CANCELLED, End.DEPENDENCY_FAILED):
            return State.CANCELLED
        return State.DONE if cause is End.SUCCESS else State.FAILED


class Tally(Value, array_like=True, frozen=True):
    """An array's tasks by state."""

    waiting: int = 0
    running: int = 0
    done: int = 0
    failed: int = 0
    cancelled: int = 0

    @property
    def ended(self) -> int:
        return self.done + self.failed + self.cancelled

    @property
    def total(self) -> int:
        return self.waiting + self.running + self.ended


class JobRow(Record, array_like=True, gc=False):
    """One line of a listing. For an array the amounts are those of one task."""

    id: str  # 12, 12[] or 12[3]
    name: str
    owner: str
    queue: str
    state: State
    cores: int
    memory: int
    nodes: int
    walltime: int
    submitted: float
    started: float | None = None
    ended: float | None = None
    cpu_seconds: float = 0
    memory_peak: int = 0
    # A `Wait`, `End` or `Progress`. Without `explain`, only holds, dependencies and start times
    # are given for a waiting job.
    reason_code: str = ""
    reason: str = ""  # Short: "needs 6 GiB, 3.1 GiB free", "on n2", "exit code 1".
    hosts: str = ""  # As Torque's exec_host: n1/0-3+n2/0-3.
    gpus: float = 0  # In all; less than one is a share of one.
    tasks: Tally | None = None
    parameter: str = ""

    @property
    def key(self) -> str:
        return self.id


class Event(Value, frozen=True):
    at: float
    kind: str  # submitted, held, released, altered, eligible, started, cancelled, ended
    text: str


class Hold(Value, frozen=True):
    by: str
    at: float
    note: str = ""
    administrative: bool = False  # The owner cannot release it.


class Link(Record):
    """A job that this one depends on, or that depends on it."""

    job: str
    name: str
    state: State
    kind: str  # afterok and so on.
    met: bool
    links: list[Link] = []  # Further in the same direction, to a limited depth.


class FailureGroup(Record):
    """An array's tasks that failed in the same way."""

    cause: End
    text: str  # "exit code 1"
    last_line: str
    tasks: str  # 3,7-9
    count: int


class JobDetail(Record):
    """A job, an array or a task in full. Others' jobs come without script, variables and errors."""

    row: JobRow
    reading: Reading
    submission: Submission | None
    comment: str = ""  # Why it waits or ended, in a sentence or two.
    holds: list[Hold] = []
    runs: list[Run] = []  # Every attempt, oldest first. None for a whole array.
    ending: Ending | None = None
    output: str = ""  # The files' paths. For a whole array, those of its first task.
    error: str = ""
    # Of a whole array that has not ended: its unstarted tasks, and with `tasks` the running ones.
    ready_tasks: Indexes = Indexes()
    awaiting_tasks: Indexes = Indexes()
    held_tasks: Indexes = Indexes()
    running_tasks: list[JobRow] = []
    # The rest is left out when `brief` is asked for.
    environment: dict[str, str] = {}  # As the script saw it in the last attempt.
    events: list[Event] = []
    parents: list[Link] = []
    children: list[Link] = []
    failures: list[FailureGroup] = []

    @property
    def is_interactive(self) -> bool:
        return bool(self.submission and self.submission.script == INTERACTIVE_SCRIPT)


class Difference(Record):
    topic: str  # request, script, node, interpreter, limits, environment, result
    name: str
    left: str
    right: str
    remark: str = ""  # Why it may matter.
    likely: bool = False


class Comparison(Record):
    left: str
    right: str
    summary: str
    differences: list[Difference] = []  # Likely causes first.
    script_diff: list[str] = []  # Unified diff lines.
