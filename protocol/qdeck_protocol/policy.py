"""Reservations, shares, the timeline and the usage report: the calls and their answers."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from qdeck_protocol.calls import Call, Gap, Outcome, Query
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.record import Record, Value
from qdeck_protocol.units import DAY, HOUR

MAX_TIMELINE_NODES = 500


class Reserved(Value, frozen=True):
    """Whole nodes set apart for a time. With no users it is maintenance, and nobody may enter."""

    name: str
    start: float
    end: float | None  # None: until it is removed.
    nodes: tuple[str, ...] = ()  # Empty: every node.
    users: tuple[str, ...] = ()  # Users, and groups as @name.
    note: str = ""
    by: str = ""


class Reserve(Call[Outcome]):
    """For administrators. The outcome's subject is the name; running jobs are never stopped.

    The server reads the times. A moment is `now`, `+2h`, `+5d`, `14:30` or ISO 8601; a duration
    is spelled as a walltime is. With neither `end` nor `duration` it lasts until it is removed.
    """

    start: Annotated[str, Meta(max_length=100)] = "now"
    end: Annotated[str, Meta(max_length=100)] = ""
    duration: Annotated[str, Meta(max_length=100)] = ""
    nodes: list[str] = []
    users: Annotated[list[str], Meta(max_length=1000)] = []
    name: Annotated[str, Meta(max_length=64)] = ""  # Unset: one is made up.
    note: Annotated[str, Meta(max_length=1000)] = ""


class Unreserve(Call[list[Outcome]]):
    names: list[str]


class ListReservations(Query[list[Reserved]]):
    """Those that have not ended, the earliest first."""


class StartNow(Call[list[Outcome]]):
    """For administrators: start jobs past their turn, limits and the room kept for other jobs."""

    jobs: list[str]


class SpanKind(StrEnum):
    RUNNING = "running"
    KEPT = "kept"  # Room kept for a waiting job.
    RESERVED = "reserved"  # For named users.
    MAINTENANCE = "maintenance"


class Span(Value, array_like=True, frozen=True):
    """Cores of one node, taken for a time."""

    kind: SpanKind
    subject: str  # A job's id or a reservation's name.
    label: str  # The job's name or the reservation's note.
    owner: str
    start: float | None  # None: not known, because jobs before it have no walltime.
    end: float | None  # None: no walltime, or until it is removed.
    cores: int


class NodeTimeline(Record):
    name: str
    state: NodeState
    cores: int
    spans: list[Span]  # Running jobs by slot, then what lies ahead by its start.


class Timeline(Record):
    nodes: list[NodeTimeline]  # In natural order.
    total: int  # How many nodes the cluster has.
    gaps: list[Gap]


class GetTimeline(Query[Timeline]):
    offset: Annotated[int, Meta(ge=0, le=2**53)] = 0
    limit: Annotated[int, Meta(ge=0, le=MAX_TIMELINE_NODES)] = 100


class Party(StrEnum):
    """Whose use is counted."""

    USER = "user"
    GROUP = "group"
    ACCOUNT = "account"
    QUEUE = "queue"


class Amounts(Value, frozen=True):
    """Of running jobs; each of an array's tasks is a job. In a limit, zero means none."""

    jobs: int = 0
    cores: int = 0
    memory: int = 0
    gpus: float = 0


class ShareRow(Record, omit_defaults=False):
    party: Party
    name: str
    running: Amounts
    limits: Amounts
    waiting: int = 0  # Tasks in line.
    # The rest is for users and accounts, while fair share is on.
    share: float = 0  # The part of the cluster that is its due among those listed, from 0 to 1.
    usage: float = 0  # The part of the cluster that it has had lately, from 0 to 1.
    delay: float = 0  # The seconds by which this sets its jobs back in line.


class Shares(Record, omit_defaults=False):
    fair_share: bool
    half_life: int  # After this many seconds, use counts half.
    rows: list[ShareRow]  # By party, then the heaviest use first.


class GetShares(Query[Shares]):
    """Everybody who has jobs, recent use or limits of their own."""


class ReportRow(Record, omit_defaults=False):
    """Each of an array's tasks counts as a job."""

    name: str  # Empty for jobs that named no account.
    jobs: int
    failed: int
    core_hours: float  # Booked.
    cpu_hours: float  # Really used.
    gpu_hours: float
    mean_wait: float  # Seconds from submission to start.
    longest_wait: float
    # What was used of what was asked for, from 0 to 1; None if no job asked for any.
    cores_used: float | None
    memory_used: float | None
    walltime_used: float | None


class Report(Record, omit_defaults=False):
    by: Party
    seconds: int
    rows: list[ReportRow]  # The most core hours first.


class GetReport(Query[Report]):
    """On the runs that ended in the last `seconds`, in whole hours. Not by group."""

    by: Party = Party.USER
    seconds: Annotated[int, Meta(ge=HOUR, le=36500 * DAY)] = 30 * DAY


class PastJob(Value, array_like=True, frozen=True):
    """What a replay needs of a run that has ended."""

    number: int
    submitted: float
    seconds: float
    cores: int
    walltime: int
    owner: str
    queue: str = ""
    account: str = ""


class PastJobs(Record):
    jobs: list[PastJob]
    after: int  # Where the next page begins.


class ListPastJobs(Query[PastJobs]):
    """A page of ended runs, in the order they ended; empty once there are no more."""

    after: Annotated[int, Meta(ge=0, le=2**53)] = 0
