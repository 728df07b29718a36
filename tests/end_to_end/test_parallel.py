"""MPI, pbsdsh and qdeck-rsh, on five nodes of one machine."""

import os
import shutil

import pytest

from qdeck_daemon.agent.link import SHUTDOWN_SIGNAL
from tests.support.cluster import Cluster, is_alive, kill_and_wait, wait_until
from tests.support.mpi import ALLOW_ROOT, MPIS, compile_ring, places_in


@pytest.fixture(scope="module")
def five(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("five")).up(nodes=5, cores=2)
    yield cluster
    cluster.down()


def start(cluster, shape, script):
    options = "-l", shape, "-d", cluster.work, "-j", "oe", "-o", "out"
    return cluster.qsub(*options, script=f"#!/bin/sh\n{script}\n")


def run(cluster, shape, script):
    cluster.wait_for(start(cluster, shape, script))
    return (cluster.work / "out").read_text()


@pytest.mark.parametrize("mpi", MPIS)
def test_a_bare_mpiexec_fills_the_jobs_nodes(five, mpi):
    ring = compile_ring(mpi, five.work)
    by_node = "--bynode" if mpi == "openmpi" else ""
    mpiexec = f"{ALLOW_ROOT}; {shutil.which(f'mpiexec.{mpi}')} {{}} {ring}".format
    assert places_in(run(five, "nodes=5:ppn=1", mpiexec(by_node))) == [1] * 5
    assert places_in(run(five, "nodes=2:ppn=2+1:ppn=1", mpiexec(""))) == [1, 2, 2]
    assert places_in(run(five, "nodes=1:ppn=2", mpiexec(""))) == [2]


def test_a_job_runs_again_when_a_node_other_than_its_first_shuts_down(five):
    script = """
        [ -e again ] && exit; touch again
        pbsdsh -n 1 sh -c 'echo $PPID >"$0"; exec sleep 600' $PWD/launcher
    """
    job, told = start(five, "nodes=2:ppn=1", script), five.work / "launcher"
    os.kill(int(wait_until(lambda: told.exists() and told.read_text())), SHUTDOWN_SIGNAL)
    assert five.wait_for(job)["exit_status"] == "0"
    assert "was shut down" in five.ok("qdeck", "show", job)
    wait_until(lambda: {node["state"] for node in five.json("nodes")} == {"up"})


def test_pbsdsh_runs_once_for_each_core(five):
    show = "sh -c 'echo $PBS_VNODENUM $PBS_NODENUM $PWD $MINE'"
    script = f"""
        export MINE=mine
        pbsdsh {show} | sort; pbsdsh -us -e MINE {show}; pbsdsh -n 3 {show}
        pbsdsh -c 1 sh -c 'exit 3'; echo $?; pbsdsh -n 4 true; pbsdsh -c 1 no-such; echo $?
    """
    lines = run(five, "nodes=2:ppn=2", script).replace(str(five.user_home), "~").splitlines()
    assert lines[:7] == ["0 0 ~", "1 0 ~", "2 1 ~", "3 1 ~", "0 0 ~ mine", "2 1 ~ mine", "3 1 ~"]
    assert lines[7:9] == ["pbsdsh(): task 0 exit status 3", "0"]
    assert "from 0 to 3" in lines[9] and "start the command no-such" in lines[10]
    assert lines[11] == "1"
    assert "only inside a job" in five.refused("pbsdsh", "true")


def test_rsh_relays_streams_status_and_variables_but_only_within_the_job(five):
    script = """
        other=$(tail -1 $PBS_NODEFILE); export MINE=mine
        head -c 5000000 /dev/urandom >big; qdeck-rsh $other cat <big | cmp - big && echo same
        qdeck-rsh -x $other 'echo $MINE >/dev/stderr;' exit 7; echo $?
        test "$(qdeck-rsh $other 'echo $TMPDIR')" != $TMPDIR && echo own
        qdeck-rsh $other qdeck-rsh $(head -1 $PBS_NODEFILE) echo back
        qdeck-rsh $(printf 'n%s\\n' 1 2 3 | grep -vxFf $PBS_NODEFILE | head -1) true 2>err; echo $?
    """
    lines = run(five, "nodes=2", script).split()
    assert lines == ["same", "mine", "7", "own", "back", "255"]


def test_a_remote_command_is_limited_and_ends_with_the_job(five):
    detach = "qdeck-rsh $(tail -1 $PBS_NODEFILE) 'setsid sleep 600 >/dev/null 2>&1 & echo $!'"
    assert not is_alive(int(run(five, "nodes=2", detach)))
    grab = "pbsdsh -n 1 sh -c 'head -c 400M /dev/zero | tail | sleep 600'; sleep 600"
    five.wait_for(job := start(five, "nodes=2,mem=400mb", grab))
    assert five.json("why", job)["reasons"][0]["code"] == "memory_limit"


def test_a_remote_command_outlives_the_server_and_its_agent(five):
    wait = f"touch {five.work}/began; {five.gated('go', 'echo done; exit 5')}"
    (five.work / "remote").write_text(wait)
    job = start(five, "nodes=n1+n2", "qdeck-rsh n2 sh $PWD/remote 2>/dev/null; echo $?")
    wait_until((five.work / "began").exists)
    agent = five.node("n2")["agent_pid"]
    kill_and_wait(five.json("status")["server"]["pid"])
    kill_and_wait(agent)
    five.open_gate("go")
    five.ok("qdeck", "up")
    five.wait_for(job)
    assert (five.work / "out").read_text() == "done\n5\n"
