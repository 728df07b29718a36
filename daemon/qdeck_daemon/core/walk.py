"""The waiting jobs of all lanes, merged into one order."""

from collections.abc import Callable, Iterator
from heapq import heapify, heappop, heappush, heapreplace

from qdeck_daemon.core.backlog import Lane, Line
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.ranking import Rank
from qdeck_daemon.core.sieve import Sieve


class Walk:
    """Jobs in rank order. A line is left for good unless `go_on` or `again` is called."""

    def __init__(self, lanes: list[Lane], share: Callable[[Lane], float], depth: int) -> None:
        self._lanes, self._share, self._depth = lanes, share, depth
        self._step: int | None = None
        self.sieve: Sieve | None = None  # What it holds back is skipped.

    def has_any(self, sieve: Sieve) -> bool:
        lines = (line for lane in self._lanes for line in lane.lines[: self._depth])
        return any(sieve.passes(line.shape) for line in lines)

    def go_on(self) -> None:
        self._step = 1

    def again(self) -> None:
        """The same job, at the rank that its owner's share gives it then."""
        self._step = 0

    def __iter__(self) -> Iterator[tuple[Rank, Line, Job]]:
        # For each lane: its best job's rank, line and place, its next line, and lines to return to.
        heap: list[tuple[Rank, Line, int, int, list[tuple[Rank, int, Line]]]] = []
        for lane in self._lanes:
            if (first := self._next(lane, 0) if self.sieve else 0) >= 0:
                line = lane.lines[first]
                heap.append((_set_back(line.head, self._share(lane)), line, 0, first + 1, []))
        heapify(heap)
        while heap:
            rank, line, place, following, resumed = heap[0]
            lane = line.lane
            if not self.sieve or self.sieve.passes(line.shape):
                self._step = None
                yield rank, line, line.jobs[place]
                if self._step is not None and (place := place + self._step) < len(line.jobs):
                    heappush(resumed, (line.rank(line.jobs[place]), place, line))
            found = self._next(lane, following)
            if found >= 0 and not (resumed and resumed[0][0] < lane.lines[found].head):
                line, place, following = lane.lines[found], 0, found + 1
            elif resumed:
                _, place, line = heappop(resumed)
            else:
                heappop(heap)
                continue
            rank = _set_back(line.rank(line.jobs[place]) if place else line.head, self._share(lane))
            heapreplace(heap, (rank, line, place, following, resumed))

    def _next(self, lane: Lane, place: int) -> int:
        """The place of its next line to try, or -1."""
        lines, sieve = lane.lines, self.sieve
        for found in range(place, min(self._depth, len(lines))):
            if not sieve or sieve.passes(lines[found].shape):
                return found
        return -1


def _set_back(rank: Rank, seconds: float) -> Rank:
    return rank[0], rank[1], rank[2] + seconds, rank[3]
