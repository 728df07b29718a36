"""`qdeck --host`: the console and the subcommands here, the cluster elsewhere."""

import json
import os
import socket

import click
import msgspec

from qdeck_console.cli.options import text_option
from qdeck_console.workplace import Whereabouts, work_at, workplace
from qdeck_protocol import home as homes
from qdeck_protocol.refusal import Fault, Refusal
lazy from qdeck_console.cli.head_node import HeadNode

HOST = text_option(
    "--host",
    "USER@HEAD",
    "Use the cluster on that machine, over SSH.",
    default="",
    envvar="QDECK_HOST",
    show_envvar=True,
)
_ONLY_THERE = ("up", "down", "restart", "join", "units", "demo", "env")
_OF_THE_SESSION = ("SSH_CLIENT", "SSH_CONNECTION", "SSH_AUTH_SOCK", "QDECK_HOST")


def work_on(host: str, context: click.Context) -> None:
    """From here on, every connection and every job's file is that host's."""
    command = context.invoked_subcommand
    if not host or command == "whereabouts" or context.resilient_parsing:
        return
    if command in _ONLY_THERE:
        raise Refusal(
            Fault.USAGE,
            f"qdeck {command} acts on the machine it runs on, so it cannot go with --host or "
            f"QDECK_HOST. Log in to {host} and run it there.",
        )
    head = HeadNode(host)
    context.call_on_close(head.close)
    work_at(head)
    # Inherited by the commands that the console runs, which so share this connection.
    os.environ["QDECK_HOME"] = head.local_home
    os.environ.pop("QDECK_HOST", None)


def whereabouts() -> None:
    """What `qdeck --host` needs to know of this machine."""
    home, trouble, place = homes.find_home(), "", workplace()
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            homes.connect(probe, home)
    except OSError as error:
        trouble = homes.why_unreachable(home, error)
    variables = {k: v for k, v in place.environment().items() if k not in _OF_THE_SESSION}
    found = Whereabouts(home, place.submitter(), variables, trouble)
    print(Whereabouts.MARK + json.dumps(msgspec.to_builtins(found)))
