"""Everything a user's program can ask, each with the type of its answer."""

from enum import StrEnum
from typing import Annotated, Any, get_args

from msgspec import Meta, Struct

from qdeck_protocol.cluster import NodeRow, Overview, QueueRow, Status
from qdeck_protocol.jobs import Comparison, JobDetail, JobRow
from qdeck_protocol.pages import Page
from qdeck_protocol.reasons import Explanation
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault
from qdeck_protocol.request import Reading, Setting, Submission

MAX_PAGE_ROWS = 5000


class Call[Answer](Struct, tag=True, omit_defaults=True, forbid_unknown_fields=True):
    @classmethod
    def answer_type(cls) -> Any:
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]


class Query[Answer](Call[Answer]):
    """A call that changes nothing, and so can be watched."""


class GetStatus(Query[Status]):
    pass


class GetOverview(Query[Overview]):
    history: bool = False


class ListQueues(Query[list[QueueRow]]):
    pass


class ListNodes(Query[Page[NodeRow]]):
    """In natural order."""

    names: list[str] | None = None
    slices: bool = False


class Order(StrEnum):
    STATE = "state"  # Running, waiting and held by number; then ended, the latest first.
    ID = "id"
    NAME = "name"
    OWNER = "owner"
    QUEUE = "queue"
    CORES = "cores"
    MEMORY = "memory"
    STARTED = "started"
    ENDED = "ended"


class ListJobs(Query[Page[JobRow]]):
    """A window on the jobs, with each array as one row; or, with `array`, on its tasks by index.

    `search` holds words that must all match: `user:ann`, `queue:short`, `state:waiting,held`
    (also `active` and `ended`), `node:n3`, `id:12`, `name:align`, or free text, which is looked
    for in the id, name, owner and queue. A leading `-` negates a word.
    """

    search: Annotated[str, Meta(max_length=2000)] = ""
    order: Order = Order.STATE
    descending: bool = False
    offset: Annotated[int, Meta(ge=0, le=2**53)] = 0
    limit: Annotated[int, Meta(ge=0, le=MAX_PAGE_ROWS)] = 200
    around: str = ""  # Centre the window on this row while it matches, instead of using `offset`.
    # Start after this row, in `Order.ID`: pages that neither skip nor repeat, and count no total.
    after: str = ""
    array: str = ""
    ended_since: float = 0  # Leave out what ended before.
    explain: bool = True


class GetJob(Query[JobDetail]):
    job: str
    brief: bool = False
    tasks: bool = False  # With a row for each running task of an array.


class GetRow(Query[JobRow]):
    job: str


class Why(Query[Explanation]):
    job: str
    nodes: bool = True


class Diff(Query[Comparison]):
    left: str
    right: str


class Preview(Record):
    reading: Reading
    explanation: Explanation


class Check(Query[Preview]):
    """Read a submission and say when it would start; refused exactly as `Submit` would be.

    With `altering`, the job of that id with the submission's settings added is checked instead.
    """

    submission: Submission
    altering: str = ""
    brief: bool = False  # Only the reasons to wait are wanted; the rest costs far more.


class Submitted(Record):
    job: str  # 12 or 12[]
    server: str
    notes: list[str] = []


class Submit(Call[Submitted]):
    submission: Submission
    token: Annotated[str, Meta(min_length=8, max_length=64)]  # A repeat gets the same job.


class Retry(Call[Submitted]):
    """Submit a job again as a new one, with `settings` added and without its dependencies."""

    job: str
    token: Annotated[str, Meta(min_length=8, max_length=64)]
    settings: list[Setting] = []
    failed_only: bool = False  # Of an array, the tasks that did not succeed.
    script: bytes | None = None


class Outcome(Record):
    """What became of one of several jobs or nodes."""

    subject: str
    text: str  # "Job 12 is held."
    fault: Fault | None = None
    notable: bool = False  # It worked, but not quite as one might think; worth showing.


class Verb(StrEnum):
    HOLD = "hold"
    RELEASE = "release"
    CANCEL = "cancel"
    REQUEUE = "requeue"  # Stop it and run it again under the same id.
    SUSPEND = "suspend"  # Its cores stay booked and its walltime goes on.
    RESUME = "resume"
    SIGNAL = "signal"


class Act(Call[list[Outcome]]):
    verb: Verb
    jobs: list[str] | None  # None: all of the caller's that have not ended.
    tasks: str = ""  # Only these indexes of each array: 1-5,9.
    note: Annotated[str, Meta(max_length=1000)] = ""
    administrative: bool = False  # Set or lift a hold that the owner cannot release.
    signal: Annotated[int, Meta(ge=0, le=64)] = 15


class Alter(Call[Outcome]):
    job: str
    settings: list[Setting]
    extras: dict[str, str] = {}  # Changes to the submission's; an empty value removes one.


class NodeVerb(StrEnum):
    DRAIN = "drain"
    RESUME = "resume"
    DECLARE_DEAD = "declare_dead"  # Write off the jobs of a node that is out of contact.
    REMOVE = "remove"  # Only a node without jobs; its agent is told to leave.


class ActOnNodes(Call[list[Outcome]]):
    verb: NodeVerb
    nodes: list[str]
    note: Annotated[str, Meta(max_length=1000)] = ""
    then: Annotated[str, Meta(max_length=4000)] = ""  # With `DRAIN`: run this once it is idle.


class QueueVerb(StrEnum):
    STOP = "stop"  # Start no more jobs.
    START = "start"
    CLOSE = "close"  # Take no more jobs.
    OPEN = "open"


class ActOnQueues(Call[list[Outcome]]):
    verb: QueueVerb
    queues: list[str] | None  # None: the cluster as a whole.
    note: Annotated[str, Meta(max_length=1000)] = ""


class Gap(Record):
    """Cores that a job could have now, and for how long."""

    cores: int
    seconds: int | None  # None: for any time.


class ListGaps(Query[list[Gap]]):
    """The most cores first."""


class Shutdown(Call[None]):
    """Stop the server and its agents. Waiting jobs are kept for the next start.

    Refused while jobs run, unless they are to be cancelled; the answer comes once they are gone.
    """

    cancel: bool = False
