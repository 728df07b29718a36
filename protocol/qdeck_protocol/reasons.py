"""Why a job waits or ended. The codes are stable; the sentences may improve."""

from enum import StrEnum

from qdeck_protocol.record import Record, Value
from qdeck_protocol.request import Setting


class Wait(StrEnum):
    """In the order they are reported: the longest-lasting first."""

    NEVER_FITS = "never_fits"
    QUEUE_GONE = "queue_gone"
    HELD = "held"
    PAUSED = "paused"
    QUEUE_STOPPED = "queue_stopped"
    NO_NODES = "no_nodes"
    NODES_UNAVAILABLE = "nodes_unavailable"
    DEPENDENCY = "dependency"
    START_TIME = "start_time"
    THROTTLE = "throttle"
    SET_APART = "set_apart"
    LIMIT = "limit"
    GPUS = "gpus"
    CORES = "cores"
    MEMORY = "memory"
    SCATTERED = "scattered"
    RESERVED = "reserved"
    BEHIND = "behind"
    PREEMPTING = "preempting"
    STARTING = "starting"


class End(StrEnum):
    SUCCESS = "success"
    EXIT_CODE = "exit_code"
    NOT_FOUND = "command_not_found"
    NOT_EXECUTABLE = "not_executable"
    SIGNAL = "signal"
    WALLTIME = "walltime"
    CPU_TIME = "cpu_time"
    MEMORY_LIMIT = "memory_limit"
    CANCELLED = "cancelled"
    DEPENDENCY_FAILED = "dependency_failed"
    LAUNCH_FAILED = "launch_failed"
    NODE_OUT_OF_MEMORY = "node_out_of_memory"
    NODE_LOST = "node_lost"
    NODE_FAULT = "node_fault"  # The node, not the job, kept it from beginning.
    REQUEUED = "requeued"  # Of an attempt that somebody stopped so that it runs again.
    NOT_KNOWN = "not_known"
    TASKS_FAILED = "tasks_failed"  # Of a whole array.


class Progress(StrEnum):
    """What there is to say of a job that has started and not ended."""

    RUNNING = "running"
    SUSPENDED = "suspended"
    STOPPING = "stopping"
    OUT_OF_CONTACT = "out_of_contact"


WAIT_LABELS = {
    Wait.NEVER_FITS: "no nodes suit it",
    Wait.QUEUE_GONE: "queue removed",
    Wait.HELD: "held",
    Wait.PAUSED: "cluster paused",
    Wait.QUEUE_STOPPED: "queue stopped",
    Wait.NO_NODES: "no node has joined",
    Wait.NODES_UNAVAILABLE: "nodes unavailable",
    Wait.DEPENDENCY: "a dependency",
    Wait.START_TIME: "start time ahead",
    Wait.THROTTLE: "array limit",
    Wait.SET_APART: "nodes reserved",
    Wait.LIMIT: "limit reached",
    Wait.GPUS: "no free GPUs",
    Wait.CORES: "no free cores",
    Wait.MEMORY: "no free memory",
    Wait.SCATTERED: "free cores scattered",
    Wait.RESERVED: "kept for another job",
    Wait.BEHIND: "behind other jobs",
    Wait.PREEMPTING: "others are making way",
    Wait.STARTING: "about to start",
}


class Reason(Record):
    code: str  # A `Wait`, `End` or `Progress`; after an end's cause, also a likely reason for it.
    text: str
    asked: int | None = None  # The two numbers that were compared, in the code's unit.
    offered: int | None = None
    since: float | None = None
    cleared_by: str = ""  # "you", "an administrator", or "" if it passes by itself.
    jobs: list[str] = []  # Those in the way.


class Remedy(Record, omit_defaults=False):
    """A change that helps. For a waiting job it has been tried against the scheduler."""

    text: str
    command: str | None
    # The same change for programs: alter a waiting job, or retry an ended one, with `settings`;
    # or release the job named in `release`. With neither, it takes a person to apply it.
    settings: list[Setting] = []
    release: str = ""
    starts_now: bool = False


class Fit(StrEnum):
    RUNS_HERE = "runs_here"
    FITS = "fits"
    RESERVED = "reserved"
    SHORT_OF_MEMORY = "short_of_memory"
    SHORT_OF_CORES = "short_of_cores"
    SHORT_OF_GPUS = "short_of_gpus"
    IN_USE = "in_use"  # The job needs whole nodes.
    SET_APART = "set_apart"
    UNAVAILABLE = "unavailable"
    TOO_LITTLE_MEMORY = "too_little_memory"
    TOO_FEW_CORES = "too_few_cores"
    TOO_FEW_GPUS = "too_few_gpus"
    LACKS_FEATURE = "lacks_feature"
    OTHER_QUEUE = "other_queue"
    OTHER_HOST = "other_host"


FIT_LABELS = {
    Fit.RUNS_HERE: "runs here",
    Fit.FITS: "has room",
    Fit.RESERVED: "kept for another job",
    Fit.SHORT_OF_MEMORY: "short of free memory",
    Fit.SHORT_OF_CORES: "short of free cores",
    Fit.SHORT_OF_GPUS: "short of free GPUs",
    Fit.IN_USE: "in use by other jobs",
    Fit.SET_APART: "reserved",
    Fit.UNAVAILABLE: "unavailable",
    Fit.TOO_LITTLE_MEMORY: "too little memory",
    Fit.TOO_FEW_CORES: "too few cores",
    Fit.TOO_FEW_GPUS: "too few GPUs",
    Fit.LACKS_FEATURE: "lacks a feature",
    Fit.OTHER_QUEUE: "not for its queue",
    Fit.OTHER_HOST: "not the node asked for",
}


class NodeVerdict(Value, frozen=True):
    node: str
    fit: Fit
    text: str  # "3.1 GiB free, needs 6 GiB"


class Explanation(Record, omit_defaults=False):
    """Shown in this order: summary, reasons, outlook, remarks, error lines, remedies."""

    job: str
    summary: str
    reasons: list[Reason] = []
    remedies: list[Remedy] = []
    outlook: str = ""  # "Expected start: by 14:20, in 38 minutes.", or why there is no estimate.
    expected_start: float | None = None
    remarks: list[str] = []  # Who overtook it; used against requested; where the output is.
    error_lines: list[str] = []
    nodes: list[NodeVerdict] = []
