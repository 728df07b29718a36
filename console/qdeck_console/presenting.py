"""Records as plain strings, for the `qdeck` command and the console alike.

Other people's text in a result has been through `printable`; none of it is markup.
"""

from collections.abc import Iterable
from datetime import datetime

from qdeck_protocol.calls import Gap
from qdeck_protocol.cluster import NodeRow, NodeState, QueueRow
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import FailureGroup, JobDetail, JobRow, State, Tally
from qdeck_protocol.policy import Party, ShareRow, Shares
from qdeck_protocol.reasons import Fit, NodeVerdict, Progress
from qdeck_protocol.request import Choice, Key
from qdeck_protocol.runs import Run
from qdeck_protocol.text import count, listed, printable
from qdeck_protocol.units import DAY, HOUR, MINUTE, duration_words, size_words

NO_GAPS = "No core is free for a new job just now."
SHARE_TITLES = ("RUNNING", "IN LINE", "CORES", "MEMORY", "GPUS", "DUE", "LATELY", "SET BACK")

_KEY_LABELS = {
    Key.MEM: "memory",
    Key.PMEM: "memory per core",
    Key.PROCS: "cores anywhere",
    Key.CPU_TIME: "CPU time",
    Key.GPUS: "GPUs",
    Key.DEPEND: "depends on",
    Key.JOIN: "join streams",
}
_STARTED_WORDS: dict[str, str] = {
    Progress.SUSPENDED: "suspended",
    Progress.STOPPING: "being stopped",
    Progress.OUT_OF_CONTACT: "started, not all in contact",
}


def shell_id(job: str) -> str:
    """`12-3` for `12[3]`: as it is written in a command."""
    return JobId.parse(job).shell_word


def key_label(key: Key) -> str:
    return _KEY_LABELS.get(key, key.replace("_", " "))


def short_duration(seconds: float) -> str:
    """`45s`, `3m05s`, `2h`, `1d04h`: for a narrow column."""
    whole = max(0, int(seconds))
    for large, small, names in ((DAY, HOUR, "dh"), (HOUR, MINUTE, "hm"), (MINUTE, 1, "ms")):
        if whole >= large:
            rest = whole % large // small
            return f"{whole // large}{names[0]}" + (f"{rest:02}{names[1]}" if rest else "")
    return f"{whole}s"


def moment_words(moment: float, now: float) -> str:
    """`14:20:07`, with the date if it is not today."""
    then = datetime.fromtimestamp(moment)
    today = then.date() == datetime.fromtimestamp(now).date()
    return f"{then:%H:%M:%S}" if today else f"{then:%Y-%m-%d %H:%M:%S}"


def seconds_run(row: JobRow, now: float) -> float:
    return 0 if row.started is None else max(0, (row.ended or now) - row.started)


def time_words(row: JobRow, now: float) -> str:
    """Time run, against the limit while it runs: `3m05s/1h`. Empty before the start."""
    if row.started is None:
        return ""
    used = short_duration(seconds_run(row, now))
    limited = row.state is State.RUNNING and row.walltime and not row.tasks
    return f"{used}/{short_duration(row.walltime)}" if limited else used


def memory_words(memory: int) -> str:
    """A booking or a limit, where zero means none."""
    return size_words(memory) if memory else "-"


def gpu_words(gpus: float) -> str:
    """`2`, `0.5`; empty for none, so that a column of them can be left out."""
    return f"{round(gpus, 2):g}" if gpus else ""


def gpus_booked(node: NodeRow) -> str:
    return f"{gpu_words(node.gpus_used) or 0} of {node.gpus}" if node.gpus else ""


def gpu_load(node: NodeRow) -> float | None:
    """How busy the node's GPUs are, from 0 to 1; None where that is not measured."""
    busy = node.load.gpus_busy
    return sum(busy) / len(busy) if busy else None


def queue_condition(queue: QueueRow) -> str:
    """`stopped, closed`; empty for a queue that works as usual."""
    return ", ".join(["stopped"] * queue.stopped + ["closed"] * queue.closed)


def gap_words(gap: Gap) -> str:
    """`12 cores are free for 40 minutes`, rounded down so that a job of that length fits."""
    free = f"{count(gap.cores, 'core')} {'is' if gap.cores == 1 else 'are'} free"
    if gap.seconds is None:
        return f"{free} for any time"
    step = 1 if gap.seconds < MINUTE else MINUTE
    return f"{free} for {duration_words(gap.seconds // step * step)}"


