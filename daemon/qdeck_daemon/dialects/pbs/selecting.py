"""qselect: the ids of the jobs that meet all the conditions given."""

import operator
import re
import time
from collections.abc import Callable

from qdeck_daemon.dialects.options import Option, Syntax, only_options
from qdeck_daemon.dialects.pbs.attributes import hold_types
from qdeck_daemon.dialects.pbs.finding import ENDED, WAITING, Filter, find_jobs, user_names
from qdeck_daemon.dialects.pbs.tables import job_name, state_letter
from qdeck_daemon.dialects.session import Session
from qdeck_daemon.reading.moments import parse_moment
from qdeck_daemon.reading.values import parse_priority, parse_whole
from qdeck_protocol.calls import GetJob, GetStatus
from qdeck_protocol.jobs import JobDetail, JobRow, State
from qdeck_protocol.refusal import Fault
from qdeck_protocol.spelling import Misspelling, parse_duration, parse_size

_QSELECT = Syntax(
    "qselect",
    "",
    {
        "a": ".gt.1830", "A": "genomics", "h": "u", "l": "walltime.gt.1:00:00", "N": "align",
        "p": ".gt.0", "q": "batch", "r": "y", "s": "RQ", "u": "ann",
    },
)  # fmt: skip
_STATES = {
    **dict.fromkeys("RSE", frozenset({State.RUNNING})),
    **dict.fromkeys("QHWT", WAITING),
    "C": ENDED,
}
_RELATION = re.compile(r"(\w*?)(?:\.(eq|ne|ge|gt|le|lt)\.|=)(.*)", re.I)
_RowTest = Callable[[JobRow], bool]
_DetailTest = Callable[[JobDetail], bool]


def _count(text: str) -> int:
    return parse_whole(text, "number", least=0)


_RESOURCES: dict[str, tuple[str, Callable[[str], int]]] = {
    "walltime": ("walltime", parse_duration),
    "mem": ("memory", parse_size),
    "ncpus": ("cores", _count),
    "procs": ("cores", _count),
    "nodes": ("nodes", _count),
    "nodect": ("nodes", _count),
    "gpus": ("gpus", _count),
}


async def qselect(session: Session) -> int:
    options = only_options(_QSELECT, session.invocation.arguments)
    service, status = session.service, await session.service.call(GetStatus())
    wanted, queue = Filter(ended_within=status.keep_completed, tasks=True), ""
    row_tests, detail_tests = list[_RowTest](), list[_DetailTest]()
    for option in options:
        if not option.value.strip():  # With qdel behind it, this must not select everything.
            raise option.origin.refusal(Fault.USAGE, f"-{option.letter} has an empty value.")
        try:
            if option.letter == "q":
                queue = option.value
            elif option.letter == "u":
                wanted.users |= user_names([option.value])
            elif option.letter in "lNs":
                row_tests += _row_tests(option, wanted)
            else:
                detail_tests.append(_detail_test(option))
        except Misspelling as trouble:
            raise option.origin.refusal(trouble.fault, trouble.text) from None
    async for rows in find_jobs(service, queue, wanted):
        lines = []
        for row in rows:
            if all(test(row) for test in row_tests):
                detail = await service.call(GetJob(row.id, brief=True)) if detail_tests else None
                if not detail or all(test(detail) for test in detail_tests):
                    lines.append(f"{row.id}.{status.name}")
        await session.print(lines)
    return 0


def _row_tests(option: Option, wanted: Filter) -> list[_RowTest]:
    value = option.value.strip()
    if option.letter == "N":
        return [lambda row: value in (row.name, job_name(row))]
    if option.letter == "l":
        return [_resource_test(item.strip()) for item in value.split(",")]
    letters = set(value.upper().replace(",", ""))
    if not letters or not letters <= _STATES.keys():
        raise Misspelling("-s takes the states that qstat shows, as in -s RQH.", fault=Fault.USAGE)
    wanted.states = frozenset(state for letter in letters for state in _STATES[letter])
    return [lambda row: state_letter(row) in letters]


def _resource_test(item: str) -> _RowTest:
    name, holds, value = _relation(item)
    if name not in _RESOURCES:
        raise Misspelling(
            f"-l compares {', '.join(_RESOURCES)}, as in -l walltime.gt.1:00:00.",
            fault=Fault.UNKNOWN_RESOURCE,
        )
    field, parse = _RESOURCES[name]
    amount = parse(value)
    # A job without a limit has none to compare.
    return lambda row: (
        bool(getattr(row, field) or not amount) and holds(getattr(row, field), amount)
    )


def _detail_test(option: Option) -> _DetailTest:
    letter, value = option.letter, option.value.strip()
    if letter == "A":
        return lambda detail: detail.reading.request.account == value
    if letter == "h":
        if not re.fullmatch("n|[uos]+", value):
            raise Misspelling("-h takes any of u, o and s, or n for none.", fault=Fault.USAGE)
        return lambda detail: set(hold_types(detail)) == set(value)
    if letter == "r":
        if value not in ("y", "n"):
            raise Misspelling("-r takes y or n.", fault=Fault.USAGE)
        return lambda detail: detail.reading.request.rerun == (value == "y")
    _, holds, value = _relation(value)
    if letter == "p":
        priority = parse_priority(value)
        return lambda detail: holds(detail.reading.request.priority, priority)
    moment = parse_moment(value, time.time())
    return lambda detail: bool(at := detail.reading.request.start_after) and holds(at, moment)


def _relation(text: str) -> tuple[str, Callable[[float, float], bool], str]:
    """The name, comparison and value of `walltime.gt.60`; a bare value is compared as equal."""
    match = _RELATION.fullmatch(text)
    name, relation, value = match.groups() if match else ("", "", text)
    return name.lower(), getattr(operator, (relation or "eq").lower()), value
