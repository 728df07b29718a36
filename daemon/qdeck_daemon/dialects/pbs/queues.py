"""Queues and the server: qstat -Q, -q and -B, and qstop, qstart, qdisable and qenable."""

from collections import Counter

from qdeck_daemon.dialects.options import Syntax, read_arguments
from qdeck_daemon.dialects.pbs.attributes import block
from qdeck_daemon.dialects.pbs.control import report_outcomes
from qdeck_daemon.dialects.pbs.documents import JsonDocument
from qdeck_daemon.dialects.pbs.errors import report
from qdeck_daemon.dialects.pbs.finding import find_queues
from qdeck_daemon.dialects.pbs.naming import TORQUE_VERSION
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import ActOnQueues, GetOverview, QueueVerb
from qdeck_protocol.cluster import Overview, QueueRow, Status
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import printable

VERBS = {
    "qstop": QueueVerb.STOP,
    "qstart": QueueVerb.START,
    "qdisable": QueueVerb.CLOSE,
    "qenable": QueueVerb.OPEN,
}
QUEUE_HEADER = (
    "Queue              Max    Tot   Ena   Str   Que   Run   Hld   Wat   Trn   Ext T   Cpt",
    "----------------   ---   ----    --    --   ---   ---   ---   ---   ---   --- -   ---",
)
_SERVER_HEADER = (
    "Server             Max   Tot   Que   Run   Hld   Wat   Trn   Ext   Com Status",
    "----------------   ---   ---   ---   ---   ---   ---   ---   ---   --- ----------",
)
_LIMITS_HEADER = (
    "Queue            Memory CPU Time Walltime Node  Run Que Lm  State",
    "---------------- ------ -------- -------- ----  --- --- --  -----",
)
_COLUMNS = ("Queued", "Running", "Held", "Waiting", "Transit", "Exiting")


async def switch_queues(session: Session) -> int:
    command = session.invocation.command
    operands = read_arguments(Syntax(command, "", {}), session.invocation.arguments)[1]
    if not operands or not all(operands):  # An unset shell variable must not mean every queue.
        raise Refusal(
            Fault.USAGE, f"Name a queue, as in {command} batch, or @SERVER for all of them."
        )
    queues, code = await _named(session, operands)
    if not queues:
        return code
    outcomes = await session.service.call(ActOnQueues(VERBS[command], [q.name for q in queues]))
    return report_outcomes(session, outcomes) or code


async def list_queues(
    session: Session, status: Status, flags: set[str], operands: list[str]
) -> int:
    if "B" in flags:
        overview = await session.service.call(GetOverview())
        group, members, code = "Server", {status.name: _server_attributes(status, overview)}, 0
        table = [*_SERVER_HEADER, _server_row(status, overview)]
    else:
        queues, code = await _named(session, operands or [""])
        group, members = "Queue", {queue.name: _queue_attributes(queue) for queue in queues}
        table = (
            _limits(status, queues) if "q" in flags else [*QUEUE_HEADER, *map(queue_row, queues)]
        )
    if "F" in flags:
        document = JsonDocument(session, status.name, group)
        await document.add(members)
        await document.close()
    elif "f" in flags:
        for name, attributes in members.items():
            await session.print(block(f"{group}: {name}", attributes, wrap=flags.isdisjoint("1w")))
    elif members:
        await session.print(map(printable, table))
    return code


async def _named(session: Session, destinations: list[str]) -> tuple[list[QueueRow], int]:
    """The queues that exist, and the exit code for those that do not."""
    queues, code = dict[str, QueueRow](), 0
    for destination in destinations:
        try:
            queues |= {each.name: each for each in await find_queues(session.service, destination)}
        except Refusal as refusal:
            code = report(session, refusal.fault, refusal.text)
    return list(queues.values()), code


def _counts(*queues: QueueRow) -> Counter[str]:
    """Tasks by Torque's states, in which waiting for another job is a hold."""
    counts = Counter[str]()
    for queue in queues:
        counts.update(
            Transit=0,
            Queued=queue.waiting - queue.deferred - queue.dependent,
            Held=queue.held + queue.dependent,
            Waiting=queue.deferred,
            Running=queue.running,
            Exiting=0,
            Complete=queue.ended,
        )
    return counts


def _totals(counts: Counter[str]) -> dict[str, object]:
    return {
        "total_jobs": counts.total(),
        "state_count": " ".join(f"{state}:{number}" for state, number in counts.items()),
    }


def queue_row(queue: QueueRow) -> str:
    counts = _counts(queue)
    enabled, started = ("no" if off else "yes" for off in (queue.closed, queue.stopped))
    return (
        f"{queue.name:16} {0:5} {counts.total():6} {enabled:>5} {started:>5} "
        + " ".join(f"{counts[state]:5}" for state in _COLUMNS)
        + f" E {queue.ended:5}"
    )


def _queue_attributes(queue: QueueRow) -> dict[str, object]:
    renamed = {"cores": "ncpus"}
    most = {"cores": "procct", "nodes": "nodect"}
    return {
        "queue_type": "Execution",
        "Priority": queue.priority or None,
        **_totals(_counts(queue)),
        **{f"resources_max.{most.get(k, k)}": v for k, v in queue.maxima.items()},
        **{f"resources_default.{renamed.get(k, k)}": v for k, v in queue.defaults.items()},
        "enabled": not queue.closed,
        "started": not queue.stopped,
    }


def _limits(status: Status, queues: list[QueueRow]) -> list[str]:
    rows = [
        f"{queue.name:16} {queue.maxima.get('mem', '--  '):>6}    --    "
        f"{queue.maxima.get('walltime', '--   '):>8} {queue.maxima.get('nodes', '--'):>4}  "
        f"{queue.running:3} {queue.waiting + queue.held:3} --   "
        f"{'D' if queue.closed else 'E'} {'S' if queue.stopped else 'R'}"
        for queue in queues
    ]
    running = sum(queue.running for queue in queues)
    queued = sum(queue.waiting + queue.held for queue in queues)
    totals = f"{'':47}----- -----", f"{'':47}{running:5} {queued:5}"
    return ["", f"server: {status.name}", "", *_LIMITS_HEADER, *rows, *totals]


def _server_row(status: Status, overview: Overview) -> str:
    """The name is never cut short, because tools pass it back as @name."""
    counts = _counts(*overview.queues)
    numbers = 0, counts.total(), *(counts[state] for state in (*_COLUMNS, "Complete"))
    return " ".join([f"{status.name:16}", *(f"{each:5}" for each in numbers), _state(overview)])


def _server_attributes(status: Status, overview: Overview) -> dict[str, object]:
    return {
        "server_state": _state(overview),
        "scheduling": not overview.paused,
        **_totals(_counts(*overview.queues)),
        "default_queue": next((queue.name for queue in overview.queues if queue.default), ""),
        "query_other_jobs": True,
        "comment": overview.paused,
        "resources_available.ncpus": overview.totals.cores,
        "resources_assigned.ncpus": overview.totals.cores_used,
        "pbs_version": TORQUE_VERSION,
        "keep_completed": status.keep_completed,
    }


def _state(overview: Overview) -> str:
    return "Idle" if overview.paused else "Active"
