"""The server's side of one agent's connection."""

import asyncio
import logging
import time

from msgspec.structs import replace

from qdeck_daemon.core import membership
from qdeck_daemon.server.engine import Engine
from qdeck_protocol.agents import (
    HEARTBEAT_SECONDS,
    Ended,
    Heartbeat,
    Join,
    Kill,
    Leave,
    Started,
)
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, Run, RunKey, Sample, Usage
from qdeck_protocol.wire import Channel

log = logging.getLogger(__name__)
SILENCE_SECONDS = 15 * HEARTBEAT_SECONDS
_MOST_SAMPLES = 120
_Report = Started | Ended | Heartbeat


async def serve_agent(engine: Engine, channel: Channel) -> None:
    hello: Join = await channel.receive(Join)
    if asyncio.get_running_loop().time() < engine.paused_until:
        return
    link = AgentLink(engine, channel, hello.node)
    if not link.join(hello):
        return
    try:
        async with asyncio.timeout(SILENCE_SECONDS) as silence:
            while True:
                report = await channel.receive(_Report)
                if not link.is_current:
                    return
                link.take(report)
                if isinstance(report, Heartbeat):
                    silence.reschedule(asyncio.get_running_loop().time() + SILENCE_SECONDS)
    except TimeoutError:
        log.warning("%s has been silent for %d seconds", hello.node, SILENCE_SECONDS)
    finally:
        link.leave()


class AgentLink:
    def __init__(self, engine: Engine, channel: Channel, node: str) -> None:
        self.engine, self.channel, self.node = engine, channel, node

    @property
    def is_current(self) -> bool:
        return self.engine.agents.get(self.node) is self.channel

    def join(self, hello: Join) -> bool:
        engine, now = self.engine, time.time()
        engine.catch_up()  # A launch still on its way would otherwise be sent twice.
        if earlier := engine.agents.get(self.node):
            if engine.core.pool.nodes[self.node].facts.spool != hello.spool:
                self.channel.send(Leave(f"Another agent is already serving as {self.node}."))
                return False
            earlier.close()
        engine.agents[self.node], engine.agent_pids[self.node] = self.channel, hello.pid
        membership.join(engine.core, hello, now)
        stray = Ending(End.NOT_KNOWN, now, note="The server has no record of this job running.")
        self.channel.send(*(Kill(key, stray) for key in hello.runs if not self._run(key)))
        engine.changed()
        log.info("%s joined", self.node)
        return True

    def leave(self) -> None:
        engine = self.engine
        if self.is_current:
            del engine.agents[self.node]
            engine.loads.pop(self.node, None)
            membership.lose_contact(engine.core, engine.core.pool.nodes[self.node], time.time())
            engine.changed()
            log.info("%s is out of contact", self.node)

    def take(self, report: _Report) -> None:
        engine, now = self.engine, time.time()
        match report:
            case Ended():
                if run := self._run(report.key):
                    run.setup = report.setup or run.setup
                    # The node's clock may differ from ours; the time it measured does not.
                    ending = replace(report.ending, at=min(now, run.started + report.usage.seconds))
                    engine.core.end_run(run, ending, report.usage, now)
                engine.to_forget[self.node].append(report.key)
                engine.changed()
            case Started():
                if run := self._run(report.key):
                    run.setup = report.setup
                    engine.announce()
            case Heartbeat():
                engine.loads[self.node] = report.load
                for key, usage in report.usage:
                    if run := self._run(key):
                        _add_sample(run, usage)
                node = engine.core.pool.nodes[self.node]
                membership.set_out_of_memory(engine.core, node, report.load.out_of_memory, now)
                if engine.core.effects:
                    engine.changed()
                engine.announce()

    def _run(self, key: RunKey) -> Run | None:
        """An agent speaks only for the attempts that were given to it."""
        run = self.engine.core.run_of(key.job)
        return run if run and run.key == key and run.shares[0].node == self.node else None


def _add_sample(run: Run, usage: Usage) -> None:
    """Keep a bounded history, by merging neighbours whenever it fills."""
    before, run.usage, samples = run.usage, usage, run.samples
    if usage.seconds <= before.seconds:
        return
    cores = max(0, usage.cpu_seconds - before.cpu_seconds) / (usage.seconds - before.seconds)
    sample = Sample(usage.seconds, round(cores, 2), usage.memory)
    step = usage.seconds / _MOST_SAMPLES
    if len(samples) > 1 and samples[-1].seconds - samples[-2].seconds < step:
        sample = _merged(samples[-2].seconds, samples.pop(), sample)
    samples.append(sample)
    if len(samples) > _MOST_SAMPLES:
        edges = [0.0, *(each.seconds for each in samples)]
        place = min(range(len(samples) - 2), key=lambda n: edges[n + 2] - edges[n])
        samples[place : place + 2] = [_merged(edges[place], samples[place], samples[place + 1])]


def _merged(begin: float, first: Sample, second: Sample) -> Sample:
    busy = first.cores * (first.seconds - begin) + second.cores * (second.seconds - first.seconds)
    cores = round(busy / (second.seconds - begin), 2)
    return Sample(second.seconds, cores, max(first.memory, second.memory))
