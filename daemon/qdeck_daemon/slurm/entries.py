"""Slurm's records of jobs, from squeue and from sacct."""

import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from qdeck_daemon.slurm import fields
from qdeck_daemon.slurm.commands import MARK, QUEUE_MARK
from qdeck_daemon.slurm.fields import text, whole
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import State
from qdeck_protocol.record import Value
from qdeck_protocol.runs import Share

FORGOTTEN = "FORGOTTEN"  # Not Slurm's: it dropped the record before the end was seen here.
_STATES = {
    "COMPLETED": State.DONE,
    **dict.fromkeys(("CANCELLED", "REVOKED"), State.CANCELLED),
    **dict.fromkeys(("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL"), State.FAILED),
    **dict.fromkeys(("BOOT_FAIL", "DEADLINE", "PREEMPTED", FORGOTTEN), State.FAILED),
    **dict.fromkeys(("PENDING", "REQUEUED", "REQUEUE_FED"), State.WAITING),
    **dict.fromkeys(("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"), State.HELD),
}
_QUEUE_FIELDS = (
    "JobID", "ArrayJobID", "ArrayTaskID", "State", "Reason", "Name", "UserName", "Partition",
    "NumCPUs", "NumNodes", "MaxNodes", "MinCpus", "tres-alloc", "tres-per-node", "TimeLimit",
    "SubmitTime", "EligibleTime", "StartTime", "EndTime", "NodeList", "ReqNodes", "Feature",
    "Dependency", "PriorityLong", "exit_code", "RestartCnt", "QOS", "Account", "Reservation",
    "WorkDir", "STDOUT", "STDERR", "Command", "NTPerNode", "cpus-per-task",
)  # fmt: skip
QUEUE_FORMAT = ",".join(f"{name}:0{QUEUE_MARK}" for name in _QUEUE_FIELDS) + "."
QUEUE_RECORD_END = f"{QUEUE_MARK}.\n"
# The first and the last hold no text of a user's, so the line break between them is Slurm's.
_ACCOUNT_FIELDS = (
    "JobID", "JobIDRaw", "State", "JobName", "Partition", "NCPUS", "NNodes", "ReqTRES", "Timelimit",
    "Submit", "Start", "End", "NodeList", "QOS", "Account", "WorkDir", "SubmitLine", "TotalCPU",
    "MaxRSS", "ExitCode",
)  # fmt: skip
ACCOUNT_FORMAT = ",".join(_ACCOUNT_FIELDS)


class Entry(Value, frozen=True):
    """A job, one task of an array, or all of an array's tasks that Slurm has yet to tell apart."""

    own_id: int  # Each task gets a number of its own from Slurm.
    number: int
    tasks: Indexes | None
    state: State
    slurm_state: str
    name: str
    owner: str
    partition: str
    cores: int
    nodes: int
    memory: int
    walltime: int
    submitted: float
    reason: str = ""
    throttle: int = 0
    most_nodes: int = 0
    least_cores: int = 1  # On a node.
    gpus: int = 0  # In all.
    eligible: float = 0
    start: float = 0  # Slurm's estimate, while it waits.
    end: float = 0  # The latest, while it runs.
    hosts: str = ""
    asked_hosts: str = ""
    features: str = ""
    dependency: str = ""
    priority: int = 0
    exit_code: int = 0
    signal: int = 0
    restarts: int = 0
    qos: str = ""
    account: str = ""
    reservation: str = ""
    folder: str = ""
    output: str = ""
    error: str = ""
    command: str = ""
    has_layout: bool = False  # It sets its tasks for each node, or its cores for each task.
    shares: tuple[Share, ...] = ()  # If they were seen while it ran.
    # Only accounting knows these.
    cpu_seconds: float = 0
    memory_peak: int = 0
    cancelled_by: int | None = None

    @property
    def count(self) -> int:
        return 1 if self.tasks is None else len(self.tasks)

    @property
    def task(self) -> int | None:
        """The first, if there are several."""
        return self.tasks.spans[0][0] if self.tasks else None

    @property
    def waits(self) -> bool:
        return self.state is State.WAITING or self.state is State.HELD

    @property
    def began(self) -> bool:
        return not self.waits and bool(self.start and (self.hosts or not self.state.ended))


