"""Nodes joining, falling silent, being drained and leaving."""

from qdeck_daemon.core.nodes import Node, NodeFacts
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_protocol.agents import Join, Kill, SetWalltime
from qdeck_protocol.reasons import End
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.runs import Ending, Run
from qdeck_protocol.text import closest, count, printable


def find_node(core: Scheduler, name: str) -> Node:
    if node := core.pool.nodes.get(name):
        return node
    guess = closest(name, core.pool.nodes)
    hint = f"Did you mean {guess}?" if guess else "List them with: qdeck nodes"
    raise Refusal(Fault.UNKNOWN_NODE, f"There is no node '{printable(name[:80])}'. {hint}")


def add_node(core: Scheduler, facts: NodeFacts) -> Node:
    """A node that is known, and not yet in contact."""
    node = Node(facts, frozenset(core.site.features.get(facts.name, ())))
    node.free_slots = list(range(facts.cores))
    core.pool.update(node)
    return node


def runs_on(core: Scheduler, node: Node) -> list[Run]:
    return [core.runs[key.number][key.task] for key in node.bookings]


def join(core: Scheduler, hello: Join, now: float) -> None:
    """Take a node into service, and make its runs and ours agree."""
    node = core.pool.nodes.get(hello.node) or add_node(core, NodeFacts(hello.node, 0, 0))
    facts, runs = node.facts, runs_on(core, node)
    facts.cores, facts.memory = hello.cores, hello.memory
    facts.machine, facts.spool = hello.machine, hello.spool
    taken = {
        s for run in runs for share in run.shares if share.node == node.name for s in share.slots
    }
    node.free_slots = [slot for slot in range(facts.cores) if slot not in taken]
    node.connected, node.out_of_memory = True, False
    _changed(core, node)
    known = set(hello.runs)
    for run in runs:
        if run.shares[0].node != node.name:
            continue
        if run.key in known:
            # Orders sent while it was away were lost.
            core.effects.orders.append((node.name, SetWalltime(run.key, run.walltime)))
            if run.stopping:
                core.effects.orders.append((node.name, Kill(run.key, run.stopping)))
        elif run.stopping:
            core.end_run(run, run.stopping, run.usage, now)
        elif run.spools[0] == hello.spool:
            core.effects.launches.append(run)
        else:
            note = f"{node.name} was restarted, or lost its spool folder, while the job was on it."
            core.end_run(run, Ending(End.NODE_LOST, now, note=note), run.usage, now)


def lose_contact(core: Scheduler, node: Node, now: float) -> None:
    """Its jobs stay booked: silence says nothing of what became of them."""
    node.connected = False
    if not node.facts.drained_by:
        node.facts.since = now
    _changed(core, node)


def set_out_of_memory(core: Scheduler, node: Node, out_of_memory: bool, now: float) -> None:
    if node.out_of_memory != out_of_memory:
        node.out_of_memory = out_of_memory
        if not node.facts.drained_by:
            node.facts.since = now
        _changed(core, node)


def drain(core: Scheduler, node: Node, by: str, note: str, now: float) -> None:
    node.facts.drained_by, node.facts.note, node.facts.since = by, note, now
    _changed(core, node)


def resume(core: Scheduler, node: Node) -> None:
    node.facts.drained_by = node.facts.note = ""
    _changed(core, node)


def remove(core: Scheduler, node: Node) -> None:
    if node.bookings:
        raise Refusal(
            Fault.WRONG_STATE,
            f"{node.name} still has {count(len(node.bookings), 'job')}. Drain it and wait for "
            f"them, or cancel them: qdeck jobs node:{node.name}",
        )
    core.pool.remove(node)
    core.effects.nodes[node.name] = None
    core.needs_pass = True


def _changed(core: Scheduler, node: Node) -> None:
    core.pool.update(node)
    core.effects.nodes[node.name] = node.facts
    core.needs_pass = True
