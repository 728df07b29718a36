"""SSH connections as `ssh` would make them: its config, agent, jump hosts and known hosts."""

import asyncio
import getpass
import os
import re
import shlex
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import asyncssh

from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import quoted
from qdeck_protocol.text import printable

CONNECT_SECONDS = 20
_ADDRESS = re.compile(r"(?:([^\s@-][^\s]*)@)?(\w[\w.-]*|\[[\da-fA-F:]+\])(?::(\d{1,5}))?", re.ASCII)
_SYSTEM_KNOWN_HOSTS = "/etc/ssh/ssh_known_hosts"


class _Client(asyncssh.SSHClient):
    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        """Asked when the user's own file lacks the key. Clusters often list their hosts here."""
        with suppress(OSError, ValueError):
            trusted, _, revoked, *_ = asyncssh.match_known_hosts(
                _SYSTEM_KNOWN_HOSTS, host, addr, None if port == 22 else port
            )
            return key in trusted and key not in revoked
        return False


class _AskingClient(_Client):
    """Many login nodes want a password or a one-time code."""

    async def password_auth_requested(self) -> str | None:
        return await asyncio.to_thread(getpass.getpass) or None

    def kbdint_auth_requested(self) -> str:
        return ""

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Any
    ) -> list[str]:
        for line in instructions.splitlines():
            print(printable(line), file=sys.stderr)
        return [await asyncio.to_thread(getpass.getpass, printable(text)) for text, _ in prompts]


async def connect(address: str, *, may_ask: bool = False) -> asyncssh.SSHClientConnection:
    """To `[user@]host[:port]`. An unknown host key is refused, never accepted."""
    if not (match := _ADDRESS.fullmatch(address.strip())) or int(match[3] or 0) > 65535:
        raise Refusal(
            Fault.BAD_VALUE,
            f"{quoted(address)} is not a host. Write head, user@head or user@head:2222.",
        )
    user, host, port = match.groups()
    by_hand = f"ssh {f'-p {port} ' * bool(port)}{f'{user}@' * bool(user)}{host.strip('[]')}"
    settings = Path("~/.ssh/config").expanduser(), Path("/etc/ssh/ssh_config")
    try:
        return await asyncssh.connect(
            host.strip("[]"),
            int(port) if port else (),
            username=user or (),
            config=[path for path in settings if path.is_file()],
            client_factory=_AskingClient if may_ask else _Client,
            compression_algs=["zlib@openssh.com", "zlib", "none"],
            agent_forwarding=False,
            connect_timeout=None if may_ask else CONNECT_SECONDS,
            keepalive_interval=15,
        )
    except asyncssh.HostKeyNotVerifiable:
        trouble = f"its host key is not known here, or has changed. Check it first with: {by_hand}"
    except asyncssh.PermissionDenied:
        trouble = f"it did not let you in. Load your key with ssh-add, and try: {by_hand}"
    except socket.gaierror:
        trouble = "there is no address for that name."
    except TimeoutError:
        trouble = "it does not answer."
    except OSError as error:
        trouble = f"{os.strerror(error.errno) if error.errno else error}."
    except (asyncssh.Error, ValueError) as error:
        trouble = f"{error}."
    raise Refusal(Fault.UNREACHABLE, f"{host} cannot be reached by SSH: {trouble}")


def login_line(command: str) -> str:
    """Run with the login profile read, which is what puts most installations on PATH.

    A C shell takes -l only alone, so it runs the command as it is.
    """
    chooser = 'case "$SHELL" in *csh) exec "$SHELL" -c "$1";; esac; exec "${SHELL:-sh}" -l -c "$1"'
    return shlex.join(["sh", "-c", chooser, "sh", command])
