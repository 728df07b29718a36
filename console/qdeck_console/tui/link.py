"""The console's connection to the server, which mends itself."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from qdeck_console.tui.pace import Pace
from qdeck_protocol.calls import Call, GetStatus
from qdeck_protocol.client import Client
from qdeck_protocol.cluster import Status
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.wire import Disconnected

RETRY_SECONDS = 0.5
PROBE_SECONDS = 5.0  # A server that is stopped or stuck keeps its socket open.


class Link:
    """A `Service` that outlives its connections."""

    def __init__(self, home: str) -> None:
        self.home = home
        self.status: Status | None = None  # Kept while the connection is lost.
        self.trouble = ""  # Why the data is stale; empty while all is well.
        self.stale_since: float | None = None
        self._client: Client | None = None
        self._connected = asyncio.Event()
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._paused_at: float | None = None
        self.pace = Pace()

    async def keep_connected(self, changed: Callable[[], object]) -> None:
        while True:
            try:
                async with await self._patiently(Client.connect(self.home), changed) as client:
                    await self._use(client, changed)
            except Refusal as refusal:
                self._note_trouble(refusal.text, changed)
            await asyncio.sleep(RETRY_SECONDS)

    async def _use(self, client: Client, changed: Callable[[], object]) -> None:
        try:
            while True:
                status = await self._patiently(client.call(GetStatus()), changed)
                if self.trouble or not self._client or status != self.status:
                    self.status, self.trouble, self.stale_since = status, "", None
                    self._client = client
                    self._connected.set()
                    changed()
                with suppress(TimeoutError):
                    await asyncio.wait_for(client.closed(), PROBE_SECONDS)
        finally:
            self._client = None
            self._connected.clear()

    async def _patiently[Answer](
        self, waited: Awaitable[Answer], changed: Callable[[], object]
    ) -> Answer:
        alarm = asyncio.get_running_loop().call_later(
            PROBE_SECONDS, self._note_trouble, "The qdeck server is not answering.", changed
        )
        try:
            return await waited
        finally:
            alarm.cancel()

    def _note_trouble(self, text: str, changed: Callable[[], object]) -> None:
        if text != self.trouble:
            self.trouble, self.stale_since = text, self.stale_since or time.time()
            changed()

    async def client(self) -> Client:
        """Wait for a connection."""
        while self._client is None:
            await self._connected.wait()
        return self._client

    async def call[Answer](self, call: Call[Answer]) -> Answer:
        """Refuses while the connection is lost: an action must not happen at some later time."""
        if self.trouble:
            raise Disconnected(self.trouble)
        return await (await self.client()).call(call)

    def now(self) -> float:
        """The moment that the data on screen is from."""
        behind = self.status.stale_since if self.status else None
        return self._paused_at or self.stale_since or behind or time.time()

    @property
    def measures_jobs(self) -> bool:
        """False where memory and the use by running jobs are not measured, and come as zero."""
        return not (self.status and "usage" in self.status.lacks)

    @property
    def paused(self) -> bool:
        return self._paused_at is not None

    def toggle_pause(self) -> None:
        if self.paused:
            self._paused_at = None
            self._flowing.set()
        else:
            self._paused_at = time.time()
            self._flowing.clear()

    async def ready_for_push(self) -> None:
        """Wait until the terminal's line has carried the last update, and nothing is paused."""
        await self.pace.wait()
        await self._flowing.wait()

    def push[Answer](self, show: Callable[[Answer], object], answer: Answer) -> None:
        """Show an update that nobody asked for: what it paints counts against the pace."""
        self.pace.answered()
        show(answer)
