"""A real server at scale, with synthetic agents and watching consoles.

`python -m tests.bench.scale [FRACTION...]`: 1 is 5,000 nodes, 50,000 running jobs, 500,000 waiting
ones of 1,000 shapes from 200 users, and 50 consoles. A thousand jobs end every second throughout.
"""

import asyncio
import gc
import multiprocessing
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import aclosing, suppress
from pathlib import Path
from statistics import quantiles

import psutil
import uvloop

from qdeck_daemon.reading.request import applied_settings
from qdeck_daemon.server.store import Store
from qdeck_protocol import agents, calls
from qdeck_protocol.client import Client
from qdeck_protocol.cluster import Load
from qdeck_protocol.home import STORE_FILE
from qdeck_protocol.reasons import End
from qdeck_protocol.request import Submission, Submitter
from qdeck_protocol.runs import Ending, Machine, Setup, Usage
from qdeck_protocol.units import GIB, KIB, MINUTE
from qdeck_protocol.wire import Disconnected
from tests.bench.synthetic import connected, submit
from tests.support.core import Rig, settings_of

SETTINGS = 'name = "srv"\nfair_share = true\n'
CORES = 24  # With jobs of 2.4 cores on average, ten run on a node.
ENDS_PER_SECOND = 1000
SECONDS = 15


def fill_store(home, jobs):
    """Through the core and the store directly, since one connection is only ever one user."""
    rng, rig, store = random.Random(1), Rig((), SETTINGS), Store(str(home / STORE_FILE))
    shapes = []
    for _ in range(1000):
        values = {"cores": rng.choice([1, 1, 2, 4, 4]), "pmem": f"{rng.randrange(500, 4000)}mb"}
        reading = rig.read(settings_of(values | {"walltime": rng.randrange(10, 2880) * MINUTE}))
        submission = Submission(applied_settings(reading), b"true\n", Submitter("login", "/tmp"))
        shapes.append((reading.request, submission))
    gc.disable()
    for number in range(1, jobs + 1):
        request, submission = rng.choice(shapes)
        job = rig.core.submit(f"user{rng.randrange(200)}", request, {}, time.time())
        store.stage(job, submission)
        if number % 10_000 == 0 or number == jobs:
            store.write(rig.core.take_effects())
    store.close()


async def fleet(home, nodes, launches, ending):
    """Counts its `launches`, and ends jobs at random while `ending` is set."""
    running, rng = [], random.Random(2)

    async def beat(channel, runs):
        await asyncio.sleep(rng.random() * agents.HEARTBEAT_SECONDS)
        while True:
            now = time.monotonic()
            usage = [
                (key, Usage(now - began, now - began, GIB, GIB)) for key, began in runs.items()
            ]
            channel.send(agents.Heartbeat(Load(len(runs), GIB, len(runs), GIB), usage))
            await asyncio.sleep(agents.HEARTBEAT_SECONDS)

    async def serve(channel, name):
        runs = {}
        channel.send(agents.Join(name, CORES, 4 * CORES * GIB, Machine(), os.getpid(), name))
        beating = asyncio.create_task(beat(channel, runs))
        with suppress(Disconnected):
            while True:
                if isinstance(order := await channel.receive(agents.Order), agents.Launch):
                    runs[order.key] = time.monotonic()
                    running.append((channel, runs, order.key))
                    launches.value += 1
                    channel.send(agents.Started(order.key, Setup()))
        beating.cancel()

    async with asyncio.TaskGroup() as group:
        for number in range(1, nodes + 1):
            group.create_task(serve(await connected(home, "agent"), f"n{number}"))
        while not ending.is_set():
            await asyncio.sleep(0.05)
        began, ended = time.monotonic(), 0
        while True:
            while running and ended < (time.monotonic() - began) * ENDS_PER_SECOND:
                place = rng.randrange(len(running))
                running[place], running[-1] = running[-1], running[place]
                channel, runs, key = running.pop()
                usage = Usage(time.monotonic() - runs.pop(key))
                channel.send(agents.Ended(key, Ending(End.SUCCESS, time.time(), 0), usage))
                ended += 1
            await asyncio.sleep(0.005)


