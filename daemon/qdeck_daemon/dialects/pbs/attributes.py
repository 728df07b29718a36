"""Jobs as lists of Torque's or PBS Pro's attributes, for `qstat -f`."""

import re
import time
from collections.abc import Callable, Iterator, Mapping

from qdeck_daemon.dialects.pbs.environment import origin_variables, without_outer_job
from qdeck_daemon.dialects.pbs.resources import KEYS
from qdeck_daemon.dialects.pbs.selection import selected
from qdeck_daemon.dialects.pbs.tables import job_name, state_letter
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobDetail, State
from qdeck_protocol.reasons import End, Wait
from qdeck_protocol.request import Key, Reading
from qdeck_protocol.spelling import parse_size
from qdeck_protocol.text import printable
from qdeck_protocol.units import KIB, duration_setting, size_setting

_WIDTH = 77
_RESOURCE_NAMES = {key: name for name, key in KEYS.items()}
_PRO_NAMES = {
    "exit_status": "Exit_status",
    "job_array_id": "array_index",
    "job_array_request": "array_indices_submitted",
    "start_count": "run_count",
    "start_time": "stime",
    "submit_args": "Submit_arguments",
}
_EXIT_STATUSES = {
    End.WALLTIME: -11,
    End.MEMORY_LIMIT: -10,
    End.CPU_TIME: -12,
    End.LAUNCH_FAILED: -1,
    End.NODE_LOST: -4,
    End.NOT_KNOWN: -4,
    End.CANCELLED: 271,
    End.DEPENDENCY_FAILED: 271,
    End.SUCCESS: 0,
}


def block(heading: str, attributes: Mapping[str, object], *, wrap: bool) -> list[str]:
    """Attributes that are not set are left out."""
    lines = [
        f"    {name} = {value}"
        for name, value in attributes.items()
        if value is not None and value != ""
    ]
    if not "".join(lines).isprintable():
        lines = list(map(printable, lines))
    if wrap:
        lines = [line if len(line) < _WIDTH else _wrapped_line(line) for line in lines]
    return [printable(heading), *lines, ""]


def _wrapped_line(line: str) -> str:
    cut = line.index(" = ") + 3
    return line[:cut] + "".join(_wrapped(line[cut:], cut))


def _wrapped(value: str, column: int) -> Iterator[str]:
    """Break before a comma's piece that would reach the margin, and inside one still too long."""
    for place, piece in enumerate(value.split(",")):
        if place:
            yield ","
            if column + len(piece) >= _WIDTH:
                yield "\n\t"
                column = 9
        start = 0
        while column + len(piece) - start > _WIDTH:
            end = start + _WIDTH + 1 - column
            yield piece[start:end] + "\n\t"
            start, column = end, 8
        yield piece[start:]
        column += len(piece) - start


def job_attributes(
    detail: JobDetail, server: str, now: float, date: Callable[[float], object] = time.ctime
) -> dict[str, object]:
    def when(moment: float | None) -> object:
        return date(moment) if moment else None

    row, request, submission = detail.row, detail.reading.request, detail.submission
    host = submission.submitter.host if submission else server
    setup = detail.runs[-1].setup if detail.runs else None
    task = JobId.parse(row.id).task
    running = row.state is State.RUNNING and row.tasks is None
    elapsed = _elapsed(detail, now)
    array = f"{request.array}" + f"%{request.throttle}" * bool(request.throttle)
    extras, asked = submission.extras if submission else {}, resources(detail.reading)
    if submission and (select := selected(submission)):
        asked |= {"ncpus": str(request.demand.cores), "place": extras.get("place", "free")}
        asked = dict(sorted((asked | {"select": select}).items()))
    variables = _variables(detail, server).items()
    return {
        "Job_Name": job_name(row),
        "Job_Owner": f"{row.owner}@{host}",
        **_used(detail, elapsed),
        "job_state": state_letter(row),
        "queue": row.queue,
        "server": server,
        "Account_Name": request.account,
        "Checkpoint": "u",
        "ctime": when(row.submitted),
        "depend": _typed(detail.reading, Key.DEPEND),
        "Error_Path": detail.error and f"{host}:{detail.error}",
        "exec_host": row.hosts,
        "Execution_Time": when(request.start_after),
        "Hold_Types": hold_types(detail),
        "Join_Path": request.join,
        "Keep_Files": "n",
        "Mail_Points": request.mail_when,
        "Mail_Users": request.mail_to,
        "mtime": when(max(row.submitted, row.started or 0, row.ended or 0)),
        "Output_Path": detail.output and f"{host}:{detail.output}",
        "Priority": request.priority,
        "qtime": when(row.submitted),
        "Rerunable": request.rerun,
        **{f"Resource_List.{name}": value for name, value in asked.items()},
        "session_id": (setup and setup.pid) or None,
        "Shell_Path_List": request.shell,
        "Variable_List": ",".join(
            name + "=" + value.replace(",", "\\,") for name, value in variables
        ),
        "euser": row.owner,
        "queue_type": "E",
        "interactive": detail.is_interactive or None,
        "node_exclusive": request.demand.exclusive or None,
        "project": extras.get("project"),
        "comment": detail.comment,
        "exit_status": exit_status(detail),
        "submit_args": submission and submission.command_line.removeprefix("qsub").strip(),
        "job_array_request": array if request.array and task is None else None,
        "job_array_id": task,
        "umask": None if request.umask == 0o077 else request.umask,
        "start_time": when(row.started),
        "Walltime.Remaining": int(row.walltime - elapsed) if running and row.walltime else None,
        "start_count": len(detail.runs) or None,
        "fault_tolerant": False,
        "comp_time": when(row.ended),
        "job_radix": 0,
        "submit_host": submission and host,
        "init_work_dir": submission and submission.submitter.folder,
        "request_version": 1,
    }


