"""A real server at scale, with synthetic agents and watching consoles.

Size 1 is 5,000 nodes, 50,000 running jobs, 500,000 waiting ones of 1,000 shapes from 200 users, a
million ended ones, and 50 consoles. It is measured while 100 jobs end a second, then 1,000.
"""

import argparse
import asyncio
import re
import sys
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

import uvloop

from qdeck_protocol import calls
from qdeck_protocol.client import Client
from qdeck_protocol.units import DAY, KIB
from tests.bench.report import Figure, percentile, print_figures
from tests.bench.stores import USERS, fill_store
from tests.bench.synthetic import SPAWN, Fleet, connected, new_home, serving, submit

SETTINGS = 'name = "srv"\nfair_share = true\n'
CORES = 24  # With jobs of 2.4 cores on average, ten run on a node.
RATES = 100, 1000  # Jobs that end each second.
SETTLING_SECONDS, SECONDS = 8, 20


async def console(home, user, job):
    """The watches of a console on its first screen."""

    async def follow(query):
        async with aclosing(client.watch(query)) as answers:
            async for _ in answers:
                pass

    mine = f"user:{user} state:ended"
    endings = calls.ListJobs(mine, calls.Order.ENDED, True, limit=5, ended_since=time.time())
    queries = calls.ListJobs(limit=100), calls.GetOverview(), calls.Why(job, nodes=False), endings
    async with Client(await connected(home, "user")) as client:
        await asyncio.gather(*map(follow, queries))


def run_consoles(home, number, last_job):
    async def all_of_them():
        each = (console(home, f"user{n % USERS}", str(last_job - n)) for n in range(number))
        await asyncio.gather(*each)

    uvloop.run(all_of_them())


async def until_full(home, cores):
    async with Client(await connected(home, "user")) as client:
        while (await client.call(calls.GetOverview())).totals.cores_used < 0.95 * cores:
            await asyncio.sleep(1)


async def memory_of_new_jobs(home, server, jobs):
    """Bytes for each. Unlike restored ones, they share no request."""
    before = server.memory_info().rss
    async with Client(await connected(home, "user")) as client:
        for first in range(0, jobs, 250):
            numbers = range(first, first + 250)
            await asyncio.gather(
                *(submit(client, name=f"new-{n}", walltime=DAY + n % 50) for n in numbers)
            )
    return (server.memory_info().rss - before) / jobs


async def measure(home, fleet, server, rate):
    """One user takes turns at submitting and asking, while jobs end and start."""
    async with Client(await connected(home, "user")) as client:
        fleet.ends_per_second.value = rate
        await asyncio.sleep(SETTLING_SECONDS)
        began, before, waits = time.monotonic(), fleet.launches.value, {"submit": [], "status": []}
        used = sum(server.cpu_times()[:2])
        while time.monotonic() < began + SECONDS:
            asked = time.monotonic()
            job = await submit(client, walltime=600)
            waits["submit"].append(time.monotonic() - asked)
            await asyncio.sleep(0.01)
            asked = time.monotonic()
            await client.call(calls.GetRow(job))
            waits["status"].append(time.monotonic() - asked)
            await asyncio.sleep(0.01)
    seconds = time.monotonic() - began
    # Starts follow the ends, which come at random; 2% is allowed for that.
    figures = [
        Figure("starts", (fleet.launches.value - before) / seconds, "/s", at_least=0.98 * rate),
        Figure("server's CPU", 100 * (sum(server.cpu_times()[:2]) - used) / seconds, "%"),
        *(
            Figure(f"{name}: {label}", 1000 * percentile(times, share), "ms", most)
            for name, times in waits.items()
            for label, share, most in (("median", 0.5, None), ("99th percentile", 0.99, 50))
        ),
    ]
    return [each._replace(label=f"{rate:,} ends a second: {each.label}") for each in figures]


def restart(home, fleet):
    fleet.ends_per_second.value, began = 0, time.monotonic()
    with serving(home):
        answered = time.monotonic() - began
        asyncio.run(fleet.all_up())
        return [
            Figure("serving again after kill -9", answered, "s", 10),
            Figure("all nodes back after kill -9", time.monotonic() - began, "s"),
        ]


def run(home, size):
    nodes, ended = round(5000 * size), round(1_000_000 * size)
    jobs = round(500_000 * size) + (SETTLING_SECONDS + SECONDS) * sum(RATES)
    with serving(home) as server:
        empty = server.memory_info().rss
    fill_store(home, ended, jobs)
    consoles = SPAWN.Process(target=run_consoles, args=(home, round(50 * size), ended + jobs))
    fleet = Fleet(home, nodes, CORES, reports_usage=True)
    with serving(home) as server:
        restored = (server.memory_info().rss - empty) / jobs
        submitted = asyncio.run(memory_of_new_jobs(home, server, round(50_000 * size)))
        with fleet.joined():
            asyncio.run(until_full(home, nodes * CORES))
            consoles.start()
            try:
                figures = [f for r in RATES for f in asyncio.run(measure(home, fleet, server, r))]
            finally:
                consoles.kill()
            server.kill()
            server.wait()
            figures += restart(home, fleet)
    return [
        *figures,
        Figure("memory for a restored job", restored / KIB, "KiB", 2),
        Figure("memory for a waiting job", submitted / KIB, "KiB", 2),
    ]


def plot(results, path):
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "qdeck", "font.size": 9}
    rows = zip(*results.values(), strict=True)
    shown = [
        row for row in rows if not re.search("median|restored|back|^100 .*starts", row[0].label)
    ]
    picture, panels = pyplot.subplots(3, 3, figsize=(10, 7), sharex=True, layout="constrained")
    for panel, figures in zip(panels.flat, shown, strict=True):
        first, values = figures[0], [figure.value for figure in figures]
        panel.plot([5000 * size for size in results], values, marker="o")
        if target := first.at_most or first.at_least:
            panel.axhline(target, color="grey", linestyle="--")
        panel.set(
            title=f"{first.label} ({first.unit})".replace("second: ", "second:\n"),
            ylim=(0, 1.15 * max(*values, target or 0)),
        )
    picture.supxlabel("Nodes, each with 10 running, 100 waiting and 200 ended jobs. Dashed: target")
    picture.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.scale", description=__doc__)
    parser.add_argument("sizes", nargs="*", type=float, default=[0.1, 0.25, 0.5, 1])
    parser.add_argument("--plot", metavar="FILE", help="draw cost against size")
    options, results, missed = parser.parse_args(), {}, 0
    for size in options.sizes:
        print(f"{round(5000 * size):,} nodes, {round(500_000 * size):,} waiting jobs", flush=True)
        with tempfile.TemporaryDirectory(prefix="qdeck-bench-") as folder:
            results[size] = run(new_home(Path(folder, "cluster"), SETTINGS), size)
        missed += print_figures(results[size])
    if options.plot:
        plot(results, options.plot)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
