"""Real jobs on a head and three nodes, while servers and agents are killed and cables pulled.

`python -m tests.support.chaos [JOBS [KILLS [SEED]]]`, as root. The jobs write their own marks, so
what ran is known without taking the scheduler's word for it.
"""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from tests.support.cluster import is_alive, wait_until
from tests.support.hosts import rack_of
from tests.support.shared import QUIET
from tests.support.users import unix_user

HOME = "/var/lib/qdeck"
NODES = ("n1", "n2", "n3")
# Submits as many jobs as each line of input says, and prints their ids.
SUBMITTER = """
import itertools, json, sys, qdeck
tags = itertools.count()
def job(tag):
    line = f"echo {tag} $QDECK_JOB_ID >>marks; sleep 0.{tag % 3}; exit {tag % 5}"
    return qdeck.Job(line, name=f"j{tag}", nodes=1 + (tag % 50 == 0), output="/dev/null")
with qdeck.Cluster() as cluster:
    for line in sys.stdin:
        print(json.dumps(cluster.submit_all(job(next(tags)) for _ in range(int(line)))), flush=True)
"""


def kill(host, module):
    def running():
        for process in host.processes():
            with suppress(psutil.NoSuchProcess):
                if module in process.cmdline():
                    return process
        return None

    victim = wait_until(running)
    victim.kill()
    wait_until(lambda: not is_alive(victim.pid))


def disturb(rack, rng, tally):
    """Kill one process while a node may be cut off, then let everything come back."""
    cut = rack[rng.choice(NODES)] if rng.random() < 0.25 else None
    if cut:
        cut.unplug()
        tally["partitions"] += 1
    time.sleep(rng.random() * 0.4)  # So that the kill lands at any stage of the work.
    name = rng.choice(["head", "head", *NODES])
    part = "server" if name == "head" else "agent"
    kill(rack[name], f"qdeck_daemon.{part}")
    tally[f"{part} kills"] += 1
    time.sleep(rng.random() * 0.4)
    if cut:
        cut.plug_in()
    rack[name].ok("qdeck", "up")


def run(jobs, kills, seed=0):
    rng, tally, ids = random.Random(seed), Counter(), []
    with unix_user("ann") as user, rack_of("head", *NODES) as rack:
        head, ann = rack["head"], rack["head"].login(user)
        head.path(HOME).mkdir()
        head.path(f"{HOME}/qdeck.toml").write_text(QUIET)
        head.ok("qdeck", "up", "--shared", "--nodes", 0)
        head.ok("qdeck", "node", "add", "root@n[1-3]", "--cores", 4)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        words = ann.words("python", "-c", SUBMITTER)
        with (
            subprocess.Popen(words, env=ann.env, **pipes) as submitter,
            ThreadPoolExecutor() as pool,
        ):

            def submit(count):
                print(count, file=submitter.stdin, flush=True)
                return json.loads(submitter.stdout.readline())

            submit(0)
            for turn in range(kills):
                disturbance = pool.submit(disturb, rack, rng, tally)
                time.sleep(rng.random() * 0.4)
                ids += submit(jobs * (turn + 1) // kills - len(ids))
                disturbance.result()
        wait_until(lambda: not json.loads(ann.ok("qdeck", "jobs", "state:active", "--json")), 1800)
        rows = json.loads(ann.ok("qdeck", "jobs", "state:ended", "--json"))
        check(ids, rows, (user.home / "marks").read_text().splitlines())
        assert not any(
            node["cores_used"] for node in json.loads(ann.ok("qdeck", "nodes", "--json"))
        )
        head.ok("qdeck", "down")
    return tally + Counter(jobs=len(ids))


def check(ids, rows, marks):
    assert Counter(marks) == Counter(f"{tag} {job}" for tag, job in enumerate(ids))
    recorded = {row["id"]: (row["name"], row["reason"]) for row in rows}
    assert recorded == {job: (f"j{tag}", f"exit code {tag % 5}") for tag, job in enumerate(ids)}


if __name__ == "__main__":
    given = [int(word) for word in sys.argv[1:]]
    counts = run(*given, *(10_000, 200)[len(given) :])
    print(", ".join(f"{number:,} {what}" for what, number in sorted(counts.items())), end=": ")
    print("every acknowledged job ran once, and its record is true.")
