"""Passing over lines at a glance changes how long a pass takes, and nothing else."""

import random
from math import inf

import pytest

from qdeck_daemon.core import planner
from qdeck_daemon.core.sieve import Sieve
from tests.support.core import Rig
from tests.support.simulation import Simulation


def busy_day(seed):
    """Where each job ran, in the order of the starts."""
    rng, rig, starts = random.Random(seed), Rig([(8, 16)] * 6, shared=True), []
    for _ in range(300):
        cores = rng.choice([1, 1, 2, 4, 8, 20])
        memory = rng.randrange(200, 6000 if cores < 4 else 2000)
        size = {"procs" if cores > 8 else "cores": cores, "pmem": f"{memory}mb"}
        walltime = {"walltime": rng.randrange(60, 7200)} if rng.random() < 0.9 else {}
        rig.submit(f"user{rng.randrange(12)}", **size, **walltime)
    while rig.core.runs:
        rig.now += rng.randrange(30)
        rig.finish(rig.core.jobs[rng.choice(sorted(rig.core.runs))])
        starts += [(number, runs[None].shares) for number, runs in rig.core.runs.items()]
    assert not rig.core.jobs
    return starts


@pytest.mark.parametrize("seed", range(4))
def test_the_same_jobs_start_on_the_same_nodes_without_it(monkeypatch, seed):
    monkeypatch.setattr(planner, "_MANY_LINES", 0)
    sifted = busy_day(seed)
    monkeypatch.setattr(Sieve, "passes", lambda *_: True)
    monkeypatch.setattr(Sieve, "widest", property(lambda _: inf, lambda *_: None), raising=False)
    assert sifted == busy_day(seed)


def test_a_pass_sifts_each_line_only_a_few_times(monkeypatch):
    """The sieve lets these through, and only trying shows that they have no room."""
    rig = Rig([(4, 16)] * 2)
    rig.submit(cores=4, walltime=9000)
    for walltime in range(60, 460):
        rig.submit(nodes="2:ppn=2", walltime=walltime)
    sifted, passes = [], Sieve.passes
    monkeypatch.setattr(Sieve, "passes", lambda *both: sifted.append(1) or passes(*both))
    rig.core.needs_pass = True
    rig.schedule()
    assert 400 <= len(sifted) <= 5 * 400


@pytest.mark.parametrize("seed", range(20))
def test_it_leaves_no_job_waiting_that_could_start(monkeypatch, seed):
    monkeypatch.setattr(planner, "_MANY_LINES", 0)
    (simulation := Simulation(seed)).run()
    assert simulation.executed
