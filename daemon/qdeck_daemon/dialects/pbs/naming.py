"""What Torque calls a job, a task and their output files."""

import os
import re

from qdeck_daemon.dialects.words import VARIABLE
from qdeck_protocol.ids import JobId

TORQUE_VERSION = "6.1.3"  # The release whose behaviour is followed; tools ask for it.
PATH_VARIABLES = ("PBS_JOBID", "PBS_JOBNAME", "PBS_ARRAYID", "PBS_ARRAY_INDEX", "PBS_QUEUE")
PRO_INDEX = "^array_index^"
# A file's name holds 255 bytes, and the job's number and index follow the job's name.
_NAME_BYTES = 220


def task_name(name: str, task: int | None) -> str:
    return name if task is None else f"{name}-{task}"


def identity(job: JobId, server: str, name: str, queue: str) -> dict[str, str]:
    """The values of those `PATH_VARIABLES` that this job has."""
    variables = {
        "PBS_JOBID": f"{job}.{server}",
        "PBS_JOBNAME": task_name(name, job.task),
        "PBS_QUEUE": queue,
    }
    if job.task is not None:
        variables["PBS_ARRAYID"] = variables["PBS_ARRAY_INDEX"] = str(job.task)
        variables["PBS_ARRAY_ID"] = f"{job.number}[].{server}"
    return variables


def output_path(
    asked: str,
    stream: str,
    folder: str,
    job: JobId,
    name: str,
    variables: dict[str, str],
    glue: str = "-",
) -> str:
    """Where stream `o` or `e` goes: by default `folder/name.o7`, and for a task `name.o7-1`.

    `glue` goes before a task's index, which is added unless the path says where it belongs.
    """
    if asked == os.devnull:
        return asked

    def value(match: re.Match[str]) -> str:
        variable = match[1] or match[2]
        if variable not in PATH_VARIABLES:
            return match[0]
        return variables.get(variable, "").replace("/", "_")

    path = VARIABLE.sub(value, asked) if asked else os.path.join(folder, "")
    if path.endswith("/"):
        stem = os.fsdecode(os.fsencode(name.replace("/", "_"))[:_NAME_BYTES])
        path = f"{path}{stem}.{stream}{job.number}"
    if job.task is None:
        return path
    return (
        path.replace(PRO_INDEX, str(job.task)) if PRO_INDEX in asked else f"{path}{glue}{job.task}"
    )
