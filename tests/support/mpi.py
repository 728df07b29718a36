"""An MPI program whose ranks pass a token round a ring, and report where they ran."""

import re
import shutil
import subprocess
from collections import Counter

from tests.support.needs import need

MPIS = {"openmpi": "libopenmpi-dev", "mpich": "libmpich-dev"}
ALLOW_ROOT = "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"
_RING = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    int rank, size, token = 0;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank) MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    token++;
    if (rank + 1 < size) MPI_Send(&token, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
    MPI_Bcast(&token, 1, MPI_INT, size - 1, MPI_COMM_WORLD);
    printf("token %d in %s\n", token, getenv("TMPDIR"));
    return MPI_Finalize();
}
"""


def compile_ring(mpi, folder):
    program = folder / f"ring.{mpi}"
    command = need(shutil.which(f"mpicc.{mpi}"), MPIS[mpi]), "-xc", "-", "-xnone", "-o", program
    subprocess.run(command, input=_RING, text=True, check=True)
    return program


def places_in(output):
    """The number of ranks on each node, which its TMPDIR stands for."""
    ranks = re.findall(r"^token (\d+) in (\S+)$", output, re.MULTILINE)
    assert {int(token) for token, _ in ranks} == {len(ranks)}, output
    return sorted(Counter(folder for _, folder in ranks).values())
