"""pbsnodes: listing nodes, and taking them offline and back."""

from qdeck_daemon.dialects.options import Option, Syntax, read_arguments
from qdeck_daemon.dialects.pbs.control import MAX_NOTE
from qdeck_daemon.dialects.pbs.documents import JsonDocument, element, nested, wants_json
from qdeck_daemon.dialects.pbs.naming import TORQUE_VERSION
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import ActOnNodes, GetStatus, ListNodes, NodeVerb
from qdeck_protocol.cluster import NodeRow, NodeState
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import printable
from qdeck_protocol.units import KIB

_VALUED = {"N": "'bad disk'", "C": "'bad disk'", "s": "srv", "F": "json"}
_FILTERS = {
    "all": {"free", "job-exclusive", "busy", "offline", "down"},
    "up": {"free", "job-exclusive", "busy"},
    "active": {"job-exclusive", "busy"},
    "unknown": {"state-unknown"},
    **{state: {state} for state in ("free", "job-exclusive", "busy", "offline", "down")},
}
_NODES_AT_A_TIME = 200


async def pbsnodes(session: Session) -> int:
    syntax = Syntax(session.invocation.command, "aclnoqrvx", _VALUED)
    options, operands = read_arguments(syntax, session.invocation.arguments)
    flags, as_json = {option.letter for option in options}, wants_json(options)
    if flags & set("corNC"):
        return await _change(session, options, operands)
    states = {"down", "offline"}
    if "l" in flags and operands and operands[0] in _FILTERS:
        states = _FILTERS[operands.pop(0)]
    elif "l" in flags and operands:
        states = _FILTERS["all"]
    nodes, code = await find_nodes(session, operands, slices="l" not in flags)
    server = (await session.service.call(GetStatus())).name
    if "l" in flags:
        chosen = [node for node in nodes if states.intersection(node_states(node))]
        await session.print(_short_line(node, "n" in flags) for node in chosen)
    elif as_json:
        document = JsonDocument(session, server, "nodes")
        await document.add({node.name: _pro_attributes(node, server) for node in nodes})
        await document.close()
    else:
        await _list(session, nodes, server, as_xml="x" in flags)
    return code


async def find_nodes(
    session: Session, words: list[str], *, slices: bool = False
) -> tuple[list[NodeRow], int]:
    """By name or `:feature`, or else all; and the exit code for words that name none."""
    names = [name for word in words for name in (word, word.lower(), word.partition(".")[0])]
    everything = not words or any(word.startswith(":") for word in words)
    rows = (await session.service.call(ListNodes(None if everything else names, slices))).rows
    by_name, found, code = {row.name: row for row in rows}, dict[str, NodeRow](), 0
    for word in words:
        if word.startswith(":"):
            named = [row for row in rows if word[1:] in row.features or word == ":ALL"]
        else:
            spellings = word, word.lower(), word.partition(".")[0]
            named = [by_name[each] for each in spellings if each in by_name][:1]
        if not named:
            session.complain(
                f"{session.invocation.command}: Unknown node  MSG=cannot locate specified node "
                f"{shortened(word)} - To list the nodes: pbsnodes -l all"
            )
            code = 1
        found |= {row.name: row for row in named}
    return list(found.values()) if words else rows, code


def node_states(node: NodeRow) -> list[str]:
    """As in Torque, a node is free while any of its cores is."""
    if node.state is NodeState.DOWN:
        return ["down"]
    states = ["offline"] * (node.state in (NodeState.DRAINING, NodeState.DRAINED))
    states += ["job-exclusive"] * (node.cores_used >= node.cores)
    states += ["busy"] * (node.state is NodeState.OUT_OF_MEMORY)
    return states or ["free"]


