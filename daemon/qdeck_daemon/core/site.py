"""What an administrator has set for the cluster, read and checked."""

from qdeck_protocol.policy import Amounts, Party
from qdeck_protocol.record import Record
from qdeck_protocol.request import Key
from qdeck_protocol.units import DAY

SHORT_FIRST, FIFO = "short-first", "fifo"
EVERYBODY = "*"  # In place of a name: the terms of those who have none of their own.
QUEUED_WHEN_SHARED = 100_000


class Terms(Record):
    """What is set for one user, group, account or queue."""

    limit: Amounts = Amounts()
    queued: int = 0  # The most waiting jobs of a user; an array is one.
    share: float = 1
    users: tuple[str, ...] = ()  # Who may use an account or a queue; empty: anybody.


_NO_TERMS = Terms()


class Queue(Record):
    name: str
    priority: int = 0
    login_shell: bool = True
    defaults: dict[Key, str] = {}
    maxima: dict[str, int] = {}  # By "walltime", "mem", "cores" and "nodes", for one job.
    nodes: tuple[str, ...] = ()  # Names and features; empty: any node.
    preemptible: bool = False


class Site(Record):
    name: str  # The part of a job id after the dot.
    queues: dict[str, Queue]
    default_queue: str = "batch"
    features: dict[str, tuple[str, ...]] = {}  # By node name.
    kill_delay: float = 2
    keep_completed: int = 300
    cgroups: bool = True
    policy: str = SHORT_FIRST
    fair_share: bool | None = None  # Unset: on in a shared cluster, unless the policy is fifo.
    half_life: int = 7 * DAY
    promise_after: int = 3 * DAY
    terms: dict[Party, dict[str, Terms]] = {}
    gpus: dict[str, int] = {}  # By node name, where they are declared.
    node_queues: dict[str, tuple[str, ...]] = {}  # Nodes that serve only these queues.
    first_job_number: int = 1
    shared: bool = False  # Set by how the cluster was started, not by the file.
    administrators: tuple[str, ...] = ()  # Users, and groups as @name; root always is one.
    prologue: str = ""
    epilogue: str = ""
    health_script: str = ""
    health_interval: int = 60
    sendmail: str = ""  # Unset: the system's own.
    keep_history: int = 365 * 86400  # Zero: for ever.

    @property
    def shares_fairly(self) -> bool:
        if self.fair_share is None:
            return self.shared and self.policy != FIFO
        return self.fair_share

    @property
    def preempts(self) -> bool:
        return any(queue.preemptible for queue in self.queues.values())

    def terms_for(self, party: Party, name: str) -> Terms:
        named = self.terms.get(party, {}) if name else {}
        return named.get(name) or named.get(EVERYBODY) or _NO_TERMS

    def queues_barred_from(self, node: str) -> frozenset[str]:
        words, only = {node, *self.features.get(node, ())}, self.node_queues.get(node)
        return frozenset(
            name
            for name, queue in self.queues.items()
            if (queue.nodes and words.isdisjoint(queue.nodes)) or (only and name not in only)
        )
