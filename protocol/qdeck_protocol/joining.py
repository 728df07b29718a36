"""How another machine becomes a member of a cluster, and how it proves that afterwards.

It trusts only the certificate whose fingerprint came in its token, and sends nothing before it
has seen that. Every connection opens with `Hello` and a `Pass`, which the server's `Reply` answers.
"""

import asyncio
import base64
import hashlib
import os
import socket
import ssl
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import msgspec
from msgspec import Meta

from qdeck_protocol.client import shake_hands
from qdeck_protocol.home import MEMBERSHIP_FILE
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.wire import Channel, Disconnected, Role

DEFAULT_PORT = 7417
SECRET_BYTES = 16
SILENCE_SECONDS = 30
# The refusal of a credential that an administrator revoked, so its jobs are written off. One that
# is merely not known, as after a restore from a backup, gets `NOT_ALLOWED`. So does any role but
# "member", since that is the only refusal at which an older agent stops calling.
REMOVED = Fault.UNKNOWN_NODE
NodeName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}\Z")]
Secret = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
_CONNECT_SECONDS = 10
_FINGERPRINT_BYTES = 32


class Token(NamedTuple):
    """What an administrator hands to a new machine. The texts are hexadecimal."""

    fingerprint: str
    secret: str
    shared: bool
    login: bool

    def __str__(self) -> str:
        body = bytes.fromhex(self.fingerprint + self.secret) + bytes(
            [self.shared | self.login << 1]
        )
        return base64.b32encode(body + _check_byte(body)).decode().lower()

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            data = base64.b32decode("".join(text.split()), casefold=True)
        except ValueError:
            data = b""
        body, size = data[:-1], _FINGERPRINT_BYTES
        if len(body) != size + SECRET_BYTES + 1 or data[-1:] != _check_byte(body):
            raise Refusal(
                Fault.BAD_VALUE,
                "That is not a whole join token. Paste the command exactly as qdeck node invite "
                "printed it.",
            )
        return cls(body[:size].hex(), body[size:-1].hex(), bool(body[-1] & 1), bool(body[-1] & 2))


def _check_byte(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()[:1]


class Membership(Record):
    """What a member keeps, readable by its agent alone."""

    host: str
    port: int
    fingerprint: str
    node: NodeName
    secret: Secret  # Made here; the server keeps only its hash.
    login: bool = False  # It runs no jobs, and vouches for all its users.


class Pass(Record):
    node: NodeName
    secret: Secret
    invitation: str = ""  # With the role "member": a token's secret, if it is not yet one.
    user: str = ""  # Whom it vouches for, with the roles of a user.


class Standing(Record):
    """The answer to the role "member"."""

    cluster: str
    connected: bool  # Its agent is.
    login: bool = False


def read_membership(home: str) -> Membership | None:
    path = Path(home, MEMBERSHIP_FILE)
    try:
        return msgspec.json.decode(path.read_bytes(), type=Membership)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise Refusal(
            Fault.BAD_SETTINGS, f"{path} is damaged ({error}). Delete it, and add this node again."
        ) from None


def fingerprint_of(certificate: bytes) -> str:
    return hashlib.sha256(certificate).hexdigest()


async def call_server(
    member: Membership, role: Role, *, user: str = "", invitation: str = ""
) -> Channel:
    where = f"{member.host}:{member.port}"
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            streams = await asyncio.open_connection(member.host, member.port, ssl=_context())
    except (OSError, ValueError) as error:
        raise Disconnected(
            f"The qdeck server at {where} cannot be reached: {_words(error)}."
        ) from None
    channel = Channel(*streams)
    shown = channel.writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    if fingerprint_of(shown or b"") != member.fingerprint:
        channel.close()
        raise Disconnected(
            f"The server at {where} shows another certificate than the cluster that invited this "
            "machine, so nothing was sent to it. Check the address."
        )
    notice_partitions(channel, impatient=role == "agent")
    return await shake_hands(channel, role, Pass(member.node, member.secret, invitation, user))


async def was_removed(member: Membership) -> bool:
    """Only if the head says so."""
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            (await call_server(member, "member")).close()
    except Refusal as refusal:
        return refusal.fault is REMOVED
    except TimeoutError:
        pass
    return False


def notice_partitions(channel: Channel, *, impatient: bool = False) -> None:
    """Have the kernel give up on a silent peer; if `impatient`, on one that takes no data too."""
    connection = channel.writer.get_extra_info("socket")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    probes = {socket.TCP_KEEPIDLE: SILENCE_SECONDS, socket.TCP_KEEPINTVL: 10, socket.TCP_KEEPCNT: 6}
    if impatient:
        probes[socket.TCP_USER_TIMEOUT] = SILENCE_SECONDS * 1000
    for option, value in probes.items():
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


@cache
def _context() -> ssl.SSLContext:
    """No authority and no dates are checked: the fingerprint is, and clocks may be wrong."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _words(error: Exception) -> str:
    match error:
        case ssl.SSLError():
            return "what answers there is not a qdeck server"
        case socket.gaierror() | ValueError():
            return "this machine finds no address for that name"
        case OSError(errno=int(number)):
            return os.strerror(number)
    return "there is no answer; check that its firewall lets the port through"
