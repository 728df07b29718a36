"""Unmodified releases of tools that speak Grid Engine, each computing a checked result."""

import re

import pytest

from tests.support.cluster import wait_until
from tests.support.gridengine import listed, states, switch_to_gridengine, wait_until_gone

DASK = """
from dask.distributed import Client
from dask_jobqueue import SGECluster

def square(n):
    import os
    return n * n, os.environ["JOB_ID"]

local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
worker = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
with SGECluster(
    cores=1, memory="1GB", nanny=False, queue="batch", project="lab", log_directory="logs",
    resource_spec="m_mem_free=1G", scheduler_options=local, worker_extra_args=worker,
) as cluster, Client(cluster) as client:
    cluster.scale(1)
    squares, jobs = zip(*client.gather(client.map(square, range(10))))
    print(sum(squares), *set(jobs))
"""
PARSL = """
import parsl
from parsl.executors import HighThroughputExecutor
from parsl.jobs.states import JobState
from parsl.providers import GridEngineProvider

@parsl.python_app
def square(n):
    import os
    return n * n, os.environ["JOB_ID"]

import sys
provider = GridEngineProvider(worker_init=f"export PATH={sys.prefix}/bin:$PATH", max_blocks=1)
executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
    squares, jobs = zip(*[future.result() for future in [square(n) for n in range(10)]])
    assert [each.state for each in provider.status(["1"])] == [JobState.RUNNING]
    print(sum(squares), *set(jobs))
"""
NIPYPE = """
import os, sys
from nipype import Function, Node, Workflow

def double(x):
    import os
    with open(os.environ["RESULTS"], "a") as results:
        print(2 * x, os.environ["JOB_ID"], file=results)
    return 2 * x

first, second = (Node(Function(["x"], ["y"], double), name=name) for name in ("first", "second"))
first.inputs.x = 5
flow = Workflow("flow", base_dir=os.getcwd())
flow.config["execution"] = {"poll_sleep_duration": 0.5, "check_version": False}
flow.connect(first, "y", second, "x")
options = {"qstatProgramPath": "qstat", "qstatCachedProgramPath": "qstat"}
flow.run(plugin=sys.argv[1], plugin_args=options)
"""
NEXTFLOW = """#!/bin/bash
#$ -N nf-square
#$ -o {folder}/.command.log
#$ -j y
#$ -terse
#$ -notify
#$ -q batch
#$ -l h_rt=00:10:00
#$ -l h_rss=2048M,mem_free=2048M
{more}
trap 'echo 140 >{folder}/.exitcode; exit' USR2
echo "$NSLOTS $SGE_TASK_ID"
{gate}
"""


@pytest.fixture
def ge(cluster, client_env):
    return switch_to_gridengine(cluster, client_env)


def test_fsl_sub_runs_a_pipeline_and_reports_on_it(ge):
    (ge.work / "conf.yml").write_text(ge.ok("fsl_sub_config", "sge"))
    ge.env["FSLSUB_CONF"] = str(ge.work / "conf.yml")
    scripts = {
        "prepare": ge.gated(then="echo 7 >base"),
        "multiply": "echo $(($(cat base) * $1)) >part$1",
        "add": "echo $(($(cat part1) + $(cat part2) + $(cat part3))) $NSLOTS >sum",
    }
    for name, text in scripts.items():
        (ge.work / name).write_text(f"#!/bin/sh\n{text}\n")
        (ge.work / name).chmod(0o755)
    (ge.work / "tasks").write_text("".join(f"./multiply {n}\n" for n in (1, 2, 3)))

    first = ge.ok("fsl_sub", "-T", "10", "-R", "1", "-l", "logs", "./prepare").strip()
    array = ge.ok("fsl_sub", "-j", first, "-l", "logs", "-t", "tasks").strip()
    last = ge.ok("fsl_sub", "-j", array, "-s", "openmp,2", "-l", "logs", "./add").strip()
    assert listed(ge) == [(first, "r", ""), (array, "hqw", "1-3:1"), (last, "hqw", "")]
    assert "Running" in ge.ok("fsl_sub_report", first)
    ge.open_gate()
    wait_until_gone(ge, last)
    assert (ge.work / "sum").read_text() == "42 2\n"
    assert ge.ok("fsl_sub_report", array).count("Finished") == 3


def test_dask_jobqueue(ge):
    check_workers_are_started_used_and_deleted(ge, ["python"], DASK)


def test_parsl(ge, parsl):
    check_workers_are_started_used_and_deleted(ge, parsl, PARSL)


def check_workers_are_started_used_and_deleted(ge, python, program):
    (ge.work / "program.py").write_text(program)
    assert ge.ok(*python, "program.py").split() == ["285", "1"]
    wait_until_gone(ge, "1")


@pytest.mark.parametrize("plugin", ["SGE", "SGEGraph"])
def test_nipype(ge, plugin):
    (ge.work / "program.py").write_text(NIPYPE)
    ge.ok("python", "program.py", plugin, env={"RESULTS": str(ge.work / "results")})
    wait_until_gone(ge, "2")
    assert (ge.work / "results").read_text() == "10 1\n20 2\n"


def test_a_replay_of_nextflow_s_calls(cluster):
    """Nextflow itself is not run: these are the calls and parsing rules of its sge executor."""
    ge = switch_to_gridengine(cluster)

    def submit(more):
        script = NEXTFLOW.format(folder=ge.work, more=more, gate=ge.gated())
        (ge.work / ".command.run").write_text(script)
        return ge.ok("sh", "-c", "qsub -terse .command.run 2>&1")

    assert submit("#$ -l slots=3") == "1\n"
    assert submit("#$ -pe smp 2\n#$ -t 1-2") == "2.1-2:1\n"
    rows = [re.split(r"\s+", line.strip()) for line in ge.ok("qstat", "-q", "batch").splitlines()]
    assert [(row[0], row[4], len(row) > 5) for row in rows[2:]] == [("1", "r", 1), ("2", "qw", 1)]
    log = ge.work / ".command.log"
    wait_until(lambda: log.exists() and log.read_text() == "3 undefined\n")
    ge.ok("qdel", "1", "2.1")
    wait_until(lambda: states(ge, "2") == [("r", "2")])
    assert (ge.work / ".exitcode").read_text() == "140\n"