def share_cells(row: ShareRow, fair_share: bool) -> list[str]:
    """Under `SHARE_TITLES`. An amount that has a limit reads `12 of 16`."""

    def against(used: str, limit: str) -> str:
        return f"{used or 0} of {limit}" if limit else used

    running, limits = row.running, row.limits
    sizes = (size_words(size) if size else "" for size in (running.memory, limits.memory))
    fair = fair_share and row.party in (Party.USER, Party.ACCOUNT)
    return [
        against(f"{running.jobs:,}", f"{limits.jobs:,}" if limits.jobs else ""),
        f"{row.waiting:,}",
        against(f"{running.cores:,}", f"{limits.cores:,}" if limits.cores else ""),
        against(*sizes),
        against(gpu_words(running.gpus), gpu_words(limits.gpus)),
        f"{row.share:.0%}" if fair else "",
        f"{row.usage:.0%}" if fair else "",
        short_duration(row.delay // MINUTE * MINUTE) if fair and row.delay >= MINUTE else "",
    ]


def shares_note(shares: Shares) -> str:
    if not shares.rows:
        return "Nobody has jobs, recent use or limits."
    if not shares.fair_share:
        return "Fair share is off: what someone has used does not change their jobs' turn."
    return (
        "DUE is the fair part of the cluster, and LATELY the part had; use counts half after "
        f"{duration_words(shares.half_life)}. Heavy use puts waiting jobs further back in line, "
        "by the time under SET BACK."
    )


def tally_words(row: JobRow) -> str:
    """`12 of 40 done, 2 failed, 4 running`."""
    tally, started = row.tasks or Tally(), _STARTED_WORDS.get(row.reason_code, "running")
    others = {"failed": tally.failed, "cancelled": tally.cancelled, started: tally.running}
    return ", ".join(
        [f"{tally.done:,} of {tally.total:,} done"]
        + [f"{number:,} {word}" for word, number in others.items() if number]
    )


def node_state_words(state: NodeState) -> str:
    return state.replace("_", " ")


def node_remark(node: NodeRow) -> str:
    """The administrator's note, or whom the free room is kept for."""
    if node.note:
        return printable(node.note)
    return f"kept for job {node.reserved_for}" if node.reserved_for else ""


def group_verdicts(verdicts: Iterable[NodeVerdict]) -> list[tuple[Fit, list[NodeVerdict]]]:
    """The nodes under each verdict, the most promising verdict first."""
    groups: dict[Fit, list[NodeVerdict]] = {fit: [] for fit in Fit}
    for verdict in verdicts:
        groups[verdict.fit].append(verdict)
    return [(fit, nodes) for fit, nodes in groups.items() if nodes]


def source_words(choice: Choice) -> str:
    """`command line, overriding 4gb from script line 2`."""
    beaten = [f"{lost.value or 'none'} from {lost.source}" for lost in choice.beaten]
    overriding = f", overriding {listed(beaten, most=8)}" if beaten else ""
    return printable(choice.winner.source + overriding)


def failure_words(group: FailureGroup) -> str:
    """`3 tasks (4,9,17): exit code 1`."""
    tasks = group.tasks if len(group.tasks) <= 40 else group.tasks[:40].rpartition(",")[0] + ",..."
    return printable(f"{count(group.count, 'task')} ({tasks}): {group.text}")


def run_facts(run: Run) -> list[tuple[str, str]]:
    """Where and how one attempt ran, as labels and values."""
    shares = [
        f"{share.node} ({count(len(share.slots), 'core')}"
        + f", GPU {','.join(map(str, share.gpus))}" * bool(share.gpus)
        + ")"
        for share in run.shares
    ]
    facts = [("node" if len(shares) == 1 else "nodes", listed(shares, most=12))]
    if machine := run.machine:
        facts.append(
            ("machine", ", ".join(filter(None, (machine.system, machine.kernel, machine.cpu))))
        )
    if setup := run.setup:
        profile = f"yes, {setup.login_shell} read the profile" if setup.login_shell else "no"
        facts += [
            ("interpreter", f"{setup.interpreter} ({setup.interpreter_reason})"),
            ("login shell", profile),
            ("folder", setup.folder),
        ]
    if run.usage.seconds:
        spans = (run.usage.seconds, run.usage.cpu_seconds)
        elapsed, cpu = (duration_words(span) if span >= 1 else "under a second" for span in spans)
        used = [elapsed, f"{cpu} of CPU"]
        if run.usage.memory_peak:
            used.append(f"{size_words(run.usage.memory_peak)} of memory at most")
        if run.usage.gpu_memory_peak:
            used.append(f"{size_words(run.usage.gpu_memory_peak)} of GPU memory at most")
        facts.append(("used", ", ".join(used)))
    return [(label, printable(value)) for label, value in facts]


def output_facts(detail: JobDetail) -> list[tuple[str, str]]:
    """Where the job writes, as labels and paths."""
    if detail.output == detail.error:
        paths = [("output and errors", detail.output)]
    else:
        paths = [("output", detail.output), ("errors", detail.error)]
    return [(label, printable(path)) for label, path in paths if path]