def pro_attributes(detail: JobDetail, server: str, now: float) -> dict[str, object]:
    """As PBS Pro names and spells them."""
    row = detail.row
    attributes = job_attributes(detail, server, now)
    for ours, theirs in _PRO_NAMES.items():
        attributes[theirs] = attributes.pop(ours)
    if row.state.ended:
        attributes["job_state"] = "F" if attributes["array_index"] is None else "X"
    elif row.tasks and row.started is not None:
        attributes["job_state"] = "B"
    return attributes | {
        "array": row.tasks and "True",
        "exec_host": "+".join(
            f"{share.node}/{share.slots[0]}*{len(share.slots)}"
            for share in (detail.runs[-1].shares if detail.runs and row.hosts else ())
        ),
        "Rerunable": str(attributes["Rerunable"]),
        "Resource_List.ncpus": row.cores,
        "Resource_List.nodect": row.nodes,
        "Variable_List": _variables(detail, server) or None,
    }


def resources(reading: Reading) -> dict[str, str]:
    request, values = reading.request, {}
    for choice in reading.choices:
        key, typed = choice.winner.key, choice.winner.value.strip()
        if key not in _RESOURCE_NAMES or not typed:
            continue
        if key in (Key.MEM, Key.PMEM):
            typed = _size(typed)
        elif key in (Key.WALLTIME, Key.CPU_TIME):
            seconds = request.demand.walltime if key is Key.WALLTIME else request.cpu_time
            typed = duration_setting(seconds)
        elif key is Key.PROCS:
            typed = str(request.demand.cores)
        elif key is Key.NODES:
            values["nodect"] = str(request.demand.nodes)
        values[_RESOURCE_NAMES[key]] = typed
    return dict(sorted(values.items()))


def exit_status(detail: JobDetail) -> int | None:
    ending = detail.ending
    if ending is None or (ending.cause is End.CANCELLED and detail.row.started is None):
        return None
    if ending.cause in _EXIT_STATUSES:
        return _EXIT_STATUSES[ending.cause]
    # Whatever else happened was a failure, and must not be taken for a success.
    return ending.exit_code or (128 + ending.signal if ending.signal else 1)


def _size(typed: str) -> str:
    """In the unit that was typed, if Torque could have read it."""
    if match := re.fullmatch(r"0*(\d+)([kmgtp]?)b?", typed.lower()):
        return f"{match[1]}{match[2]}b"
    return size_setting(parse_size(typed))


def _typed(reading: Reading, key: Key) -> str:
    return next((each.winner.value for each in reading.choices if each.winner.key is key), "")


def _elapsed(detail: JobDetail, now: float) -> float:
    row = detail.row
    if detail.runs and row.state.ended:
        return detail.runs[-1].usage.seconds
    return 0 if row.started is None else max(0, (row.ended or now) - row.started)


def _used(detail: JobDetail, elapsed: float) -> dict[str, str]:
    if detail.row.started is None:
        return {}
    return {
        "resources_used.cput": duration_setting(detail.row.cpu_seconds),
        "resources_used.mem": f"{detail.row.memory_peak // KIB}kb",
        "resources_used.walltime": duration_setting(elapsed),
    }


def hold_types(detail: JobDetail) -> str:
    kinds = {"o" if hold.administrative else "u" for hold in detail.holds}
    if detail.row.reason_code == Wait.DEPENDENCY:
        kinds.add("s")
    return "".join(kind for kind in "uos" if kind in kinds) or "n"


def _variables(detail: JobDetail, server: str) -> dict[str, str]:
    if not (submission := detail.submission):
        return {}
    request = detail.reading.request
    variables = origin_variables(server, detail.row.owner, request, submission.submitter)
    return variables | without_outer_job(submission.variables)
