"""Maui's views of the whole cluster: showq, showbf and checknode."""

import time

from qdeck_daemon.dialects.options import Syntax, only_options, read_arguments
from qdeck_daemon.dialects.pbs.finding import ACTIVE, WAITING, Filter, find_jobs, user_names
from qdeck_daemon.dialects.pbs.maui import date, duration, limit
from qdeck_daemon.dialects.pbs.nodes import find_nodes
from qdeck_daemon.dialects.session import Session
from qdeck_daemon.reading.values import parse_cores
from qdeck_protocol.calls import GetStatus, ListGaps, ListNodes
from qdeck_protocol.cluster import NodeRow, NodeState
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.reasons import Progress, Wait
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import parse_duration
from qdeck_protocol.text import printable
from qdeck_protocol.units import GIB, MIB

_SHOWBF = Syntax("showbf", "v", {"r": "4", "d": "1:00:00"})
# What Maui calls a job that is not in line.
_BLOCKED: dict[str, str] = {
    Wait.HELD: "Hold",
    Wait.DEPENDENCY: "Hold",
    Wait.START_TIME: "Idle",
    Wait.LIMIT: "Idle",
    Wait.QUEUE_STOPPED: "Idle",
    Wait.NEVER_FITS: "Deferred",
    Wait.QUEUE_GONE: "Deferred",
}
_RUNNING: dict[str, str] = {Progress.SUSPENDED: "Suspended", Progress.STOPPING: "Exiting"}
_NODE_STATES = {
    NodeState.DRAINING: "Draining",
    NodeState.DRAINED: "Drained",
    NodeState.OUT_OF_MEMORY: "Busy",
    NodeState.DOWN: "Down",
}
_COLUMNS = "JOBNAME            USERNAME      STATE  PROC   {:>9}            {}"
_ACTIVE = "ACTIVE JOBS--------------------", _COLUMNS.format("REMAINING", "STARTTIME"), ""
_IDLE = "IDLE JOBS----------------------", _COLUMNS.format("WCLIMIT", "QUEUETIME"), ""
_HELD = "BLOCKED JOBS----------------", _COLUMNS.format("WCLIMIT", "QUEUETIME"), ""


async def showq(session: Session) -> int:
    options = only_options(Syntax("showq", "birv", {"u": "ann"}), session.invocation.arguments)
    sections = {option.letter for option in options} & set("rib") or set("rib")
    users = user_names([option.value for option in options if option.letter == "u"])
    states = ACTIVE - WAITING if sections == {"r"} else ACTIVE
    wanted, now = Filter(states, users, tasks=True, explain=True), time.time()
    running, idle, blocked = list[JobRow](), list[str](), list[str]()
    async for rows in find_jobs(session.service, "", wanted):
        for row in rows:
            if row.state is State.RUNNING:
                running.append(row)
            else:
                state = _BLOCKED.get(row.reason_code)
                line = _line(row, state or "Idle", limit(row.walltime), row.submitted)
                (blocked if state else idle).append(line)
        await session.pace()
    if "r" in sections:
        nodes = (await session.service.call(ListNodes())).rows
        await _print_all(session, [*_ACTIVE, *_running_lines(running, nodes, now), ""])
    if "i" in sections:
        await _print_all(session, [*_IDLE, *idle, "", _jobs(len(idle), "Idle"), ""])
    if "b" in sections:
        await _print_all(session, [*_HELD, *blocked, ""])
    if len(sections) == 3:
        totals = (
            f"Total Jobs: {len(running) + len(idle) + len(blocked)}   Active Jobs: {len(running)}"
            f"   Idle Jobs: {len(idle)}   Blocked Jobs: {len(blocked)}"
        )
        await session.print([totals])
    return 0


async def _print_all(session: Session, lines: list[str]) -> None:
    for start in range(0, len(lines), 1000):
        await session.print(lines[start : start + 1000])


