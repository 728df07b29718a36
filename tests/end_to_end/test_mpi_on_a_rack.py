"""MPI across hosts made of namespaces, for a user who has no SSH keys."""

import pytest

from tests.support.hosts import rack_of
from tests.support.mpi import MPIS, compile_ring, places_in
from tests.support.public_install import public_folder
from tests.support.shared import wait_for
from tests.support.users import unix_user

NODES = [f"n{number}" for number in range(1, 6)]


@pytest.fixture(scope="module")
def ann():
    with unix_user("ann") as user, rack_of("head", *NODES) as rack:
        head = rack["head"]
        head.ok("qdeck", "up", "--shared", "--nodes", 0)
        head.ok("qdeck", "node", "add", "root@n[1-5]", "--cores", 1)
        try:
            yield head.login(user)
        finally:
            head.ok("qdeck", "down", "--cancel")


@pytest.mark.parametrize("mpi", MPIS)
def test_one_rank_runs_on_each_of_five_hosts(ann, mpi):
    ring = compile_ring(mpi, public_folder())
    mpiexec = f"mpiexec.{mpi} --bynode" if mpi == "openmpi" else f"mpiexec.{mpi}"
    where = "sh -c 'echo on $(hostname) as $(id -un)'"
    script = f"{mpiexec} {ring} && {mpiexec} {where}\n"
    job = ann.ok("qsub", "-j", "oe", "-l", "nodes=5:ppn=1,walltime=60", stdin=script).strip()
    state = wait_for(ann, job, "done", "failed")["state"]
    output = ann.ok("qdeck", "logs", job)
    assert state == "done" and places_in(output) == [1] * 5, output
    places = sorted(line for line in output.splitlines() if line.startswith("on "))
    assert places == [f"on {node} as {ann.user.name}" for node in NODES]
