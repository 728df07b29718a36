"""What a person asks for: as it was typed (`Submission`), and as it was read (`Request`)."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta

from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.record import Record, Value

UtcOffset = Annotated[int, Meta(gt=-86400, lt=86400)] | None  # In seconds; None: as the server's.


class Key(StrEnum):
    """What can be set on a job. An empty value takes a setting back."""

    NAME = "name"
    QUEUE = "queue"
    NODES = "nodes"  # 2:ppn=4:fast+n7. This and the next two replace each other.
    PROCS = "procs"  # Cores on any nodes; 8/4 is eight cores in groups of four that stay together.
    CORES = "cores"  # Cores on one node.
    MEM = "mem"  # For the whole job.
    PMEM = "pmem"  # For each core.
    GPUS = "gpus"  # On each node; less than one is a share of one.
    EXCLUSIVE = "exclusive"  # yes or no: whole nodes.
    WALLTIME = "walltime"
    CPU_TIME = "cput"
    FEATURE = "feature"  # fast:big, needed on every node.
    HOSTS = "hosts"  # n1|n3, gpu*&!gpu7: the nodes to choose from.
    ARRAY = "array"  # 1-9:2,20%4
    THROTTLE = "throttle"  # Tasks running at once; also set by the array's %4.
    DEPEND = "depend"  # afterok:12:13,afterany:14; also aftertask:12, beforeok:15 and on:2
    HOLD = "hold"  # yes or no
    START_AFTER = "start_after"  # [[[[CC]YY]MM]DD]hhmm[.SS] or ISO 8601
    PRIORITY = "priority"
    RERUN = "rerun"  # yes or no
    REQUEUE_ON = "requeue_on"  # An exit code that runs the job again.
    HOLD_ON = "hold_on"  # An exit code that puts it back on hold.
    SHELL = "shell"
    LOGIN_SHELL = "login_shell"  # yes or no
    FOLDER = "folder"  # Where the job starts; absolute. Unset: the home folder.
    OUTPUT = "output"  # Absolute; a final / means the default name inside that folder.
    ERROR = "error"
    JOIN = "join"  # oe, eo or n
    UMASK = "umask"
    ACCOUNT = "account"
    MAIL_WHEN = "mail_when"
    MAIL_TO = "mail_to"


class Setting(Value, frozen=True):
    """One value as it was typed, and where."""

    key: Key
    value: str
    source: str  # "command line", "script line 4", "queue default"
    line: str = ""  # The text it was typed in, so that a refusal can show it corrected.
    stored: bool = False  # Already part of the job, so what follows it is an alteration.
    utc_offset: UtcOffset = None  # For a start time: that of the clock of whoever typed it.


class Submitter(Record):
    """Where a submission was made."""

    host: str
    folder: str
    variables: dict[str, str] = {}  # Only the few that say how a shell was set up.
    utc_offset: UtcOffset = None

    @property
    def place(self) -> str:
        return f"{self.host}:{self.folder}" if self.host else self.folder


class Submission(Record):
    """Everything handed in for one job. It stays on disk, not in the scheduler's memory."""

    settings: list[Setting]  # Weakest first: a later one beats an earlier one.
    script: bytes
    submitter: Submitter
    script_path: str = ""
    arguments: list[str] = []
    variables: dict[str, str] = {}  # Passed to the job; they win over the login profile.
    parameters: list[str] = []  # A sweep: task N gets item N-1 as QDECK_PARAMETER.
    notes: list[str] = []  # Worth knowing, but no reason to refuse.
    command_line: str = ""
    flavour: Literal["pbs", "gridengine"] = "pbs"  # Picks its variables and output names.
    extras: dict[str, str] = {}  # What only its dialect reads back.


class Part(Value, frozen=True):
    """`count` different nodes, each with `cores` cores."""

    count: int = 1
    cores: int = 1
    features: tuple[str, ...] = ()
    host: str = ""
    gpus: float = 0  # On each; less than one is a share of one.


class Demand(Value, frozen=True, cache_hash=True):
    """All that placement needs to know of a job."""

    parts: tuple[Part, ...] = (Part(),)
    loose: bool = False  # The one part's cores may be divided over any number of nodes.
    memory: int = 0  # For the whole job, divided over its nodes by cores.
    walltime: int = 0
    grain: int = 1  # A loose job's cores come in groups of this many, each on one node.
    avoid: tuple[str, ...] = ()  # Nodes that failed to start it.
    exclusive: bool = False  # It books every core of each of its nodes.
    # A node must pass each test between &s: !PATTERN, or patterns joined by |. Empty: any node.
    hosts: str = ""

    @property
    def cores(self) -> int:
        return sum([part.count * part.cores for part in self.parts])

    @property
    def nodes(self) -> int:
        return sum([part.count for part in self.parts])

    @property
    def gpus(self) -> float:
        return sum([part.count * part.gpus for part in self.parts])


class After(StrEnum):
    START = "after"
    OK = "afterok"
    NOT_OK = "afternotok"
    ANY = "afterany"
    TASK = "aftertask"  # Each task waits only for the end of the parent's task with its index.


class Condition(Value, frozen=True):
    """One dependency. On an array it is about all tasks, but `NOT_OK` needs only one failure."""

    kind: After
    parent: JobId
    at_least: int = 0  # Met as soon as this many tasks qualify.
    every_task: bool = False  # `NOT_OK` needs every task to fail.


class Request(Value, frozen=True):
    """The settings that won, read and checked. The same whichever command they came through."""

    name: str
    queue: str
    demand: Demand = Demand()
    cpu_time: int = 0
    array: Indexes | None = None
    throttle: int = 0
    conditions: tuple[Condition, ...] = ()
    precedes: tuple[Condition, ...] = ()  # Jobs made to wait for this one; `parent` names them.
    awaits: int = 0  # How many jobs must first name this one in `precedes`.
    hold: bool = False  # At submission only; later holds are on the job.
    start_after: float = 0
    priority: int = 0
    rerun: bool = True
    requeue_on: int = 0
    hold_on: int = 0
    shell: str = ""
    login_shell: bool = True
    folder: str = ""
    output: str = ""  # Unset: the default name, in the folder of submission.
    error: str = ""
    join: Literal["n", "oe", "eo"] = "n"
    umask: int = 0o077
    account: str = ""
    mail_when: str = "a"
    mail_to: str = ""


class Choice(Record):
    """The setting that won for one key."""

    winner: Setting
    meaning: str  # How it was read: "2 minutes", "2 nodes with 3 cores each".
    beaten: list[Setting] = []  # Strongest first.


class Reading(Record):
    """A request with the story of each value."""

    request: Request
    choices: list[Choice]
    notes: list[str] = []
