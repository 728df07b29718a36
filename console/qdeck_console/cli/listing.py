"""Subcommands that list jobs, nodes and queues."""

import shlex
import time

import click

from qdeck_console.cli.completion import complete_jobs, complete_nodes
from qdeck_console.cli.options import AS_JSON, argument, flag, number_option, text_option
from qdeck_console.cli.output import heading, print_json, say, warn
from qdeck_console.cli.session import ask, look, looking
from qdeck_console.cli.tables import print_jobs, print_nodes, print_queue_rules, print_queues
from qdeck_console.presenting import shell_id
from qdeck_console.steady import SteadyClient
from qdeck_protocol.calls import (
    MAX_PAGE_ROWS,
    GetOverview,
    GetRow,
    GetStatus,
    ListJobs,
    ListNodes,
    ListQueues,
    Order,
)
from qdeck_protocol.cluster import NodeRow
from qdeck_protocol.jobs import JobRow
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.service import Service, all_jobs
from qdeck_protocol.text import closest, count
from qdeck_protocol.units import size_words

_SNAPSHOT_JOBS = 50
_NO_JOBS = "No jobs are running or waiting. Submit one with: qdeck run -- COMMAND"

SEARCH = argument("words", "[WORD]...")
MINE = flag("--mine", help_text="Only my own jobs.")


@SEARCH
@MINE
@flag("--all", "everything", help_text="Long-ended jobs too.")
@text_option("--tasks", "ID", "The tasks of this array.", complete_jobs, default="")
@AS_JSON
def jobs(words: list[str], mine: bool, everything: bool, tasks: str, as_json: bool) -> None:
    """List jobs that run, wait or have just ended; or search all jobs.

    Every word must match: user:ann, queue:short, state:waiting,held, node:n3, id:12, name:align,
    or free text. A leading - negates a word.
    """

    async def fetch(client: SteadyClient) -> list[JobRow]:
        status = await client.call(GetStatus())
        since = 0 if everything or words or tasks else time.time() - status.keep_completed
        search = _search(words, status.user if mine else "")
        query = ListJobs(search, array=tasks, ended_since=since)
        rows = [row async for rows in all_jobs(client, query) for row in rows]
        if tasks and not rows and not (job := await client.call(GetRow(tasks))).tasks:
            raise Refusal(
                Fault.USAGE,
                f"Job {job.id} is not an array, so it has no tasks. "
                f"See it with: qdeck show {shell_id(job.id)}",
            )
        return rows

    rows = looking(fetch)
    if as_json:
        print_json(rows)
    elif rows:
        print_jobs(rows)
    elif tasks:
        warn("No task matches.")
    else:
        warn("No job matches." if words else _NO_JOBS)


@SEARCH
@MINE
@number_option("--limit", "How many to show; 50 by default.", 1, MAX_PAGE_ROWS, default=50)
@AS_JSON
def history(words: list[str], mine: bool, limit: int, as_json: bool) -> None:
    """List ended jobs, the latest first.

    The words are those of qdeck jobs.
    """
    search = _search([*words, "state:ended"], ask(GetStatus()).user if mine else "")
    page = look(ListJobs(search, Order.ENDED, descending=True, limit=limit))
    if as_json:
        print_json(page.rows)
    elif not page.rows:
        warn("No ended job matches." if words or mine else "No job has ended yet.")
    else:
        print_jobs(page.rows, history=True)
        if older := page.total - len(page.rows):
            again = shlex.join([*words, "state:ended", *["--mine"] * mine])
            warn(f"{older:,} more matched. List them all with: qdeck jobs {again}")


def _search(words: list[str], owner: str) -> str:
    for word in words:
        if word.startswith("--"):
            known = click.get_current_context().command.params
            raise click.NoSuchOption(word, possibilities=[option.opts[0] for option in known])
    return " ".join([*words, *([f"user:{owner}"] if owner else [])])


@argument("names", "[NODE]...", complete_nodes)
@AS_JSON
def nodes(names: list[str], as_json: bool) -> None:
    """List nodes, with what is booked and what is really in use."""
    rows = looking(lambda client: named_nodes(client, names))
    if as_json:
        print_json(rows)
    elif rows:
        print_nodes(rows)
    else:
        warn("No node has joined. Make this machine one with: qdeck up --reset")


async def named_nodes(service: Service, names: list[str]) -> list[NodeRow]:
    rows = (await service.call(ListNodes(names or None, slices=True))).rows
    if missing := sorted(set(names) - {row.name for row in rows}):
        known = (await service.call(ListNodes())).rows
        guess = closest(missing[0], (node.name for node in known))
        advice = f"Did you mean {guess}?" if guess else "List them with: qdeck nodes"
        raise Refusal(Fault.UNKNOWN_NODE, f"There is no node called '{missing[0]}'. {advice}")
    return rows


@AS_JSON
def queues(as_json: bool) -> None:
    """List queues, with their defaults and limits."""
    rows = look(ListQueues())
    if as_json:
        print_json(rows)
    else:
        print_queues(rows)
        print_queue_rules(rows)
        if paused := ask(GetOverview()).paused:
            print()
            say(paused)


async def print_snapshot(service: Service) -> None:
    """What the console's first screen shows, as plain text."""
    overview = await service.call(GetOverview())
    totals = overview.totals
    booked = size_words(totals.memory_used) if totals.memory_used else "none"
    heading(
        f"{count(sum(overview.nodes.values()), 'node')}; {totals.cores_used:,} of "
        f"{count(totals.cores, 'core')} and {booked} of {size_words(totals.memory)} booked.",
        first=True,
    )
    say(*(concern.text for concern in overview.concerns))
    print()
    print_queues(overview.queues)
    if node_rows := (await service.call(ListNodes())).rows:
        print()
        print_nodes(node_rows)
    print()
    page = await service.call(ListJobs(limit=_SNAPSHOT_JOBS))
    if page.rows:
        print_jobs(page.rows)
    else:
        say(_NO_JOBS)
    if more := page.total - len(page.rows):
        say(f"There are {more:,} more. List them all with: qdeck jobs --all")
