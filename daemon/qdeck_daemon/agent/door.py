"""The socket through which users on a member machine reach the server.

The agent tells the server who is there, by the kernel's word, and then only copies bytes. The
server decides whether this machine may vouch for them.
"""

import asyncio
import os
import pwd
import socket
from collections import Counter
from contextlib import suppress

from qdeck_protocol import home as homes
from qdeck_protocol.joining import Membership, call_server
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.tunnel import splice
from qdeck_protocol.units import KIB
from qdeck_protocol.wire import USER_ROLES, Channel, Hello, Reply

MOST_CONNECTIONS = 4352  # For one user: the server's limits on commands and on tunnels together.
_HELLO_SECONDS = 30


class Door:
    def __init__(self, home: str, member: Membership, most_files: int) -> None:
        # Each takes two files, and one user must leave the agent and the others most of them.
        self._most = min(MOST_CONNECTIONS, most_files // 8)
        self._home, self._member, self._shared = home, member, homes.is_shared(home)
        self._open: Counter[int] = Counter()

    async def serve(self) -> None:
        path = os.path.join(self._home, homes.SOCKET_FILE)
        with suppress(FileNotFoundError):
            os.unlink(path)
        listening = socket.socket(socket.AF_UNIX)
        homes.attach(listening, self._home, listen=True)
        os.chmod(path, 0o666 if self._shared else 0o600)
        server = await asyncio.start_unix_server(self._connected, sock=listening, backlog=1024)
        try:
            await asyncio.Future()
        finally:
            server.close()
            with suppress(FileNotFoundError):
                os.unlink(path)

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        channel, uid = Channel(reader, writer), homes.peer_uid(writer.get_extra_info("socket"))
        self._open[uid] += 1
        try:
            await self._pass_on(channel, uid)
        except Refusal as refusal:
            channel.send(Reply(0, refusal=(refusal.fault, refusal.text)))
        except TimeoutError, asyncio.CancelledError:
            pass
        finally:
            self._open[uid] -= 1
            channel.close()

    async def _pass_on(self, channel: Channel, uid: int) -> None:
        node = self._member.node
        if uid != os.geteuid() and not self._shared:
            raise Refusal(Fault.NOT_ALLOWED, "This is another user's personal cluster.")
        if self._open[uid] > self._most:
            raise Refusal(Fault.NOT_ALLOWED, f"You have too many qdeck commands running on {node}.")
        async with asyncio.timeout(_HELLO_SECONDS):
            hello: Hello = await channel.receive(Hello, 4 * KIB)
        role = next((role for role in USER_ROLES if role == hello.role), None)
        if not role:
            raise Refusal(Fault.NOT_ALLOWED, f"{node} passes on only its users' commands.")
        user = await asyncio.to_thread(_name, uid)
        server = await call_server(self._member, role, user=user)
        channel.send(Reply(0))
        await splice(channel, server)


def _name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
