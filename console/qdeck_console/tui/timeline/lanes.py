"""A node's future as cells: time runs to the right, and cores are stacked in lanes."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, floor, inf
from typing import NamedTuple

from qdeck_protocol.policy import NodeTimeline, Span, SpanKind
from qdeck_protocol.units import DAY, HOUR, MINUTE

HORIZONS = (
    *(minutes * MINUTE for minutes in (5, 15, 30)),
    *(hours * HOUR for hours in (1, 3, 6, 12)),
    *(days * DAY for days in (1, 3, 7, 30)),
)


@dataclass(frozen=True)
class Axis:
    start: float
    seconds: int
    width: int

    def column(self, moment: float) -> float:
        return (moment - self.start) * self.width / self.seconds

    def columns(self, span: Span) -> range:
        """A job that is past its time still holds its cores now, so it keeps one column."""
        if span.start is None:
            return range(0)
        first = 0 if span.kind is SpanKind.RUNNING else max(0, floor(self.column(span.start)))
        end = self.width if span.end is None else max(first + 1, floor(self.column(span.end)))
        return range(first, min(end, self.width))


class Cell(NamedTuple):
    span: Span | None = None  # None: free.
    fill: float = 1  # How much of the lane running jobs take.


def fitting_horizon(nodes: Iterable[NodeTimeline], now: float) -> int:
    """The shortest that shows most jobs to their ends; with none, the reservations' starts.

    One long job, or maintenance next week, does not squeeze the rest.
    """
    spans = [span for node in nodes for span in node.spans]
    jobs = (SpanKind.RUNNING, SpanKind.KEPT)
    ends = sorted(span.end for span in spans if span.kind in jobs and span.end)
    moments = ends or sorted(span.start for span in spans if span.start and span.start > now)
    wanted = moments[len(moments) * 4 // 5] - now if moments else HOUR
    return next((seconds for seconds in HORIZONS if seconds >= wanted), HORIZONS[-1])


def lanes_of(node: NodeTimeline, axis: Axis, depth: int) -> list[list[Cell]]:
    """From the top. The longest jobs lie lowest, so what is free above them is one piece."""
    cores = max(1, node.cores)
    lanes = [[Cell()] * axis.width for _ in range(depth)]
    by_kind = {kind: [span for span in node.spans if span.kind is kind] for kind in SpanKind}

    def paint(lane: int, span: Span, fill: float = 1) -> None:
        columns = axis.columns(span)
        lanes[lane][columns.start : columns.stop] = [Cell(span, fill)] * len(columns)

    for span in (*by_kind[SpanKind.RESERVED], *by_kind[SpanKind.MAINTENANCE]):
        for lane in range(depth):
            paint(lane, span)
    below = 0
    for span in sorted(by_kind[SpanKind.RUNNING], key=lambda span: -(span.end or inf)):
        bottom, top = below * depth / cores, (below := below + span.cores) * depth / cores
        for lane in range(floor(bottom), min(depth, ceil(top))):
            paint(lane, span, min(1, top - lane))
    for span in by_kind[SpanKind.KEPT]:
        for lane in range(max(0, depth - ceil(span.cores * depth / cores)), depth):
            paint(lane, span)
    return lanes[::-1]
