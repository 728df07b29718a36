"""How many slots a range gets. The scheduler is asked, so its rules for nodes have no copy here."""

from bisect import bisect_right
from collections.abc import Callable

from qdeck_daemon.dialects.gridengine.placing import asked_slots
from qdeck_daemon.dialects.options import Option
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import Check, ListNodes
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.reasons import Wait
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Key

# Fewer slots would make no difference to these.
_NOT_FOR_ROOM = (
    Wait.HELD, Wait.PAUSED, Wait.QUEUE_STOPPED, Wait.DEPENDENCY, Wait.START_TIME, Wait.THROTTLE,
    Wait.STARTING,
)  # fmt: skip


async def numbers_to_try(session: Session, options: list[Option]) -> range:
    """Those of a range above its least, up to what the nodes have free for any job."""
    if not (all_slots := asked_slots(options)) or all_slots[-1].least == all_slots[-1].most:
        return range(0)
    _, environment, least, most = all_slots[-1]
    key, size = environment.layout
    nodes = (await session.service.call(ListNodes())).rows
    free = [node.cores - node.cores_used for node in nodes if node.state is NodeState.UP]
    room = max(free, default=0) if key is Key.CORES else sum(free)
    group = int(size or 1)
    numbers = range(group, min(most, room) + 1, group)
    return numbers[bisect_right(numbers, least) :]


async def most_with_room(session: Session, numbers: range, check: Callable[[int], Check]) -> int:
    """0 if there is room for none of them."""
    best, place = 0, len(numbers) - 1  # Often the largest will do.
    while numbers:
        if await _has_room(session, check(numbers[place])):
            best, numbers = numbers[place], numbers[place + 1 :]
        else:
            numbers = numbers[:place]
        place = len(numbers) // 2
        await session.pace()
    return best


async def _has_room(session: Session, check: Check) -> bool:
    try:
        said = (await session.service.call(check)).explanation
    except Refusal:  # If the number is not the cause, the submission itself is refused for it.
        return False
    return all(reason.code in _NOT_FOR_ROOM for reason in said.reasons)
