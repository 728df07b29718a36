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

TRACES = Path(os.environ.get("QDECK_TRACES") or Path(__file__).parents[3] / "shared" / "traces")
LOGS = "KTH-SP2-1996-2", "SDSC-BLUE-2000-4.2-cln", "HPC2N-2002-2.1-cln"
PUBLISHED_EASY = {"KTH-SP2-1996-2": 92.6}
JOBS_A_SECOND = 5000
# Each measure, its unit, and the most that it may be of EASY's.
TARGETS = {"slowdown": (1, 0.5), "longest_wait": (HOUR, 1.5), "wide_wait": (HOUR, 1)}


verdicts = []


def verdict(met):
    verdicts.append(met)
    return "met" if met else "MISSED"


def bench(name):
    began, marks = process_time(), {}
    order = ReplayOrder(str(TRACES / f"{name}.swf.gz"))
    result = carry_out(order, lambda news: marks.update({news.done: process_time()}))
    own, easy = result.measures, result.fifo
    print(f"{name}: {own.jobs:,} jobs on {result.cores:,} cores")
    if published := PUBLISHED_EASY.get(name):
        met = verdict(abs(easy.slowdown / published - 1) <= 0.01)
        print(f"  EASY's slowdown {easy.slowdown:.1f} (target {published} within 1%: {met})")
    for field, (unit, most) in TARGETS.items():
        ours, theirs = getattr(own, field) / unit, getattr(easy, field) / unit
        print(
            f"  {field.replace('_', ' ')} {ours:.1f}{' h' * (unit == HOUR)} against {theirs:.1f}, "
            f"{ours / theirs:.3f} of EASY's (target {most}: {verdict(ours <= most * theirs)})"
        )
    done = max(mark for mark in marks if mark <= own.jobs)
    rate = done / (marks[done] - began)
    print(
        f"  {rate:,.0f} jobs a second (target {JOBS_A_SECOND:,}: {verdict(rate >= JOBS_A_SECOND)})"
    )


def main(wanted=()):
    for name in LOGS:
        if wanted and not name.startswith(tuple(wanted)):
            continue
        if (TRACES / f"{name}.swf.gz").exists():
            bench(name)
        else:
            print(f"{name}: skipped, because {TRACES} has no {name}.swf.gz")


if __name__ == "__main__":
    main(sys.argv[1:])
    sys.exit(not all(verdicts))
