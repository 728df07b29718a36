"""The server's side of one agent's connection."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from msgspec.structs import replace

from qdeck_daemon.core import attempts, membership
from qdeck_daemon.core.sampling import add_sample
from qdeck_daemon.server.engine import Engine
from qdeck_protocol.agents import (
    HEARTBEAT_SECONDS,
    Ended,
    Heartbeat,
    Join,
    Leave,
    Started,
)
from qdeck_protocol.codec import typed
from qdeck_protocol.runs import Run, RunKey
from qdeck_protocol.wire import Channel

log = logging.getLogger(__name__)
SILENCE_SECONDS = 15 * HEARTBEAT_SECONDS
_Report = Started | Ended | Heartbeat
_KINDS = {kind.__name__: kind for kind in get_args(_Report)}
_MANY = 8  # Runs or nodes, for a cluster to count as busy.


async def serve_agent(engine: Engine, channel: Channel, may_be: Callable[[str], bool]) -> None:
    async with asyncio.timeout(SILENCE_SECONDS):
        hello: Join = await channel.receive(Join)
    link = AgentLink(engine, channel, hello.node)
    # After a restart all nodes come at once, and must not cost a pass and a commit each.
    if not await engine.inbox.call(partial(link.join, hello, may_be), len(engine.agents) >= _MANY):
        return
    try:
        async with asyncio.timeout(SILENCE_SECONDS) as silence:
            while link.is_current:
                # In a call of its own, so that no report stays in memory until the next.
                await _hear(link, await channel.receive(dict), silence)
    except TimeoutError:
        log.warning("%s has been silent for %d seconds", hello.node, SILENCE_SECONDS)
    finally:
        link.leave()


async def _hear(link: AgentLink, plain: dict[str, Any], silence: asyncio.Timeout) -> None:
    if not (kind := _KINDS.get(str(plain.get("type")))):
        return  # A later release may report more.
    report = typed(plain, kind)
    # Its heartbeat may be waiting behind endings.
    if kind is Heartbeat or link.engine.inbox.is_full:
        silence.reschedule(asyncio.get_running_loop().time() + SILENCE_SECONDS)
    if link.is_current:
        await link.take(report)


class AgentLink:
    def __init__(self, engine: Engine, channel: Channel, node: str) -> None:
        self.engine, self.channel, self.node = engine, channel, node
        self._endings: list[Ended] = []  # Those that wait in the inbox.

    @property
    def is_current(self) -> bool:
        return self.engine.agents.get(self.node) is self.channel

    def join(self, hello: Join, may_be: Callable[[str], bool]) -> bool:
        engine, now = self.engine, time.time()
        if not may_be(self.node):
            self.channel.send(Leave(f"This agent has no right to serve as {self.node}."))
            return False
        engine.send_launches()  # One still on its way would otherwise be sent twice.
        is_paused = asyncio.get_running_loop().time() < engine.paused_until
        if is_paused or engine.being_removed[self.node] or self.channel.writer.is_closing():
            return False
        if earlier := engine.agents.get(self.node):
            if engine.core.pool.nodes[self.node].facts.spool != hello.spool:
                self.channel.send(Leave(f"Another agent is already serving as {self.node}."))
                return False
            earlier.close()
        engine.agents[self.node], engine.agent_pids[self.node] = self.channel, hello.pid
        membership.join(engine.core, hello, now)
        engine.welcome(self.node)
        engine.changed()
        log.info("%s joined", self.node)
        return True

    def leave(self) -> None:
        engine = self.engine
        engine.land()
        if self.is_current:
            while self._endings:
                self._take_ending()
            del engine.agents[self.node]
            engine.loads.pop(self.node, None)
            membership.lose_contact(engine.core, engine.core.pool.nodes[self.node], time.time())
            engine.changed()
            log.info("%s is out of contact", self.node)

    async def take(self, report: _Report) -> None:
        engine, core, now = self.engine, self.engine.core, time.time()
        node = core.pool.nodes[self.node]
        match report:
            case Ended():
                self._endings.append(report)
                await engine.inbox.put(self._take_ending, len(core.ledger.charges) >= _MANY)
                return
            case Started():
                if run := self._own_run(report.key):
                    run.setup = report.setup
                    attempts.began(core, run, now)
            case Heartbeat():
                engine.loads[self.node] = report.load
                for key, usage in report.usage:
                    if run := self._own_run(key):
                        add_sample(run, usage)
                membership.take_load(core, node, report.load, now)
        if core.effects:
            engine.changed()
        engine.announce()

    def _take_ending(self) -> None:
        """An agent that has joined anew repeats what this link did not take."""
        try:
            if self._endings and self.is_current:
                self._end(self._endings.pop(0))
        except Exception:
            log.exception("A report from %s could not be taken", self.node)
            self.channel.close()

    def _end(self, report: Ended) -> None:
        core = self.engine.core
        now = at = time.time()
        if run := self._own_run(report.key):
            run.setup = report.setup or run.setup
            # The node's clock may differ from ours; the time it measured does not.
            at = min(now, run.started + report.usage.seconds)
        node, ending = core.pool.nodes[self.node], replace(report.ending, at=at)
        membership.report_end(core, node, report.key, ending, report.usage, now)
        self.engine.to_forget[self.node].append(report.key)
        self.engine.changed()

    def _own_run(self, key: RunKey) -> Run | None:
        """The run, if its script is on this node."""
        core = self.engine.core
        run = membership.run_on(core, core.pool.nodes[self.node], key)
        return run if run and run.shares[0].node == self.node else None
