"""When a waiting job is expected to start, or why that cannot be told."""

from bisect import bisect_left
from math import inf

from qdeck_daemon.core.forecast import (
    Basis,
    expected_end,
    expected_seconds,
    forecast,
    past_reservations,
)
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.shortage import Block
from qdeck_daemon.explain.brief import block_of, gates_of
from qdeck_daemon.explain.gates import is_held_up
from qdeck_daemon.explain.phrases import by_words, roughly
from qdeck_daemon.explain.running import brief_progress
from qdeck_protocol.ids import JobId
from qdeck_protocol.reasons import Progress, Wait
from qdeck_protocol.request import After
from qdeck_protocol.text import count
from qdeck_protocol.units import clock_words

_NO_ESTIMATE = {
    Wait.NEVER_FITS: "it cannot start as it is",
    Wait.QUEUE_GONE: "it cannot start until it is moved to another queue",
    Wait.HELD: "it will not start until it is released",
    Wait.PAUSED: "it starts only once an administrator lets the cluster go on",
    Wait.QUEUE_STOPPED: "it starts only once an administrator starts its queue",
    Wait.NO_NODES: "it starts by itself once a node joins",
    Wait.NODES_UNAVAILABLE: "it starts by itself once the nodes are back in service",
}
_BASES = {
    Basis.WALLTIMES: "This is an estimate from the walltimes of the jobs before it.",
    Basis.LIKE_JOBS: "Jobs before it have no walltime; this goes by ended jobs like them.",
    Basis.VOLUME: "This is a rough estimate from the amount of work ahead of it.",
}
_KEPT = {
    Basis.PROMISED: "This is a promise: it has waited long, and no other job may delay it.",
    Basis.RESERVED: "Room is kept for it, unless a job that ranks higher comes first.",
}
_ENDLESS = "No expected start: the reservation in its way has no end yet."
_MOST_ANCESTORS = 50


def outlook(
    core: Scheduler, job: Job, task: int | None, gates: list[Wait], blocks: list[Block], now: float
) -> tuple[str, float | None]:
    words, start = _next_start(core, job, gates, blocks, now)
    if start is None or task is None:
        return words, start
    # Tasks start in order, and what is forecast is the start of an array's next one.
    earlier = sum(bisect_left(span, task) for span in job.ready.ranges())
    if not earlier or not (blocks or Wait.THROTTLE in gates):
        return words, start
    return (
        f"No expected start: it comes after {count(earlier, 'waiting task')} of its array. "
        f"The array's next start is expected about {clock_words(start, now)}."
    ), None


def _next_start(
    core: Scheduler, job: Job, gates: list[Wait], blocks: list[Block], now: float
) -> tuple[str, float | None]:
    if code := _lasting_cause(gates, blocks):
        return f"No expected start: {_NO_ESTIMATE[code]}.", None
    block = blocks[0] if blocks else None
    if not gates and not block:
        return "Expected start: now.", now
    start, note = max(now, job.request.start_after), ""
    if Wait.DEPENDENCY in gates:
        start = max(start, _after_parents(core, job, now, [_MOST_ANCESTORS]))
        if start == inf:
            return "No expected start: when the jobs it waits for will end cannot be told.", None
        note = "This is an estimate from how long the jobs it waits for may take."
    if Wait.THROTTLE in gates:
        runs = core.runs[job.number].values()
        start = max(start, min(expected_end(core, run.key, now) for run in runs))
        note = "This is an estimate of when one of its running tasks ends."
    elif block:
        ahead = forecast(core, job, block, now)
        if ahead.basis in _KEPT and not gates:
            start = max(ahead.start, now)  # The survey may be a second old.
            return f"{_when(by_words(start, now), start, now)} {_KEPT[ahead.basis]}", start
        if ahead.start > start:
            start, note = ahead.start, _BASES.get(ahead.basis, _BASES[Basis.WALLTIMES])
    if gates and (later := past_reservations(core, job, start)) > start:
        if later == inf:
            return _ENDLESS, None
        start, note = later, "Until then it would run into a reservation."
    if start == inf and any(each.end is None for each in core.decrees.reservations):
        survey = core.survey(now)
        if not survey.reserve(core.backlog.line_for(job.owner, job.request)):
            return _ENDLESS, None
    if start == inf:
        return (
            "No expected start: jobs in its way have no walltime, and no ended job like them "
            "tells how long they take."
        ), None
    when = _when(f"about {clock_words(start, now)}", start, now)
    return f"{when} {note}".strip(), start


def is_stuck(core: Scheduler, job_id: JobId, now: float) -> bool:
    """Whether it waits for something that time alone does not bring."""
    job = core.jobs[job_id.number]
    if not job.waits(job_id.task):
        return False
    block = block_of(core, job, now)
    return bool(_lasting_cause(gates_of(core, job, job_id.task, now), [block] if block else []))


def _lasting_cause(gates: list[Wait], blocks: list[Block]) -> Wait | None:
    """The longest-lasting of the causes that time alone does not remove."""
    codes = {*gates, *(block.code for block in blocks)}
    if any(block.excess and block.excess.is_for_good for block in blocks):
        codes.add(Wait.NEVER_FITS)
    return next((code for code in _NO_ESTIMATE if code in codes), None)


def _when(clock: str, moment: float, now: float) -> str:
    return f"Expected start: {clock}, in {roughly(moment - now)}."


def _after_parents(core: Scheduler, job: Job, now: float, budget: list[int]) -> float:
    """When its conditions may be met. `budget` counts down the ancestors looked at."""
    if job.request.awaits > len(job.imposed):
        return inf
    latest = now
    for condition in job.unmet:
        parent, budget[0] = core.jobs[condition.parent.number], budget[0] - 1
        if budget[0] < 0:
            return inf
        if not parent.waits(condition.parent.task):
            runs = [
                r for t, r in core.runs[parent.number].items() if condition.parent.task in (None, t)
            ]
            if brief_progress(core, runs)[0] is Progress.OUT_OF_CONTACT:
                return inf  # Its end counts only once its node reports it.
            latest = max(latest, *(expected_end(core, run.key, now) for run in runs))
            continue
        if is_held_up(core, condition.parent) or is_stuck(core, condition.parent, now):
            return inf
        if parent.is_array and not parent.running and parent.tally.waiting > 1:
            return inf
        start = max(parent.request.start_after, _after_parents(core, parent, now, budget))
        if not parent.unmet and (block := block_of(core, parent, now)):
            budget[0] -= _MOST_ANCESTORS // 2  # A forecast is the costly step.
            start = max(start, forecast(core, parent, block, now).start)
        start = past_reservations(core, parent, start)
        rounds = -(-parent.tally.waiting // max(1, parent.running)) - (
            condition.kind is After.START
        )
        latest = max(latest, start + (rounds and rounds * expected_seconds(core, parent)))
    return latest
