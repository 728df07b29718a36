"""Nodes, queues and totals as clients see them."""

from enum import StrEnum

from qdeck_protocol.reasons import Wait
from qdeck_protocol.record import Record, Value


class NodeState(StrEnum):
    UP = "up"
    DRAINING = "draining"  # Takes no new jobs, and still has some.
    DRAINED = "drained"
    OUT_OF_MEMORY = "out_of_memory"  # Really, whatever is booked; takes no jobs meanwhile.
    DOWN = "down"


class Load(Value, frozen=True):
    """Measured use of a node: in all, and the part that its jobs account for."""

    cores: float = 0
    memory: int = 0
    job_cores: float = 0
    job_memory: int = 0
    out_of_memory: bool = False
    unhealthy: str = ""  # What the health script said, while it fails.
    gpus_busy: tuple[float, ...] = ()  # From 0 to 1, for each GPU.
    gpus_memory: tuple[int, ...] = ()
    command_outcome: str = ""  # How the last `RunCommand` failed, if it did.


class Slice(Value, array_like=True, frozen=True):
    """One job's booking on a node, and its measured use there."""

    job: str
    owner: str
    name: str
    slots: tuple[int, ...]
    memory: int
    busy_cores: float = 0
    used_memory: int = 0
    gpus: tuple[int, ...] = ()  # Which of the node's GPUs.
    gpu_share: float = 1  # How much of each of them.


class NodeRow(Record, omit_defaults=False):
    name: str
    state: NodeState
    cores: int
    cores_used: int  # "Used" means booked.
    memory: int
    memory_used: int
    agent_pid: int | None = None
    features: tuple[str, ...] = ()
    note: str = ""
    since: float = 0  # When it went down or was drained.
    load: Load = Load()
    reserved_for: str = ""  # The job that is promised room here, and how much of what is free.
    reserved_cores: int = 0
    reserved_memory: int = 0
    slices: list[Slice] = []
    gpus: int = 0
    gpus_used: float = 0
    gpu_model: str = ""  # Empty if the GPUs are only declared.
    drained: bool = False  # Also while it is down.
    barred: tuple[str, ...] = ()  # The queues whose jobs may not run here.

    @property
    def key(self) -> str:
        return self.name


class QueueRow(Record, omit_defaults=False):
    """Counts are of tasks; `waiting` includes those `deferred` to a time and those `dependent`."""

    name: str
    default: bool = False
    priority: int = 0
    running: int = 0
    waiting: int = 0
    deferred: int = 0
    dependent: int = 0
    held: int = 0
    ended: int = 0  # Recently: those that qstat still lists.
    cores_used: int = 0
    stopped: bool = False
    closed: bool = False
    defaults: dict[str, str] = {}
    maxima: dict[str, str] = {}


class Status(Record, omit_defaults=False):
    name: str  # The part of a job id after the dot.
    pid: int
    version: str
    started: float
    user: str  # Who is asking.
    administrator: bool
    keep_completed: int  # For how many seconds qstat lists an ended job.
    backend: str = "qdeck"  # Or "slurm"; `name` is then Slurm's name for the cluster.
    lacks: tuple[str, ...] = ()  # What it cannot do: names of calls, values of `Verb`, "tunnel".
    stale_since: float | None = None  # The scheduler behind it has not answered since then.
    trouble: str = ""  # Why, in a sentence.


class Totals(Value, array_like=True, frozen=True):
    """The nodes that are not down, at one moment."""

    at: float
    cores: int
    cores_used: int
    cores_busy: float
    memory: int
    memory_used: int
    memory_busy: int


class Concern(Record):
    """Something that needs a person's attention."""

    text: str
    job: str = ""
    node: str = ""
    severe: bool = False


class Overview(Record):
    totals: Totals
    history: list[Totals]  # Oldest first, evenly spaced; empty unless asked for.
    queues: list[QueueRow]
    nodes: dict[NodeState, int]
    waiting: dict[Wait, int]  # Tasks by their leading reason, commonest first.
    concerns: list[Concern]
    paused: str = ""  # By whom, since when and why, if no job is being started.
