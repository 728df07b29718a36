"""The core alone, with 1,000 full nodes and 100,000 waiting jobs of 1,000 shapes and 200 users."""

import gc
import random
import statistics
import sys
from time import process_time

from qdeck_protocol.units import MINUTE
from tests.bench.report import Figure, print_figures
from tests.support.core import Rig


def loaded(nodes=1000, waiting=100_000, shapes=1000):
    rng, rig = random.Random(1), Rig([(32, 128)] * nodes, shared=True)
    kinds = [
        {
            "nodes": f"{rng.choice([1, 1, 1, 1, 2, 8])}:ppn={rng.choice([1, 2, 4, 8, 16, 32])}",
            "pmem": f"{rng.randrange(500, 4000)}mb" if rng.random() < 0.7 else None,
            "mem": f"{rng.randrange(20, 120)}gb",
            "walltime": rng.randrange(10, 2880) * MINUTE,
        }
        for _ in range(shapes)
    ]
    for kind in kinds:
        del kind["mem" if kind["pmem"] else "pmem"]
    schedule, rig.schedule = rig.schedule, lambda: None
    for _ in range(waiting + 4 * nodes):
        rig.submit(f"user{rng.randrange(200)}", **rng.choice(kinds))
    rig.schedule = schedule
    rig.schedule()
    rig.core.take_effects()
    gc.freeze()
    return rig


def timed(action):
    began = process_time()
    action()
    return 1000 * (process_time() - began)


def main():
    rig, rng = loaded(), random.Random(2)
    queued = [job for job in rig.core.jobs.values() if job.unstarted]
    passes, answers = [], []
    for job in [*queued[:10], *rng.sample(queued, 90)]:
        # A job ends before each question, so that no answer is helped by the one before.
        running = rig.jobs[rng.choice(list(rig.core.runs))]
        passes.append(timed(lambda: rig.finish(running)))  # noqa: B023
        if job.unstarted:
            answers.append(timed(lambda: rig.why(job)))  # noqa: B023
    print(f"{len(rig.core.pool.nodes):,} nodes, {len(queued):,} waiting jobs")
    return print_figures(
        [
            Figure("a job ends and the next start: median", statistics.median(passes), "ms"),
            Figure("a full explanation with remedies: median", statistics.median(answers), "ms"),
            Figure("a full explanation with remedies: worst", max(answers), "ms", 50),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
