"""qstat -j: jobs in full."""

import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from qdeck_daemon.core.attempts import SYSTEM
from qdeck_daemon.core.choosing import spelled_hosts
from qdeck_daemon.dialects.gridengine import formats
from qdeck_daemon.dialects.gridengine.entries import ERROR, Entry, detail_entries
from qdeck_daemon.dialects.gridengine.formats import element, elements, indented, nested
from qdeck_daemon.dialects.gridengine.labels import environment_of, project_of
from qdeck_daemon.dialects.gridengine.references import dotted, id_of, range_text, rows_for
from qdeck_daemon.dialects.gridengine.resources import MEMORY_NAME
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import GetJob
from qdeck_protocol.jobs import JobDetail
from qdeck_protocol.request import After
from qdeck_protocol.service import Service
from qdeck_protocol.spelling import shortened
from qdeck_protocol.units import duration_setting

_RUNNING_STATUS, _PRIORITY_BASE = 128, 1024
_MOST_ERRORS = 1000


class Requests(NamedTuple):
    """What a job of either flavour asks for, in Grid Engine's terms."""

    resources: dict[str, str]
    environment: str
    predecessors: list[str]
    array_predecessors: list[str]

    @staticmethod
    def of(detail: JobDetail) -> Requests:
        request = detail.reading.request
        demand, extras = request.demand, detail.submission.extras if detail.submission else {}
        part = demand.parts[0]
        resources = {
            "h_rt": str(demand.walltime or ""),
            "h_cpu": str(request.cpu_time // demand.cores or ""),
            extras.get(MEMORY_NAME, "h_vmem"): formats.exact_size(demand.memory // demand.cores)
            if demand.memory
            else "",
            "hostname": part.host or spelled_hosts(demand.hosts),
            "gpu": f"{part.gpus:g}" if part.gpus else "",
            **dict.fromkeys([*part.features, *["exclusive"] * demand.exclusive], "true"),
        }
        by_task = [c for c in request.conditions if c.kind is After.TASK]
        return Requests(
            {name: value for name, value in resources.items() if value},
            environment_of(demand, detail.submission),
            [dotted(c.parent) for c in request.conditions if c.kind is not After.TASK],
            [dotted(c.parent) for c in by_task],
        )


async def describe(session: Session, references: list[str], *, xml: bool) -> int:
    """Only if none of them is there is that an error; and as XML not even then."""
    found = False
    async for detail in _details(session.service, references):
        if xml and not found:
            await session.print([formats.XML_DECLARATION, "<detailed_job_info>", "  <djob_info>"])
        found = True
        await session.print(indented(_as_xml(detail), 2) if xml else _as_text(detail))
    if xml and found:
        await session.print(["  </djob_info>", "</detailed_job_info>"])
    elif xml:
        names = [element("ST_name", reference) for reference in references]
        await session.print([formats.XML_DECLARATION, *nested("unknown_jobs", names)])
    elif not found:
        session.complain(f"Following jobs do not exist: \n{shortened(', '.join(references), 4000)}")
        session.note("For a job that has ended: qacct -j JOB, or qdeck why JOB")
    return int(not (found or xml))


async def _details(service: Service, references: list[str]) -> AsyncIterator[JobDetail]:
    seen = set()
    for reference in references:
        async for row in rows_for(service, reference, ()):
            if row.id not in seen:
                seen.add(row.id)
                detail = await service.call(GetJob(row.id, brief=True, tasks=True))
                if not detail.row.state.ended:
                    yield detail


def _as_text(detail: JobDetail) -> list[str]:
    row, request, submission = detail.row, detail.reading.request, detail.submission
    requests, entries = Requests.of(detail), detail_entries(detail)
    blocked = any(entry.pending for entry in entries)
    facts: dict[str, object] = {
        "job_number": id_of(row).number,
        "submission_time": time.ctime(row.submitted),
        "owner": row.owner,
    }
    if submission:
        submitter = submission.submitter
        for name in ("HOME", "PATH", "SHELL"):
            facts[f"sge_o_{name.lower()}"] = submitter.variables.get(name, "")
        facts |= {"sge_o_workdir": submitter.folder, "sge_o_host": submitter.host}
    facts |= {
        "execution_time": time.ctime(request.start_after) if request.start_after else "",
        "account": request.account or "sge",
        "cwd": request.folder,
        "stderr_path_list": request.error and f"NONE:NONE:{request.error}",
        "merge": "y" * (request.join != "n"),
        "hard resource_list": ",".join(f"{k}={v}" for k, v in requests.resources.items()),
        "mail_list": request.mail_to,
        "notify": str(bool(submission and "notify" in submission.extras)).upper(),
        "job_name": row.name,
        "stdout_path_list": request.output and f"NONE:NONE:{request.output}",
        "priority": request.priority or "",
        "hard_queue_list": row.queue,
        "restart": "y" * request.rerun,
        "shell_list": request.shell and f"NONE:{request.shell}",
        "job_args": ",".join(submission.arguments) if submission else "",
        "script_file": _script_file(detail),
        "parallel environment": requests.environment
        and f"{requests.environment} range: {row.cores}",
        "jid_predecessor_list": ",".join(requests.predecessors) * blocked,
        "ja_ad_predecessor_list": ",".join(requests.array_predecessors) * blocked,
        "project": project_of(submission),
        "job-array tasks": range_text(request.array) if request.array else "",
        "maximum concurrency": request.throttle or "",
    }
    for entry in (each for each in entries if each.running):
        cpu, peak = duration_setting(entry.row.cpu_seconds), formats.size(entry.row.memory_peak, 3)
        facts[f"usage {_task(entry):9}"] = f"cpu={cpu}, maxvmem={peak}"
    for task, reason in _errors(detail, entries).items():
        facts[f"error reason {task:10}"] = reason
    facts["scheduling info"] = detail.comment * blocked
    shown = {f"{key}:": value for key, value in facts.items() if value != ""}
    return [formats.RULE, *formats.padded(shown, 28)]


def _as_xml(detail: JobDetail) -> list[str]:
    row, request = detail.row, detail.reading.request
    requests, entries = Requests.of(detail), detail_entries(detail)
    lines = elements(
        {
            "JB_job_number": id_of(row).number,
            "JB_submission_time": int(row.submitted),
            "JB_owner": row.owner,
            "JB_account": request.account or "sge",
            "JB_merge_stderr": str(request.join != "n").lower(),
            "JB_job_name": row.name,
            "JB_script_file": _script_file(detail),
            "JB_cwd": request.folder,
            "JB_execution_time": int(request.start_after),
            "JB_priority": _PRIORITY_BASE + request.priority,
            "JB_ja_task_concurrency": request.throttle,
        }
    )
    if requests.environment:
        lines.append(element("JB_pe", requests.environment))
        lines += nested("JB_pe_range", nested("ranges", _range(row.cores, row.cores, 1)))
    held = any(entry.pending and entry.state != "qw" for entry in entries)
    tasks = [_running_xml(entry) for entry in entries if entry.running]
    tasks += [_error_xml(*error) for error in _errors(detail, entries).items()]
    spans = request.array.spans if request.array else [(1, 1, 1)]
    lists = {
        ("JB_hard_resource_list", "qstat_l_requests"): [
            elements({"CE_name": name, "CE_stringval": value})
            for name, value in requests.resources.items()
        ],
        ("JB_hard_queue_list", "destin_ident_list"): [[element("QR_name", row.queue)]],
        ("JB_ja_tasks", "ulong_sublist"): tasks,
        ("JB_jid_predecessor_list", "job_predecessors"): [
            [element("JRE_job_number", job)] for job in requests.predecessors * held
        ],
        ("JB_ja_ad_predecessor_list", "job_predecessors"): [
            [element("JRE_job_number", job)] for job in requests.array_predecessors * held
        ],
        ("JB_ja_structure", "task_id_range"): [_range(*span) for span in spans],
    }
    for (outer, inner), members in lists.items():
        if members:
            lines += nested(outer, (line for each in members for line in nested(inner, each)))
    return nested("element", lines)


def _range(first: int, last: int, step: int) -> list[str]:
    return elements({"RN_min": first, "RN_max": last, "RN_step": step})


def _running_xml(entry: Entry) -> list[str]:
    usage = {"cpu": entry.row.cpu_seconds, "maxvmem": entry.row.memory_peak}
    scaled = [elements({"UA_name": name, "UA_value": f"{n:f}"}) for name, n in usage.items()]
    return [
        *elements({"JAT_status": _RUNNING_STATUS, "JAT_task_number": _task(entry)}),
        *nested("JAT_scaled_usage_list", (n for each in scaled for n in nested("scaled", each))),
        element("JAT_start_time", int(entry.since)),
    ]


def _error_xml(task: int, reason: str) -> list[str]:
    message = nested("ulong_sublist", elements({"QIM_type": 1, "QIM_message": reason}))
    return [
        *elements({"JAT_status": 0, "JAT_task_number": task, "JAT_start_time": 0}),
        *nested("JAT_message_list", message),
    ]


def _errors(detail: JobDetail, entries: list[Entry]) -> dict[int, str]:
    reasons = [
        f"{formats.clock(h.at)}: held because {h.note}" for h in detail.holds if h.by == SYSTEM
    ]
    failing = (entry.tasks or [1] for entry in entries if entry.state == ERROR and reasons)
    tasks = (task for each in failing for task in each)
    return {task: reasons[-1] for task, _ in zip(tasks, range(_MOST_ERRORS), strict=False)}


def _task(entry: Entry) -> int:
    return entry.tasks.spans[0][0] if entry.tasks else 1


def _script_file(detail: JobDetail) -> str:
    """Empty for another person's job."""
    submission = detail.submission
    return (
        (submission.script_path or submission.extras.get("command", "STDIN")) if submission else ""
    )
