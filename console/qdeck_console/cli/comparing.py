"""`qdeck diff`: two jobs, or two nodes by way of a job on each."""

import asyncio
import os
from itertools import groupby

from msgspec.structs import replace

from qdeck_console.cli.completion import complete_jobs_and_nodes
from qdeck_console.cli.listing import named_nodes
from qdeck_console.cli.options import AS_JSON, argument, text_option
from qdeck_console.cli.output import heading, print_facts, print_json, say, styled, warn
from qdeck_console.cli.session import with_cluster
from qdeck_console.presenting import node_state_words
from qdeck_console.steady import SteadyClient, new_token
from qdeck_console.workplace import workplace
from qdeck_protocol.calls import Act, Diff, GetRow, Submit, Verb
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import Comparison
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Setting, Submission
from qdeck_protocol.spelling import parse_duration
from qdeck_protocol.text import count, printable
from qdeck_protocol.units import duration_words

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_PROBE = {Key.NAME: "probe", Key.WALLTIME: "00:01:00", Key.OUTPUT: os.devnull, Key.JOIN: "oe"}


@argument("left", "A", complete_jobs_and_nodes)
@argument("right", "B", complete_jobs_and_nodes)
@text_option(
    "--timeout", "TIME", "For nodes: how long to wait for probe jobs; 60s by default.", default="60"
)
@AS_JSON
def diff(left: str, right: str, timeout: str, as_json: bool) -> None:
    """Compare two jobs or two nodes, likely causes first.

    A and B are two job ids, or two node names. Nodes are compared by running a probe job on each.
    """
    if _is_job(left) != _is_job(right):
        raise Refusal(
            Fault.USAGE, "Compare two jobs or two nodes: qdeck diff 12 13, or qdeck diff n1 n2"
        )
    if _is_job(left):
        comparison = with_cluster(lambda client: client.call(Diff(left, right)))
    else:
        seconds = parse_duration(timeout)
        comparison = with_cluster(lambda client: _compare_nodes(client, [left, right], seconds))
    (print_json if as_json else _print_comparison)(comparison)


def _is_job(word: str) -> bool:
    try:
        JobId.parse(word)
    except Refusal:
        return False
    return True


async def _compare_nodes(client: SteadyClient, nodes: list[str], seconds: int) -> Comparison:
    for node in await named_nodes(client, nodes):
        if node.state is not NodeState.UP:
            state = node_state_words(node.state)
            raise Refusal(Fault.WRONG_STATE, f"{node.name} is {state}, so no probe can run on it.")
    probes: list[str] = []
    try:
        for name in nodes:
            probes.append((await client.call(Submit(_probe(name), new_token()))).job)
        await _await_probes(client, nodes, probes, seconds)
    except BaseException:
        await client.call(Act(Verb.CANCEL, probes, note="qdeck diff stopped waiting"))
        raise
    comparison = await client.call(Diff(*probes))
    # The requests differ only in naming the node.
    differences = [found for found in comparison.differences if found.topic != "request"]
    differences = [found for found in differences if [found.left, found.right] != nodes]
    verdict = f"differ in {count(len(differences), 'way')}" if differences else "look the same"
    summary = (
        f"To a job of yours, {nodes[0]} and {nodes[1]} {verdict} "
        f"(probe jobs {probes[0]} and {probes[1]})."
    )
    return replace(
        comparison, left=nodes[0], right=nodes[1], summary=summary, differences=differences
    )


def _probe(node: str) -> Submission:
    """With no #! line, it is started as a plain qsub script is: by the user's own shell."""
    settings = [Setting(key, value, "qdeck diff") for key, value in _PROBE.items()]
    return Submission(
        [*settings, Setting(Key.NODES, node, "qdeck diff")], b"true\n", workplace().submitter()
    )


async def _await_probes(
    client: SteadyClient, nodes: list[str], probes: list[str], seconds: int
) -> None:
    deadline = asyncio.get_running_loop().time() + seconds if seconds else None
    for node, probe in zip(nodes, probes, strict=True):
        if (row := await client.call(GetRow(probe))).started is None:
            warn(f"The probe job for {node} is waiting: {row.reason}.")
        try:
            async with asyncio.timeout_at(deadline):
                await client.until_ended(probe)
        except TimeoutError:
            raise Refusal(
                Fault.WRONG_STATE,
                f"The probe job for {node} had not ended after {duration_words(seconds)}, and is "
                "cancelled. Try again when the node has a free core, or with a longer --timeout.",
            ) from None


def _print_comparison(comparison: Comparison) -> None:
    heading(comparison.summary, first=True)
    for likely, differences in groupby(comparison.differences, lambda found: found.likely):
        heading("Likely causes" if likely else "Differences")
        for found in differences:
            say(": ".join(dict.fromkeys((found.topic, found.name))), indent="  ")
            sides = [(comparison.left, found.left), (comparison.right, found.right)]
            print_facts([(side, value or "(not set)") for side, value in sides], indent="    ")
            if found.remark:
                say(found.remark, indent="    ")
    if comparison.script_diff:
        heading("Script")
        for line in comparison.script_diff:
            print(styled(printable(line.rstrip("\n").expandtabs()), _DIFF_COLOURS.get(line[:1])))
