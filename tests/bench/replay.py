"""The default policy against EASY backfill on real workload logs, and the speed of replay.

The logs are in the Parallel Workloads Archive. `QDECK_TRACES` names the folder that holds them.
"""

import os
import sys
from pathlib import Path
from time import process_time

from qdeck_daemon.replay.__main__ import carry_out
from qdeck_protocol.replaying import ReplayOrder
from qdeck_protocol.units import HOUR
from tests.bench.report import Figure, print_figures

TRACES = Path(os.environ.get("QDECK_TRACES") or Path(__file__).parents[3] / "shared" / "traces")
LOGS = "KTH-SP2-1996-2", "SDSC-BLUE-2000-4.2-cln", "HPC2N-2002-2.1-cln"
PUBLISHED_EASY = {"KTH-SP2-1996-2": 92.6}
JOBS_A_SECOND = 5000
# Each measure, its unit, and the most that it may be of EASY's.
TARGETS = {"slowdown": (1, 0.5), "longest_wait": (HOUR, 1.5), "wide_wait": (HOUR, 1)}


def bench(name):
    began, marks = process_time(), {}
    order = ReplayOrder(str(TRACES / f"{name}.swf.gz"))
    result = carry_out(order, lambda news: marks.update({news.done: process_time()}))
    own, easy = result.measures, result.fifo
    print(f"{name}: {own.jobs:,} jobs on {result.cores:,} cores")
    if published := PUBLISHED_EASY.get(name):
        off = 100 * abs(easy.slowdown / published - 1)
        yield Figure(f"EASY's slowdown off the published {published}", off, "%", 1)
    for field, (unit, most) in TARGETS.items():
        ours, theirs = getattr(own, field) / unit, getattr(easy, field) / unit
        amounts = f"{ours:.1f} / {theirs:.1f}{' h' * (unit == HOUR)}"
        yield Figure(f"{field.replace('_', ' ')} / EASY's: {amounts}", ours / theirs, "", most)
    done = max(mark for mark in marks if mark <= own.jobs)
    yield Figure("jobs replayed", done / (marks[done] - began), "/s", at_least=JOBS_A_SECOND)


def main(wanted):
    missed = 0
    for name in LOGS:
        if wanted and not name.startswith(tuple(wanted)):
            continue
        if (TRACES / f"{name}.swf.gz").exists():
            missed += print_figures(bench(name))
        else:
            print(f"{name}: skipped, because {TRACES} has no {name}.swf.gz")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
