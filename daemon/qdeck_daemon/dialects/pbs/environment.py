"""The variables that a PBS job finds set."""

from qdeck_daemon.dialects.pbs.naming import PATH_VARIABLES, TORQUE_VERSION
from qdeck_protocol.request import Request, Submitter
from qdeck_protocol.runs import Run

_COPIED = ("HOME", "LOGNAME", "PATH", "SHELL", "LANG", "MAIL", "TZ")
_OF_ONE_JOB = frozenset((
    *PATH_VARIABLES, "PBS_ENVIRONMENT", "ENVIRONMENT", "PBS_VERSION", "PBS_NP", "PBS_NUM_NODES",
    "PBS_NUM_PPN", "PBS_NODENUM", "PBS_VNODENUM", "PBS_TASKNUM", "PBS_WALLTIME", "PBS_NODEFILE",
    "PBS_GPUFILE", "PBS_MICFILE", "PBS_JOBCOOKIE", "PBS_MOMPORT",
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


def run_variables(request: Request, run: Run) -> dict[str, str]:
    demand = request.demand
    variables = {
        "PBS_ENVIRONMENT": "PBS_BATCH",
        "ENVIRONMENT": "BATCH",
        "PBS_VERSION": f"TORQUE-{TORQUE_VERSION}",
        "PBS_NP": str(demand.cores),
        "PBS_NUM_NODES": str(len(run.shares)),
        "PBS_NUM_PPN": str(len(run.shares[0].slots)),
        "PBS_NODENUM": "0",
        "PBS_VNODENUM": "0",
        "PBS_TASKNUM": "1",
    }
    if demand.walltime:
        variables["PBS_WALLTIME"] = str(demand.walltime)
    return variables


def node_file(run: Run) -> str:
    """One line for each core, the script's own node first."""
    return "".join(f"{share.node}\n" * len(share.slots) for share in run.shares)
