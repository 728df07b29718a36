"""Synthetic agents: they speak the real protocol to a real server, but start no process.

A job "runs" on one until it is killed. `python -m tests.bench.synthetic HOME NODES CORES`
"""

import asyncio
import os
import resource
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from qdeck_protocol import agents
from qdeck_protocol.calls import ListNodes, Submit
from qdeck_protocol.client import Client, open_channel
from qdeck_protocol.cluster import Load
from qdeck_protocol.request import Key, Setting, Submission, Submitter
from qdeck_protocol.runs import Machine, Setup, Usage
from qdeck_protocol.units import GIB
from qdeck_protocol.wire import Disconnected

MEMORY_PER_CORE = 4 * GIB
BUSY_SHARE = 0.75
ROOT = Path(__file__).parents[2]


async def serve_node(channel, name, cores):
    runs = {}

    async def beat():
        while True:
            busy = BUSY_SHARE * sum(len(launch.slots) for launch in runs.values())
            memory = int(BUSY_SHARE * sum(launch.memory for launch in runs.values()))
            channel.send(agents.Heartbeat(Load(busy, memory, busy, memory)))
            await asyncio.sleep(agents.HEARTBEAT_SECONDS)

    channel.send(agents.Join(name, cores, cores * MEMORY_PER_CORE, Machine(), os.getpid(), name))
    beating = asyncio.create_task(beat())
    with suppress(Disconnected):
        while not isinstance(order := await channel.receive(agents.Order), agents.Leave):
            if isinstance(order, agents.Launch):
                runs[order.key] = order
                channel.send(agents.Started(order.key, Setup()))
            elif isinstance(order, agents.Kill) and runs.pop(order.key, None):
                channel.send(agents.Ended(order.key, order.ending, Usage()))
    beating.cancel()


async def serve_fleet(home, nodes, cores):
    async with asyncio.TaskGroup() as group:
        for number in range(1, nodes + 1):
            group.create_task(serve_node(await connected(home, "agent"), f"n{number}", cores))


async def connected(home, role):
    deadline = time.monotonic() + 60
    while True:
        try:
            return await open_channel(str(home), role)
        except Disconnected:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.05)


async def all_joined(home, nodes):
    async with Client(await connected(home, "user")) as client, asyncio.timeout(120):
        while (await client.call(ListNodes())).total < nodes:
            await asyncio.sleep(0.1)


@contextmanager
def synthetic_cluster(home, nodes, cores, settings='name = "srv"\n'):
    """A real server in `home`, with its synthetic agents in one other process."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    home.mkdir(mode=0o700)
    (home / "qdeck.toml").write_text(settings)
    commands = (
        ["qdeck_daemon.server", "--home", str(home)],
        ["tests.bench.synthetic", str(home), str(nodes), str(cores)],
    )
    with open(home / "server.log", "wb") as log:
        started = [
            subprocess.Popen([sys.executable, "-m", *words], cwd=ROOT, stderr=log)
            for words in commands
        ]
    try:
        asyncio.run(all_joined(home, nodes))
        yield started[0]
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait()


async def submit(client, **settings):
    """Queue a job with settings named as in `Key`, and return its id."""
    typed = [Setting(Key(key), str(value), "command line") for key, value in settings.items()]
    submission = Submission(typed, b"true\n", Submitter("login", "/tmp"))
    return (await client.call(Submit(submission, token_hex(8)))).job


if __name__ == "__main__":
    asyncio.run(serve_fleet(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
