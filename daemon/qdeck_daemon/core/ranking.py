"""Whose turn it is.

A job's turn is the moment it was submitted, set back by how long it is expected to run and by how
much of the cluster its owner has. Every job gains a second with each second, so the order among
one person's jobs needs no upkeep, and nobody is overtaken by later jobs for ever.
"""

from collections import OrderedDict
from math import inf, sqrt
from typing import NamedTuple

from qdeck_daemon.core.ledger import Ledger, Tab
from qdeck_protocol.request import Demand
from qdeck_protocol.units import DAY, HOUR, MINUTE

# Found by replaying workload logs: see docs/policy.md.
SHORT = 5 * MINUTE  # Jobs up to this long keep the order they came in.
DELAY_FOR_AN_HOUR = 16 * HOUR
DELAY_FOR_EVERYTHING = 7 * DAY
FLOOD = 1 / 3  # Somebody who has more of the cluster than this gains nothing by waiting.
SECONDS_PER_POINT = MINUTE
_KINDS_KEPT = 20_000

Rank = tuple[int, int, float, int]  # Queue, priority, turn and number; the lowest goes first.
FOREMOST: Rank = (-(2**31), 0, 0, 0)
LAST: Rank = (2**31, 0, 0, 0)


class Parts(NamedTuple):
    """What a job's place in line is made of, apart from its age."""

    queue: int
    priority: int
    length: int  # Seconds by which it is set back.
    share: int


class Habits:
    """The last two run times of each kind of job, and of each person."""

    def __init__(self) -> None:
        self._seconds: OrderedDict[tuple[str, int, int], tuple[float, float]] = OrderedDict()
        self._by_owner: dict[tuple[str, bool], tuple[float, float]] = {}

    def add(self, owner: str, cores: int, walltime: int, seconds: float) -> None:
        kind, habit = (owner, cores, walltime), (owner, bool(walltime))
        self._seconds[kind] = self._seconds.pop(kind, (0, seconds))[1], seconds
        if len(self._seconds) > _KINDS_KEPT:
            self._seconds.popitem(last=False)
        used = seconds / walltime if walltime else seconds
        self._by_owner[habit] = self._by_owner.get(habit, (0, used))[1], used

    def expected(self, owner: str, demand: Demand) -> tuple[float, str]:
        """How long such a job will run, and what that goes by."""
        walltime = demand.walltime
        if last := self._seconds.get((owner, demand.cores, walltime)):
            seconds, basis = sum(last) / 2, "its owner's last jobs of this size"
        elif last := self._by_owner.get((owner, bool(walltime))):
            seconds, basis = sum(last) / 2 * (walltime or 1), "its owner's last jobs"
        else:
            return walltime, "its walltime" if walltime else ""
        return min(seconds, walltime or seconds), basis


def length_delay(seconds: float) -> float:
    return DELAY_FOR_AN_HOUR * (sqrt(seconds / HOUR) - sqrt(SHORT / HOUR)) if seconds > SHORT else 0


class Sharing:
    """Fair share at one moment."""

    def __init__(self, ledger: Ledger, cores: int, now: float) -> None:
        self._half_life, self._cores, self._now = ledger.site.half_life, cores or 1, now
        self._recent = ledger.total.recent_at(now, self._half_life) + 1e-9

    def recent(self, tab: Tab) -> float:
        """Its part of all recent use."""
        part = tab.recent_at(self._now, self._half_life) / self._recent
        return part if part < 1 else 1

    def present(self, tab: Tab) -> float:
        return tab.running[1] / self._cores

    def delay(self, tabs: tuple[Tab, ...], first_turn: float = inf) -> float:
        """Cubed, so that it hardly tells light users apart. `first_turn` is their earliest."""
        most = 0.0
        for tab in tabs:
            if (use := (self.recent(tab) + tab.running[1] / self._cores) / 2 / tab.share) > most:
                most = use
        delay = DELAY_FOR_EVERYTHING * most**3
        return delay + max(0, self._now - first_turn) if most > FLOOD else delay


def ahead_words(other: Parts, own: Parts) -> str:
    """Why a later job ranks above an earlier one; empty if nothing says that it does."""
    if other.queue != own.queue:
        return "its queue ranks higher" * (other.queue > own.queue)
    if other.priority > own.priority:
        return "it has a higher priority"
    length, share = own.length - other.length, own.share - other.share
    if max(length, share) <= 0:
        return ""
    if length >= share:
        return "it was expected to run for less time"
    return "its owner has had less of the cluster lately"
