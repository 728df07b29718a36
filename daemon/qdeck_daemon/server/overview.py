"""The cluster as a whole: nodes, queues, totals and what needs attention."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Coroutine
from itertools import batched
from typing import Any, cast

from msgspec.structs import replace

from qdeck_daemon.core import membership
from qdeck_daemon.core.decrees import CLUSTER
from qdeck_daemon.core.governing import switch_words
from qdeck_daemon.core.nodes import WHOLE_GPU, Node
from qdeck_daemon.explain.misfit import misfit_words
from qdeck_daemon.explain.phrases import titled, unavailable_words
from qdeck_daemon.reading.values import PARSERS
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.metering import with_cost
from qdeck_protocol.calls import ListNodes
from qdeck_protocol.cluster import (
    Concern,
    Load,
    NodeRow,
    NodeState,
    Overview,
    QueueRow,
    Slice,
    Totals,
)
from qdeck_protocol.pages import Page
from qdeck_protocol.policy import Party
from qdeck_protocol.reasons import Wait
from qdeck_protocol.request import Key
from qdeck_protocol.runs import Run
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import GIB, MINUTE, duration_setting, size_setting, size_words

HISTORY_SECONDS = 5
HISTORY_LENGTH = 360
_STUCK = Wait.NEVER_FITS, Wait.NODES_UNAVAILABLE
_MOST_OF_A_KIND = 5
_CHEAP_SECONDS, _OVERTIME_SECONDS = 0.005, 2
_JOBS_AT_ONCE, _QUEUES_AT_ONCE = 3000, 1000
_NO_LOAD = Load()
_SPELLINGS: dict[str, Callable[[int], str]] = {
    **dict.fromkeys((Key.WALLTIME, Key.CPU_TIME), duration_setting),
    **dict.fromkeys((Key.MEM, Key.PMEM), size_setting),
}


async def record_history(engine: Engine, history: deque[Totals]) -> None:
    while True:
        await asyncio.sleep(HISTORY_SECONDS)
        history.append(replace(_totals(engine), at=time.time()))
        engine.announce()


def list_nodes(engine: Engine, query: ListNodes) -> Page[NodeRow]:
    core = engine.core
    names = core.pool.nodes if query.names is None else set(query.names) & core.pool.nodes.keys()
    survey = core.survey(time.time())
    first = survey.first_blocked
    spare = survey.reservation.spare if first else {}
    rows = []
    for node in sorted((core.pool.nodes[name] for name in names), key=lambda node: node.order):
        facts = node.facts
        row = NodeRow(
            facts.name,
            node.state,
            facts.cores,
            facts.cores - node.free_cores,
            facts.memory,
            facts.memory - node.free_memory,
            engine.agent_pids.get(facts.name) if node.connected else None,
            tuple(sorted(node.features)),
            facts.note,
            0 if node.takes_jobs else facts.since,
            engine.loads.get(facts.name, _NO_LOAD),
            slices=_slices(engine, node) if query.slices else [],
            drained=bool(facts.drained_by),
            barred=tuple(sorted(node.barred)),
            gpus=node.gpus,
            gpus_used=node.gpus - sum(node.free_gpus) / WHOLE_GPU,
            gpu_model=facts.gpus[0] if facts.gpus else "",
        )
        if first and node in spare:
            row.reserved_for = first.label
            row.reserved_cores = max(0, node.free_cores - spare[node][0])
            row.reserved_memory = max(0, node.free_memory - spare[node][1])
        rows.append(row)
    return Page(rows, len(rows))


async def list_queues(engine: Engine) -> list[QueueRow]:
    ended = await _lately(engine, _ended_by_queue)
    core, site = engine.core, engine.site
    rows = {}
    for name, queue in site.queues.items():
        row = rows[name] = QueueRow(name, name == site.default_queue, queue.priority)
        row.stopped = bool(core.decrees.stopped.keys() & {name, CLUSTER})
        row.closed = bool(core.decrees.closed.keys() & {name, CLUSTER})
        row.defaults = {str(key): _respelled(key, text) for key, text in queue.defaults.items()}
        row.maxima = {key: _SPELLINGS.get(key, str)(most) for key, most in queue.maxima.items()}
    rows |= {name: QueueRow(name, stopped=True, closed=True) for name in _removed_queues(engine)}
    for name, row in rows.items():
        row.running, row.cores_used = core.ledger.tab(Party.QUEUE, name).running[:2]
        row.ended = ended.get(name, 0)
    for (name, gate), tasks in core.backlog.census.items():
        if tasks:
            row = rows[name]
            row.held += tasks * (gate is Wait.HELD)
            row.waiting += tasks * (gate is not Wait.HELD)
            row.deferred += tasks * (gate is Wait.START_TIME)
            row.dependent += tasks * (gate is Wait.DEPENDENCY)
    return list(rows.values())


def _removed_queues(engine: Engine) -> list[str]:
    """Those that have left the settings and still have jobs. They take none and start none."""
    core = engine.core
    names = {name for (name, _), tasks in core.backlog.census.items() if tasks}
    tabs = core.ledger.tabs.values()
    names |= {tab.name for tab in tabs if tab.party is Party.QUEUE and tab.running[0]}
    return sorted(names - engine.site.queues.keys())


def _respelled(key: Key, text: str) -> str:
    """As programs that read qstat expect it, however it was typed."""
    return _SPELLINGS[key](PARSERS[key](text)) if key in _SPELLINGS else text


async def overview(engine: Engine, history: list[Totals]) -> Overview:
    idle_memory, queues = await _lately(engine, _idle_memory), await list_queues(engine)
    in_line, stuck = await _lately(engine, _jobs_in_line)
    core, now = engine.core, time.time()
    waiting = Counter[Wait]()
    for (_, gate), tasks in core.backlog.census.items():
        if gate and tasks:
            waiting[gate] += tasks
    waiting += in_line
    nodes = Counter({NodeState.UP: len(core.pool.nodes) - len(core.pool.out_of_service)})
    nodes += Counter(node.state for node in _out_of_service(engine))
    concerns = [*stuck, *_node_concerns(engine, now), *idle_memory]
    stops = {
        name: f"{f'Queue {name} was stopped' if name else 'The cluster was paused'} "
        f"{switch_words(order, now)}."
        for name, order in core.decrees.stopped.items()
    }
    concerns += (Concern(text, severe=name == CLUSTER) for name, text in stops.items())
    concerns.sort(key=lambda concern: not concern.severe)
    reasons = dict(waiting.most_common())
    return Overview(
        _totals(engine), history, queues, nodes, reasons, concerns, stops.get(CLUSTER, "")
    )


async def _lately[Result](
    engine: Engine, work: Callable[[Engine], Coroutine[Any, Any, Result]]
) -> Result:
    """A figure that goes through every job is kept a hundred times as long as it took."""
    until, result = engine.kept.get(work, (0, None))
    if (now := time.monotonic()) >= until:
        if until:  # It was costly, so others make do with the last one meanwhile.
            engine.kept[work] = now + _OVERTIME_SECONDS, result
        result, cost = await with_cost(work(engine))
        engine.kept[work] = (now + 100 * cost if cost > _CHEAP_SECONDS else 0), result
        engine.write_out()
    return cast(Result, result)


async def _jobs_in_line(engine: Engine) -> tuple[Counter[Wait], list[Concern]]:
    core, now, waiting = engine.core, time.time(), Counter[Wait]()
    for line, block in core.survey(now).blocks.items():
        waiting[block.code] += line.tasks
    unexamined = sum(lane.tasks for lane in core.backlog.lanes.values()) - waiting.total()
    waiting[Wait.PAUSED if CLUSTER in core.decrees.stopped else Wait.BEHIND] += unexamined
    return waiting, _stuck_jobs(engine, now)


async def _ended_by_queue(engine: Engine) -> dict[str, int]:
    since, ended = time.time() - engine.site.keep_completed, dict[str, int]()
    names = [*engine.site.queues, *_removed_queues(engine)]
    for queues in batched(names, _QUEUES_AT_ONCE, strict=False):
        ended |= await engine.store.ended_by_queue(queues, since)
        engine.write_out()
    return ended


def _totals(engine: Engine) -> Totals:
    """Without a time, so that an unchanged cluster gives an unchanged answer."""
    pool, loads = engine.core.pool, engine.loads.values()
    _, cores, memory, _ = engine.core.ledger.total.running
    for node in pool.out_of_service:
        if not node.connected:
            cores -= node.facts.cores - node.free_cores
            memory -= node.facts.memory - node.free_memory
    busy, used = sum([load.job_cores for load in loads]), sum([load.job_memory for load in loads])
    return Totals(0, pool.cores, cores, round(busy, 1), pool.memory, memory, used)


def _out_of_service(engine: Engine) -> list[Node]:
    """Those that are down first."""
    nodes = engine.core.pool.out_of_service
    return sorted(nodes, key=lambda node: (node.state is not NodeState.DOWN, node.order))


def _slices(engine: Engine, node: Node) -> list[Slice]:
    slices = []
    for run in membership.runs_on(engine.core, node):
        job = engine.core.jobs[run.key.number]
        share = next(share for share in run.shares if share.node == node.name)
        measured = run.samples[-1:] if share is run.shares[0] else []
        busy, used = (measured[0].cores, run.usage.memory) if measured else (0, 0)
        name = job.request.name
        amounts = share.slots, share.memory, busy, used, share.gpus, share.gpu_share
        slices.append(Slice(str(run.key.job), job.owner, name, *amounts))
    return sorted(slices, key=lambda each: each.slots)


def _node_concerns(engine: Engine, now: float) -> list[Concern]:
    out, concerns = _out_of_service(engine), []
    for node in out[:_MOST_OF_A_KIND]:
        text = f"{node.name} {unavailable_words(node, now)}"
        if node.bookings and not node.connected:
            text += f", with {count(len(node.bookings), 'job')} out of contact"
        concerns.append(Concern(f"{text}.", node=node.name, severe=not node.facts.drained_by))
    if rest := [node.name for node in out[_MOST_OF_A_KIND:]]:
        concerns.append(Concern(f"Also out of service: {listed(rest)}.", node=rest[0]))
    return concerns


def _stuck_jobs(engine: Engine, now: float) -> list[Concern]:
    concerns, survey = list[Concern](), engine.core.survey(now)
    for line, block in survey.blocks.items():
        if block.code in _STUCK and len(concerns) < _MOST_OF_A_KIND:
            job, others, why = (
                line.jobs[0],
                len(line.jobs) - 1,
                "needs nodes that are out of service",
            )
            if block.code is Wait.NEVER_FITS:
                why = f"can no longer run: {misfit_words(survey, line.shape)}"
            text = f"J{titled(job)[1:]} {why}"
            text += f"; the same goes for {others:,} more." if others else "."
            concerns.append(Concern(text, job.label, severe=block.code is Wait.NEVER_FITS))
    return concerns


async def _idle_memory(engine: Engine) -> list[Concern]:
    """Jobs that have run a while and never used most of the memory they keep from others."""
    idle: list[tuple[int, Run]] = []
    for some in batched(list(engine.core.runs.values()), _JOBS_AT_ONCE, strict=False):
        idle += (
            (booked - run.usage.memory_peak, run)
            for runs in some
            for run in runs.values()
            if run.usage.seconds > MINUTE
            and (booked := run.shares[0].memory) > max(GIB, 4 * run.usage.memory_peak)
        )
        if len(some) == _JOBS_AT_ONCE:
            await asyncio.sleep(0)
    if not idle:
        return []
    run = max(idle, key=lambda pair: pair[0])[1]
    text = (
        f"{size_words(sum(unused for unused, _ in idle))} of booked memory lies unused. Most is in "
        f"job {run.key.job}, which has used {size_words(run.usage.memory_peak)} of its "
        f"{size_words(run.shares[0].memory)}."
    )
    return [Concern(text, str(run.key.job))]
