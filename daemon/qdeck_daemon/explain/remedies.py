"""Changes that help a waiting job, each tried against the scheduler before it is offered."""

from collections.abc import Sequence
from math import inf

from qdeck_daemon.core.fitting import obstacle, shape_of
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.planner import Block
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.explain.brief import block_of
from qdeck_daemon.explain.changes import Change, Search, with_walltime
from qdeck_daemon.explain.room import Room
from qdeck_protocol.ids import JobId
from qdeck_protocol.reasons import Remedy, Wait
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Demand, Key, Setting
from qdeck_protocol.units import HOUR, MINUTE

_MOST_OFFERED = 4
_TIME_TO_TYPE = 30  # A walltime that only just fits a gap would no longer fit once it is typed.


def check_size(core: Scheduler, job: Job, settings: Sequence[Setting], now: float) -> None:
    """Refuse a job that no nodes could ever run, with a request that they could."""
    if obstacle(core.pool, shape_of(job.request.demand)) is not Wait.NEVER_FITS:
        return
    reason = Room(core, job, now).never_fits()
    fixes = [
        f"It would fit {each.words}:  {each.options}" for each in _fitting(core, job, settings)
    ]
    raise Refusal(Fault.TOO_BIG, "\n".join([f"This job could never start. {reason.text}", *fixes]))


def room_remedies(
    core: Scheduler, job: Job, settings: Sequence[Setting], block: Block, now: float
) -> list[Remedy]:
    """For a job that nothing but the nodes keeps from starting."""
    survey = core.survey(now)

    def starts_now(queue: str, demand: Demand) -> bool:
        rank = core.rank_of(queue, job.request.priority, job.number)
        # Stepping back from the head of the line would hand its reservation to another job.
        return rank <= job.rank and not isinstance(survey.find(shape_of(demand), rank), Block)

    search, found = Search(core, settings, job.request.demand, starts_now), []
    shorter = _walltime_for_gap(core, job, now)
    if shorter and search.works(shorter):
        found.append(shorter)
    found += search.smaller()
    if job.started is None:
        found += search.queues(job.request.queue)
    if shorter and not found:
        found = search.smaller(shorter)
    if found or block.code is not Wait.NEVER_FITS:
        return [
            _alteration(core, job, "It would start now", each, True)
            for each in found[:_MOST_OFFERED]
        ]
    return [_alteration(core, job, "It would fit", c, False) for c in _fitting(core, job, settings)]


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

    def alter(words: str, options: str, key: Key, value: str) -> None:
        command = f"qalter {options} {job.number}"
        settings = [Setting(key, value, "remedy")]
        remedies.append(Remedy(f"{effect} {words}.", command, settings, starts_now=now_too))

    if Wait.HELD in gates:
        word = JobId(job.number, task).shell_word
        by = " by an administrator" * any(hold.administrative for hold in job.holds_on(task))
        text = f"{effect} if released{by}." if now_too else f"To have it released{by}."
        text = text if now_too or by else "To release it."
        remedies.append(Remedy(text, f"qrls {word}", release=word, starts_now=now_too))
    if Wait.QUEUE_GONE in gates and job.started is None:
        queue, now_too = core.site.default_queue, False
        effect = "It could be scheduled"
        alter(f"in queue {queue}", f"-q {queue}", Key.QUEUE, queue)
    if now_too and gates == [Wait.START_TIME]:
        alter("without its start time", "-a ''", Key.START_AFTER, "")
    if now_too and gates == [Wait.THROTTLE] and task is None:
        limit, effect = 2 * max(request.throttle, job.running), "More of its tasks would start now"
        alter(f"with a limit of {limit}", f"-t %{limit}", Key.THROTTLE, str(limit))
    return remedies


def _fitting(core: Scheduler, job: Job, settings: Sequence[Setting]) -> list[Change]:
    def fits(_queue: str, demand: Demand) -> bool:
        return obstacle(core.pool, shape_of(demand)) is not Wait.NEVER_FITS

    return Search(core, settings, job.request.demand, fits).smaller(round_memory=False)[:2]


def _walltime_for_gap(core: Scheduler, job: Job, now: float) -> Change | None:
    """The longest round walltime that ends before the reserved start."""
    survey = core.survey(now)
    # A new walltime would also cut short the tasks that are running.
    if job.running or not survey.spare_for(shape_of(job.request.demand), job.rank):
        return None
    if survey.reservation.start == inf:
        return with_walltime(HOUR)
    gap = int(survey.reservation.start - now) - _TIME_TO_TYPE
    for step in HOUR, 5 * MINUTE, MINUTE, 10:
        if gap >= step and (gap % step <= gap // 10 or step == 10):
            return with_walltime(gap - gap % step)
    return None


def _alteration(core: Scheduler, job: Job, effect: str, change: Change, now: bool) -> Remedy:
    if core.is_draft(job):  # Not submitted yet, so there is nothing to alter.
        text = f"{effect} {change.words} ({change.options})."
        return Remedy(text, None, list(change.settings), starts_now=now)
    command = f"qalter {change.options} {job.number}"
    return Remedy(f"{effect} {change.words}.", command, list(change.settings), starts_now=now)
