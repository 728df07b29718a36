"""What `qdeck replay` and the process that does the replaying say to each other."""

from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault

MOST_NODES, MOST_CORES = 10_000, 1_000_000


class ReplayOrder(Record):
    log: str = ""  # A path; unset: the cluster's own history.
    settings: str = ""  # A path; unset: the defaults, or for its history the cluster's own.
    nodes: int = 0
    cores: int = 0  # On each node.
    walltimes: bool = True
    compare: bool = True


class Measures(Record, omit_defaults=False):
    """Of the jobs that started. Waits are in seconds."""

    jobs: int
    slowdown: float  # Mean bounded slowdown.
    mean_wait: float
    median_wait: float
    longest_wait: float
    wide_wait: float  # The mean for the widest tenth.
    utilisation: float
    waiting: list[float]  # How many jobs waited on average, over equal parts of the log.


class Progress(Record, tag=True):
    done: int
    total: int


class Replayed(Record, tag=True):
    starts: dict[str, int | float]  # By job number in the log.
    policy: str
    measures: Measures
    fifo: Measures | None
    nodes: int
    cores: int  # In all.
    seconds: float  # From the first submission to the last.
    left_out: dict[str, int]  # By why.


class Failed(Record, tag=True):
    fault: Fault
    text: str


News = Progress | Replayed | Failed
