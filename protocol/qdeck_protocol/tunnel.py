"""Tunnels: a user's connection, carried through the server to the agent of one of a job's nodes.

The user sends `Tunnel`. The server orders the agent to `CallBack` on a new connection, sends an
empty `Reply`, and from then on only copies bytes. So no agent listens on the network.
"""

import asyncio
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from qdeck_protocol.client import open_channel
from qdeck_protocol.record import Record
from qdeck_protocol.runs import RunKey
from qdeck_protocol.wire import Channel, Disconnected, Reply


class Tunnel(Record):
    job: Annotated[str, Meta(max_length=200)]
    node: Annotated[str, Meta(max_length=300)] = ""


class CallBack(Record, tag=True):
    """An order: open a connection with this ticket, for a run or else to be examined."""

    ticket: str
    key: RunKey | None = None


async def open_tunnel(home: str, job: str, node: str = "") -> Channel:
    """A channel to the agent of one of a running job's nodes; by default its first."""
    channel = await open_channel(home, "tunnel")
    try:
        channel.send(Tunnel(job, node))
        (await channel.receive(Reply)).checked()
    except BaseException:
        channel.close()
        raise
    return channel


async def splice(one: Channel, other: Channel) -> None:
    """Copy both ways, as fast as each reader reads, until either side hangs up. Closes both."""
    try:
        await asyncio.gather(_copy(one, other), _copy(other, one))
    finally:
        one.close()
        other.close()


async def _copy(source: Channel, target: Channel) -> None:
    with suppress(OSError):
        while data := await source.read_some():
            # The target's last words may be unread yet; the other direction ends the splice.
            if not target.writer.is_closing():
                target.writer.write(data)
                with suppress(Disconnected):
                    await target.drain()
    target.close()
