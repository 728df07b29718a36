"""What a Grid Engine job finds when it starts: its variables, host file and output files."""

import os
import platform
import re
from signal import SIGUSR1, SIGUSR2

from qdeck_daemon.dialects.gridengine.labels import environment_of, named_environment
from qdeck_daemon.dialects.gridengine.resources import NOTIFY_SECONDS, SOFT_TIME_GRACE, UNCAPPED
from qdeck_daemon.dialects.pbs import environment as pbs_environment
from qdeck_daemon.dialects.pbs import naming
from qdeck_daemon.dialects.words import expand
from qdeck_protocol.agents import Launch
from qdeck_protocol.ids import JobId
from qdeck_protocol.request import Key, Request, Submission
from qdeck_protocol.runs import Run

ARCHITECTURE = "lx-" + {"x86_64": "amd64", "aarch64": "arm64"}.get(
    platform.machine(), platform.machine()
)
PATH_VARIABLES = ("JOB_ID", "JOB_NAME", "TASK_ID", "SGE_TASK_ID", "USER", "HOSTNAME")
_COPIED = ("HOME", "LOGNAME", "MAIL", "PATH", "SHELL", "TZ")
_OF_ONE_JOB = re.compile(
    r"JOB_(ID|NAME|SCRIPT)|REQ(UEST|NAME)|QUEUE|N(SLOTS|HOSTS|QUEUES)|ENVIRONMENT|RESTARTED"
    r"|PE(_HOSTFILE)?|TMP(DIR)?|SGE_(ACCOUNT|CWD_PATH|STD[A-Z]+_PATH|TASK_[A-Z]+|O_[A-Z]+)"
    r"|QDECK_(JOB_ID|TASK|PARAMETER)"
)
_UNDEFINED = "undefined"


def without_outer_job(variables: dict[str, str]) -> dict[str, str]:
    """If these were copied inside a job, leave out the ones that describe that job."""
    if "JOB_ID" not in variables or "SGE_TASK_ID" not in variables:
        return variables
    return {name: value for name, value in variables.items() if not _OF_ONE_JOB.fullmatch(name)}


def complete_launch(launch: Launch, request: Request, submission: Submission, run: Run) -> None:
    job, extras, host = run.key.job, submission.extras, run.shares[0].node
    launch.output, launch.error = output_paths(job, launch.user, request, submission, host)
    launch.input = expand(extras.get("input", ""), _path_values(job, launch.user, request, host))
    launch.append, launch.shell_wins = True, "no_shell" not in extras
    launch.variables = {
        **pbs_environment.without_outer_job(without_outer_job(submission.variables)),
        **_origin_variables(launch.user, submission),
        **_job_variables(request, submission, run),
        "SGE_STDOUT_PATH": launch.output,
        "SGE_STDERR_PATH": launch.error,
        "SGE_STDIN_PATH": launch.input or os.devnull,
        **launch.variables,
    }
    if root := submission.submitter.variables.get("SGE_ROOT"):
        launch.variables["SGE_ROOT"], launch.path_first = root, os.path.join(root, "bin")
    if named_environment(submission) or len(run.shares) > 1:
        launch.variables["PE"] = environment_of(request.demand, submission) or "smp"
        launch.files["PE_HOSTFILE"] = "".join(
            f"{share.node} {len(share.slots)} {request.queue}@{share.node} UNDEFINED\n"
            for share in run.shares
        )
    if SOFT_TIME_GRACE in extras:
        launch.stop_signal, launch.kill_delay = int(SIGUSR1), _grace(extras[SOFT_TIME_GRACE])
    elif "notify" in extras:
        launch.stop_signal, launch.kill_delay = int(SIGUSR2), NOTIFY_SECONDS
    amounts = [each.value for each in submission.settings if each.key is Key.PMEM]
    if amounts and amounts[-1] == extras.get(UNCAPPED):  # An alteration makes it a limit.
        launch.memory = 0


def output_paths(
    job: JobId, owner: str, request: Request, submission: Submission, host: str = ""
) -> tuple[str, str]:
    """By default `name.o7` in the job's folder, and for a task `name.o7.1`."""
    values = _path_values(job, owner, request, host)

    def path(asked: str, stream: str) -> str:
        text = expand(asked, values) if asked else os.path.join(_folder(request, submission), "")
        if not text.endswith("/"):
            return text
        return naming.output_path("", stream, text, job, request.name, {}, ".")

    output = path(request.error, "e") if request.join == "eo" else path(request.output, "o")
    return output, path(request.error, "e") if request.join == "n" else output


def _grace(text: str) -> int:
    """Any client can write the extras, and must not outlive its limits by them."""
    return min(int(text), NOTIFY_SECONDS) if re.fullmatch("[0-9]{1,2}", text) else NOTIFY_SECONDS


def _folder(request: Request, submission: Submission) -> str:
    return request.folder or submission.submitter.variables.get("HOME", "/")


def _path_values(job: JobId, owner: str, request: Request, host: str) -> dict[str, str]:
    task = _UNDEFINED if job.task is None else str(job.task)
    values = str(job.number), request.name.replace("/", "_"), task, task, owner, host
    return {name: value for name, value in zip(PATH_VARIABLES, values, strict=True) if value}


def _origin_variables(owner: str, submission: Submission) -> dict[str, str]:
    submitter = submission.submitter
    return {
        "SGE_O_LOGNAME": owner,
        **{f"SGE_O_{k}": submitter.variables[k] for k in _COPIED if k in submitter.variables},
        "SGE_O_HOST": submitter.host,
        "SGE_O_WORKDIR": submitter.folder,
        "SGE_CELL": "default",
        "SGE_ARCH": ARCHITECTURE,
        "ARC": ARCHITECTURE,
        "ENVIRONMENT": "BATCH",
    }


def _job_variables(request: Request, submission: Submission, run: Run) -> dict[str, str]:
    tasks: tuple[int | str | None, ...] = (_UNDEFINED,) * 4
    if array := request.array:
        tasks = run.key.task, array.spans[0][0], array.spans[-1][1], array.spans[0][2]
    names = "SGE_TASK_ID", "SGE_TASK_FIRST", "SGE_TASK_LAST", "SGE_TASK_STEPSIZE"
    return {
        **dict(zip(names, map(str, tasks), strict=True)),
        **dict.fromkeys(("JOB_NAME", "REQUEST", "REQNAME"), request.name),
        **dict.fromkeys(("NHOSTS", "NQUEUES"), str(len(run.shares))),
        "JOB_ID": str(run.key.number),
        "JOB_SCRIPT": submission.script_path or submission.extras.get("command", "STDIN"),
        "QUEUE": request.queue,
        "HOSTNAME": run.shares[0].node,
        "NSLOTS": str(sum(len(share.slots) for share in run.shares)),
        "RESTARTED": str(int(run.key.attempt > 1)),
        "SGE_ACCOUNT": request.account or "sge",
        "SGE_CWD_PATH": _folder(request, submission),
    }
