"""A replay of the calls of Nextflow's pbs and pbspro executors. Nextflow itself is not run.

It merges a command's two streams, and keeps the lines of `qstat -f` that give an id or a state.
"""

import re

import pytest

from tests.support.cluster import wait_until

EXECUTORS = {
    "pbs": {
        "resources": ["-l nodes=1:ppn=2", "-l mem=2gb"],
        "array": ("-t 0-2", "PBS_ARRAYID"),
        "listings": ["qstat -f -1", "qstat -f -1 batch"],
    },
    "pbspro": {
        "resources": ["-l select=1:ncpus=2:mem=2048mb"],
        "array": ("-J 0-2", "PBS_ARRAY_INDEX"),
        "listings": [
            "qstat -f batch",
            "qstat -f $(qstat -B -f | sed -n 's/^Server: /@/p')",
            "qstat -f $(qstat -B | grep -Ev '^(Server|---)' | awk '{print \"@\" $1}')",
        ],
    },
}


def shell(cluster, line):
    return cluster.ok("bash", "-c", f"exec 2>&1; {line}")


def submit(cluster, executor, commands, *more):
    directives = [
        *("-N nf-sum_(1)", f'-o "{cluster.work}/.command.log"', "-j oe", "-q batch"),
        *(*executor["resources"], "-l walltime=48:00:00", "-P lab", *more),
    ]
    header = "".join(f"#PBS {each}\n" for each in directives)
    (cluster.work / ".command.run").write_text(f"#!/bin/bash\n{header}{commands}")
    (job,) = shell(cluster, "qsub -N 'nf-sum_(1)' .command.run").splitlines()
    return job


def states(cluster, line):
    found = re.findall(r"^Job Id: (.*)|^\s+job_state = (.*)", shell(cluster, line), re.M)
    return {job: state for (job, _), (_, state) in zip(found[::2], found[1::2], strict=True)}


@pytest.mark.parametrize("executor", EXECUTORS.values(), ids=EXECUTORS)
def test_tasks_are_submitted_watched_and_cancelled(start_cluster, executor):
    cluster = start_cluster(cores=2)
    first = submit(cluster, executor, cluster.gated(then="echo $((6 * 7))"))
    second = submit(cluster, executor, "echo second\n")
    for line in executor["listings"]:
        wait_until(lambda line=line: states(cluster, line) == {first: "R", second: "Q"})
    assert shell(cluster, f"qdel {second}") == ""
    cluster.open_gate()
    assert cluster.wait_for(first)["Resource_List.mem"] == "2gb"
    assert (cluster.work / ".command.log").read_text() == "42\n"

    directive, index = executor["array"]
    array = submit(
        cluster, executor, f"echo $PBS_JOBID > '{cluster.work}'/task${index}\n", directive
    )
    cluster.wait_for(array)
    written = [(cluster.work / f"task{task}").read_text() for task in range(3)]
    assert written == [array.replace("[]", f"[{task}]") + "\n" for task in range(3)]
