"""How long jobs like a given one have taken, for estimates where there is no walltime."""

from collections import OrderedDict
from statistics import median

_KINDS_KEPT = 10_000
_RUNS_KEPT = 9
_DIGITS = str.maketrans("", "", "0123456789")


class RunTimes:
    """Jobs are alike if they have one owner, and names that differ only in digits."""

    def __init__(self) -> None:
        self._seconds: OrderedDict[tuple[str, str], list[float]] = OrderedDict()

    def add(self, owner: str, name: str, seconds: float) -> None:
        kind = owner, name.translate(_DIGITS)
        self._seconds[kind] = [*self._seconds.pop(kind, ()), seconds][-_RUNS_KEPT:]
        if len(self._seconds) > _KINDS_KEPT:
            self._seconds.popitem(last=False)

    def typical(self, owner: str, name: str) -> float | None:
        seen = self._seconds.get((owner, name.translate(_DIGITS)))
        return median(seen) if seen else None
