"""Keeps the start of the first job in line in view, so that its history can say what moved it."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

from qdeck_daemon.core.backlog import Backlog
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.nodes import Node
from qdeck_daemon.core.planner import Planner
from qdeck_daemon.core.ranking import ahead_words
from qdeck_protocol.runs import RunKey
from qdeck_protocol.units import clock_words

_MOST_MOVES = 20  # Told for one job.
_NODES_A_SECOND = 1000  # Each look costs by the nodes, so a large cluster gets fewer.
_FEW_NODES = 100


@dataclass(slots=True)
class _Sighting:
    job: Job
    demand: object
    start: float
    ends: dict[Node, dict[RunKey, float]]  # Of the runs on the nodes kept for it.


class Lookout:
    def __init__(self) -> None:
        self._seen: _Sighting | None = None
        self._at = -inf

    def is_due(self, backlog: Backlog, nodes: int, now: float) -> bool:
        # A lone array that is running, the commonest flood of events, has no start to watch.
        idle = (not line.jobs[0].running for line in backlog.lines.values())
        if not self._seen and len(backlog.lines) < 2 and not any(idle):
            return False
        return nodes <= _FEW_NODES or abs(now - self._at) >= nodes / _NODES_A_SECOND

    def look(self, survey: Planner, jobs: Mapping[int, Job]) -> tuple[Job, str] | None:
        """A job whose start has moved later since the last look, and what moved it."""
        seen, first, self._at = self._seen, survey.first_blocked, survey.now
        self._seen = None
        if first and not first.running:
            kept = survey.reservation
            ends = {n: {key: b.end for key, b in n.bookings.items()} for n in kept.spare}
            self._seen = _Sighting(first, first.request.demand, kept.start, ends)
        if not seen or seen.job.running or seen.job.moves >= _MOST_MOVES:
            return None
        job, now = seen.job, survey.now
        if not survey.backlog.line_of(job) or job.request.demand != seen.demand:
            return None
        was = "" if seen.start == inf else clock_words(seen.start, now)
        if first is not job:
            text = "Room is no longer kept for it" + f" to start by {was}" * bool(was)
        elif (start := survey.reservation.start) > max(seen.start, now) + 1:
            later = "a time that cannot be told" if start == inf else clock_words(start, now)
            text = f"Its expected start moved from {was} to {later}"
        else:
            return None
        job.moves += 1
        return job, f"{text}: {_cause(seen, survey, jobs)}."


def _cause(seen: _Sighting, survey: Planner, jobs: Mapping[int, Job]) -> str:
    job, first = seen.job, survey.first_blocked
    line = survey.backlog.line_of(job)
    assert line
    if survey.stop_on(line):
        return "the cluster or its queue was stopped"
    closed = survey.closed_to(line, seen.start)
    for node, ends in seen.ends.items():
        if not node.takes_jobs:
            return f"{node.name} went out of service"
        if node in closed:
            return f"{node.name} was reserved"
        for key, booking in node.bookings.items():
            if booking.end > ends.get(key, inf):
                return f"the walltime of job {key.job} was raised"
            if key not in ends and booking.end > seen.start and not jobs[key.number].passage.yields:
                other = jobs[key.number]
                why = other.passage_words or ahead_words(other.parts, survey.parts(line, job))
                return f"job {key.job} started ahead of it" + f", because {why}" * bool(why)
    if isinstance(found := survey.find_for(line, job), list) or not found.excess:
        if first and first is not job and (other_line := survey.backlog.line_of(first)):
            why = ahead_words(survey.parts(other_line, first), survey.parts(line, job))
            why = "it has waited long and was promised a start" if survey.promised else why
            return f"job {first.number} went ahead of it" + f", because {why}" * bool(why)
        return "the nodes changed"
    return f"{found.excess.tab.party} {found.excess.tab.name} reached a limit"
