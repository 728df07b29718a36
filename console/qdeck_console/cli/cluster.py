"""Subcommands that start, stop and describe the cluster."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from qdeck_console.cli.output import plain, print_json, say
from qdeck_console.cli.session import AsJson, ask
from qdeck_console.lifecycle.layout import MAX_CORES, MAX_NODES
from qdeck_protocol.calls import GetStatus, ListNodes
from qdeck_protocol.home import find_home


def up(
    nodes: Annotated[int | None, typer.Option(min=1, max=MAX_NODES)] = None,
    cores: Annotated[int | None, typer.Option(min=1, max=MAX_CORES)] = None,
    memory: str | None = None,
) -> None:
    """Start the cluster in the background, or restart whatever of it has died."""
    from qdeck_protocol.spelling import parse_size

    from qdeck_console.lifecycle.starting import bring_up

    given = {"nodes": nodes, "cores": cores, "memory": parse_size(memory) if memory else None}
    asyncio.run(bring_up(Path(find_home()), {key: n for key, n in given.items() if n}))
    say("The cluster is up.")


def down(cancel: Annotated[bool, typer.Option("--cancel")] = False) -> None:
    """Stop the cluster. Waiting jobs are kept for the next start."""
    from qdeck_console.lifecycle.stopping import take_down

    asyncio.run(take_down(Path(find_home()), cancel))
    say("The cluster is down.")


def status(as_json: AsJson = False) -> None:
    """Say whether the cluster is up, and what its nodes offer."""
    print_json({"server": plain(ask(GetStatus())), "nodes": ask(ListNodes()).rows})
