"""One attempt at one job or task: where it ran, what it used and how it ended."""

from qdeck_protocol.ids import JobId
from qdeck_protocol.reasons import End
from qdeck_protocol.record import Record, Value


class RunKey(Value, array_like=True, frozen=True):
    number: int
    task: int | None
    attempt: int = 1

    @property
    def job(self) -> JobId:
        return JobId(self.number, self.task)


class Share(Value, array_like=True, frozen=True):
    """What a run has booked on one node."""

    node: str
    slots: tuple[int, ...]  # Which of the node's cores, counted from 0.
    memory: int
    gpus: tuple[int, ...] = ()  # Which of the node's GPUs, whole or shared.
    gpu_share: float = 1  # How much of each of them.


class Usage(Value, frozen=True):
    seconds: float = 0  # Elapsed, on the node's monotonic clock.
    cpu_seconds: float = 0
    memory: int = 0  # At the last sample.
    memory_peak: int = 0
    gpu_busy: float = 0  # In GPUs, at the last sample.
    gpu_memory_peak: int = 0


class Sample(Value, array_like=True, frozen=True):
    seconds: float  # Since the start.
    cores: float  # Busy since the sample before.
    memory: int


class Ending(Value, frozen=True):
    """The first fatal event is the cause; exit code and signal are only what followed."""

    cause: End
    at: float
    exit_code: int | None = None
    signal: int | None = None
    limit: int = 0  # For a limit: the amount allowed and the amount used.
    used: int = 0
    by: str = ""  # Who cancelled it; or which node other than the first ran over its memory.
    note: str = ""  # Their note; the step, path and error of a failed launch; the failed condition.
    error_lines: tuple[str, ...] = ()
    warning: str = ""  # Trouble beside the cause, such as a failed epilogue.


class Setup(Value, frozen=True):
    """How the script was started."""

    interpreter: str = ""
    interpreter_reason: str = ""  # "the script's #! line"
    login_shell: str = ""  # The shell that read the profile, if one did.
    folder: str = ""
    pid: int = 0
    limits: dict[str, str] = {}  # Process limits by name: "open files": "1024".
    # The environment the script saw, as its difference from the variables in the launch order.
    variables_set: dict[str, str] = {}
    variables_unset: tuple[str, ...] = ()


class Machine(Value, frozen=True):
    system: str = ""
    kernel: str = ""
    cpu: str = ""
    host: str = ""


class Run(Record, gc=False):
    key: RunKey
    shares: tuple[Share, ...]  # The script runs on the first.
    started: float
    walltime: int = 0
    spools: tuple[str, ...] = ()  # For each share: which spool, on which boot, was told of it.
    cleared: tuple[str, ...] = ()  # The nodes that have reported that nothing of it is left.
    suspended_by: str | None = None  # Empty once it has been resumed.
    remote_cpu_seconds: float = 0  # On nodes other than the first; added to `usage` at the end.
    remote_memory_peak: int = 0
    again: bool = False  # It ended, and the task went back to wait for another attempt.
    usage: Usage = Usage()
    samples: list[Sample] = []
    setup: Setup | None = None
    machine: Machine | None = None
    stopping: Ending | None = None  # The ending it will get, once its processes are gone.
    ending: Ending | None = None
