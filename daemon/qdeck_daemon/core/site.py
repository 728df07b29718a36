"""What an administrator has set for the cluster, read and checked."""

from qdeck_protocol.record import Record
from qdeck_protocol.request import Key


class Queue(Record):
    name: str
    priority: int = 0
    login_shell: bool = True
    defaults: dict[Key, str] = {}
    maxima: dict[str, int] = {}  # By "walltime", "mem", "cores" and "nodes", for one job.


class Site(Record):
    name: str  # The part of a job id after the dot.
    queues: dict[str, Queue]
    default_queue: str = "batch"
    features: dict[str, tuple[str, ...]] = {}  # By node name.
    kill_delay: float = 2
    keep_completed: int = 300
    cgroups: bool = True
    policy: str = "fifo"
    first_job_number: int = 1
    shared: bool = False  # Set by how the cluster was started, not by the file.
    administrators: tuple[str, ...] = ()  # Users, and groups as @name; root always is one.
    prologue: str = ""
    epilogue: str = ""
    health_script: str = ""
    health_interval: int = 60
    sendmail: str = ""  # Unset: the system's own.
    keep_history: int = 365 * 86400  # Zero: for ever.
