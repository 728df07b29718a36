"""The waiting jobs of all lanes, merged into one order."""

from collections.abc import Callable, Iterator
from heapq import heapify, heappop, heappush, heapreplace

from qdeck_daemon.core.backlog import Lane, Line
from qdeck_daemon.core.jobs import Job
from qdeck_daemon.core.ranking import Rank
from qdeck_daemon.core.sieve import Sieve

# Lines of a lane to return to, each with the rank and place of its next job.
type _Resumed = list[tuple[Rank, int, Line]]
# A lane's best job, as its rank, line and place in that; and the place of the lane's next line.
type _Front = tuple[Rank, Line, int, int, _Resumed]


class Walk:
    """Jobs in rank order. A line is left for good unless `go_on` or `again` is called."""

    def __init__(self, lanes: list[Lane], share: Callable[[Lane], float], depth: int) -> None:
        self._lanes, self._share, self._depth = lanes, share, depth
        self._step: int | None = None
        self._passed = 0, 0
        self.sieve: Sieve | None = None  # What it holds back is skipped.

    def has_any(self, sieve: Sieve) -> bool:
        """Goes on from the line that passed last time, since room only shrinks."""
        lane, place = self._passed
        while lane < len(self._lanes):
            if (place := self._next(self._lanes[lane], place, sieve)) >= 0:
                break
            lane, place = lane + 1, 0
        self._passed = lane, place
        return lane < len(self._lanes)

    def go_on(self) -> None:
        self._step = 1

    def again(self) -> None:
        """The same job, at the rank that its owner's share gives it then."""
        self._step = 0

    def __iter__(self) -> Iterator[tuple[Rank, Line, Job]]:
        heap = [front for lane in self._lanes if (front := self._front(lane, 0, []))]
        heapify(heap)
        while heap:
            rank, line, place, following, resumed = heap[0]
            if not self.sieve or self.sieve.passes(line.shape):
                self._step = None
                yield rank, line, line.jobs[place]
                if self._step is not None and (place := place + self._step) < len(line.jobs):
                    heappush(resumed, (line.rank(line.jobs[place]), place, line))
            if front := self._front(line.lane, following, resumed):
                heapreplace(heap, front)
            else:
                heappop(heap)

    def _front(self, lane: Lane, following: int, resumed: _Resumed) -> _Front | None:
        found = self._next(lane, following, self.sieve)
        if found >= 0 and not (resumed and resumed[0][0] < lane.lines[found].head):
            line, place, following = lane.lines[found], 0, found + 1
            queue, priority, turn, number = line.head
        elif resumed:
            (queue, priority, turn, number), place, line = heappop(resumed)
        else:
            return None
        return (queue, priority, turn + self._share(lane), number), line, place, following, resumed

    def _next(self, lane: Lane, place: int, sieve: Sieve | None) -> int:
        """The place of its next line to try, or -1."""
        cores = lane.cores
        for found in range(place, min(self._depth, len(cores))):
            if not sieve or (
                cores[found] <= sieve.widest and sieve.passes(lane.lines[found].shape)
            ):
                return found
        return -1
