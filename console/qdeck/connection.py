"""One connection for any number of waits, which stays closed once it has been closed."""

import asyncio
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing

from qdeck.errors import CLOSED
from qdeck.values import Path, path_text
from qdeck_console.steady import SteadyClient
from qdeck_protocol.calls import Query
from qdeck_protocol.client import Client
from qdeck_protocol.home import find_home
from qdeck_protocol.wire import Disconnected

_MOST_WATCHES = 64  # The server's limit for one connection.
_POLL_SECONDS = 0.25
_MOST_POLLS_A_SECOND = 500


def settled_home(home: Path | None) -> str:
    """So that a later change of folder or of QDECK_HOME leads to no other cluster."""
    return os.path.abspath(os.path.expanduser(path_text("`home`", home))) if home else find_home()


class Connection(SteadyClient):
    _closed = False
    _watching = _polling = 0

    async def close(self) -> None:
        self._closed = True
        await super().close()

    async def watch[Answer](self, query: Query[Answer]) -> AsyncGenerator[Answer]:
        """Polls while all watches are taken, since those may be on jobs that never end."""
        latest = None
        self._polling += 1
        try:
            while self._watching >= _MOST_WATCHES:
                if (answer := await self.call(query)) != latest:
                    yield (latest := answer)
                pause = max(_POLL_SECONDS, self._polling / _MOST_POLLS_A_SECOND)
                await asyncio.wait([self._lost], timeout=pause)
        finally:
            self._polling -= 1
        self._watching += 1
        try:
            async with aclosing(super().watch(query)) as answers:
                async for answer in answers:
                    if answer != latest:
                        yield (latest := answer)
        finally:
            self._watching -= 1

    async def _reconnect(self, lost: Client) -> None:
        try:
            if not self._closed:
                await super()._reconnect(lost)
        except asyncio.CancelledError:
            # Closing cancels the reconnection, and that is no cancellation of this caller.
            if not self._closed or ((task := asyncio.current_task()) and task.cancelling()):
                raise
        if self._closed:
            raise Disconnected(CLOSED)
