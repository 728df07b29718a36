"""Unmodified workflow tools compute a checked result through the PBS commands."""

import json
import shutil
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("pbs")


def ended_jobs(cluster):
    cluster.wait_until_idle()
    return json.loads(cluster.ok("qstat", "-x", "-f", "-F", "json"))["Jobs"]


def test_dask_jobqueue(cluster, client_env):
    result = json.loads(cluster.ok("python", PROGRAMS / "with_dask.py", env=client_env))
    assert result == {"total": sum(n * n for n in range(100)), "jobs": ["1.srv", "2.srv"]}
    asked = [job["Resource_List"]["select"] for job in ended_jobs(cluster).values()]
    assert asked == ["1:ncpus=1:mem=954MB"] * 2


@pytest.mark.parametrize("provider", ["TorqueProvider", "PBSProProvider"])
def test_parsl(cluster, client_env, parsl, provider):
    printed = cluster.ok(*parsl, PROGRAMS / "with_parsl.py", provider, env=client_env)
    assert json.loads(printed) == {
        "total": sum(n * n for n in range(20)),
        "jobs": ["1.srv"],
        "states": ["RUNNING", "COMPLETED"],
    }
    assert ended_jobs(cluster)["1.srv"]["Account_Name"] == "lab"


@pytest.mark.parametrize("plugin", ["PBS", "PBSGraph"])
def test_nipype(cluster, client_env, plugin):
    cluster.ok("python", PROGRAMS / "with_nipype.py", plugin, env=client_env)
    assert [job["Exit_status"] for job in ended_jobs(cluster).values()] == [0, 0, 0]
    assert (cluster.work / "total.txt").read_text() == "25\n"


def test_snakemake(cluster, client_env):
    shutil.copy(PROGRAMS / "Snakefile", cluster.work)
    cluster.ok(
        *("snakemake", "--executor", "cluster-generic", "--jobs", "2"),
        *("--cluster-generic-submit-cmd", "qsub -l nodes=1:ppn={threads}"),
        *("--cluster-generic-status-cmd", "qdeck-job-status"),
        *("--cluster-generic-cancel-cmd", "qdel", "--seconds-between-status-checks", "1"),
        env=client_env,
    )
    assert [job["Resource_List"]["ncpus"] for job in ended_jobs(cluster).values()] == [2, 2, 1]
    assert (cluster.work / "total.txt").read_text() == "25\n"
