"""What the listener needs of whatever answers calls: the core with its agents, or another system.

The listener settles who is calling and keeps each user within bounds. A back end never sees a
socket's credentials, only a `Caller`.
"""

import asyncio
from typing import NamedTuple, Protocol

from qdeck_protocol.service import Service
from qdeck_protocol.wire import Channel


class Caller(NamedTuple):
    user: str
    administrator: bool
    groups: frozenset[str] = frozenset()
    node: str = ""  # The machine that vouches for them, if they are not on the head.
    may_change: bool = True


class Answering(Service, Protocol):
    """One connection's view."""

    @property
    def news(self) -> asyncio.Event:
        """Set at the next change that a query could show; a new event each time."""


class Backend(Protocol):
    @property
    def administrators(self) -> tuple[str, ...]:
        """Users, and groups as @name."""

    def desk_for(self, caller: Caller) -> Answering: ...

    async def serve_tunnel(self, channel: Channel, caller: Caller) -> None:
        """These three may raise `Refusal`, which the other side is told."""

    async def serve_agent(self, channel: Channel, node: str | None) -> None:
        """`node` is the only name it may use; None on the head, where agents are root's own."""

    async def serve_errand(self, channel: Channel, node: str | None) -> None: ...
