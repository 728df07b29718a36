"""How well a schedule served its jobs."""

from collections.abc import Sequence
from itertools import accumulate
from math import ceil
from statistics import fmean, median

from qdeck_protocol.policy import PastJob
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.replaying import Measures

_SHORTEST_RUN = 10  # Seconds; or the briefest jobs would drown all the others in the mean.
_PERIODS = 240


def measure(jobs: Sequence[PastJob], starts: Sequence[float | None], cores: int) -> Measures:
    ran = [
        (job, at - job.submitted) for job, at in zip(jobs, starts, strict=True) if at is not None
    ]
    if not ran:
        raise Refusal(
            Fault.BAD_SETTINGS, "Under these settings no job ever starts. Check the limits."
        )
    waits = [wait for _, wait in ran]
    wide = sorted(job.cores for job, _ in ran)[-ceil(len(ran) / 10)]
    span = max(job.submitted + wait + job.seconds for job, wait in ran) - jobs[0].submitted
    return Measures(
        len(ran),
        fmean(max(1, (wait + j.seconds) / max(j.seconds, _SHORTEST_RUN)) for j, wait in ran),
        fmean(waits),
        median(waits),
        max(waits),
        fmean(wait for job, wait in ran if job.cores >= wide),
        sum(job.cores * job.seconds for job, _ in ran) / (cores * span) if span else 0,
        _waiting(ran, jobs[0].submitted, jobs[-1].submitted),
    )


def _waiting(ran: list[tuple[PastJob, float]], first: float, last: float) -> list[float]:
    period, changes = (last - first) / _PERIODS or 1, [0.0] * (_PERIODS + 1)
    for job, wait in ran:
        for moment, sign in (job.submitted, 1), (job.submitted + wait, -1):
            place, part = divmod((moment - first) / period, 1)
            if place < _PERIODS:
                changes[int(place)] += sign * (1 - part)
                changes[int(place) + 1] += sign * part
    return [round(max(0, each), 3) for each in accumulate(changes[:-1])]