def _running_lines(running: list[JobRow], nodes: list[NodeRow], now: float) -> list[str]:
    """Those that end first come first."""

    def left(row: JobRow) -> float:
        return (row.started or now) + row.walltime - now

    lines = [
        _line(
            row,
            _RUNNING.get(row.reason_code, "Running"),
            duration(left(row)) if row.walltime else limit(0),
            row.started or now,
        )
        for row in sorted(running, key=lambda row: (not row.walltime, left(row)))
    ]
    up = [node for node in nodes if node.state is not NodeState.DOWN]
    used, cores = sum(node.cores_used for node in up), sum(node.cores for node in up)
    busy = sum(node.cores_used > 0 for node in up)
    return [
        *lines,
        "",
        f"{_jobs(len(running), 'Active', 6):19}{used:7} of {cores:4} Processors Active "
        f"({used / (cores or 1):.2%})",
        f"{busy:26} of {len(up):4} Nodes Active      ({busy / (len(up) or 1):.2%})",
    ]


def _line(row: JobRow, state: str, time_column: str, moment: float) -> str:
    return printable(
        f"{row.id:18} {row.owner:>8} {state:>10} {row.cores:5} {time_column:>11}  {date(moment)}"
    )


def _jobs(number: int, kind: str, width: int = 1) -> str:
    return f"{number:{width}} {kind} Job{'s' * (number != 1)}"


async def showbf(session: Session) -> int:
    options = only_options(_SHOWBF, session.invocation.arguments)
    given = {option.letter: option.value for option in options}
    cores, seconds = parse_cores(given.get("r", "1")), parse_duration(given.get("d", "0"))
    user = (await session.service.call(GetStatus())).user
    lines = [
        f"{gap.cores:3} proc{'s' * (gap.cores != 1)} available "
        + ("with no timelimit" if gap.seconds is None else f"for {duration(gap.seconds):>13}")
        for gap in await session.service.call(ListGaps())
        if gap.cores >= cores and (gap.seconds is None or gap.seconds >= seconds)
    ]
    heading = printable(f"backfill window (user: '{user}' partition: ALL) {date(time.time())}")
    await session.print([heading, "", *(lines or ["no procs available"])])
    return 0


async def checknode(session: Session) -> int:
    names = read_arguments(Syntax("checknode", "v", {}), session.invocation.arguments)[1]
    if not names:
        raise Refusal(Fault.USAGE, "Name a node. To list them: pbsnodes -l all")
    nodes, code = await find_nodes(session, names, slices=True)
    for node in nodes:
        await session.print(map(printable, _node_lines(node, time.time())))
    return code


def _node_lines(node: NodeRow, now: float) -> list[str]:
    in_use = "Busy" if node.cores_used >= node.cores else "Running" if node.cores_used else "Idle"
    since = f"  (in current state for {duration(now - node.since)})" if node.since else ""
    lines = [
        f"checking node {node.name}",
        "",
        f"State: {_NODE_STATES.get(node.state, in_use):>9}{since}",
        f"Configured Resources: {_resources(node.cores, node.memory, node.gpus)}",
        f"Utilized   Resources: {_resources(round(node.load.cores), node.load.memory, 0)}",
        f"Dedicated  Resources: {_resources(node.cores_used, node.memory_used, node.gpus_used)}",
        "Opsys:         linux",
        f"Speed:          1.00  Load: {node.load.cores:11.3f}",
        f"Features:   {''.join(f'[{feature}]' for feature in node.features) or '[NONE]'}",
        "",
        "Reservations:",
        *(f"  Job '{each.job}'(x{len(each.slots)})  {each.owner}" for each in node.slices),
    ]
    if node.reserved_cores:
        lines.append(f"  Job '{node.reserved_for}'(x{node.reserved_cores})  kept for it; it waits")
    if node.slices:
        lines.append(f"JobList:  {','.join(each.job for each in node.slices)}")
    return [*lines, *[f"NOTE:  {node.note}"] * bool(node.note), ""]


def _resources(cores: int, memory: int, gpus: float) -> str:
    size = f"{memory // GIB}G" if memory >= 10 * GIB else f"{memory // MIB}M"
    return f"PROCS: {cores}  MEM: {size}" + f"  GPUS: {gpus:g}" * bool(gpus)
