"""Phrases that several explanations of a wait share."""

from collections.abc import Iterable
from math import inf

from qdeck_daemon.core.fitting import Need, Shape
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.nodes import Booking, Node
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.jobs import Tally
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import clock_words, size_words


def titled(job: Job) -> str:
    return f"job {job.number} ({job.request.name})"


def jobs_words(ids: Iterable[object]) -> str:
    names = [str(each) for each in ids]
    return f"job{'s' * (len(names) > 1)} {listed(names)}"


def progress_words(tally: Tally) -> str:
    """`22 of 300 done (2 failed)`."""
    others = {"failed": tally.failed, "cancelled": tally.cancelled}
    words = ", ".join(f"{number:,} {what}" for what, number in others.items() if number)
    return f"{tally.done:,} of {tally.total:,} done" + f" ({words})" * bool(words)


def where_words(shape: Shape, need: Need) -> str:
    """`on one node`, `on each of 3 nodes with the feature fast`."""
    if need.host:
        return f"on {need.host}"
    nodes = "one node" if need.count == 1 else f"each of {need.count:,} nodes"
    features = sorted(need.features)
    having = f" with the feature{'s' * (len(features) > 1)} {listed(features)}" if features else ""
    return f"on {'any nodes' if shape.loose else nodes}{having}"


def amount_words(cores: int, memory: int) -> str:
    return count(cores, "core") + (f" and {size_words(memory)}" if memory else "")


def until_words(bookings: list[Booking], now: float) -> str:
    """`until job 37 ends (by 14:20)`."""
    end = max(booking.end for booking in bookings)
    when = "no walltime is set" if end == inf else f"by {clock_words(max(end, now), now)}"
    verb = "ends" if len(bookings) == 1 else "end"
    return f"until {jobs_words(booking.key.job for booking in bookings)} {verb} ({when})"


def unavailable_words(node: Node, now: float) -> str:
    """`has been down since 14:02`."""
    facts = node.facts
    since = f" since {clock_words(facts.since, now)}" if facts.since else ""
    if node.state is NodeState.DOWN:
        return f"has been down{since}"
    if node.state is NodeState.OUT_OF_MEMORY:
        return f"has really been out of memory{since}"
    if node.state is NodeState.UP:
        return "is still clearing old jobs away" if node.strays else "failed to start this job"
    return f"has been drained by {facts.drained_by}{since}" + f" ({facts.note})" * bool(facts.note)
