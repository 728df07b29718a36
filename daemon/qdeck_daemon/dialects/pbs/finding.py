"""The jobs and queues that a command's operands and filters name."""

import re
import time
from collections.abc import AsyncIterator

from qdeck_daemon.reading.blame import real_ones
from qdeck_protocol.calls import GetRow, ListJobs, ListQueues
from qdeck_protocol.cluster import QueueRow
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.service import Service, all_jobs
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import closest

EVERY_STATE = frozenset(State)
WAITING = frozenset({State.WAITING, State.HELD})
ACTIVE = WAITING | {State.RUNNING}
ENDED = EVERY_STATE - ACTIVE
_ROWS_AT_A_TIME = 1000


class Filter(Record):
    states: frozenset[State] = EVERY_STATE
    users: frozenset[str] = frozenset()  # Empty: everybody.
    ended_within: float | None = None  # Seconds; None for the whole history.
    tasks: bool = False  # In place of their array.
    explain: bool = False


def user_names(lists: list[str]) -> frozenset[str]:
    """From `ann,bob@login`. A * means everybody."""
    names = {name.strip().partition("@")[0] for each in lists for name in each.split(",")}
    return frozenset() if "*" in names else frozenset(names)


async def find_queues(service: Service, destination: str) -> list[QueueRow]:
    """Of `queue`, `queue@server` or `@server`. There is one server, whatever it is called."""
    queues = await service.call(ListQueues())
    if not (name := destination.partition("@")[0]):
        return queues
    if named := [queue for queue in queues if queue.name.lower() == name.lower()]:
        return named
    names = [queue.name for queue in queues]
    meant = closest(name, names)
    raise Refusal(
        Fault.UNKNOWN_QUEUE,
        f"Unknown queue destination {shortened(name)} - {real_ones('queue', names)}"
        + (f" Did you mean {meant}?" if meant else ""),
    )


async def find_jobs(service: Service, operand: str, wanted: Filter) -> AsyncIterator[list[JobRow]]:
    """In the order of ids, a few at a time. `operand` is an id, a destination, or empty."""
    async for page in _pages(service, operand, wanted):
        if wanted.users:
            page = [row for row in page if row.owner in wanted.users]
        async for rows in _with_tasks(service, page, wanted):
            if wanted.states != EVERY_STATE:
                rows = [row for row in rows if row.state in wanted.states]
            for start in range(0, len(rows), _ROWS_AT_A_TIME):
                yield rows[start : start + _ROWS_AT_A_TIME]


async def _pages(service: Service, operand: str, wanted: Filter) -> AsyncIterator[list[JobRow]]:
    queue = ""
    if operand.partition("@")[0]:
        try:
            JobId.parse(operand)
        except Refusal:
            queue = await _queue_named(service, operand)
        else:
            yield [await service.call(GetRow(operand))]
            return
    words = [f"queue:{queue}"] if queue else []
    if 0 < len(wanted.users) < 20 and all(re.fullmatch(r"[\w.-]{1,64}", u) for u in wanted.users):
        words.append(f"user:{','.join(wanted.users)}")
    # An array in any state may have tasks that wait or have ended.
    if wanted.states == {State.RUNNING}:
        words.append("state:running")
    elif wanted.states <= ACTIVE:
        words.append("state:active")
    elif wanted.states == ENDED and not wanted.tasks:
        words.append("state:ended")
    recent = wanted.ended_within is not None and not wanted.states <= ACTIVE
    since = time.time() - (wanted.ended_within or 0) if recent else 0
    query = ListJobs(" ".join(words), ended_since=since, explain=wanted.explain)
    async for page in all_jobs(service, query):
        yield [row for row in page if row.queue == queue] if queue else page


async def _queue_named(service: Service, operand: str) -> str:
    try:
        return (await find_queues(service, operand))[0].name
    except Refusal:
        if operand[0].isdigit():
            JobId.parse(operand)  # Says how an id is written.
        raise


async def _with_tasks(
    service: Service, rows: list[JobRow], wanted: Filter
) -> AsyncIterator[list[JobRow]]:
    start = 0
    search = "" if wanted.states == EVERY_STATE else f"state:{','.join(wanted.states)}"
    for place, row in enumerate(rows if wanted.tasks else ()):
        if row.tasks is not None:
            yield rows[start:place]
            start = place + 1
            query = ListJobs(search, array=row.id, explain=wanted.explain)
            async for tasks in all_jobs(service, query):
                yield tasks
    yield rows[start:]
