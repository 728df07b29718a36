"""Every kind of command, on a small cluster and on a large one with a long history."""

import argparse
import asyncio
import shlex
import statistics
import tempfile
import time
from pathlib import Path

from tests.bench.scale import CORES, SETTINGS, until_full
from tests.bench.stores import fill_store
from tests.bench.synthetic import Fleet, serving
from tests.support.cluster import Cluster
from tests.support.gridengine import switch_to_gridengine

# {waiting} and {ended} stand for a job's id. Listings come before what adds to them.
PBS = """
qstat
qstat -u user7
qstat -u nobody
qstat -r
qstat -f {waiting}
qstat -f {ended}
qstat -Q
qselect -u user7
pbsnodes n1
pbsnodes -a
showq -u user7
showbf
checkjob {waiting}
checknode n1
tracejob {ended}
qdeck --version
qdeck status
qdeck queues
qdeck nodes
qdeck jobs
qdeck jobs user:user7
qdeck history
qdeck history user:user7 state:failed
qdeck history fold-12
qdeck history nosuchname
qdeck why {waiting}
qdeck why {ended}
qdeck show {ended}
qdeck diff {ended} 2
qdeck shares
qdeck report
qdeck gaps
qdeck check /dev/stdin
qhold {waiting}
qrls {waiting}
qalter -p -1 {waiting}
qsub -h
qdeck run --hold -- true
"""
GRID_ENGINE = """
qstat -u *
qstat -u user7 -xml
qstat -j {waiting}
qstat -g c
qacct -j {ended}
qhost
qconf -sq batch
qsub -terse -h -cwd -b y true
qsub -terse -h -cwd -hold_jid nosuchname -b y true
"""


def milliseconds(cluster, command):
    """The median of up to five runs, in about a second."""
    times = []
    while len(times) < 5 and sum(times) < 1:
        start = time.perf_counter()
        cluster.ok(*shlex.split(command), stdin="true\n")
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def time_all(folder, nodes, live, ended):
    cluster, times = Cluster(folder, SETTINGS), {}
    fill_store(cluster.home, ended, live)
    began = time.perf_counter()
    with serving(cluster.home):
        times["the server's start"] = 1000 * (time.perf_counter() - began)
        with Fleet(cluster.home, nodes, CORES).joined():
            asyncio.run(until_full(cluster.home, nodes * CORES))
            last = cluster.ok("qselect", "-s", "Q").split()[-1]
            ids = {"ended": 1, "waiting": last.partition(".")[0]}
            for title, commands in ("", PBS), ("Grid Engine's ", GRID_ENGINE):
                for command in commands.strip().splitlines():
                    times[title + command] = milliseconds(cluster, command.format(**ids))
                switch_to_gridengine(cluster)
    return times


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.everyday", description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--live", type=int, default=100_000)
    parser.add_argument("--ended", type=int, default=1_000_000)
    large = vars(parser.parse_args())
    with tempfile.TemporaryDirectory(prefix="qdeck-bench-") as folder:
        few = time_all(Path(folder, "small"), nodes=1, live=20, ended=10)
        many = time_all(Path(folder, "large"), **large)
    print("Small: 1 node, 20 live and 10 ended jobs.", end=" ")
    print("Large: {nodes:,} nodes, {live:,} live and {ended:,} ended jobs.".format(**large))
    print(f"{'milliseconds':66}{'small':>7}{'large':>8}")
    for command, small in few.items():
        print(f"  {command:64}{small:7.0f}{many[command]:8.0f}")


if __name__ == "__main__":
    main()
