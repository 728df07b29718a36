"""The TCP port, open only while the cluster has other machines or has invited some."""

import asyncio
import logging
import os
import socket
import time
from collections import Counter
from pathlib import Path

from qdeck_daemon.server.allowance import MeteredChannel
from qdeck_daemon.server.audit import Audit
from qdeck_daemon.server.backend import Backend, Caller
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.listener import MOST_HELLO, Listener, greeting
from qdeck_daemon.server.members import Members
from qdeck_protocol.administration import Invitation, Invite
from qdeck_protocol.joining import DEFAULT_PORT, REMOVED, Pass, Standing, Token, notice_partitions
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import quoted
from qdeck_protocol.wire import USER_ROLES, Channel, Reply, Role
lazy from qdeck_daemon.server.certificate import load_identity

log = logging.getLogger(__name__)
IDENTITY_FILE = "identity.pem"
MOST_STRANGERS = 4096  # Connections from one address that have not yet shown a pass.
_STRANGER_SECONDS = 10


class Gate:
    def __init__(
        self, folder: Path, engine: Engine, backend: Backend, listener: Listener, audit: Audit
    ) -> None:
        self.members = Members(folder)
        self._identity = folder / IDENTITY_FILE
        self._engine, self._backend, self._listener, self._audit = engine, backend, listener, audit
        self._server: asyncio.Server | None = None
        self._opening = asyncio.Lock()
        self._fingerprint = ""
        self._inside: dict[Channel, str] = {}
        self._strangers: Counter[str] = Counter()

    @property
    def is_open(self) -> bool:
        return self._server is not None

    async def adjust(self) -> None:
        """Open or close the port, as the members and invitations require."""
        async with self._opening:
            if not self.members.expects_callers:
                self.close()
            elif not self._server:
                self._server = await self._open(self.members.port)

    def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None

    async def invite(self, call: Invite, by: str) -> Invitation:
        port, expires = call.port or self.members.port or DEFAULT_PORT, time.time() + call.seconds
        async with self._opening:
            if port != self.members.port and self.members.expects_callers:
                raise Refusal(
                    Fault.WRONG_STATE,
                    f"The cluster's machines and invitations already use port {self.members.port}."
                    " Leave out --port.",
                )
            if port != self.members.port:
                self.close()
            self._server = self._server or await self._open(port)
            secret = self.members.invite(by, expires, call.machines, call.login, port)
        token = Token(self._fingerprint, secret, self._engine.site.shared, call.login)
        return Invitation(str(token), socket.gethostname(), port, expires)

    def revoke(self, node: str) -> None:
        self.members.revoke(node)
        for channel in [channel for channel, name in self._inside.items() if name == node]:
            channel.close()

    def check_vouching(self, node: str, user: str) -> None:
        """Asked again at every call, because a connection may outlast the job."""
        if self.members.is_login_host(node):
            return
        core = self._engine.core
        found = core.pool.nodes.get(node)
        if not found or not any(core.jobs[key.number].owner == user for key in found.bookings):
            raise Refusal(
                Fault.NOT_ALLOWED,
                f"{node} is a compute node, where only users with a job running on it can reach "
                f"the cluster, and {user} has none. Use the head node or a login host.",
            )

    async def _open(self, port: int) -> asyncio.Server:
        try:
            context, self._fingerprint = load_identity(self._identity)
        except (OSError, ValueError) as error:
            raise Refusal(
                Fault.SERVER_TROUBLE, f"The server's key {self._identity} cannot be used: {error}"
            ) from None
        try:
            both = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if both else socket.AF_INET
            listening = socket.create_server(("", port), family=family, dualstack_ipv6=both)
        except OSError as error:
            raise Refusal(
                Fault.SERVER_TROUBLE,
                f"The server cannot open TCP port {port}: {os.strerror(error.errno or 0)}. "
                "Free it, or for a cluster's first machine choose another with --port.",
            ) from None
        log.info("Listening on TCP port %d", port)
        return await asyncio.start_server(
            self._connected,
            sock=listening,
            backlog=4096,
            ssl=context,
            ssl_handshake_timeout=_STRANGER_SECONDS,
        )

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await self._listener.attend(MeteredChannel(reader, writer), self._talk)

    async def _talk(self, channel: MeteredChannel) -> None:
        address = channel.writer.get_extra_info("peername", [""])[0].removeprefix("::ffff:")
        self._strangers[address] += 1
        try:
            if self._strangers[address] > MOST_STRANGERS:
                return
            async with asyncio.timeout(_STRANGER_SECONDS):
                role = await greeting(channel)
                shown: Pass = await channel.receive(Pass, MOST_HELLO)
        finally:
            self._strangers -= Counter([address])
        if not self.members.knows(shown):
            self._admit(shown, role, address)
        notice_partitions(channel)
        self._inside[channel] = shown.node
        try:
            await self._serve(channel, role, shown)
        finally:
            del self._inside[channel]

    def _admit(self, shown: Pass, role: Role, address: str) -> None:
        if role != "member" or not shown.invitation:
            removed = self.members.was_removed(shown)
            why = "it was removed" if removed else "the head has no record of its credential"
            raise Refusal(
                REMOVED if removed and role == "member" else Fault.NOT_ALLOWED,
                f"{shown.node} is not a member of this cluster: {why}. Add it on the head node "
                "with: qdeck node add",
            )
        row = self.members.admit(shown, address, shown.node in self._engine.core.pool.nodes)
        kind = "login host" if row.login else "node"
        self._audit.record(row.invited_by, f"admit {kind} {row.name}", f"It joined from {address}.")

    async def _serve(self, channel: MeteredChannel, role: Role, shown: Pass) -> None:
        node, engine = shown.node, self._engine
        if role in USER_ROLES:
            await self._listener.serve_user(channel, await self._vouched(shown), role)
        elif role == "member":
            login = self.members.is_login_host(node)
            channel.send(Reply(0), Standing(engine.site.name, node in engine.agents, login))
        elif self.members.is_login_host(node):
            raise Refusal(Fault.NOT_ALLOWED, f"{node} is a login host, and runs no jobs.")
        else:
            channel.send(Reply(0))
            serve = self._backend.serve_agent if role == "agent" else self._backend.serve_errand
            await serve(channel, node)

    async def _vouched(self, shown: Pass) -> Caller:
        """Never an administrator, nor able to submit a job that would be one on the head."""
        node, site = shown.node, self._engine.site
        if not site.shared:
            self.check_vouching(node, self._listener.owner.user)
            return self._listener.owner._replace(administrator=False, node=node)
        if not (person := await self._listener.people.find(shown.user)):
            raise Refusal(Fault.NOT_ALLOWED, f"The head node has no user {quoted(shown.user)}.")
        if person.uid == os.geteuid():  # Its jobs could read the server's key and store.
            raise Refusal(Fault.NOT_ALLOWED, f"{person.name} is the server's own account.")
        self.check_vouching(node, person.name)
        guarded = person.is_among(site.administrators) and not self.members.is_login_host(node)
        return Caller(
            person.name, False, person.groups, node, may_change=person.uid != 0 and not guarded
        )
