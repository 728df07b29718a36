"""The part of a job's environment that depends on the node: cores, GPUs, TMPDIR and MPI."""

import os
import shutil
import site
import sys
from collections import Counter
from collections.abc import Callable

from qdeck_daemon.agent.launcher.accounts import PATH, Account
from qdeck_daemon.agent.launcher.files import SCRATCH_PREFIX, is_public
from qdeck_protocol.agents import Launch

TEMPORARY = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
_COMMANDS = os.path.join(os.path.dirname(__file__), "bin")
_HOST = os.uname().nodename
_THREADS = "QDECK_CORES"  # Also tells our OMP_NUM_THREADS from one that the user chose.
_HOST_FILES = "OMPI_MCA_orte_default_hostfile", "HYDRA_HOST_FILE"
_SCRIPTS = f"{sys.prefix}/bin", f"{site.getuserbase()}/bin", *os.get_exec_path(), PATH
_RSH = shutil.which("qdeck-rsh", path=os.pathsep.join(_SCRIPTS))
_RSH_IS_PUBLIC = bool(_RSH and is_public(_RSH))


def without_inherited(variables: dict[str, str]) -> dict[str, str]:
    """Leave out what was not chosen, but copied from another job, node or the agent's shell."""
    stale: list[str] = []
    for name in "TMPDIR", "TMP":
        if folder := variables.get(name):
            copied = os.path.basename(folder).startswith(SCRATCH_PREFIX)
            if copied or os.path.normpath(folder) in (TEMPORARY, "/tmp"):
                stale.append(name)
    if _THREADS in variables:
        stale += _THREADS, "HOSTNAME", "QDECK_PROGRAMS", *_HOST_FILES
        if variables.get("OMP_NUM_THREADS") == variables[_THREADS]:
            stale.append("OMP_NUM_THREADS")
    if not stale:
        return variables
    return {name: text for name, text in variables.items() if name not in stale}


def defaults(
    launch: Launch, account: Account, scratch: str, alone: bool, provide: Callable[[str], str]
) -> dict[str, str]:
    """What the profile or the job may override. `provide` makes a file of a text."""
    cores = str(len(launch.slots))
    nodes = _ranks_by_node(launch)
    variables = account.variables | {
        "HOSTNAME": _HOST,
        "TMPDIR": scratch,
        "OMP_NUM_THREADS": cores,
        _THREADS: cores,
        _HOST_FILES[0]: provide("".join(f"{name} slots={count}\n" for name, count in nodes)),
        _HOST_FILES[1]: provide("".join(f"{name}:{count}\n" for name, count in nodes)),
        # Open MPI would bind from core 0, whichever cores the job has.
        "OMPI_MCA_hwloc_base_binding_policy": "none",
    }
    if "SGE_ROOT" in launch.variables:
        variables["TMP"] = scratch
    if rsh := _rsh_for(account):
        variables["QDECK_PROGRAMS"] = os.path.dirname(rsh)
    if len(nodes) > 1 or (rsh and len(launch.slots) > 1):
        variables |= {
            "OMPI_MCA_plm_rsh_agent": rsh or "qdeck-rsh",
            "OMPI_MCA_plm_rsh_disable_qrsh": "1",
            "OMPI_MCA_orte_set_default_slots": "1",
            "OMPI_MCA_orte_keep_fqdn_hostnames": "1",
            "HYDRA_LAUNCHER": "rsh",
            "HYDRA_LAUNCHER_EXEC": rsh or "qdeck-rsh",
            # qdeck-rsh carries the environment; Hydra would also carry this node's TMPDIR.
            "HYDRA_ENV": "none",
        }
    if len(nodes) > 1 and not alone:
        # Open MPI names its shared memory after the host, which such nodes have in common.
        variables["OMPI_MCA_btl"] = "^vader"
    return variables


def commands_folder(launch: Launch, account: Account) -> str:
    """A job that brings its own PATH keeps it as it is, unless it needs the parallel tools."""
    is_parallel = len(launch.slots) > 1 or len(launch.nodes) > 1
    return (
        _COMMANDS if _rsh_for(account) and (is_parallel or "PATH" not in launch.variables) else ""
    )


def _rsh_for(account: Account) -> str | None:
    return _RSH if _RSH_IS_PUBLIC or not account.foreign else None


def _ranks_by_node(launch: Launch) -> list[tuple[str, int]]:
    """A node file has a line for each rank, which may be fewer than the cores."""
    listed = list(Counter(launch.files.get("PBS_NODEFILE", "").split()).items())
    nodes = listed or launch.nodes or [("", len(launch.slots))]
    return nodes if len(nodes) > 1 else [("localhost", nodes[0][1])]


def fixed(launch: Launch, home: str, has_gpus: bool) -> dict[str, str]:
    """What neither the profile nor the job's own variables override."""
    variables = {"QDECK_HOME": home}
    if has_gpus or launch.gpus:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, launch.gpus))
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # The order in which they were counted.
    return variables