def run_fleet(*arguments):
    gc.disable()
    uvloop.run(fleet(*arguments))


async def console(home, job):
    """The watches of a console on its first screen."""

    async def follow(query):
        async with aclosing(client.watch(query)) as answers:
            async for _ in answers:
                pass

    queries = calls.ListJobs(limit=100), calls.GetOverview(), calls.Why(job, nodes=False)
    async with Client(await connected(home, "user")) as client:
        await asyncio.gather(*map(follow, queries))


async def measure(home, nodes, jobs, consoles, launches, ending):
    async with Client(await connected(home, "user")) as client:
        while (await client.call(calls.GetOverview())).totals.cores_used < 0.95 * nodes * CORES:
            await asyncio.sleep(1)
        watching = [asyncio.create_task(console(home, str(jobs - n))) for n in range(consoles)]
        await asyncio.sleep(3)
        ending.set()
        began, before, waits = time.monotonic(), launches.value, {"submit": [], "status": []}
        while time.monotonic() < began + SECONDS:
            asked = time.monotonic()
            job = await submit(client, walltime=600)
            waits["submit"].append((answered := time.monotonic()) - asked)
            await client.call(calls.GetRow(job))
            waits["status"].append(time.monotonic() - answered)
            await asyncio.sleep(0.02)
        figures = {"starts a second": (launches.value - before) / (time.monotonic() - began)}
        for watch in watching:
            watch.cancel()
    for name, seconds in waits.items():
        slow = quantiles(seconds, n=100, method="inclusive")[-1]
        figures[f"{name}, 99th percentile, ms"] = 1000 * slow
    return figures


def start_server(home):
    """The server once it answers, and how long that took."""

    async def answered():
        async with Client(await connected(home, "user")) as client:
            await client.call(calls.GetStatus())

    began, words = time.monotonic(), ["-m", "qdeck_daemon.server", "--home", home]
    server = psutil.Popen([sys.executable, *words], stderr=subprocess.DEVNULL)
    asyncio.run(answered())
    return server, time.monotonic() - began


def run(home, fraction):
    nodes, consoles = round(5000 * fraction), round(50 * fraction)
    jobs = round(550_000 * fraction) + SECONDS * ENDS_PER_SECOND
    (home / "qdeck.toml").write_text(SETTINGS)
    launches, ending = multiprocessing.Value("q", 0, lock=False), multiprocessing.Event()
    agents_process = multiprocessing.Process(target=run_fleet, args=(home, nodes, launches, ending))
    server, _ = start_server(home)
    try:
        empty = server.memory_info().rss
        server.terminate()
        server.wait()
        (filling := multiprocessing.Process(target=fill_store, args=(home, jobs))).start()
        filling.join()
        server, _ = start_server(home)
        each = (server.memory_info().rss - empty) / jobs
        agents_process.start()
        figures = asyncio.run(measure(home, nodes, jobs, consoles, launches, ending))
        agents_process.kill()
        server.kill()
        server.wait()
        server, seconds = start_server(home)
    finally:
        server.kill()
        if agents_process.is_alive():
            agents_process.kill()
    return figures | {
        "KiB for a waiting job": each / KIB,
        "seconds to serve after kill -9": seconds,
    }


def main():
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Starts follow the ends, which come at random; 2% is allowed for that.
    targets, missed = (0.98 * ENDS_PER_SECOND, 50, 50, 2, 10), 0
    for fraction in map(float, sys.argv[1:] or ["1"]):
        with tempfile.TemporaryDirectory(prefix="qdeck-scale-") as folder:
            figures = run(Path(folder), fraction)
        print(f"{round(5000 * fraction):,} nodes, {round(500_000 * fraction):,} waiting jobs")
        for (name, value), target in zip(figures.items(), targets, strict=True):
            met = value >= target if name.startswith("starts") else value <= target
            print(
                f"  {name:<34}{value:>9,.1f}   target {target:,.0f}: {'met' if met else 'MISSED'}"
            )
            missed += not met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
