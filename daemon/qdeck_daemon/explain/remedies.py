"""Changes that help a waiting job, each tried against the scheduler before it is offered."""

from collections.abc import Sequence
from itertools import islice
from math import inf
from shlex import quote

from msgspec.structs import replace

from qdeck_daemon.core.attempts import SYSTEM
from qdeck_daemon.core.decrees import CLUSTER, is_among
from qdeck_daemon.core.fitting import obstacle, shape_of
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.ledger import Payer
from qdeck_daemon.core.planner import Planner, least_charge
from qdeck_daemon.core.ranking import FOREMOST, LAST, Rank
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.shortage import Block
from qdeck_daemon.explain.brief import block_of
from qdeck_daemon.explain.changes import Change, Search, in_queue, with_walltime
from qdeck_daemon.explain.room import Room
from qdeck_daemon.explain.standing import limit_reason
from qdeck_protocol.ids import JobId
from qdeck_protocol.policy import Party
from qdeck_protocol.reasons import Remedy, Wait
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Demand, Key, Setting
from qdeck_protocol.units import HOUR, MINUTE

_MOST_OFFERED = 4
_MOST_GAPS = 8
_MOST_NODES_NAMED = 8
_TIME_TO_TYPE = 30  # A walltime that only just fits a gap would no longer fit once it is typed.


def check_size(core: Scheduler, job: Job, settings: Sequence[Setting], now: float) -> None:
    """Refuse a job that no nodes could ever run, with a request that they could."""
    if is_possible(core, job, job.request.queue, job.request.demand):
        return
    payer = Payer(job.owner, job.request.account, job.request.queue)
    excess = core.ledger.of(payer).excess(least_charge(job.shape))
    if excess and obstacle(core.pool, job.shape) is not Wait.NEVER_FITS:
        reason = limit_reason(core, job, excess)
    else:
        reason = Room(core, job, now).never_fits()
    spelled = ((each, _as_typed(each, settings)) for each in _fitting(core, job, settings))
    fixes = [f"It would fit {each.words}:  {options}" for each, options in spelled if options]
    raise Refusal(Fault.TOO_BIG, "\n".join([f"This job could never start. {reason.text}", *fixes]))


def _as_typed(change: Change, settings: Sequence[Setting]) -> str:
    """In the spelling of whatever is asking now: only qsub and qalter have -l."""
    typed = [each for each in settings if not each.stored]
    if any(each.source.startswith("Python client") for each in typed):
        return change.arguments
    if any(each.line.startswith("--") or each.source == "qdeck run" for each in typed):
        return change.long_options
    return change.options


def room_remedies(
    core: Scheduler, job: Job, settings: Sequence[Setting], now: float
) -> list[Remedy]:
    """For a job that is in line."""
    survey = core.survey(now)
    last_rank = _last_safe_rank(survey, job)

    def starts_now(queue: str, demand: Demand) -> bool:
        line = core.backlog.line_for(job.owner, replace(job.request, queue=queue, demand=demand))
        rank = survey.rank(line, job)
        if rank >= last_rank or (
            line.jobs and line.jobs[0].number < job.number and rank != FOREMOST
        ):
            return False  # Like jobs that are ahead of it are not starting.
        return _may_move(core, job, queue) and not isinstance(survey.find_for(line, job), Block)

    search, found = Search(core, settings, job.request.demand, starts_now), list[Change]()
    walltimes = _walltimes_for_gaps(core, job, now)
    found += islice(filter(search.works, walltimes), 1)
    found += search.smaller()
    found += search.queues(job.request.queue)
    if walltimes and not found:
        found = search.smaller(walltimes[-1])
    remedies = [
        _alteration(core, job, "It would start now", each, True) for each in found[:_MOST_OFFERED]
    ]
    return remedies or fitting_remedies(core, job, settings)


def fitting_remedies(core: Scheduler, job: Job, settings: Sequence[Setting]) -> list[Remedy]:
    """For a job that could never start as it is, whatever else it waits for."""
    queue = job.request.queue
    if queue in core.site.queues and is_possible(core, job, queue, job.request.demand):
        return []
    changes = _fitting(core, job, settings) or _search_to_fit(core, job, settings).plainer()
    return [_alteration(core, job, "It would fit", each, False) for each in changes]


def administrators_remedies(core: Scheduler, job: Job, block: Block, room: Room) -> list[Remedy]:
    """Undoing what has been switched off."""
    who = "An administrator can" if core.site.shared else "You can"
    match block.code:
        case Wait.PAUSED:
            return [Remedy(f"{who} let the cluster go on.", "qdeck resume")]
        case Wait.QUEUE_STOPPED:
            return [Remedy(f"{who} start its queue.", f"qdeck queue start {job.request.queue}")]
        case Wait.SET_APART:
            endless = (each.name for each in room.reservations() if each.end is None)
            return [
                Remedy(f"{who} end the reservation {name}.", f"qdeck unreserve {quote(name)}")
                for name in endless
            ]
        case Wait.NODES_UNAVAILABLE:
            nodes, remedies = room.out_of_service(), []
            if any(not node.connected for node in nodes):
                remedies.append(
                    Remedy(f"{who} restart a node's agent, on that machine.", "qdeck up")
                )
            if drained := [node.name for node in nodes if node.facts.drained_by]:
                command = f"qdeck node resume {' '.join(drained[:_MOST_NODES_NAMED])}"
                remedies.append(Remedy(f"{who} put drained nodes back in service.", command))
            return remedies
    return []


