"""The race's workloads. `python -m tests.bench.workloads SYSTEM NAME SIZE` prints one as JSON.

Each gets a process of its own, which can be put inside a peer's namespaces once, so that entering
them is not timed with every command. It ends by deleting all jobs, so the cluster must be private.
"""

import json
import os
import shlex
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from time import perf_counter as now
from typing import NamedTuple

import psutil

from qdeck import Cluster, Job
from qdeck_protocol.units import MIB
from tests.bench.race import Race, medians, milliseconds

LIMIT_SECONDS = 1800


def commands(race, size):
    """one submit command, one status command, and a bare Python start"""
    actions = {"submit_ms": lambda: race.submit(race.commands.hold)}
    if race.name == "qdeck":
        actions["python_ms"] = lambda: race.run(f"{shlex.quote(sys.executable)} -c pass")
    return medians(size, **actions) | medians(
        size, status_ms=lambda: race.run(race.commands.status)
    )


def latency(race, size):
    """from starting to submit until the job has run, on an idle cluster"""
    samples = []
    for index in range(1, size + 1):
        # Golden-ratio pauses spread the submissions evenly over a peer's one-second tick.
        time.sleep(0.1 + (index * 0.618 % 1 if race.name in ("slurm", "gridengine") else 0))
        began = now()
        race.launch(index, index)
        samples.append(1000 * (race.await_started(index) - began))
        race.await_idle()
    figures = {"start_ms": statistics.median(samples)}
    if race.name == "qdeck":
        figures["client_start_ms"] = _client_latency(race, size)
    race.verify(size * len(figures))
    return figures


def array(race, size, flags=""):
    """one array of trivial tasks, end to end"""
    began = now()
    race.launch(1, size, flags)
    rate = size / (race.await_started(size) - began)
    race.verify(size)
    return {"array_rate": rate}


def login(race, size):
    """the same array, with each task reading the login profile"""
    return {"login_rate": array(race, size, "-q login")["array_rate"]}


def separate(race, size):
    """jobs submitted one after another, end to end"""
    began = now()
    for index in range(1, size + 1):
        race.launch(index, index)
    rate = size / (race.await_started(size) - began)
    race.verify(size)
    return {"separate_rate": rate}


def chain(race, size):
    """a link in a chain of dependent jobs"""
    if race.name == "xargs":
        began = now()
        race.launch(0, size, slots=1)
    else:  # An extra job at the head waits for a file, so that submitting is not timed.
        gate = race.folder / "gate"
        wait = f"until [ -e {shlex.quote(str(gate))} ]; do sleep 0.05; done"
        job = race.submit(script=race.script("head", wait))
        for _ in range(size):
            job = race.submit(race.commands.after.format(job))
        if race.started():
            raise RuntimeError("a job ran before the one it depends on")
        gate.touch()
        began = race.await_started(1)
    link = 1000 * (race.await_started(size + 1) - began) / size
    race.verify(size + 1)
    return {"link_ms": link}


def huge(race, size):
    """a huge held array submitted and deleted, beside one held job"""
    lines = race.commands

    def come_and_go(flags):
        race.run(lines.delete.format(race.submit(f"{lines.hold} {flags}")))

    return medians(
        21 if race.name == "qdeck" else 1,  # Slurm counts deleted tasks against its limit.
        one_ms=lambda: come_and_go(""),
        huge_ms=lambda: come_and_go(lines.array.format(size)),
    )


def backlog(race, size):
    """many held jobs: accept, list all, show one, delete all; the controller's memory"""
    lines, began = race.commands, now()
    if race.name == "qdeck":
        jobs = _client_fill(race, size)
    else:
        fill = f"xargs -d '\\n' -n 1 -P 4 {lines.submit} {lines.hold}"
        jobs = race.run(fill, f"{race.job}\n" * size).split()
    figures = {"accept_rate": size / (now() - began)}
    if (listed := race.unfinished()) != size:
        raise RuntimeError(f"{size} jobs were submitted but {listed} are listed")
    figures |= medians(5, list_ms=lambda: race.run(lines.status))
    figures |= medians(21, show_ms=lambda: race.run(lines.show.format(jobs[size // 2])))
    controller = psutil.Process(int(os.environ["RACE_CONTROLLER"]))
    figures["memory_mib"] = controller.memory_info().rss / MIB
    return figures | {"delete_ms": milliseconds(race.delete_all)}


def _client_latency(race, size):
    samples, job = [], Job([race.job], folder=race.output)
    with Cluster() as cluster:
        for count in range(race.started() + 1, race.started() + size + 1):
            time.sleep(0.1)
            began = now()
            cluster.submit(job)
            samples.append(1000 * (race.await_started(count) - began))
    return statistics.median(samples)


def _client_fill(race, size):
    with Cluster() as cluster:
        return cluster.submit_all(Job([race.job, str(n)], hold=True) for n in range(size))


class Workload(NamedTuple):
    run: Callable
    size: int
    systems: tuple[str, ...] = ("qdeck", "slurm", "gridengine", "xargs")
    # The most jobs for a peer that would take minutes over the whole size. The figure is a rate.
    caps: dict[str, int] = {}


SCHEDULERS = "qdeck", "slurm", "gridengine"
EVERYONE = *SCHEDULERS, "contained", "xargs"
WORKLOADS = {
    "commands": Workload(commands, 50, SCHEDULERS),
    "latency": Workload(latency, 9),
    "array": Workload(array, 1000, EVERYONE, caps={"slurm": 2000, "gridengine": 128}),
    "login": Workload(login, 64, ("qdeck",)),
    "separate": Workload(separate, 300, caps={"gridengine": 96}),
    "chain": Workload(chain, 30, EVERYONE, caps={"gridengine": 5}),
    "huge": Workload(huge, 100_000, SCHEDULERS),
    "backlog": Workload(backlog, 10_000, SCHEDULERS),  # Last, because its deleted jobs linger.
}


def _time_is_up(*_):
    raise TimeoutError(f"not finished after {LIMIT_SECONDS} seconds")


def main(system, name, size):
    signal.signal(signal.SIGALRM, _time_is_up)
    with tempfile.TemporaryDirectory(prefix="qdeck-race-", ignore_cleanup_errors=True) as folder:
        race = Race(system, Path(folder).resolve())
        if race.unfinished():
            sys.exit("The queue is not empty, so it is left alone.")
        try:
            signal.alarm(LIMIT_SECONDS)
            print(json.dumps(WORKLOADS[name].run(race, int(size))))
        finally:
            signal.alarm(LIMIT_SECONDS)
            race.clear()


if __name__ == "__main__":
    main(*sys.argv[1:])
