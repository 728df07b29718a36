"""Runs on nodes: which cores each holds, and until when."""

from math import inf

from qdeck_daemon.core.ledger import Charge
from qdeck_daemon.core.nodes import WHOLE_GPU, Booking, Pool
from qdeck_daemon.core.planner import Start
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Run, Share


def new_run(start: Start, now: float) -> Run:
    """The planner has booked the amounts; this picks the cores."""
    shares = []
    for node, cores, memory, gpus, gpu_share in start.placement:
        slots, part = tuple(node.free_slots[:cores]), gpu_share / WHOLE_GPU if gpus else 1
        shares.append(Share(node.facts.name, slots, memory, gpus, part))
        del node.free_slots[:cores]
    spools = tuple([each.node.facts.spool for each in start.placement])
    run = Run(start.key, tuple(shares), now, start.line.shape.walltime, spools)
    run.machine = start.placement[0].node.facts.machine
    return run


def book(pool: Pool, run: Run, kill_delay: float) -> None:
    end = run.started + run.walltime if run.walltime else inf
    if run.stopping and run.stopping.cause is End.REQUEUED:
        end = min(end, run.stopping.at + kill_delay)
    for share in run.shares:
        node, slots = pool.nodes[share.node], set(share.slots)
        gpu_share = round(share.gpu_share * WHOLE_GPU)
        pool.book(node, Booking(run.key, len(slots), share.memory, end, share.gpus, gpu_share))
        node.free_slots = [slot for slot in node.free_slots if slot not in slots]


def unbook(pool: Pool, run: Run) -> None:
    for share in run.shares:
        node = pool.nodes[share.node]
        pool.release(node, run.key)
        node.free_slots += share.slots
        node.free_slots.sort()
        while node.free_slots and node.free_slots[-1] >= node.facts.cores:  # It has shrunk.
            node.free_slots.pop()


def charge_for(run: Run) -> Charge:
    return Charge(
        1,
        sum(len(share.slots) for share in run.shares),
        sum(share.memory for share in run.shares),
        sum(len(share.gpus) * round(share.gpu_share * WHOLE_GPU) for share in run.shares),
    )
