"""Subcommands that start, stop and describe the cluster."""

import asyncio
import os
import socket
import time
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict

from qdeck_console.cli.options import AsJson, text_option
from qdeck_console.cli.output import print_json, say, warn
from qdeck_console.cli.session import with_cluster
from qdeck_console.cli.tables import print_nodes
from qdeck_console.lifecycle.layout import MAX_CORES, MAX_NODES, Layout
from qdeck_protocol import home as homes
from qdeck_protocol.calls import GetStatus, ListNodes
from qdeck_protocol.client import Client
from qdeck_protocol.cluster import NodeRow, NodeState, Status
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import parse_size
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import duration_words, size_words


def up(
    nodes: Annotated[
        int | None,
        text_option("N", "Run N nodes on this machine, n1 to nN.", min=1, max=MAX_NODES),
    ] = None,
    cores: Annotated[
        int | None, text_option("N", "The cores that each node offers.", min=1, max=MAX_CORES)
    ] = None,
    memory: Annotated[str | None, text_option("SIZE", "The memory that each offers: 8gb.")] = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Forget the remembered --nodes, --cores and --memory.")
    ] = False,
) -> None:
    """Start the cluster, or restart whatever of it has died.

    By default it has one node: this machine, with the cores and memory it really has.
    The options are remembered for the next start.
    """
    from qdeck_console.lifecycle.starting import bring_up

    size = None if memory is None else parse_size(memory)
    if size == 0:
        raise Refusal(Fault.BAD_VALUE, "A node cannot offer no memory. Give a size such as 8gb.")
    given = {"nodes": nodes, "cores": cores, "memory": size}
    changes = asdict(Layout()) if reset else {}
    changes |= {name: amount for name, amount in given.items() if amount}
    started = asyncio.run(bring_up(Path(homes.find_home()), changes))
    _, rows = with_cluster(_describe)
    if started:
        say(f"Started {listed(started, most=6)}.")
    say(f"The cluster is {'up' if started else 'already up'}: {_capacity(rows)}.")


def down(
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel the jobs that run.")] = False,
) -> None:
    """Stop the cluster. Waiting jobs are kept for the next start."""
    from qdeck_console.lifecycle.stopping import take_down

    was_up = asyncio.run(take_down(Path(homes.find_home()), cancel))
    say("The cluster is down." if was_up else "The cluster is already down.")


def status(as_json: AsJson = False) -> None:
    """Say whether the cluster is up, and what its nodes offer."""
    server, rows = with_cluster(_describe)
    home = homes.find_home()
    if as_json:
        print_json({"server": asdict(server) | {"home": home}, "nodes": rows})
        return
    say(
        f"Cluster {server.name} has been up for {duration_words(time.time() - server.started)}: "
        f"{_capacity(rows)}.",
        f"Its server is process {server.pid} (qdeck {server.version}), in {home}",
    )
    if rows:
        print()
        print_nodes(rows)
    if silent := [node.name for node in rows if node.state is NodeState.DOWN]:
        say(f"Restart {listed(silent)} with: qdeck up")


async def _describe(client: Client) -> tuple[Status, list[NodeRow]]:
    return await client.call(GetStatus()), (await client.call(ListNodes())).rows


def _capacity(nodes: list[NodeRow]) -> str:
    cores, memory = sum(node.cores for node in nodes), sum(node.memory for node in nodes)
    return f"{count(len(nodes), 'node')}, {count(cores, 'core')}, {size_words(memory)}"


def ensure_cluster() -> None:
    """Start a personal cluster if none answers, unless the site has a scheduler of its own."""
    home = homes.find_home()
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            homes.connect(probe, home)
    except BlockingIOError:
        return
    except PermissionError as error:
        raise Refusal(Fault.NOT_ALLOWED, homes.why_unreachable(home, error)) from None
    except OSError:
        _start_unasked(Path(home))


def _start_unasked(home: Path) -> None:
    from qdeck_console.lifecycle.starting import bring_up

    if not (home / homes.STORE_FILE).exists() and (other := _other_scheduler()):
        raise Refusal(
            Fault.UNREACHABLE,
            f"No qdeck cluster was started, because this machine has another scheduler ({other}) "
            "and may be a login node that is not meant for computing.\n"
            "To run jobs on this machine all the same: qdeck up\n"
            "To look around in a throw-away cluster: qdeck demo",
        )
    if asyncio.run(bring_up(home)):
        warn("Started your personal cluster on this machine. Stop it with: qdeck down")


def _other_scheduler() -> Path | None:
    found = (Path(folder, name) for folder in os.get_exec_path() for name in ("qsub", "sbatch"))
    runnable = (path for path in found if os.path.isfile(path) and os.access(path, os.X_OK))
    return next((path for path in runnable if not _is_ours(path)), None)


def _is_ours(command: Path) -> bool:
    """Ours lies beside a `qdeck`, whichever installation or version manager put it there."""
    return command.name == "qsub" and command.resolve().with_name("qdeck").exists()
