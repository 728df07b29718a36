"""Subcommands that explain one job: `why`, `show` and `check`."""

import os
import time
from collections.abc import Sequence

from msgspec.structs import replace

from qdeck_console import presenting
from qdeck_console.cli.options import AS_JSON, JOB, argument, flag
from qdeck_console.cli.output import heading, line_width, print_facts, print_json, say, wrapped
from qdeck_console.cli.session import look, with_cluster
from qdeck_console.reading import read_qsub
from qdeck_console.steady import SteadyClient
from qdeck_protocol.calls import Check, GetJob, Preview, Why
from qdeck_protocol.explaining import explanation_lines
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import FailureGroup, JobDetail, Link
from qdeck_protocol.reasons import FIT_LABELS, Explanation, Fit, NodeVerdict
from qdeck_protocol.request import Reading
from qdeck_protocol.text import count, listed, printable

_MOST_VERDICT_LINES = 4


@JOB
@flag("--nodes", "every_node", help_text="A line for every node.")
@AS_JSON
def why(job: str, every_node: bool, as_json: bool) -> None:
    """Say why a job waits or ended, and what would help."""
    explanation = look(Why(job))
    if as_json:
        print_json(explanation)
    else:
        print_explanation(explanation)
        print_verdicts(explanation.nodes, every_node)


def print_explanation(explanation: Explanation) -> None:
    summary, *lines = explanation_lines(replace(explanation, remedies=[]))
    heading(summary, first=True)
    say(*lines)
    for remedy in explanation.remedies:
        (line,) = explanation_lines(Explanation(explanation.job, "", remedies=[remedy]))
        text, _, command = line.partition(":  ")
        if command and len(line) > line_width():
            # A wrapped command could not be pasted.
            print(f"{wrapped(text + ':')}\n    {command}")
        else:
            say(line)


def print_verdicts(verdicts: Sequence[NodeVerdict], every_node: bool = False) -> None:
    """Nodes of which the same is said share a line."""
    if all(verdict.fit is Fit.RUNS_HERE for verdict in verdicts):
        return
    heading("Node by node")
    for fit, group in presenting.group_verdicts(verdicts):
        label = FIT_LABELS[fit]
        say(f"{label[0].upper()}{label[1:]} ({count(len(group), 'node')})", indent="  ")
        alike: dict[str, list[str]] = {}
        for verdict in group:
            alike.setdefault(verdict.text, []).append(verdict.node)
        if every_node:
            facts = [(verdict.node, verdict.text) for verdict in group]
        else:
            facts = [(listed(nodes), text) for text, nodes in alike.items()][:_MOST_VERDICT_LINES]
        print_facts(facts, indent="    ")
        if not every_node and (rest := list(alike.values())[_MOST_VERDICT_LINES:]):
            say(f"and {sum(map(len, rest)):,} more; --nodes lists them all", indent="    ")


@argument("arguments", "[QSUB ARGUMENT]...")
@AS_JSON
def check(arguments: list[str], as_json: bool) -> None:
    """Show how qsub would read a job and when it would start. Submits nothing.

    \b
    qdeck check -l nodes=1:ppn=4,mem=8gb align.pbs
    """

    async def previewing(client: SteadyClient) -> Preview:
        return await client.call(Check(await read_qsub(client, arguments)))

    if os.isatty(0):
        _stand_in_for_typed_script()
    preview = with_cluster(previewing)
    if as_json:
        print_json(preview)
        return
    print_explanation(preview.explanation)
    _print_reading(preview.reading)
    print("\nNothing was submitted.")


def _stand_in_for_typed_script() -> None:
    """With no script named, check the options alone instead of waiting for one to be typed."""
    reading, writing = os.pipe()
    os.write(writing, b"true\n")
    os.close(writing)
    os.dup2(reading, 0)


@JOB
@flag("--script", help_text="Its script too.")
@AS_JSON
def show(job: str, script: bool, as_json: bool) -> None:
    """Show one job in full, with the source of each setting."""
    detail = look(GetJob(job))
    if as_json:
        print_json(detail)
        return
    row, now = detail.row, time.time()
    kind = "Array" if row.tasks else "Job"
    heading(f"{kind} {row.id} ({row.name}) of {row.owner}: {row.state}", first=True)
    if detail.comment:
        say(detail.comment)
    print_facts(_origin_facts(detail))
    _print_failures(detail.failures, row.id)
    _print_reading(detail.reading)
    _print_links("Depends on", detail.parents)
    _print_links("Needed by", detail.children)
    for run in detail.runs:
        heading(f"Attempt {run.key.attempt}" if len(detail.runs) > 1 else "How it ran")
        print_facts(presenting.run_facts(run))
    _print_environment(detail)
    if script and detail.submission:
        heading("Script")
        for line in os.fsdecode(detail.submission.script).removesuffix("\n").split("\n"):
            print(f"  {printable(line.expandtabs())}")
    heading("Timeline")
    print_facts([(presenting.moment_words(event.at, now), event.text) for event in detail.events])


def _origin_facts(detail: JobDetail) -> list[tuple[str, str]]:
    facts = [("parameter", detail.row.parameter)]
    if detail.row.tasks:
        facts.append(("tasks", presenting.tally_words(detail.row)))
    if submission := detail.submission:
        facts += [
            ("submitted with", submission.command_line),
            ("submitted from", submission.submitter.place),
            ("script", submission.script_path),
        ]
    whose = "first task's " if detail.row.tasks else ""
    facts += [(whose + label, path) for label, path in presenting.output_facts(detail)]
    return [(label, value) for label, value in facts if value]


def _print_reading(reading: Reading) -> None:
    if reading.choices:
        heading("Settings")
    facts = []
    for choice in reading.choices:
        winner = choice.winner
        facts.append((presenting.key_label(winner.key), f"{choice.meaning} (from {winner.source})"))
        facts += [("", f"overrides {lost.value} from {lost.source}") for lost in choice.beaten]
    print_facts(facts)
    if reading.notes:
        heading("Notes")
        for note in reading.notes:
            print(wrapped(note, "  - ", "    "))


def _print_failures(groups: list[FailureGroup], array: str) -> None:
    if not groups:
        return
    heading("Failures")
    for group in groups:
        say(presenting.failure_words(group), indent="  ")
        if group.last_line:
            say(group.last_line, indent="      ")
    say(f"Run those again with:  qdeck retry {JobId.parse(array).number} --failed", indent="  ")


def _print_links(title: str, links: list[Link], depth: int = 1) -> None:
    if links and title:
        heading(title)
    for link in links:
        condition = f"{link.kind} {'is met' if link.met else 'is not met'}"
        say(f"{link.job} ({link.name}): {link.state}; {condition}", indent="  " * depth)
        _print_links("", link.links, depth + 1)


def _print_environment(detail: JobDetail) -> None:
    if detail.environment:
        heading("Environment, as the script saw it")
        for name, value in sorted(detail.environment.items()):
            print(f"  {printable(name)}={printable(value)}")
