"""qdeck's own back end: the engine, and all that runs beside it."""

import asyncio
import logging
from collections import deque
from pathlib import Path

from qdeck_daemon.server.agent_link import serve_agent
from qdeck_daemon.server.audit import Audit
from qdeck_daemon.server.backend import Answering, Caller
from qdeck_daemon.server.callbacks import Callbacks
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.front_desk import FrontDesk, Services
from qdeck_daemon.server.gate import Gate
from qdeck_daemon.server.listener import Listener
from qdeck_daemon.server.mail import Post
from qdeck_daemon.server.overview import HISTORY_LENGTH, record_history
from qdeck_daemon.server.pruning import keep_pruning
from qdeck_daemon.server.settings import differences, read_settings, stranded_words
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.wire import Channel

log = logging.getLogger(__name__)
_PORT_CHECK_SECONDS = 5


class Office:
    def __init__(self, engine: Engine, listener: Listener) -> None:
        folder = Path(engine.folder)
        self._engine, self._listener = engine, listener
        self._callbacks, self._audit = Callbacks(engine, self._is_member), Audit(folder)
        self._gate = Gate(folder, engine, self, listener, self._audit)
        self._prune_soon = asyncio.Event()
        self._services = Services(
            engine,
            deque(maxlen=HISTORY_LENGTH),
            self._gate,
            self._callbacks,
            self._audit,
            listener.people,
            self.reload,
        )

    @property
    def administrators(self) -> tuple[str, ...]:
        return self._engine.site.administrators

    def desk_for(self, caller: Caller) -> Answering:
        return FrontDesk(self._services, caller)

    async def serve_tunnel(self, channel: Channel, caller: Caller) -> None:
        await self._callbacks.serve_tunnel(channel, caller)

    async def serve_agent(self, channel: Channel, node: str | None) -> None:
        def may_be(name: str) -> bool:
            return name == node if node else not self._is_member(name)

        await serve_agent(self._engine, channel, may_be)

    async def serve_errand(self, channel: Channel, node: str | None) -> None:
        await self._callbacks.serve_errand(channel, node)

    async def work(self) -> None:
        """Until the engine is stopped."""
        engine, post = self._engine, Post(self._engine)
        engine.observers.append(post.notice)
        chores = [
            asyncio.create_task(chore)
            for chore in (
                record_history(engine, self._services.history),
                keep_pruning(engine, self._prune_soon),
                post.deliver(),
                self._mind_the_port(),
            )
        ]
        await engine.stopped.wait()
        for chore in chores:
            chore.cancel()
        self._gate.close()
        engine.catch_up()
        engine.agents.clear()
        engine.inbox.close()

    def reload(self) -> list[str]:
        """Name the settings that changed. A refusal leaves the old ones in force."""
        try:
            site = read_settings(self._engine.home)
        except Refusal as refusal:
            raise Refusal(refusal.fault, f"{refusal}\nThe old settings stay in force.") from None
        changed = differences(self._engine.site, site)
        self._engine.reconfigure(site)
        self._listener.people.forget()
        self._prune_soon.set()
        if "administrators" in changed:
            owner = self._listener.owner
            # Soon, and not now, so that the answer reaches an administrator who asked for this.
            asyncio.get_running_loop().call_soon(
                self._listener.dismiss,
                lambda caller: caller.administrator and caller is not owner,
            )
        stranded = "; ".join(stranded_words(self._engine.core))
        return [
            f"{name} ({stranded})" if stranded and name == "queues" else name for name in changed
        ]

    def reload_on_signal(self) -> None:
        try:
            outcome = f"Changed: {', '.join(self.reload()) or 'nothing'}."
        except Refusal as refusal:
            outcome = refusal.text
        log.warning("Reloading the settings. %s", outcome)
        self._audit.record("SIGHUP", "reload", outcome)

    def _is_member(self, node: str) -> bool:
        return node in self._gate.members

    async def _mind_the_port(self) -> None:
        """Invitations expire, and a port that was taken may come free."""
        said = ""
        while True:
            try:
                await self._gate.adjust()
            except Refusal as refusal:
                if said != refusal.text:
                    log.error("%s", said := refusal.text)
            await asyncio.sleep(_PORT_CHECK_SECONDS)
