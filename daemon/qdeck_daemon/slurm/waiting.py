"""Why a job waits: Slurm's reason in plain words with its numbers, and a verdict on each node."""

from bisect import bisect_right
from collections import defaultdict

from qdeck_daemon.explain.brief import block_of
from qdeck_daemon.explain.phrases import progress_words
from qdeck_daemon.explain.room import Room
from qdeck_daemon.slurm import fields, model
from qdeck_daemon.slurm.details import row_for
from qdeck_daemon.slurm.entries import Entry
from qdeck_daemon.slurm.jobs import dependencies
from qdeck_daemon.slurm.limits import limit_named, limit_numbers
from qdeck_daemon.slurm.mirror import Mirror
from qdeck_daemon.slurm.reasons import meaning_of
from qdeck_protocol.jobs import State
from qdeck_protocol.reasons import Explanation, Fit, NodeVerdict, Reason, Wait
from qdeck_protocol.request import Request
from qdeck_protocol.text import count, listed, printable
from qdeck_protocol.units import DAY, clock_words, duration_words

FOR_ROOM = (Wait.CORES, Wait.BEHIND, Wait.NODES_UNAVAILABLE, Wait.NEVER_FITS, Wait.SET_APART)
_IN_LINE = ("", "Priority", "Resources")
_EVENTS = {
    "after": "start",
    "afterany": "end",
    "afterok": "succeed",
    "afternotok": "fail",
    "aftercorr": "succeed task by task",
}
# Slurm reckons that a job without a time limit runs for a year.
_FARTHEST_ESTIMATE = 300 * DAY


def slurm_reason(mirror: Mirror, entry: Entry, limits: str, now: float) -> Reason:
    """`limits` is Slurm's listing of the user's limits, if it has been fetched."""
    meaning = meaning_of(entry.reason)
    reason = Reason(meaning.code, meaning.sentence, cleared_by=meaning.cleared_by)
    partition = mirror.partitions.get(entry.partition)
    match meaning.code:
        case Wait.STARTING if entry.state is State.HELD:
            reason.code, reason.text = Wait.HELD, "It is held."
        case Wait.BEHIND:
            reason.text += _line_words(mirror, entry)
        case Wait.DEPENDENCY:
            reason.text = _dependency_words(mirror, entry, reason) or reason.text
        case Wait.START_TIME if entry.eligible > now:
            wait = duration_words(entry.eligible - now)
            reason.text = f"It may not start before {clock_words(entry.eligible, now)}, in {wait}."
        case Wait.THROTTLE if entry.throttle:
            reason.text = f"It runs at most {count(entry.throttle, 'task')} at a time."
        case Wait.SET_APART | Wait.NODES_UNAVAILABLE:
            reason.text += _reservation_words(mirror, entry, now)
        case Wait.NEVER_FITS if partition and entry.walltime > partition.most_time > 0:
            reason.asked, reason.offered = entry.walltime, partition.most_time
            reason.text = (
                f"It asks for a walltime of {duration_words(entry.walltime)}, but partition "
                f"{partition.name} allows at most {duration_words(partition.most_time)}."
            )
        case Wait.NEVER_FITS if partition and entry.nodes > partition.most_nodes > 0:
            reason.asked, reason.offered = entry.nodes, partition.most_nodes
            reason.text = (
                f"It asks for {count(entry.nodes, 'node')}, but partition {partition.name} "
                f"allows at most {partition.most_nodes:,}."
            )
        case Wait.LIMIT if limit := limit_named(entry.reason):
            qualities = [partition.qos if partition else "", entry.qos]
            if found := limit_numbers(limit, limits, entry.account, qualities, entry.owner):
                holder, reason.offered, used = found
                reason.text += f" That of {printable(holder)} is {limit.amount(reason.offered)}"
                reason.text += "." if used is None else f", with {limit.amount(used)} in use."
    return reason


def has_rivals(mirror: Mirror, entry: Entry, partition: str) -> bool:
    return any(-place != entry.number for _, place in _line(mirror, partition))


def _line(mirror: Mirror, partition: str) -> list[tuple[int, int]]:
    """The priority and the negated number of each job that waits only for its turn, last first."""

    def lines() -> dict[str, list[tuple[int, int]]]:
        priorities = defaultdict(list)
        for entries in mirror.live.values():
            for other in entries:
                if other.state is State.WAITING and other.reason in _IN_LINE:
                    priorities[other.partition].append((other.priority, -other.number))
        return {name: sorted(line) for name, line in priorities.items()}

    return mirror.derived("lines", lines).get(partition, [])


