"""Subcommands that add machines to the cluster and take them out."""

import asyncio
import os
import re
import shlex
import sys
import time
from contextlib import suppress

lazy import asyncssh

from qdeck_console.cli.acting import NODE_NAMES
from qdeck_console.cli.cluster import CORES, MEMORY, layout_changes, warn_if_closed
from qdeck_console.cli.hostlists import expand_hosts
from qdeck_console.cli.options import AS_JSON, argument, flag, number_option, text_option
from qdeck_console.cli.output import Column, print_json, print_table, say, warn
from qdeck_console.cli.session import ask, report, with_cluster
from qdeck_console.exit_status import ExitStatus
from qdeck_console.steady import SteadyClient
from qdeck_protocol import administration as admin
from qdeck_protocol.calls import ActOnNodes, NodeVerb
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import parse_duration, quoted
from qdeck_protocol.text import count, listed, natural_key
from qdeck_protocol.units import HOUR, clock_words, duration_words
lazy from qdeck_console.cli import ssh
lazy from qdeck_console.lifecycle import joining, starting
lazy from qdeck_console.lifecycle.layout import host_node
lazy from qdeck_protocol.joining import DEFAULT_PORT, Token

_AT_ONCE = 32
_JOIN_SECONDS = 120
_NOT_FOUND = 127
_BEGUN = "qdeck-join-begins"
LOGIN = flag("--login", help_text="A login host: it runs no jobs, and all its users can submit.")
ADDRESS = text_option(
    "--address", "HOST", "The name or address by which nodes reach the head.", default=""
)
PORT = number_option("--port", "The TCP port to open; 7417 by default.", 0, 65535, default=0)
UNITS = flag("--units", help_text="Install a systemd unit, to start at boot.")


@argument("hosts", "[USER@]HOSTS...")
@LOGIN
@CORES
@MEMORY
@UNITS
@ADDRESS
@PORT
@text_option("--qdeck", "PATH", "The qdeck command there, if not on PATH.", default="")
def add(
    hosts: list[str],
    login: bool,
    cores: int | None,
    memory: str | None,
    units: bool,
    address: str,
    port: int,
    qdeck: str,
) -> None:
    """Start agents on other machines, over SSH.

    qdeck must be installed there. For example:

    \b
    qdeck node add 'root@n[01-20]'
    """
    targets = expand_hosts(hosts)
    options = [f"--{name}={amount}" for name, amount in layout_changes(None, cores, memory).items()]
    options = [f"{option}b" if "memory" in option else option for option in options]
    options += ["--units"] * units

    async def adding(client: SteadyClient) -> list[str]:
        invitation = await client.call(admin.Invite(len(targets), HOUR, login, port))
        words = ["join", _head(invitation, address), *options]
        room = asyncio.Semaphore(_AT_ONCE)

        async def add_one(target: str) -> str:
            try:
                async with room:
                    say(await _join_over_ssh(target, qdeck, words, invitation.token))
                return ""
            except Refusal as refusal:
                warn(f"{target}: {refusal.text}")
                return target

        try:
            return list(filter(None, await asyncio.gather(*map(add_one, targets))))
        finally:
            with suppress(Refusal):
                await client.call(admin.Withdraw(invitation.token))

    if failed := with_cluster(adding):
        if len(targets) > 1:
            warn(
                f"{len(failed):,} of {count(len(targets), 'host')} did not join: {listed(failed)}."
            )
        raise SystemExit(ExitStatus.REFUSED)


async def _join_over_ssh(target: str, program: str, words: list[str], token: str) -> str:
    """The token travels on standard input, where no other user can see it."""
    # Failing PATH, the same place as here: installations are often on a shared file system.
    here = shlex.quote(os.path.join(os.path.dirname(sys.executable), "qdeck"))
    chosen = shlex.quote(program) if program else f'"$(command -v qdeck || echo {here})"'
    script = f"echo {_BEGUN}; exec {chosen} {shlex.join(words)} 2>&1"
    line = ssh.login_line(shlex.join(["sh", "-c", script]))
    try:
        async with asyncio.timeout(_JOIN_SECONDS), await ssh.connect(target) as connection:
            done = await connection.run(line, input=token, errors="replace")
    except TimeoutError:
        raise Refusal(
            Fault.UNREACHABLE, f"It had not joined after {_JOIN_SECONDS} seconds."
        ) from None
    except (asyncssh.Error, OSError) as error:
        raise Refusal(Fault.UNREACHABLE, f"The SSH connection failed: {error}.") from None
    said = (str(done.stdout).rpartition(_BEGUN)[2].strip() or str(done.stderr).strip())[-2000:]
    if done.returncode == _NOT_FOUND:
        raise Refusal(
            Fault.BAD_PATH,
            "qdeck is not installed there, or is not on PATH. Install the same version as on the "
            "head, or say where it is with --qdeck PATH.",
        )
    if done.returncode != 0:
        raise Refusal(Fault.SERVER_TROUBLE, said or f"It ended with status {done.returncode}.")
    return " ".join(said.split())


