"""Time Grid Engine's commands with few jobs in the queue and with many."""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from qdeck_protocol.calls import Submit
from qdeck_protocol.request import Key, Setting, Submission, Submitter
from tests.support.cluster import BIN, Cluster
from tests.support.gridengine import switch_to_gridengine

FEW = 10
SUBMIT = "qsub -terse -h -cwd -b y true"
COMMANDS = (
    f"{BIN}/qsub -h /dev/stdin",
    SUBMIT,
    "qsub -terse -h -cwd -hold_jid job_3 -b y true",
    "qstat -j 3",
    "qstat -s r",
    "qstat -u nobody",
    "qstat -g c",
    "qacct -j 1",
    "qhold 3",
    "qalter -p -1 3",
    "qhost -q",
    "qconf -sq batch",
    "qstat",
    "qstat -xml",
)


async def fill(cluster, numbers):
    client, submitter = await cluster.client(), Submitter("login", str(cluster.work))

    def submit(number):
        settings = [Setting(Key.HOLD, "y", "bench"), Setting(Key.NAME, f"job_{number}", "bench")]
        submission = Submission(settings, b"true\n", submitter, flavour="gridengine")
        return client.call(Submit(submission, f"bench-{number:08}"))

    for start in range(0, len(numbers), 200):
        await asyncio.gather(*map(submit, numbers[start : start + 200]))
    await client.close()


def milliseconds(cluster, command):
    """The median of up to nine runs, in about two seconds."""
    times = []
    while len(times) < 9 and sum(times) < 2:
        start = time.perf_counter()
        cluster.ok(*command.split(), stdin="true\n")
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.gridengine", description=__doc__)
    parser.add_argument("many", nargs="?", type=int, default=100_000)
    many = parser.parse_args().many
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder)).up()
        try:
            switch_to_gridengine(cluster).ok("qsub", "-sync", "y", "-cwd", "-b", "y", "true")
            columns = []
            for numbers in range(2, FEW + 2), range(FEW + 2, many + 2):
                asyncio.run(fill(cluster, numbers))
                # The listings first, before the timed submissions add to them.
                columns.append({each: milliseconds(cluster, each) for each in reversed(COMMANDS)})
        finally:
            cluster.down()
    print(f"{'milliseconds':48}{f'{FEW} jobs':>10}{f'{many:,} jobs':>14}")
    for command in COMMANDS:
        title = "PBS's qsub" if command.startswith("/") else command
        print(f"{title:48}{columns[0][command]:10.0f}{columns[1][command]:14.0f}")


if __name__ == "__main__":
    main()