def _line_words(mirror: Mirror, entry: Entry) -> str:
    line = _line(mirror, entry.partition)
    if not (ahead := len(line) - bisect_right(line, (entry.priority, -entry.number))):
        return ""
    return (
        f" In partition {printable(entry.partition)} it is behind {count(ahead, 'job')}: its "
        f"priority is {entry.priority:,}, and the highest is {line[-1][0]:,}."
    )


def _dependency_words(mirror: Mirror, entry: Entry, reason: Reason) -> str:
    words = []
    for kind, parent, standing in dependencies(entry):
        text = f"job {parent} to {_EVENTS.get(kind, kind)}"
        if job := mirror.jobs.get(parent.number):
            row = row_for(job, parent.task)
            text += f" ({row.name}: {progress_words(row.tasks) if row.tasks else row.state})"
        words.append(text + ", which can no longer happen" * (standing == "failed"))
        reason.jobs.append(str(parent))
    words += ["its owner's earlier jobs of the same name"] * ("singleton" in entry.dependency)
    joiner = "or" if "?" in entry.dependency else "and"
    return f"It waits for {listed(words, joiner=joiner)}." if words else ""


def _reservation_words(mirror: Mirror, entry: Entry, now: float) -> str:
    partition = mirror.partitions.get(entry.partition)
    hosts = fields.hosts(entry.asked_hosts) or (partition.hosts if partition else ())
    for each in mirror.reservations:
        in_the_way = each.meets(now, entry.walltime) and not each.hosts.isdisjoint(hosts)
        if each.name == entry.reservation or (in_the_way and not entry.reservation):
            words = (
                f" {each.kind.capitalize()} {printable(each.name)} has "
                f"{count(len(each.hosts), 'node')} from {clock_words(each.start, now)} to "
                f"{clock_words(each.end, now)}."
            )
            if entry.reservation or each.start <= now:
                return words
            if not entry.walltime:
                return f"{words} With no walltime, the job would run into that."
            walltime = duration_words(entry.walltime)
            return f"{words} The job's walltime of {walltime} would run into that."
    return ""


def add_room(
    mirror: Mirror, request: Request, said: Explanation, now: float, reservation: str = ""
) -> None:
    """What qdeck itself finds that the nodes lack, for a job that may use this `reservation`."""
    core = model.stand_in(mirror, request.queue)
    if not core.pool.nodes:
        return
    draft = model.draft_of(core, request, now)
    room, block = Room(core, draft, now), block_of(core, draft, now)
    verdicts = {verdict.node: verdict for verdict in room.verdicts()}
    for each in mirror.reservations:
        if each.name != reservation and each.meets(now, request.demand.walltime):
            which = f"{each.kind} {printable(each.name)}"
            text = f"in {which} until {clock_words(each.end, now)}"
            if each.start > now:
                text = f"free only until {which}, at {clock_words(each.start, now)}"
            for name in each.hosts & verdicts.keys():
                if verdicts[name].fit is Fit.FITS:
                    verdicts[name] = NodeVerdict(name, Fit.SET_APART, text)
    elsewhere = f"not in partition {printable(request.queue)}"
    said.nodes = [
        verdicts.get(name) or NodeVerdict(name, Fit.OTHER_QUEUE, elsewhere) for name in mirror.hosts
    ]
    slurms = said.reasons[0].code if said.reasons else None
    # Slurm knows better whether it can ever run: not all of a request shows in its record.
    if block and block.code is Wait.NEVER_FITS and slurms in (Wait.CORES, Wait.BEHIND):
        return
    if block and slurms in (None, *FOR_ROOM, Wait.STARTING):
        own = [each for each in room.reasons(block) if str(model.UNSEEN.job) not in each.jobs]
        if own and slurms == Wait.CORES:
            said.reasons[0].code = block.code  # Slurm says only "resources".
        said.reasons += own
        said.remarks += filter(None, [room.tally_words()])


def is_estimate(start: float, now: float) -> bool:
    return 0 < start < now + _FARTHEST_ESTIMATE


def add_outlook(said: Explanation, start: float, now: float) -> None:
    if not is_estimate(start, now):
        said.outlook = "Slurm has no estimate of its start."
        return
    said.expected_start = max(start, now // 1)
    when = f"at {clock_words(start, now)}, in {duration_words(start - now)}"
    said.outlook = f"Slurm estimates that it will start {when if start > now + 5 else 'at once'}."
