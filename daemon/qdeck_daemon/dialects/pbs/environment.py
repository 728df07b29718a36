"""The variables that a PBS job finds set."""

from qdeck_daemon.dialects.pbs.chunks import Chunk, ranks_by_node
from qdeck_daemon.dialects.pbs.naming import PATH_VARIABLES, TORQUE_VERSION
from qdeck_protocol.errands import INTERACTIVE_SCRIPT
from qdeck_protocol.request import Request, Submission, Submitter
from qdeck_protocol.runs import Run

_COPIED = ("HOME", "LOGNAME", "PATH", "SHELL", "LANG", "MAIL", "TZ")
_OF_ONE_JOB = frozenset((
    *PATH_VARIABLES, "PBS_ENVIRONMENT", "ENVIRONMENT", "PBS_VERSION", "PBS_NP", "PBS_NUM_NODES",
    "PBS_NUM_PPN", "PBS_NODENUM", "PBS_VNODENUM", "PBS_TASKNUM", "PBS_WALLTIME", "PBS_NODEFILE",
    "PBS_GPUFILE", "PBS_MICFILE", "PBS_JOBCOOKIE", "PBS_MOMPORT", "PBS_ARRAY_ID", "NCPUS",
    "QDECK_JOB_ID", "QDECK_TASK", "QDECK_PARAMETER",
))  # fmt: skip


def without_outer_job(variables: dict[str, str]) -> dict[str, str]:
    """If these were copied inside a job, leave out the ones that describe that job."""
    if "PBS_JOBID" not in variables or "PBS_ENVIRONMENT" not in variables:
        return variables
    return {
        name: value
        for name, value in variables.items()
        if name not in _OF_ONE_JOB and not name.startswith("PBS_O_")
    }


def origin_variables(
    server: str, owner: str, request: Request, submitter: Submitter
) -> dict[str, str]:
    variables = {
        "PBS_O_QUEUE": request.queue,
        "PBS_O_LOGNAME": owner,
        **{f"PBS_O_{k}": submitter.variables[k] for k in _COPIED if k in submitter.variables},
        "PBS_O_WORKDIR": submitter.folder,
        "PBS_O_HOST": submitter.host,
        "PBS_O_SERVER": server,
    }
    if request.folder:
        variables["PBS_O_INITDIR"] = request.folder
    return variables


def run_variables(request: Request, submission: Submission, run: Run) -> dict[str, str]:
    demand, interactive = request.demand, submission.script == INTERACTIVE_SCRIPT
    variables = {
        "PBS_ENVIRONMENT": "PBS_INTERACTIVE" if interactive else "PBS_BATCH",
        "ENVIRONMENT": "BATCH",
        "PBS_VERSION": f"TORQUE-{TORQUE_VERSION}",
        "PBS_NP": str(demand.cores),
        "PBS_NUM_NODES": str(len(run.shares)),
        "PBS_NUM_PPN": str(len(run.shares[0].slots)),
        "NCPUS": str(len(run.shares[0].slots)),
        "PBS_NODENUM": "0",
        "PBS_VNODENUM": "0",
        "PBS_TASKNUM": "1",
    }
    if demand.walltime:
        variables["PBS_WALLTIME"] = str(demand.walltime)
    return variables


def chunk_variables(submission: Submission, chunks: list[Chunk]) -> dict[str, str]:
    """Threads that are asked for beat a passed variable; the default does not."""
    if not chunks:
        return {}
    threads = str(chunks[0].threads or chunks[0].cores)
    passed = not chunks[0].threads and "OMP_NUM_THREADS" in submission.variables
    return {"NCPUS": threads} if passed else {"NCPUS": threads, "OMP_NUM_THREADS": threads}


def node_file(submission: Submission, chunks: list[Chunk], run: Run) -> str:
    """A line for each core, or each of the chunks' MPI processes; the script's own node first."""
    if not chunks:
        return "".join(f"{share.node}\n" * len(share.slots) for share in run.shares)
    ranks = ranks_by_node(chunks, run.shares, apart="scatter" in submission.extras["arrangement"])
    return "".join(f"{share.node}\n" * ranks[share.node] for share in run.shares)


def gpu_file(run: Run) -> str:
    return "".join(f"{share.node}-gpu{gpu}\n" for share in run.shares for gpu in share.gpus)
