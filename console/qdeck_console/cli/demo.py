"""`qdeck demo`: the console on a throw-away cluster, or a printed tour of it."""

import asyncio
import os
from contextlib import chdir

from qdeck_console.cli.following import print_log
from qdeck_console.cli.inspecting import print_explanation
from qdeck_console.cli.listing import print_snapshot
from qdeck_console.cli.output import has_terminal, heading, print_facts, say
from qdeck_console.steady import SteadyClient
from qdeck_protocol.calls import GetRow, Why
from qdeck_protocol.jobs import JobRow
lazy from qdeck_console.cli.demo_cluster import TOO_BIG, Demo, demo_cluster
lazy from qdeck_console.tui.app import run_console

_QUICK_JOBS = ("hosts", "index", "greedy", "plot", "scan")
_EXPLAINED_JOBS = ("align", "climate", "report", "held", "greedy", "plot")
_QUICK_SECONDS = 20
_FAREWELL = """
The demo cluster is gone. To run a command of your own:

    qdeck run -- echo hello   queue it; a personal cluster starts by itself
    qdeck                     watch it in the console
    qdeck down                stop that cluster"""


def demo() -> None:
    """Open the console on a throw-away cluster, busy with example jobs."""
    print("Starting a throw-away cluster with example jobs...", flush=True)
    with demo_cluster() as cluster:
        if has_terminal():
            # The console's form then offers the examples, and their output is thrown away too.
            with chdir(cluster.work):
                os.environ["PWD"] = str(cluster.work)
                run_console(str(cluster.home), cluster.tips)
            print("Stopping the demo cluster...", flush=True)
        else:
            asyncio.run(_tour(cluster))
    print(_FAREWELL)


def _has_news(row: JobRow) -> bool:
    return row.state.ended or bool(row.tasks and row.tasks.failed)


async def _tour(cluster: Demo) -> None:
    async with await SteadyClient.connect(str(cluster.home)) as client:
        quick = [
            asyncio.create_task(client.until(GetRow(cluster.jobs[job]), _has_news))
            for job in _QUICK_JOBS
        ]
        await asyncio.wait(quick, timeout=_QUICK_SECONDS)
        for task in quick:
            task.cancel()
        print()
        await print_snapshot(client)
        for label in _EXPLAINED_JOBS:
            heading(f"$ qdeck why {cluster.jobs[label]}")
            print_explanation(await client.call(Why(cluster.jobs[label], nodes=False)))
        heading(f"$ qsub {TOO_BIG}")
        say(*cluster.refusal.splitlines())
        heading(f"$ qdeck logs {cluster.jobs['hosts']}")
        await print_log(client, cluster.jobs["hosts"])
    heading("Run qdeck demo in a terminal to see all this live. Three things to try there:")
    print_facts([(f"{number}.", tip) for number, tip in enumerate(cluster.tips, 1)])