def from_queue(record: str) -> Entry:
    (
        own_id, number, tasks, slurm_state, reason, name, owner, partition, cores, nodes,
        most_nodes, least_cores, resources, per_node, walltime, submitted, eligible, start, end,
        hosts, asked_hosts, features, dependency, priority, status, restarts, qos, account,
        reservation, folder, output, error, command, tasks_per_node, cores_per_task,
    ) = record.split(QUEUE_MARK)  # fmt: skip
    state = _STATES.get(slurm_state, State.RUNNING)
    # A change of niceness gives a held job a priority again, but does not release it.
    if slurm_state == "PENDING" and (priority == "0" or reason.startswith("JobHeld")):
        state = State.HELD
    memory, gpus = fields.resources(resources)
    tasks, _, throttle = text(tasks).partition("%")
    node_count = whole(nodes.partition("-")[0]) or 1
    return Entry(
        int(own_id), whole(number) or int(own_id), fields.indexes(tasks) or None if tasks else None,
        state, slurm_state, name, owner, partition, whole(cores) or 1, node_count, memory,
        fields.time_limit(walltime), whole(submitted), text(reason), whole(throttle),
        whole(most_nodes), whole(least_cores) or 1, gpus or fields.gpus(per_node)[0] * node_count,
        whole(eligible), whole(start), whole(end), text(hosts), text(asked_hosts),
        text(features), text(dependency), whole(priority), *_exit_status(status), whole(restarts),
        text(qos), text(account), text(reservation), folder, text(output), text(error),
        text(command), bool(whole(tasks_per_node)) or whole(cores_per_task) > 1,
    )  # fmt: skip


def _exit_status(value: str) -> tuple[int, int]:
    """The code and the signal, from `3:0` or from the number that wait() gives."""
    code, colon, signal = value.partition(":")
    return (whole(code), whole(signal)) if colon else (whole(code) >> 8 & 0xFF, whole(code) & 0x7F)


def from_accounts(output: str, owner: str) -> dict[int, list[Entry]]:
    """The jobs that have ended, by number. Their steps give the peak of memory."""
    cells = output.split(MARK)
    width, ended, peaks = len(_ACCOUNT_FIELDS) - 1, list[Entry](), dict[int, int]()
    for place in range(0, len(cells) - width, width):
        row = dict(zip(_ACCOUNT_FIELDS, cells[place : place + width + 1], strict=True))
        own_id, step, _ = row["JobIDRaw"].partition(".")
        if step:
            peak = whole(row["MaxRSS"]) or fields.size(row["MaxRSS"])
            peaks[whole(own_id)] = max(peak, peaks.get(whole(own_id), 0))
        elif (entry := _account_entry(row, owner)).state.ended:
            ended.append(entry)
    jobs = defaultdict(list)
    for entry in ended:
        jobs[entry.number].append(replace(entry, memory_peak=peaks.get(entry.own_id, 0)))
    return jobs


def _account_entry(row: dict[str, str], owner: str) -> Entry:
    array, _, tasks = row["JobID"].rpartition("\n")[2].partition("_")
    slurm_state, _, by = row["State"].partition(" by ")
    memory, gpus = fields.resources(row["ReqTRES"])
    exit_code, signal = _exit_status(row["ExitCode"].partition("\n")[0])
    own_id = whole(row["JobIDRaw"])
    return Entry(
        own_id,
        whole(array) if tasks else own_id,
        fields.indexes(tasks.partition("%")[0]) or None,
        _STATES.get(slurm_state, State.RUNNING),
        slurm_state,
        row["JobName"],
        owner,
        row["Partition"],
        whole(row["NCPUS"]) or 1,
        whole(row["NNodes"]) or 1,
        memory,
        fields.time_limit(row["Timelimit"]),
        whole(row["Submit"]),
        gpus=gpus,
        start=whole(row["Start"]),
        end=whole(row["End"]),
        hosts=text(row["NodeList"]),
        exit_code=exit_code,
        signal=signal,
        qos=row["QOS"],
        account=row["Account"],
        folder=row["WorkDir"],
        command=row["SubmitLine"],
        cpu_seconds=fields.seconds(row["TotalCPU"]),
        cancelled_by=int(by) if by.isdecimal() else None,
    )