def _last_safe_rank(survey: Planner, job: Job) -> Rank:
    """A job that steps back from the head of the line hands the kept room to the next."""
    if survey.first_blocked and survey.first_blocked.number == job.number:
        walk = survey.walk()
        for rank, _, other in walk:
            if rank > survey.first_rank and other.number != job.number:
                return rank
            if other.number == job.number:
                walk.go_on()
    return LAST


def _may_move(core: Scheduler, job: Job, queue: str) -> bool:
    if queue == job.request.queue:
        return True
    if job.started is not None:
        return False
    users, groups = core.site.terms_for(Party.QUEUE, queue).users, core.ledger.groups
    admitted = not users or is_among(job.owner, groups.get(job.owner, frozenset()), users)
    return admitted and not core.decrees.closed.keys() & {queue, CLUSTER}


def is_possible(core: Scheduler, job: Job, queue: str, demand: Demand) -> bool:
    """Whether the nodes and its limits would ever let the job start with this queue and demand."""
    shape = shape_of(demand, queue)
    tabs = core.ledger.of(Payer(job.owner, job.request.account, queue))
    excess = tabs.limited and tabs.excess(least_charge(shape))
    return obstacle(core.pool, shape) is not Wait.NEVER_FITS and not (excess and excess.is_for_good)


def gate_remedies(
    core: Scheduler, job: Job, task: int | None, gates: list[Wait], now: float
) -> list[Remedy]:
    """Ways through what keeps a job out of line."""
    if core.is_draft(job):
        return []
    block = block_of(core, job, now)
    now_too = len(gates) == 1 and not block
    effect = "It would start now" if now_too else "It would move up"
    remedies, request = [], job.request

    def alter(words: str, how: str, key: Key, value: str) -> None:
        command = f"{how} {job.number}"
        settings = [Setting(key, value, "remedy")]
        remedies.append(Remedy(f"{effect} {words}.", command, settings, starts_now=now_too))

    if Wait.HELD in gates:
        word = JobId(job.number, task).shell_word
        by = " by an administrator" * any(hold.administrative for hold in job.holds_on(task))
        # Whether what made qdeck hold it has been put right is not known.
        now_too &= not any(hold.by == SYSTEM for hold in job.holds_on(task))
        text = f"{effect} if released{by}." if now_too else f"To have it released{by}."
        text = text if now_too or by else "To release it."
        remedies.append(Remedy(text, f"qrls {word}", release=word, starts_now=now_too))
    if now_too and gates == [Wait.START_TIME]:
        alter(f"without its start time{_reach(job)}", "qalter -a ''", Key.START_AFTER, "")
    if now_too and gates == [Wait.THROTTLE] and task is None:
        limit, effect = 2 * max(request.throttle, job.running), "More of its tasks would start now"
        how = f"qdeck alter --throttle {limit}"  # The two flavours of qalter differ here.
        alter(f"with a limit of {limit}", how, Key.THROTTLE, str(limit))
    return remedies


def _search_to_fit(core: Scheduler, job: Job, settings: Sequence[Setting]) -> Search:
    def fits(queue: str, demand: Demand) -> bool:
        return _may_move(core, job, queue) and is_possible(core, job, queue, demand)

    return Search(core, settings, job.request.demand, fits)


def _fitting(core: Scheduler, job: Job, settings: Sequence[Setting]) -> list[Change]:
    search, queue = _search_to_fit(core, job, settings), job.request.queue
    moves = search.queues(queue)
    if moves or queue in core.site.queues:
        return moves + search.smaller(round_memory=False)[:2]
    return search.smaller(in_queue(core.site.default_queue), round_memory=False)[:2]


def _walltimes_for_gaps(core: Scheduler, job: Job, now: float) -> list[Change]:
    """Round walltimes that end before something needs the nodes, the longest first."""
    if job.running:  # A new walltime would also cut short the tasks that are running.
        return []
    survey, line = core.survey(now), core.backlog.line_for(job.owner, job.request)
    starts = {each.start for each in survey.in_the_way(line, now)}
    if survey.kept_from(line, survey.rank(line, job)).spare:
        starts.add(survey.reservation.start)
    gaps = (
        HOUR if start == inf else _rounded(int(start - now) - _TIME_TO_TYPE) for start in starts
    )
    return [with_walltime(gap) for gap in sorted(set(filter(None, gaps)))[:_MOST_GAPS][::-1]]


def _rounded(gap: int) -> int:
    for step in HOUR, 5 * MINUTE, MINUTE, 10:
        if gap >= step and (gap % step <= gap // 10 or step == 10):
            return gap - gap % step
    return 0


def _alteration(core: Scheduler, job: Job, effect: str, change: Change, now: bool) -> Remedy:
    if core.is_draft(job):  # Not submitted yet, so there is nothing to alter.
        text = f"{effect} {change.words} ({change.options})."
        return Remedy(text, None, list(change.settings), starts_now=now)
    command = f"qalter {change.options} {job.number}"
    text = f"{effect} {change.words}{_reach(job)}."
    return Remedy(text, command, list(change.settings), starts_now=now)


def _reach(job: Job) -> str:
    """Tasks share one request, though the question may have been about only one."""
    return " (this alters the whole array)" * job.is_array
