"""The administrator's scripts: prologue, epilogue and health check. All of this may block."""

import os
import re
from functools import partial
from pathlib import Path
lazy import subprocess
lazy import tempfile

from qdeck_daemon.agent.launcher.endings import LaunchError, NodeFault
from qdeck_daemon.agent.launcher.forking import Fork, in_child
from qdeck_daemon.agent.launcher.job import Job
from qdeck_daemon.agent.site_scripts import PARALLEL, SCRIPT_PATH, danger_in, defect_in
from qdeck_daemon.tails import last_lines, tail_of
from qdeck_protocol.agents import Launch
from qdeck_protocol.record import Record
from qdeck_protocol.runs import Ending, Usage
from qdeck_protocol.units import KIB, duration_setting, duration_words

_ENVIRONMENT = {"PATH": SCRIPT_PATH}
_COMMAND_SECONDS = 24 * 3600.0
_NEVER_BEGAN = -1  # Torque's exit status for it.


class Outcome(Record):
    exit_code: int | None = 0  # None if it did not run to its end.
    trouble: str = ""


def labels_of(launch: Launch) -> tuple[str, ...]:
    """Job id, name, requested resources, queue and account."""
    shape = "+".join(f"1:ppn={cores}" for _, cores in launch.nodes or [("", len(launch.slots))])
    asked = [f"nodes={shape}"]
    if launch.memory:
        asked.append(f"mem={launch.memory // KIB}kb")
    if launch.walltime:
        asked.append(f"walltime={duration_setting(launch.walltime)}")
    # Root's script gets this word, and a user can set variables, so its form is checked.
    job, full = str(launch.key.job), launch.variables.get("PBS_JOBID", "")
    job = full if re.fullmatch(rf"{re.escape(job)}\.[\w.-]+", full) else job
    return job, launch.name, ",".join(asked), launch.queue, launch.account


def run_prologue(fork: Fork, path: str, seconds: float, job: Job) -> None:
    """Raises `LaunchError` unless the job may begin."""
    words = [*job.booked.labels[1:], job.script]
    outcome = _run_for(job, fork, "prologue", path, seconds, words)
    if outcome.trouble:
        raise (LaunchError if outcome.exit_code == 1 else NodeFault)(outcome.trouble)


def run_epilogue(fork: Fork, path: str, seconds: float, job: Job, end: Ending, used: Usage) -> str:
    """What went wrong, if anything."""
    _, name, asked, queue, account = job.booked.labels
    spent = (
        f"cput={duration_setting(used.cpu_seconds)},mem={used.memory_peak // KIB}kb,"
        f"walltime={duration_setting(used.seconds)}"
    )
    status = 256 + end.signal if end.signal else end.exit_code
    status = _NEVER_BEGAN if status is None else status
    words = [name, str(job.pid), asked, spent, queue, account, str(status), job.script]
    return _run_for(job, fork, "epilogue", path, seconds, words).trouble


def check_health(fork: Fork, path: str, seconds: float) -> str:
    """Empty if the node is well."""
    return _run(fork, "health script", [path], {}, seconds).trouble


def run_command(fork: Fork, line: str) -> str:
    """An administrator's shell line. What went wrong, if anything."""
    variables = os.environ | _ENVIRONMENT
    return _run(fork, "command", ["/bin/sh", "-c", line], variables, _COMMAND_SECONDS, line).trouble


def _run_for(
    job: Job, fork: Fork, role: str, path: str, seconds: float, words: list[str]
) -> Outcome:
    booked = job.booked
    if booked.standby:
        path += PARALLEL
        if not os.path.lexists(path):
            return Outcome()
    group = job.account.group if job.account else ""
    command = [path, booked.labels[0], booked.user, group, *words]
    return _run(fork, role, command, {"QDECK_JOB_TMPDIR": booked.scratch}, seconds)


def _run(
    fork: Fork,
    role: str,
    command: list[str],
    variables: dict[str, str],
    seconds: float,
    name: str = "",
) -> Outcome:
    try:
        outcome = in_child(fork, None, partial(_execute, command, variables), Outcome, seconds)
    except TimeoutError:
        outcome = Outcome(None, f"was stopped after {duration_words(round(seconds))}")
    except OSError as error:
        outcome = Outcome(None, f"could not be run: {error.strerror or error}")
    if outcome.trouble:
        outcome.trouble = f"the {role} {name or command[0]} {outcome.trouble}"
    return outcome


def _execute(command: list[str], variables: dict[str, str]) -> Outcome:
    try:
        path = Path(command[0]).resolve(strict=True)
        if danger := danger_in(command[0], path):
            return Outcome(None, f"was not run, because {danger}")
        # A file, since a pipe would be held open by a service that the script starts.
        with tempfile.TemporaryFile() as output:
            code = subprocess.call(
                command,
                executable=path,
                env=_ENVIRONMENT | variables,
                cwd="/",
                stdout=output,
                stderr=output,
            )
            said = last_lines(tail_of(output))[-1:]
    except OSError as error:
        return Outcome(None, f"could not be run: {defect_in(command[0]) or error.strerror}")
    except ValueError:
        return Outcome(1, "could not be run: the job's name or account holds a NUL character")
    if not code:
        return Outcome()
    what = f"exited with {code}" if code > 0 else f"was killed by signal {-code}"
    # Behind env, or after an option, a bad #! line shows only as the script's failure.
    defect = defect_in(command[0])
    return Outcome(code, ": ".join([what, *said]) + f"; {defect}" * bool(defect))
