"""Sets of array indexes, kept as ranges so that a huge array costs as little as one job."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from qdeck_protocol.record import Value


class Indexes(Value, array_like=True, frozen=True):
    """Ascending spans of (first, last, step) that do not interleave."""

    spans: tuple[tuple[int, int, int], ...] = ()

    @staticmethod
    def of_ranges(ranges: Iterable[range]) -> Indexes:
        """The union of ascending ranges."""
        ordered = sorted(filter(None, ranges), key=lambda span: span.start)
        if any(left[-1] >= right.start for left, right in pairwise(ordered)):
            return Indexes.of_numbers(chain.from_iterable(set(ordered)))
        return Indexes(tuple((s.start, s[-1], s.step if len(s) > 1 else 1) for s in ordered))

    @staticmethod
    def of_numbers(numbers: Iterable[int]) -> Indexes:
        spans: list[tuple[int, int, int]] = []
        for number in sorted(set(numbers)):
            if spans and spans[-1][1] == number - 1:
                spans[-1] = spans[-1][0], number, 1
            else:
                spans.append((number, number, 1))
        return Indexes(tuple(spans))

    def ranges(self) -> Iterator[range]:
        return (range(first, last + 1, step) for first, last, step in self.spans)

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.ranges())

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __len__(self) -> int:
        total = 0
        for first, last, step in self.spans:  # Thrice as fast as `sum`, for the usual one span.
            total += (last - first) // step + 1
        return total

    def __contains__(self, index: object) -> bool:
        return isinstance(index, int) and any(index in span for span in self.ranges())

    def __str__(self) -> str:
        return ",".join(
            f"{first}" if first == last else f"{first}-{last}" + f":{step}" * (step > 1)
            for first, last, step in self.spans
        )

    def split_first(self) -> tuple[int, Indexes]:
        first, last, step = self.spans[0]
        rest = self.spans[1:]
        return first, Indexes(rest if first == last else ((first + step, last, step), *rest))

    def plus(self, other: Indexes) -> Indexes:
        if not self or not other:
            return self or other
        joined: list[range] = []
        for span in Indexes.of_ranges([*self.ranges(), *other.ranges()]).ranges():
            if joined and joined[-1].step == span.step == 1 and joined[-1].stop == span.start:
                span = range(joined.pop().start, span.stop)
            joined.append(span)
        return Indexes.of_ranges(joined)

    def without(self, other: Indexes) -> Indexes:
        if len(other.spans) != 1 or other.spans[0][2] != 1:
            return Indexes() if other == self else Indexes.of_numbers(set(self) - set(other))
        low, high, _ = other.spans[0]
        kept = []
        for span in self.ranges():
            kept.append(range(span.start, min(span.stop, low), span.step))
            kept.append(span[max(0, (high - span.start) // span.step + 1) :])
        return Indexes.of_ranges(kept)
