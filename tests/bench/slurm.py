"""qdeck on a real Slurm with many jobs: `python -m tests.bench.slurm [--jobs N]`. Needs root."""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from qdeck_daemon.slurm.commands import Commands
from qdeck_daemon.slurm.mirror import Mirror, read_config
from qdeck_daemon.slurm.store import Store
from tests.bench.console import ROUNDS, SIZE, time_round
from tests.bench.report import Figure, percentile, print_figures
from tests.bench.stores import NAMES
from tests.support.slurm import Slurm, SlurmLogin
from tests.support.terminal import PtyConsole

# The test cluster schedules on every submission, which would make filling it take very long.
SETTINGS = "SchedulerParameters=defer,batch_sched_delay=5,sched_interval=5,bf_interval=300\n"


def fill(slurm, jobs):
    def submit(name):
        one = f"sbatch -Q -J {name}-$n -t 600 -o /dev/null --wrap 'sleep 36000' || exit"
        share = jobs // len(NAMES) + (NAMES.index(name) < jobs % len(NAMES))
        slurm.ok("sh", "-c", f"for n in $(seq {share}); do {one}; done")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(submit, NAMES))


async def time_refreshes(login, rounds):
    """Each refresh's time, and that of its calls. Before all but the first, 100 jobs change."""
    commands = Commands()
    commands.environment |= login.slurm.env
    run = commands.run
    commands.run = lambda *words, **options: run(*login.slurm.entering, *words, **options)
    with closing(Store(login.work / "bench.sqlite")) as store:
        mirror, times = Mirror(commands, await read_config(commands), store), []
        for turn in range(rounds + 1):
            waited, began = commands.seconds, time.perf_counter()
            await mirror.refresh()
            times.append((time.perf_counter() - began, commands.seconds - waited))
            last = ",".join(map(str, sorted(mirror.jobs)[-100:]))
            login.slurm.run("scontrol", "release" if turn % 2 else "uhold", last)
    return times


def measure(login, rounds):
    """Yield each figure as its label, value, unit and target."""
    first, *later = asyncio.run(time_refreshes(login, 5 * rounds))
    yield "first refresh", 1000 * first[0], "ms", None
    yield "first refresh / its Slurm calls", first[0] / first[1], "", 2
    yield "later refresh: median", 1000 * statistics.median(t for t, _ in later), "ms", None
    yield "later refresh / its Slurm calls: worst", max(t / calls for t, calls in later), "", 2
    login.up()
    try:
        with PtyConsole(login.home, SIZE) as console:
            console.sees("● running")
            each_round = [keys for _ in range(rounds) for keys in ROUNDS.values()]
            times = [seconds for keys in each_round for seconds in time_round(console, keys)]
    finally:
        login.down()
    yield "key to repaint: median", 1000 * percentile(times, 0.5), "ms", None
    label = f"key to repaint: 99th percentile of {len(times)}"
    yield label, 1000 * percentile(times, 0.99), "ms", 50


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=1, help="of refreshes and key presses")
    options = parser.parse_args()
    if os.geteuid():
        print("Not measured: root is needed to start Slurm.")
        return 0
    print(f"qdeck on Slurm: {options.jobs:,} jobs, all the user's own")
    with (
        tempfile.TemporaryDirectory(prefix="qdeck-bench-") as folder,
        Slurm(False, SETTINGS) as slurm,
    ):
        fill(slurm, options.jobs)
        login = SlurmLogin(slurm, Path(folder), refresh_seconds=1)
        missed = print_figures(Figure(*each) for each in measure(login, options.rounds))
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
