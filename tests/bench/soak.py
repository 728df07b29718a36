"""The server's memory while jobs pass through it without a pause, and consoles come and go."""

import argparse
import asyncio
import getpass
import random
import sys
import tempfile
from pathlib import Path

from qdeck_protocol.client import Client
from qdeck_protocol.units import MIB
from tests.bench.report import Figure, print_figures
from tests.bench.scale import CORES, SETTINGS, console
from tests.bench.synthetic import Fleet, connected, new_home, serving, submit

NODES, BACKLOG, BATCH, STEPS = 100, 5000, 500, 6


async def soak(home, fleet, server, jobs):
    """Resident MiB after each of the steps. Names and shapes keep changing, to fill any cache."""
    rng, sizes = random.Random(1), []
    async with Client(await connected(home, "user")) as client:
        for first in range(0, jobs, BATCH):
            batch = [
                submit(client, name=f"job{n}", cores=rng.choice((1, 2, 4)), walltime=600 + n // 10)
                for n in range(first, first + BATCH)
            ]
            last = (await asyncio.gather(*batch))[-1]
            watching = asyncio.create_task(console(home, getpass.getuser(), last))
            while fleet.launches.value < first - BACKLOG:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.05)
            watching.cancel()
            if first + BATCH >= (len(sizes) + 1) * jobs / STEPS:
                sizes.append((first + BATCH, server.memory_info().rss / MIB))
    return sizes


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.soak", description=__doc__)
    parser.add_argument("jobs", nargs="?", type=int, default=600_000)
    jobs = parser.parse_args().jobs
    print(f"Soak: {jobs:,} jobs through {NODES} synthetic nodes", flush=True)
    with tempfile.TemporaryDirectory(prefix="qdeck-bench-") as folder:
        home = new_home(Path(folder, "cluster"), SETTINGS)
        with serving(home) as server, Fleet(home, NODES, CORES, True).joined() as fleet:
            fleet.ends_per_second.value = 100_000  # As soon as they have started.
            sizes = asyncio.run(soak(home, fleet, server, jobs))
    figures = [Figure(f"memory after {done:,} jobs", size, "MiB") for done, size in sizes]
    growth = 100 * (sizes[-1][1] / sizes[STEPS // 2 - 1][1] - 1)
    return int(print_figures([*figures, Figure("growth in the second half", growth, "%", 5)]) > 0)


if __name__ == "__main__":
    sys.exit(main())
