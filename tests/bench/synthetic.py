"""Synthetic agents: they speak the real protocol to a real server, but start no process."""

import asyncio
import gc
import multiprocessing
import os
import random
import resource
import sys
import time
from contextlib import closing, contextmanager, suppress
from secrets import token_hex

import psutil
import uvloop

from qdeck_protocol import agents
from qdeck_protocol.calls import GetStatus, ListNodes, Submit
from qdeck_protocol.client import Client, open_channel
from qdeck_protocol.cluster import Load, NodeState
from qdeck_protocol.reasons import End
from qdeck_protocol.request import Key, Setting, Submission, Submitter
from qdeck_protocol.runs import Ending, Machine, Setup, Usage
from qdeck_protocol.units import GIB
from qdeck_protocol.wire import Disconnected

MEMORY_PER_CORE = 4 * GIB
BUSY_SHARE = 0.75
SPAWN = multiprocessing.get_context("spawn")  # The default would leave its server running.


class Fleet:
    """All the agents, in one process. A job "runs" until it is killed, or is drawn to end."""

    def __init__(self, home, nodes, cores, reports_usage=False):
        self.home, self.nodes, self.cores, self.reports_usage = home, nodes, cores, reports_usage
        self.launches = SPAWN.Value("q", 0, lock=False)
        self.ends_per_second = SPAWN.Value("q", 0, lock=False)
        self._channels, self._running, self._beat_seconds = {}, [], agents.HEARTBEAT_SECONDS

    @contextmanager
    def joined(self):
        process = SPAWN.Process(target=self._run)
        process.start()
        try:
            asyncio.run(self.all_up())
            yield self
        finally:
            process.kill()
            process.join()

    async def all_up(self):
        async with Client(await connected(self.home, "user")) as client, asyncio.timeout(600):
            while True:
                rows = (await client.call(ListNodes())).rows
                if sum(row.state is NodeState.UP for row in rows) == self.nodes:
                    return
                await asyncio.sleep(0.1 + self.nodes / 5000)

    def _run(self):
        gc.disable()
        uvloop.run(self._serve_all())

    async def _serve_all(self):
        async with asyncio.TaskGroup() as group:
            for number in range(1, self.nodes + 1):
                group.create_task(self._keep_serving(f"n{number}"))
            await self._end_at_random()

    async def _keep_serving(self, name):
        runs, pause = {}, 0.02 + self.nodes / 5000  # Real agents too come to try once a second.
        while True:
            self._channels[name] = channel = await connected(self.home, "agent", pause)
            beating = asyncio.create_task(self._beat(channel, runs))
            try:
                with closing(channel), suppress(Disconnected):
                    return await self._serve(channel, name, runs)
            finally:
                beating.cancel()

    async def _serve(self, channel, name, runs):
        memory = self.cores * MEMORY_PER_CORE
        channel.send(agents.Join(name, self.cores, memory, Machine(), os.getpid(), name, [*runs]))
        while not isinstance(order := await channel.receive(agents.Order), agents.Leave):
            if isinstance(order, agents.Launch):
                runs[order.key] = time.monotonic(), len(order.slots), order.memory
                self._running.append((name, runs, order.key))
                self.launches.value += 1
                channel.send(agents.Started(order.key, Setup()))
            elif isinstance(order, agents.Configure):
                self._beat_seconds = order.heartbeat_every * agents.HEARTBEAT_SECONDS
            elif isinstance(order, agents.Kill) and runs.pop(order.key, None):
                channel.send(agents.Ended(order.key, order.ending, Usage()))

    async def _beat(self, channel, runs):
        pause = random.random() * self._beat_seconds  # Real nodes are not in step.
        while True:
            now, usage = time.monotonic(), []
            for key, (began, cores, memory) in runs.items() if self.reports_usage else ():
                age, used = now - began, int(BUSY_SHARE * memory)
                usage.append((key, Usage(age, BUSY_SHARE * cores * age, used, used)))
            busy = BUSY_SHARE * sum(cores for _, cores, _ in runs.values())
            memory = int(BUSY_SHARE * sum(memory for _, _, memory in runs.values()))
            channel.send(agents.Heartbeat(Load(busy, memory, busy, memory), usage))
            await asyncio.sleep(pause)
            pause = self._beat_seconds

    async def _end_at_random(self):
        rng, running, owed, last = random.Random(2), self._running, 0.0, time.monotonic()
        while True:
            await asyncio.sleep(0.005 if self.ends_per_second.value else 0.1)
            now = time.monotonic()
            owed, last = owed + (now - last) * self.ends_per_second.value, now
            while running and owed >= 1:
                place = rng.randrange(len(running))
                running[place], running[-1] = running[-1], running[place]
                name, runs, key = running.pop()
                if run := runs.pop(key, None):
                    ending = Ending(End.SUCCESS, time.time(), 0)
                    self._channels[name].send(agents.Ended(key, ending, Usage(now - run[0])))
                    owed -= 1


async def connected(home, role, pause=0.02):
    deadline = time.monotonic() + 120
    while True:
        try:
            return await open_channel(str(home), role)
        except Disconnected:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))


@contextmanager
def serving(home):
    """A real server, once it answers. It ends by `kill -9`."""

    async def answered():
        async with Client(await connected(home, "user")) as client:
            await client.call(GetStatus())

    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    words = sys.executable, "-m", "qdeck_daemon.server", "--home", home
    with open(home / "server.log", "ab") as log, psutil.Popen(words, stderr=log) as server:
        try:
            asyncio.run(answered())
            yield server
        finally:
            with suppress(psutil.NoSuchProcess):
                server.kill()


def new_home(home, settings='name = "srv"\n'):
    home.mkdir(mode=0o700)
    (home / "qdeck.toml").write_text(settings)
    return home


@contextmanager
def synthetic_cluster(home, nodes, cores, settings='name = "srv"\n'):
    with serving(new_home(home, settings)) as server, Fleet(home, nodes, cores).joined():
        yield server


async def submit(client, **settings):
    """Queue a job with settings named as in `Key`, and return its id."""
    typed = [Setting(Key(key), str(value), "command line") for key, value in settings.items()]
    submission = Submission(typed, b"true\n", Submitter("login", "/tmp"))
    return (await client.call(Submit(submission, token_hex(8)))).job
