"""The cluster's socket: who is let in, and as what."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from qdeck_daemon.dialects.serve import serve_command
from qdeck_daemon.server.allowance import Allowance, MeteredChannel, MeteredDesk
from qdeck_daemon.server.backend import Backend, Caller
from qdeck_daemon.server.people import People, Person, look_up
from qdeck_daemon.server.rounds import Rounds
from qdeck_daemon.server.user_link import UserLink, refusal_of
from qdeck_protocol import home as homes
from qdeck_protocol.codec import typed
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.units import KIB
from qdeck_protocol.wire import (
    OLDEST_VERSION,
    USER_ROLES,
    VERSION,
    Channel,
    Disconnected,
    Hello,
    Reply,
    Role,
)

HELLO_SECONDS = 30
MOST_HELLO = 4 * KIB
_FAREWELL_SECONDS = 2


class Listener:
    """Serves a back end to the cluster's owner, or if it is `shared`, to all users.

    `open`, then `start`, then `close`.
    """

    def __init__(self, home: str, *, shared: bool = False) -> None:
        self.people = People()
        self._home, self._shared, self._owner_uid = home, shared, os.geteuid()
        owner = look_up(self._owner_uid) or Person(str(self._owner_uid), self._owner_uid)
        self.owner = Caller(owner.name, True, owner.groups)
        self._backend: Backend
        self._rounds = Rounds()
        self._started = asyncio.Event()
        self._server: asyncio.Server | None = None
        self._callers: dict[Channel, Caller | None] = {}
        self._allowances: dict[str, Allowance] = {}

    async def open(self) -> None:
        """Needs the server's lock. Clients learn who opened the socket: give up root only after."""
        path = os.path.join(self._home, homes.SOCKET_FILE)
        with suppress(FileNotFoundError):
            os.unlink(path)  # Left by a server that was killed, or that had given up root.
        listening = socket.socket(socket.AF_UNIX)
        homes.attach(listening, self._home, listen=True)
        if self._shared:
            os.chmod(path, 0o666)
        self._server = await asyncio.start_unix_server(
            self._connected, sock=listening, backlog=4096, cleanup_socket=False
        )

    def start(self, backend: Backend) -> None:
        self._backend = backend
        self._started.set()

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await self.attend(MeteredChannel(reader, writer), self._talk)

    async def close(self) -> None:
        if self._server:
            self._server.close()
        with suppress(FileNotFoundError, PermissionError):
            os.unlink(os.path.join(self._home, homes.SOCKET_FILE))
        await asyncio.sleep(0)  # Lets the answer to a shutdown be sent.
        for channel in self._callers:
            channel.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                closing = [channel.writer.wait_closed() for channel in self._callers]
                await asyncio.gather(*closing, return_exceptions=True)

    def dismiss(self, unwanted: Callable[[Caller], bool]) -> None:
        """Hang up on callers whose standing has changed. They may connect again."""
        for channel, caller in self._callers.items():
            if caller and unwanted(caller):
                channel.close()

    async def attend(
        self, channel: MeteredChannel, talk: Callable[[MeteredChannel], Awaitable[None]]
    ) -> None:
        """The life of any connection: a refusal is its last word."""
        self._callers[channel] = None
        try:
            await talk(channel)
        except Disconnected, TimeoutError, asyncio.CancelledError:
            pass
        except Exception as error:
            channel.send(Reply(0, refusal=refusal_of(error)))
        finally:
            del self._callers[channel]
            channel.close()
            if channel.allowance and channel.writer.transport.get_write_buffer_size():
                # Answers that are never read must not stay in memory.
                asyncio.get_running_loop().call_later(HELLO_SECONDS, channel.writer.transport.abort)

    async def _talk(self, channel: MeteredChannel) -> None:
        uid = homes.peer_uid(channel.writer.get_extra_info("socket"))
        await self._started.wait()
        if uid == self._owner_uid:
            await self.serve_user(channel, self.owner)
        elif self._shared:
            person = await self.people.by_number(uid)
            administrator = person.is_among(self._backend.administrators)
            await self.serve_user(channel, Caller(person.name, administrator, person.groups))
        else:
            raise Refusal(
                Fault.NOT_ALLOWED,
                f"This is {self.owner.user}'s personal cluster. Start your own with: qdeck up",
            )

    async def serve_user(
        self, channel: MeteredChannel, caller: Caller, role: Role | None = None
    ) -> None:
        """Without a `role`, the `Hello` is still to come."""
        self._callers[channel] = caller
        if caller.administrator or not self._shared:
            await self._serve(channel, caller, role or await greeting(channel))
            return
        if not (allowance := self._allowances.get(caller.user)):
            allowance = self._allowances[caller.user] = Allowance(caller.user)
        channel.allowance = allowance
        with allowance.connection(channel, role):
            role = role or await greeting(channel)
        with allowance.connection(channel, role):
            await self._serve(channel, caller, role)

    async def _serve(self, channel: MeteredChannel, caller: Caller, role: Role) -> None:
        if role not in USER_ROLES and caller is not self.owner:
            raise Refusal(
                Fault.NOT_ALLOWED, f"Only {self.owner.user} can run this cluster's agents."
            )
        channel.send(Reply(0))
        if role in ("user", "relay"):
            desk = self._backend.desk_for(caller)
            desk = MeteredDesk(desk, channel.allowance) if channel.allowance else desk
            await (
                UserLink(desk, channel, self._rounds).serve()
                if role == "user"
                else serve_command(channel, desk)
            )
        elif role == "tunnel":
            await self._backend.serve_tunnel(channel, caller)
        elif role == "agent":
            await self._backend.serve_agent(channel, None)
        elif role == "errand":
            await self._backend.serve_errand(channel, None)


async def greeting(channel: Channel) -> Role:
    async with asyncio.timeout(HELLO_SECONDS):
        fields: list[Any] = await channel.receive(list, MOST_HELLO)
    # Whatever else a later release changes, these keep their places.
    hello: Hello = typed([*fields[:2], *(each for each in fields[2:3] if type(each) is int)], Hello)
    if not hello.is_understood:
        older = "the server" if hello.version > VERSION else "this machine"
        span = f"{OLDEST_VERSION} to {VERSION}" if OLDEST_VERSION < VERSION else VERSION
        raise Refusal(
            Fault.BAD_MESSAGE,
            f"This command speaks protocol version {hello.version} and the server version {span}. "
            f"Upgrade qdeck on {older}, then run there: qdeck restart",
        )
    role: Role = typed(hello.role, Role)
    return role