async def _change(session: Session, options: list[Option], operands: list[str]) -> int:
    command, flags = session.invocation.command, {option.letter for option in options}
    note = next((each.value for each in reversed(options) if each.letter in "NC"), None)
    resuming = not flags.isdisjoint("cr")
    if not operands:
        raise Refusal(Fault.USAGE, f"Name at least one node, as in: {command} -o -N 'bad disk' n1")
    if resuming and "o" in flags:
        raise Refusal(Fault.USAGE, "-o takes a node offline and -c brings it back: choose one.")
    if len(note or "") > MAX_NOTE:
        raise Refusal(Fault.USAGE, f"A node's note may have {MAX_NOTE:,} characters.")
    nodes, code = await find_nodes(session, operands)
    if "o" not in flags:
        in_service = [node for node in nodes if resuming or "offline" not in node_states(node)]
        if note and note != "n" and in_service:  # In Torque the note n removes it.
            raise Refusal(
                Fault.USAGE,
                f"A note says why a node is offline, so {in_service[0].name} can have one only "
                f"together with -o: {command} -o -N NOTE {in_service[0].name}",
            )
        nodes = nodes if resuming else [node for node in nodes if "offline" in node_states(node)]
    verb = NodeVerb.RESUME if resuming else NodeVerb.DRAIN
    act = ActOnNodes(verb, [node.name for node in nodes], "" if note == "n" else note or "")
    for outcome in await session.service.call(act):
        if outcome.fault:
            session.complain(f"{command}: {outcome.text}")
            code = 1
        elif outcome.notable:
            session.note(outcome.text)
    return code


async def _list(session: Session, nodes: list[NodeRow], server: str, *, as_xml: bool) -> None:
    await session.write("<Data>" * as_xml)
    for start in range(0, len(nodes), _NODES_AT_A_TIME):
        pieces = []
        for node in nodes[start : start + _NODES_AT_A_TIME]:
            attributes = nested(_attributes(node, server))
            if as_xml:
                pieces.append(element("Node", {"name": node.name, **attributes}))
            else:
                lines = (printable(f"     {name} = {value}") for name, value in attributes.items())
                pieces.append("\n".join([node.name, *lines, "\n"]))
        await session.write("".join(pieces))
    await session.write("</Data>\n" * as_xml)


def _short_line(node: NodeRow, with_note: bool) -> str:
    states = ",".join(node_states(node))
    return printable(f"{node.name:20} " + (f"{states:26} {node.note}" if with_note else states))


def _attributes(node: NodeRow, server: str) -> dict[str, object]:
    states = ",".join(node_states(node))
    status = {
        "opsys": "linux",
        "nusers": len({each.owner for each in node.slices}),
        "totmem": f"{node.memory // KIB}kb",
        "availmem": f"{max(0, node.memory - node.load.memory) // KIB}kb",
        "physmem": f"{node.memory // KIB}kb",
        "ncpus": node.cores,
        "loadave": f"{node.load.cores:.2f}",
        "state": states,
        "version": TORQUE_VERSION,
        "jobs": " ".join(f"{each.job}.{server}" for each in node.slices),
    }
    return {
        "state": states,
        "power_state": "Running",
        "np": node.cores,
        "properties": ",".join(node.features),
        "ntype": "cluster",
        "jobs": ",".join(
            f"{Indexes.of_numbers(each.slots)}/{each.job}.{server}" for each in node.slices
        ),
        "note": node.note,
        "status": None
        if node.state is NodeState.DOWN
        else ",".join(f"{name}={value}" for name, value in status.items()),
        "gpus": node.gpus or None,
    }


def _pro_attributes(node: NodeRow, server: str) -> dict[str, object]:
    return {
        "Mom": node.name,
        "ntype": "PBS",
        "state": ",".join(node_states(node)).replace("job-exclusive", "job-busy"),
        "pcpus": node.cores,
        "jobs": [f"{each.job}.{server}" for each in node.slices] or None,
        "resources_available.host": node.name,
        "resources_available.mem": f"{node.memory // KIB}kb",
        "resources_available.ncpus": node.cores,
        "resources_available.ngpus": node.gpus,
        "resources_assigned.mem": f"{node.memory_used // KIB}kb",
        "resources_assigned.ncpus": node.cores_used,
        "resources_assigned.ngpus": node.gpus_used,
        "comment": node.note,
    }
