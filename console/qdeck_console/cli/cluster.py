"""Subcommands that start, stop and describe the cluster."""

import asyncio
import os
import time
from pathlib import Path

from msgspec.structs import asdict

from qdeck_console.cli.autostart import show_slurm, warn_if_tied_to_login
from qdeck_console.cli.options import AS_JSON, flag, number_option, text_option
from qdeck_console.cli.output import print_json, say, warn
from qdeck_console.cli.session import with_cluster
from qdeck_console.cli.tables import print_nodes
from qdeck_console.lifecycle.layout import MAX_CORES, MAX_NODES, NO_NODES, Layout
from qdeck_console.steady import SteadyClient
from qdeck_console.workplace import workplace
from qdeck_protocol import home as homes
from qdeck_protocol.calls import GetStatus, ListNodes
from qdeck_protocol.cluster import NodeRow, NodeState, Status
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import parse_size
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import duration_words, size_words
lazy from qdeck_console.lifecycle import sharing, starting, stopping

CORES = number_option("--cores", "The cores that each node offers.", 1, MAX_CORES)
MEMORY = text_option("--memory", "SIZE", "The memory that each offers: 8gb.")


@number_option("--nodes", "Run N nodes on this machine, n1 to nN; or none.", 0, MAX_NODES)
@CORES
@MEMORY
@flag("--reset", help_text="Forget the remembered --nodes, --cores and --memory.")
@flag("--shared", help_text="As root: a cluster for all users of this machine.")
@text_option(
    "--account",
    "NAME",
    "With --shared: the account the server runs as; qdeck by default.",
    default="",
)
@flag("--slurm", help_text="Show the Slurm cluster that squeue sees.")
def up(
    nodes: int | None,
    cores: int | None,
    memory: str | None,
    reset: bool,
    shared: bool,
    account: str,
    slurm: bool,
) -> None:
    """Start the cluster, or restart whatever of it has died.

    By default it has one node: this machine, with the cores and memory it really has.
    The options are remembered for the next start.
    """
    changes = (asdict(Layout()) if reset else {}) | layout_changes(nodes, cores, memory)
    home = sharing.shared_home() if shared else Path(homes.find_home())
    if account and not shared:
        raise Refusal(Fault.USAGE, "--account goes with --shared.")
    if slurm or os.path.exists(home / homes.SLURM_FILE):
        if changes or shared:
            raise Refusal(
                Fault.USAGE,
                f"Slurm decides the nodes and users of the cluster in {home}, so --nodes, --cores, "
                "--memory and --shared do not apply. For a cluster of qdeck's own, set QDECK_HOME "
                "to another folder.",
            )
        say(show_slurm(home))
        return
    if shared and starting.share(home, account):
        say(f"Made the system account {account or sharing.DEFAULT_ACCOUNT}, for the server.")
    removed: list[str] = []
    started = asyncio.run(starting.bring_up(home, changes, removed.append))
    if removed:
        say(f"Removed {listed(removed, most=6)}.")
    if started:
        say(f"Started {listed(started, most=6)}.")
    if (home / homes.MEMBERSHIP_FILE).exists():
        say("This machine is in contact with its cluster.")
        return
    _, rows = with_cluster(_describe)
    title = "shared cluster" if homes.is_shared(str(home)) else "cluster"
    say(f"The {title} is {'up' if started or removed else 'already up'}: {_capacity(rows)}.")
    if not rows:
        say("Add nodes with: qdeck node add 'n[01-20]'")
    warn_if_closed(home)
    if started:
        warn_if_tied_to_login(home)


def layout_changes(nodes: int | None, cores: int | None, memory: str | None) -> dict[str, int]:
    size = None if memory is None else parse_size(memory)
    if size == 0:
        raise Refusal(Fault.BAD_VALUE, "A node cannot offer no memory. Give a size such as 8gb.")
    given = {"nodes": NO_NODES if nodes == 0 else nodes, "cores": cores, "memory": size}
    return {name: amount for name, amount in given.items() if amount}


def warn_if_closed(home: Path) -> None:
    if trouble := installation_trouble(home):
        warn(trouble)


def installation_trouble(home: Path) -> str:
    if homes.is_shared(str(home)) and (folder := sharing.closed_folder()):
        return (
            f"Other users cannot enter {folder}, where this qdeck or its Python is installed, so "
            "their commands and jobs will fail. Install it where all can read it, such as "
            "/opt/qdeck, and run that one's: qdeck restart"
        )
    return ""


@flag("--cancel", help_text="Cancel the jobs that run.")
def down(cancel: bool) -> None:
    """Stop the cluster. Waiting jobs are kept for the next start."""
    home = Path(homes.find_home())
    was_up = asyncio.run(stopping.take_down(home, cancel))
    if os.path.exists(home / homes.SLURM_FILE):
        say(f"qdeck {'has' if was_up else 'had already'} stopped. Your jobs on Slurm go on.")
        return
    is_member = os.path.exists(home / homes.MEMBERSHIP_FILE)
    title = "This machine's agent" if is_member else "The cluster"
    say(f"{title} is {'down' if was_up else 'already down'}.")


@AS_JSON
def status(as_json: bool) -> None:
    """Say whether the cluster is up, and what its nodes offer."""
    server, rows = with_cluster(_describe)
    home = workplace().cluster_home or homes.find_home()
    if as_json:
        print_json({"server": asdict(server) | {"home": home}, "nodes": rows})
        return
    say(
        f"Cluster {server.name} has been up for {duration_words(time.time() - server.started)}: "
        f"{_capacity(rows)}.",
        f"Its server is process {server.pid} (qdeck {server.version}), in {home}",
    )
    if server.trouble:
        warn(server.trouble)
    if rows:
        print()
        print_nodes(rows)
    if silent := [node.name for node in rows if node.state is NodeState.DOWN]:
        say(f"Restart {listed(silent)} with: qdeck up (on the machine that runs the agent)")


async def _describe(client: SteadyClient) -> tuple[Status, list[NodeRow]]:
    return await client.call(GetStatus()), (await client.call(ListNodes())).rows


def _capacity(nodes: list[NodeRow]) -> str:
    if not nodes:
        return "no nodes yet"
    cores, memory = sum(node.cores for node in nodes), sum(node.memory for node in nodes)
    return f"{count(len(nodes), 'node')}, {count(cores, 'core')}, {size_words(memory)}"
