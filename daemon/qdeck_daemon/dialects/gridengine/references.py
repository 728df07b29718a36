"""Jobs as Grid Engine names them: 12, 12.3, 12.1-9:2, a job's name, or a pattern."""

import re
from collections.abc import AsyncIterator, Collection
from fnmatch import fnmatchcase
from typing import NamedTuple

from qdeck_protocol.calls import GetRow, ListJobs
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import JobRow
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.service import Service, all_jobs
from qdeck_protocol.text import printable

_NUMBERED = re.compile(r"([0-9]{1,15})(?:\.([0-9]{1,15}(?:-[0-9]{1,15}(?::[0-9]{1,15})?)?))?")
_SEARCHABLE = re.compile(r"[\w.-]{1,64}", re.ASCII)
_MOST_SEARCHED = 20
_LONGEST_PATTERN = 1000


class Numbered(NamedTuple):
    number: int
    tasks: str = ""


def numbered(reference: str) -> Numbered | None:
    """None for a name or a pattern. The ids that PBS's qsub prints are understood too."""
    if match := _NUMBERED.fullmatch(reference):
        return Numbered(int(match[1]), match[2] or "")
    return None if (job := _pbs_id(reference)) is None else Numbered(job.number, _task(job))


async def find_row(service: Service, number: int) -> JobRow | None:
    try:
        return await service.call(GetRow(str(number)))
    except Refusal as refusal:
        if refusal.fault is not Fault.UNKNOWN_JOB:
            raise
        return None


async def rows_for(
    service: Service, reference: str, users: Collection[str], *, active: bool = True
) -> AsyncIterator[JobRow]:
    """Those of `users` by name (anyone's if there are none); failing that, anyone's by number."""
    found = False
    if not _NUMBERED.fullmatch(reference):  # A name such as 1.align looks like an id of PBS.
        pattern = printable(reference[:_LONGEST_PATTERN])
        literal = max(_SEARCHABLE.findall(re.sub(r"\[.*\]", "?", pattern)), key=len, default="")
        words = [search_word("user", users), "state:active" * active, f"name:{literal}"]
        async for rows in all_jobs(service, ListJobs(" ".join(words), explain=False)):
            for row in rows:
                named = row.name == pattern or fnmatchcase(row.name, pattern)
                if named and (not users or row.owner in users):
                    found = True
                    yield row
    if not found and (job := numbered(reference)):
        only = await find_row(service, job.number)
        if only and not (active and only.state.ended):
            yield only


def search_word(field: str, values: Collection[str]) -> str:
    """Narrows what the server lists, where it can; the caller still has the last word."""
    if not 0 < len(values) <= _MOST_SEARCHED or not all(map(_SEARCHABLE.fullmatch, values)):
        return ""
    return f"{field}:{','.join(values)}"


def id_of(row: JobRow) -> JobId:
    number, _, task = row.id.removesuffix("]").partition("[")
    return JobId(int(number), int(task) if task else None)


def dotted(job: JobId) -> str:
    return str(job.number) if job.task is None else f"{job.number}.{job.task}"


def range_text(tasks: Indexes) -> str:
    """`4-10:1,12`"""
    return ",".join(
        str(first) if first == last else f"{first}-{last}:{step}"
        for first, last, step in tasks.spans
    )


def _pbs_id(reference: str) -> JobId | None:
    try:
        return JobId.parse(reference)
    except Refusal:
        return None


def _task(job: JobId) -> str:
    return "" if job.task is None else str(job.task)
