"""The console's speed on a real pty: `python -m tests.bench.console [--jobs N --nodes N]`."""

import argparse
import asyncio
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil

from qdeck_protocol.calls import Act, GetStatus, ListJobs, Verb
from qdeck_protocol.client import Client
from qdeck_protocol.units import MIB
from tests.bench.report import Figure, percentile, print_figures
from tests.bench.stores import NAMES
from tests.bench.synthetic import submit, synthetic_cluster
from tests.support.terminal import PtyConsole

SIZE = 160, 48
CORES = 8
CHANGES_PER_SECOND = 100
QUIET_SECONDS = 0.5
DOWN, UP, PAGE_DOWN, PAGE_UP, ERASE = "\x1b[B", "\x1b[A", "\x1b[6~", "\x1b[5~", "\x7f"
# Each round leaves the list as it found it. Keys in brackets are pressed but not timed.
ROUNDS = {
    "move": [*[DOWN] * 12, *[PAGE_DOWN] * 6, *[PAGE_UP] * 3, *[UP] * 3, "G", PAGE_UP, "g"],
    "filter": [["/"], *"fold 12", *[ERASE] * 7, ["\r"]],
    "sort": [*"SI" * 8, "S"],
}


async def fill(home, jobs):
    chance = random.Random(1)
    async with await Client.connect(str(home)) as client:
        for first in range(0, jobs, 500):
            batch = [
                submit(
                    client,
                    name=f"{chance.choice(NAMES)}-{number}",
                    cores=chance.choice((1, 2, 4)),
                    mem=f"{chance.choice((2, 4, 8))}gb",
                    walltime=f"{chance.choice((2, 12))}:00:00",
                )
                for number in range(first, min(first + 500, jobs))
            ]
            await asyncio.gather(*batch)


async def churn(home, seconds):
    """End the jobs at the top of the list, so that every row moves. Each lets another start."""
    ends_per_step, waits = CHANGES_PER_SECOND // 20, []
    async with await Client.connect(str(home)) as client:
        began = time.perf_counter()
        for step in range(1, round(seconds * 10) + 1):
            query = ListJobs("state:active", limit=ends_per_step, explain=False)
            await client.call(Act(Verb.CANCEL, [row.id for row in (await client.call(query)).rows]))
            asked = time.perf_counter()
            await client.call(GetStatus())
            waits.append(time.perf_counter() - asked)
            await asyncio.sleep(began + step / 10 - time.perf_counter())
    return percentile(waits, 0.5), 2 * ends_per_step * len(waits) / (time.perf_counter() - began)


def listen(console, seconds):
    """The number of bytes that the console sends in this time."""
    deadline, data = time.monotonic() + seconds, b""
    while (left := deadline - time.monotonic()) > 0:
        data += console.read(left)
    console.show(data)
    return len(data)


def job_ids(console):
    """The left edge of the list: the cursor and the ids."""
    rows = range(10, SIZE[1] * 2 // 3 - 2)
    return [[console.screen.buffer[y][x].data for x in range(10)] for y in rows]


def time_key(console, key):
    """Until the list has its final rows; if they stay as they are, until the key's echo."""
    chunks, pressed = [], time.perf_counter()
    console.press(key)
    while data := console.read(QUIET_SECONDS if chunks else 5):
        chunks.append((time.perf_counter(), data))
    painted, rows = chunks[0][0], job_ids(console)
    for arrived, data in chunks:
        console.show(data)
        if job_ids(console) != rows:
            painted, rows = arrived, job_ids(console)
    return painted - pressed


def time_round(console, keys):
    for key in keys:
        seconds = time_key(console, key[0] if isinstance(key, list) else key)
        if not isinstance(key, list):
            yield seconds


async def churn_while(home, seconds, meanwhile):
    return await asyncio.gather(churn(home, seconds), asyncio.to_thread(meanwhile))


def measure(home, server, options, steady_at):
    """Yield each figure as its label, value, unit and target."""
    seconds = options.seconds
    with PtyConsole(home, SIZE) as console:
        yield "first useful paint", console.sees("● running") - console.started, "s", 1
        process = psutil.Process(console.process.pid)
        listen(console, max(2, steady_at - time.monotonic()))

        used = sum(process.cpu_times()[:2])
        sent = listen(console, seconds)
        yield "idle: CPU", 100 * (sum(process.cpu_times()[:2]) - used) / seconds, "%", 1
        yield "idle: to the terminal", sent / seconds / 1000, "KB/s", 0.2

        latencies = []
        for name, keys in ROUNDS.items():
            times = [t for _ in range(options.rounds) for t in time_round(console, keys)]
            yield f"key to repaint, {name}: median", 1000 * percentile(times, 0.5), "ms", None
            latencies += times
        label = f"key to repaint: 99th percentile of {len(latencies)}"
        yield label, 1000 * percentile(latencies, 0.99), "ms", 50

        console.press("\x1b")  # Back to the top of the list, where the changes are.
        listen(console, 1)
        (wait, rate), sent = asyncio.run(
            churn_while(home, seconds, lambda: listen(console, seconds))
        )
        yield f"{rate:.0f} job changes a second: to the terminal", sent / seconds / 1000, "KB/s", 20
        yield "memory", process.memory_info().rss / MIB, "MiB", 200

        before = server.memory_info().rss
        process.send_signal(signal.SIGSTOP)
        stalled_wait, _ = asyncio.run(churn(home, seconds))
        yield "server's answer, console live: median", 1000 * wait, "ms", None
        yield "server's answer, console stalled: median", 1000 * stalled_wait, "ms", 2000 * wait + 5
        yield (
            "server's growth, console stalled",
            (server.memory_info().rss - before) / MIB,
            "MiB",
            16,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=15, help="for each rate")
    parser.add_argument("--rounds", type=int, default=2, help="of key presses")
    parser.add_argument(
        "--settle", type=float, default=75, help="seconds before idling: new jobs' clocks tick"
    )
    options = parser.parse_args()
    print(f"Console at {SIZE[0]}x{SIZE[1]}: {options.jobs:,} jobs, {options.nodes:,} nodes")
    with tempfile.TemporaryDirectory(prefix="qdeck-bench-") as folder:
        home = Path(folder, "cluster")
        with synthetic_cluster(home, options.nodes, CORES) as server:
            steady_at = time.monotonic() + options.settle
            asyncio.run(fill(home, options.jobs))
            figures = measure(home, server, options, steady_at)
            missed = print_figures(Figure(*each) for each in figures)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
