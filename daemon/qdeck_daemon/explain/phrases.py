"""Phrases that several explanations of a wait share."""

from collections.abc import Collection, Iterable
from math import ceil, inf

from qdeck_daemon.core.choosing import spelled_hosts
from qdeck_daemon.core.fitting import Need, Shape
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.nodes import WHOLE_GPU, Booking, Node, gpu_words, gpus_free
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import Tally
from qdeck_protocol.reasons import FIT_LABELS, Fit
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import MINUTE, clock_words, duration_words, size_pair, size_words


def titled(job: Job, task: int | None = None) -> str:
    return f"job {JobId(job.number, task)} ({job.request.name})"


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
    chosen = f" matching {shortened(spelled_hosts(need.hosts))}" if need.hosts else ""
    if need.host:
        return f"on {need.host}{chosen}"
    nodes = "one node" if need.count == 1 else f"each of {need.count:,} nodes"
    having = f" with {features_words(need.features)}" if need.features else ""
    return f"on {'any nodes' if shape.loose else nodes}{chosen}{having}"


def features_words(features: Collection[str]) -> str:
    return f"the feature{'s' * (len(features) > 1)} {listed(sorted(features))}"


def amount_words(cores: int, memory: int, gpus: int = 0) -> str:
    more = [size_words(memory)] * bool(memory) + [gpu_words(gpus)] * bool(gpus)
    return listed([count(cores, "core"), *more])


def roughly(seconds: float) -> str:
    """In whole minutes once it is more than two, so that it does not change with each second."""
    return duration_words(round(seconds / MINUTE) * MINUTE if seconds > 2 * MINUTE else seconds)


def by_words(moment: float, now: float) -> str:
    """`by 14:20`. Rounded up, or it would not be true."""
    moment = ceil(max(moment, now))
    if moment - now >= 5 * MINUTE:
        moment = ceil(moment / MINUTE) * MINUTE
    return f"by {clock_words(moment, now)}"


def until_words(bookings: list[Booking], now: float) -> str:
    """`until job 37 ends (by 14:20)`."""
    end = max(booking.end for booking in bookings)
    when = "no walltime is set" if end == inf else by_words(end, now)
    verb = "ends" if len(bookings) == 1 else "end"
    return f"until {jobs_words(booking.key.job for booking in bookings)} {verb} ({when})"


def unavailable_words(node: Node, now: float) -> str:
    """`has been down since 14:02`."""
    return f"has been {outage_words(node, now)}"


def outage_words(node: Node, now: float) -> str:
    facts = node.facts
    since = f" since {clock_words(facts.since, now)}" if facts.since else ""
    if node.state is NodeState.DOWN:
        return f"down{since}"
    if node.state is NodeState.OUT_OF_MEMORY:
        return f"really out of memory{since}"
    if node.state is NodeState.UP:
        return "clearing old jobs away" if node.strays else "unable to start this job"
    return f"drained by {facts.drained_by}{since}" + f" ({facts.note})" * bool(facts.note)


def verdict_words(node: Node, need: Need, fit: Fit) -> str:
    """What a node lacks, with both numbers. Like nodes share a line, so no verb depends on them."""
    match fit:
        case Fit.OTHER_HOST:
            return "not asked for"
        case Fit.OTHER_QUEUE:
            return f"not for queue {need.queue}"
        case Fit.LACKS_FEATURE:
            return f"without {listed(sorted(need.features - node.features))}"
        case Fit.TOO_FEW_GPUS:
            return f"{count(node.gpus, 'GPU')} in all, needs {need.gpus / WHOLE_GPU:g}"
        case Fit.TOO_FEW_CORES:
            return f"{count(node.facts.cores, 'core')} in all, needs {need.cores}"
        case Fit.TOO_LITTLE_MEMORY:
            asked, offered = size_pair(need.memory, node.facts.memory)
            return f"{offered} in all, needs {asked}"
        case Fit.IN_USE:
            return f"{count(len(node.bookings), 'job')} running, needs the whole node"
        case Fit.SHORT_OF_GPUS:
            free = gpu_words(gpus_free(node.free_gpus, need.gpus))
            return f"{free} free, needs {need.gpus / WHOLE_GPU:g}"
        case Fit.SHORT_OF_CORES:
            return f"{count(max(0, node.free_cores), 'core')} free, needs {need.cores}"
        case Fit.SHORT_OF_MEMORY:
            asked, offered = size_pair(need.on(node)[1], max(0, node.free_memory))
            return f"{offered} free, needs {asked}"
    return "fits" if fit is Fit.FITS else FIT_LABELS[fit]
