"""Nodes joining, falling silent, being drained and leaving."""

from signal import SIGCONT, SIGSTOP

from qdeck_daemon.core import attempts
from qdeck_daemon.core.nodes import WILL_RUN, Node, NodeFacts
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_protocol.agents import Join, Kill, SendSignal, SetWalltime
from qdeck_protocol.cluster import Load
from qdeck_protocol.reasons import End
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.runs import Ending, Run, RunKey, Usage
from qdeck_protocol.text import closest, count, printable

HEALTH_CHECK = "the health check"


def find_node(core: Scheduler, name: str) -> Node:
    if node := core.pool.nodes.get(name):
        return node
    guess = closest(name, core.pool.nodes)
    hint = f"Did you mean {guess}?" if guess else "List them with: qdeck nodes"
    raise Refusal(Fault.UNKNOWN_NODE, f"There is no node '{printable(name[:80])}'. {hint}")


def add_node(core: Scheduler, facts: NodeFacts) -> Node:
    """A node that is known, and not yet in contact."""
    node = Node(facts)
    node.free_slots = list(range(facts.cores))
    core.equip(node)
    return node


def runs_on(core: Scheduler, node: Node) -> list[Run]:
    return [core.runs[key.number][key.task] for key in node.bookings]


def run_on(core: Scheduler, node: Node, key: RunKey) -> Run | None:
    """An agent speaks only for the attempts that were given to it."""
    return core.runs[key.number][key.task] if key in node.bookings else None


def join(core: Scheduler, hello: Join, now: float) -> None:
    """Take a node into service, and make its runs and ours agree."""
    node = core.pool.nodes.get(hello.node) or add_node(core, NodeFacts(hello.node, 0, 0))
    facts, runs, known = node.facts, runs_on(core, node), set(hello.runs)
    if facts.resumes_after_boot and facts.spool != hello.spool:
        resume(core, node, now)
    facts.cores, facts.memory = hello.cores, hello.memory
    facts.machine, facts.spool, facts.gpus = hello.machine, hello.spool, tuple(hello.gpus)
    shares = (share for run in runs for share in run.shares if share.node == node.name)
    taken = {slot for share in shares for slot in share.slots}
    node.free_slots = [slot for slot in range(facts.cores) if slot not in taken]
    node.connected, node.out_of_memory = True, False
    node.strays = known - {run.key for run in runs if node.name not in run.cleared}
    written_off = Ending(End.NODE_LOST, now, note="The server had already written this run off.")
    core.effects.orders += ((node.name, Kill(key, written_off)) for key in node.strays)
    core.node_changed(node)
    for run in runs:
        if node.name not in run.cleared:
            _reconcile(core, node, run, run.key in known, now)


def _reconcile(core: Scheduler, node: Node, run: Run, known: bool, now: float) -> None:
    place = [share.node for share in run.shares].index(node.name)
    if known:  # Orders sent while it was away were lost.
        core.effects.orders.append((node.name, SetWalltime(run.key, run.walltime)))
        if run.suspended_by is not None:
            signal = SIGSTOP if run.suspended_by else SIGCONT
            core.effects.orders.append((node.name, SendSignal(run.key, signal)))
        if run.stopping:
            core.effects.orders.append((node.name, Kill(run.key, run.stopping)))
    elif run.spools[place] == node.facts.spool and not run.stopping:
        core.effects.launches.append((run, place))
    else:
        _write_off(core, node, run, "was restarted, or lost its spool folder,", now)


def report_end(
    core: Scheduler, node: Node, key: RunKey, ending: Ending, usage: Usage, now: float
) -> None:
    if key in node.strays:
        node.strays.remove(key)
        core.node_changed(node)
    elif run := run_on(core, node, key):
        attempts.report_end(core, run, node.name, ending, usage, now)


def lose_contact(core: Scheduler, node: Node, now: float) -> None:
    """Its jobs stay booked: silence says nothing of what became of them."""
    node.connected = False
    if not node.facts.drained_by:
        node.facts.since = now
    core.node_changed(node)
    for run in runs_on(core, node):
        attempts.finish_if_clear(core, run, now)


def declare_dead(core: Scheduler, node: Node, by: str, now: float) -> int:
    """Write off its jobs, and say how many there were."""
    if node.connected:
        raise Refusal(
            Fault.WRONG_STATE,
            f"{node.name} is in contact, so it is not dead. To take it out of service: "
            f"qdeck node drain {node.name}",
        )
    runs = runs_on(core, node)
    for run in runs:
        _write_off(core, node, run, f"was declared dead by {by}", now)
    return len(runs)


def _write_off(core: Scheduler, node: Node, run: Run, what: str, now: float) -> None:
    lost = Ending(End.NODE_LOST, now, note=f"{node.name} {what} while the job was on it.")
    usage = run.usage if node.name == run.shares[0].node else Usage()
    attempts.report_end(core, run, node.name, run.stopping or lost, usage, now)


def take_load(core: Scheduler, node: Node, load: Load, now: float) -> None:
    facts = node.facts
    if node.out_of_memory != load.out_of_memory:
        node.out_of_memory = load.out_of_memory
        facts.since = facts.since if facts.drained_by else now
        core.node_changed(node)
    if facts.resumes_after_boot and load.command_outcome[:1000] not in facts.note:
        facts.note += f"; it failed: {load.command_outcome[:1000]}"
        core.node_changed(node)
    if load.unhealthy and not facts.drained_by:
        core.set_drained(node, HEALTH_CHECK, load.unhealthy[:1000], now)
    elif not load.unhealthy and facts.drained_by == HEALTH_CHECK:
        resume(core, node, now)


def drain(core: Scheduler, node: Node, by: str, note: str, then: str, now: float) -> None:
    """With `then`, the node runs that once it is idle, and resumes if it has rebooted."""
    node.facts.command, node.facts.resumes_after_boot = then, False
    core.set_drained(node, by, "; ".join(filter(None, [note, then and f"{WILL_RUN}{then}"])), now)


def resume(core: Scheduler, node: Node, now: float) -> None:
    node.faults = 0
    drain(core, node, "", "", "", now)
    for job in [job for job in core.jobs.values() if job.holds]:
        if job.holds[0].by == attempts.SYSTEM and job.holds[0].note.startswith(
            attempts.UNSTARTABLE
        ):
            job.holds = job.holds[1:]
            core.record(job, "released", f"Released, because {node.name} was resumed.", now)
            core.refile(job, now)


def remove(core: Scheduler, node: Node) -> None:
    if node.bookings and not node.connected:
        raise Refusal(
            Fault.WRONG_STATE,
            f"{node.name} is out of contact with {count(len(node.bookings), 'job')} on it. "
            f"Once you know that it is off, write them off: qdeck node dead {node.name}",
        )
    if node.bookings:
        raise Refusal(
            Fault.WRONG_STATE,
            f"{node.name} still has {count(len(node.bookings), 'job')}. Drain it and wait for "
            f"them, or cancel them: qdeck jobs node:{node.name}",
        )
    core.pool.remove(node)
    core.effects.nodes[node.name] = None
    core.needs_pass = True
