"""Where jobs to replay come from: a Standard Workload Format log, or the cluster's history."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from qdeck_protocol.calls import ListNodes
from qdeck_protocol.policy import ListPastJobs, PastJob
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.service import Service
from qdeck_protocol.spelling import quoted
from qdeck_protocol.text import printable

MOST_JOBS = 5_000_000
_LONGEST_LINE = 10_000
_LARGEST_VALUE = 1e11
_SIZE = re.compile(r";\s*MaxProcs\s*:\s*(\d{1,9})", re.IGNORECASE)
_FIELDS = 12


@dataclass(slots=True)
class Workload:
    jobs: list[PastJob] = field(default_factory=list)  # A log's unknown values are zero.
    nodes: dict[str, int] = field(default_factory=dict)  # The cores of each.
    left_out: Counter[str] = field(default_factory=Counter)


def read_log(path: str) -> Workload:
    workload, size = Workload(), 0
    for number, line in enumerate(_lines(path), 1):
        if not (line := line.strip()) or line.startswith(";"):
            size = int(found[1]) if (found := _SIZE.match(line)) else size
        elif len(workload.jobs) >= MOST_JOBS:
            raise Refusal(Fault.TOO_BIG, f"A log may have {MOST_JOBS:,} jobs. Replay a part of it.")
        elif job := _job(line):
            workload.jobs.append(job)
        else:
            raise Refusal(
                Fault.BAD_VALUE,
                f"{printable(path)}, line {number}: {quoted(line)} is not a job in the Standard "
                f"Workload Format, which has {_FIELDS} or more numbers on each line.",
            )
    workload.nodes = {"n1": size or max((job.cores for job in workload.jobs), default=1)}
    return workload


def _lines(path: str) -> Iterator[str]:
    try:
        with open(path, "rb") as raw:
            data = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            text = io.TextIOWrapper(data, "utf-8-sig", "surrogateescape")
            yield from iter(partial(text.readline, _LONGEST_LINE), "")
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise Refusal(Fault.BAD_PATH, f"{printable(path)} cannot be read: {cause}.") from None


def _job(line: str) -> PastJob | None:
    try:
        values = [float(word) for word in line.split()[:_FIELDS]]
        number, submitted, _, seconds, given, _, _, asked, walltime, _, _, user = values
    except ValueError:
        return None
    if not all(abs(value) < _LARGEST_VALUE for value in values):
        return None
    cores = max(0, int(asked if asked > 0 else given))
    walltime = max(0, int(walltime))
    return PastJob(int(number), submitted, max(0, seconds), cores, walltime, f"{user:.0f}")


async def read_history(service: Service) -> Workload:
    nodes = (await service.call(ListNodes())).rows
    workload, after = Workload(nodes={node.name: node.cores for node in nodes}), 0
    while (page := await service.call(ListPastJobs(after))).jobs:
        workload.jobs += page.jobs
        after = page.after
    return workload


def usable_jobs(workload: Workload, needs_walltime: bool) -> list[PastJob]:
    """In the order submitted, each cut short at its walltime. The rest are counted."""
    cores, jobs = sum(workload.nodes.values()), []
    for job in sorted(workload.jobs, key=lambda job: job.submitted):
        if not job.seconds or not job.cores:
            workload.left_out["with no run time or no cores"] += 1
        elif needs_walltime and not job.walltime:
            workload.left_out["with no walltime"] += 1
        elif job.cores > cores:
            workload.left_out["wider than the cluster"] += 1
        else:
            jobs.append(
                replace(job, seconds=job.walltime) if 0 < job.walltime < job.seconds else job
            )
    return jobs