def with_accounts(seen: Sequence[Entry], accounted: Sequence[Entry]) -> list[Entry]:
    """Accounting settles what Slurm had forgotten, and adds what each run used."""
    known = {entry.tasks: entry for entry in seen}
    sure = [entry for entry in seen if entry.slurm_state != FORGOTTEN]
    taken = {task for entry in sure for task in entry.tasks or [None]}
    added, used = [], {}
    for entry in accounted:
        old = known.get(entry.tasks)
        if taken.isdisjoint(entry.tasks or [None]):
            old = old or next(iter(seen), entry)
            shares = old.shares if (old.own_id, old.start) == (entry.own_id, entry.start) else ()
            added.append(replace(entry, output=old.output, error=old.error, shares=shares))
        elif old and old.state.ended:
            used[old.tasks] = _with_usage(old, entry)
    newer = [used.get(entry.tasks, entry) for entry in sure] + added
    return newer + left_out(seen, newer)


def with_past(
    live: Sequence[Entry], old: Sequence[Entry], now: float, watched: bool
) -> list[Entry]:
    """Add what has left Slurm's memory. If `watched`, no end can have come and gone unseen."""
    used = {(entry.tasks, entry.end): entry for entry in old if entry.state.ended}
    entries = [_with_usage(e, was) if (was := used.get((e.tasks, e.end))) else e for e in live]
    for entry in left_out(old, live):
        if not entry.state.ended:
            # A task that is cancelled before it has a record of its own leaves none.
            cancelled = watched and entry.waits and entry.tasks is not None
            state = "CANCELLED" if cancelled else FORGOTTEN
            entry = replace(entry, state=_STATES[state], slurm_state=state, reason="", end=now)
        entries.append(entry)
    return entries


def left_out(old: Sequence[Entry], new: Sequence[Entry]) -> list[Entry]:
    """The part of `old` that `new` says nothing of."""
    same = {entry.tasks for entry in new}
    old = [entry for entry in old if entry.tasks not in same]
    if not (old and new):
        return old
    covered = {task for entry in new for task in entry.tasks or ()}
    rests = ((entry, set(entry.tasks or ()) - covered) for entry in old)
    return [replace(entry, tasks=Indexes.of_numbers(rest)) for entry, rest in rests if rest]


def _with_usage(entry: Entry, source: Entry) -> Entry:
    return replace(
        entry,
        cpu_seconds=source.cpu_seconds,
        memory_peak=source.memory_peak,
        cancelled_by=source.cancelled_by,
    )


def output_path(entry: Entry, pattern: str, task: int | None) -> str:
    """Fill in one of sbatch's file name patterns."""
    pattern = pattern or entry.output
    # Where no name was given, squeue makes one up, and does so for a task as if it were a job.
    if not pattern or re.fullmatch(r"/?slurm-\d+\.out", pattern.removeprefix(entry.folder)):
        pattern = "slurm-%A_%a.out" if entry.tasks else pattern or "slurm-%j.out"
    values = {
        "%": "%", "A": entry.number, "a": task, "j": entry.own_id, "J": entry.own_id, "s": "batch",
        "n": 0, "t": 0, "u": entry.owner, "x": entry.name,
        "N": next(iter(fields.hosts(entry.hosts)), None),
    }  # fmt: skip

    def filled(match: re.Match[str]) -> str:
        value = values.get(match[2])
        if isinstance(value, int):
            return str(value).zfill(min(whole(match[1][:2]), 10))
        return match[0] if value is None else str(value)

    path = pattern.replace("\\", "") if "\\" in pattern else re.sub(r"%(\d*)(.)", filled, pattern)
    return path if path.startswith("/") else f"{entry.folder}/{path}"