def _head(invitation: admin.Invitation, address: str) -> str:
    host = address.strip("[] ") or invitation.host
    return f"[{host}]:{invitation.port}" if ":" in host else f"{host}:{invitation.port}"


@number_option("--machines", "How many may use it.", 1, admin.MOST_INVITED, default=1)
@text_option("--expires", "TIME", "How long it lasts; 1h by default.", default="1h")
@LOGIN
@ADDRESS
@PORT
@flag("--withdraw", help_text="Make all open invitations worthless instead.")
def invite(
    machines: int, expires: str, login: bool, address: str, port: int, withdraw: bool
) -> None:
    """Print the command with which another machine joins."""
    if withdraw:
        say(f"Withdrew {count(ask(admin.Withdraw()), 'invitation')}.")
        return
    if not 0 < (seconds := parse_duration(expires)) <= admin.LONGEST_INVITATION:
        longest = duration_words(admin.LONGEST_INVITATION)
        raise Refusal(Fault.BAD_VALUE, f"An invitation lasts from a second to {longest}.")
    invitation = ask(admin.Invite(machines, seconds, login, port))
    if sys.stdout.isatty():
        who = " as root" * Token.parse(invitation.token).shared
        until = clock_words(invitation.expires, time.time())
        say(f"Run this{who} on {count(machines, 'machine')}, by {until}. Keep it secret.")
    print(f"echo {invitation.token} | qdeck join {shlex.quote(_head(invitation, address))}")


@argument("head", "HEAD:PORT")
@text_option("--name", "NAME", "What to call this node; by default its host name.", default="")
@CORES
@MEMORY
@UNITS
def join(head: str, name: str, cores: int | None, memory: str | None, units: bool) -> None:
    """Join the cluster on another machine. The token is read from standard input.

    On that machine, qdeck node invite prints the whole command.
    """
    match = re.fullmatch(r"(?:\[([^\]]+)\]|([^\s:]+))(?::([0-9]{1,5}))?", head.strip())
    if not match or int(match[3] or 0) > 65535:
        raise Refusal(Fault.BAD_VALUE, f"{quoted(head)} is not an address. Write head:7417.")
    sizes = layout_changes(None, cores, memory)
    if os.isatty(0):
        warn("Paste the token from qdeck node invite, and press Enter.")
    token = Token.parse(os.fsdecode(sys.stdin.buffer.readline(1000)))
    home, name = joining.home_for(token), name or host_node()
    host, port = match[1] or match[2], int(match[3] or DEFAULT_PORT)
    standing = asyncio.run(joining.enrol(home, token, host, port, name, sizes))
    if units:
        say(*starting.install_units(home))
    asyncio.run(starting.bring_up(home))
    change = f"To change that, first run on the head: qdeck node remove {name}"
    if token.login and not standing.login:
        raise Refusal(Fault.WRONG_STATE, f"{name} is a compute node, and stays one. {change}")
    say(f"{name} has joined {standing.cluster}{' as a login host' * standing.login}.")
    if standing.login and not token.login:
        say(f"It was one already, so it runs no jobs. {change}")
    warn_if_closed(home)


@AS_JSON
def members(as_json: bool) -> None:
    """List the other machines that hold a credential."""
    rows, now = ask(admin.ListMembers()), time.time()
    if as_json:
        print_json(rows)
    elif rows:
        print_table(
            [Column(title) for title in ("NAME", "ROLE", "ADDRESS", "JOINED", "INVITED BY")],
            (
                [
                    r.name,
                    "login" if r.login else "compute",
                    r.address,
                    clock_words(r.joined, now),
                    r.invited_by,
                ]
                for r in sorted(rows, key=lambda row: natural_key(row.name))
            ),
        )
    else:
        say("No other machine has joined. Add some with: qdeck node add")


@NODE_NAMES
def remove(nodes: list[str]) -> None:
    """Take idle nodes or login hosts out of the cluster, and revoke their credentials.

    If you installed a systemd unit on one, disable it there.
    """
    report(ask(ActOnNodes(NodeVerb.REMOVE, expand_hosts(nodes))))


@NODE_NAMES
def dead(nodes: list[str]) -> None:
    """Write off the jobs of nodes that are out of contact; those that may be rerun are.

    Be sure that the nodes are off: otherwise a job may run twice until they are back in contact.
    """
    report(ask(ActOnNodes(NodeVerb.DECLARE_DEAD, expand_hosts(nodes))))
