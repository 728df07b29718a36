"""The timeline view: the gaps, the chart, and in words what the chosen node will do."""

from math import ceil

from textual.app import ComposeResult
from textual.containers import Vertical

from qdeck_console.presenting import NO_GAPS, gap_words, node_state_words
from qdeck_console.tui.actions import bindings
from qdeck_console.tui.feed import Feed, is_seen
from qdeck_console.tui.host import ShowJobs, host
from qdeck_console.tui.layout import fit, width_of
from qdeck_console.tui.lines import Lines
from qdeck_console.tui.looks import Line
from qdeck_console.tui.timeline.chart import Chart, span_looks
from qdeck_console.tui.timeline.lanes import HORIZONS
from qdeck_protocol.policy import MAX_TIMELINE_NODES, GetTimeline, Span, SpanKind, Timeline
from qdeck_protocol.text import count
from qdeck_protocol.units import MINUTE, clock_words, duration_words

_PAGE = 50  # The nodes held begin at a multiple of this, so that most moves need no new ones.
_REDRAW_SECONDS = 10
_WIDTH_OF_THE_REST = 15  # Of a span's line, besides what it is and when.


class Gaps(Lines):
    def __init__(self, chart: Chart) -> None:
        super().__init__()
        self._chart = chart

    def draw(self, width: int, height: int) -> list[Line]:
        looks, timeline = self.looks, self._chart.timeline
        if not timeline:
            return []
        if not timeline.gaps:
            return [[looks.text(f" {NO_GAPS}", "muted")]]
        first, *others = map(gap_words, timeline.gaps)
        line = [looks.text(f" {first}", "good bold")]
        for words in others:
            more = [looks.text(" · ", "muted"), looks.text(words, "good")]
            line += more * (width_of(line + more) <= width)
        return [line]


class Plans(Lines):
    def __init__(self, chart: Chart) -> None:
        super().__init__(classes="panel")
        self._chart = chart

    def draw(self, width: int, height: int) -> list[Line]:
        looks, node = self.looks, self._chart.node_at(self._chart.cursor)
        if node is None:
            return []
        title = f"{node.name} · {node_state_words(node.state)} · {count(node.cores, 'core')}"
        # What lies ahead is the news; the running jobs are on every other view too.
        spans = sorted(node.spans, key=lambda span: span.kind is SpanKind.RUNNING)
        self.set_titles(title, f"and {len(spans) - height:,} more" * (len(spans) > height))
        if not (spans and height):
            return [[looks.text(" Nothing runs here, and nothing is planned.", "muted")]]
        now, lines = host(self).link.now(), []
        longest = max(len(_when(span, now)) for span in spans[:height])
        column = max(12, min(60, width // 2 - 2, width - _WIDTH_OF_THE_REST - longest))
        for span in spans[:height]:
            glyph, colour = span_looks(looks, span)
            when = _when(span, now)
            lines.append(
                [
                    looks.text(f" {glyph} ", colour),
                    looks.text(fit(_what(span), column)),
                    looks.text(f"{count(span.cores, 'core'):>10}  ", "muted"),
                    looks.text(fit(when, width - _WIDTH_OF_THE_REST - column)),
                ]
            )
        return lines


def _what(span: Span) -> str:
    match span.kind:
        case SpanKind.RUNNING:
            return f"job {span.subject} {span.label} ({span.owner})"
        case SpanKind.KEPT:
            return f"kept for job {span.subject} {span.label} ({span.owner})"
    return f"{span.kind} {span.subject}" + f": {span.label}" * bool(span.label)


def _when(span: Span, now: float) -> str:
    def clock(moment: float) -> str:
        return clock_words(moment, min(now, moment - 5 * MINUTE) if moment > now else now)

    if span.start is None:
        return "once jobs with no walltime end"
    begun = span.kind is SpanKind.RUNNING or span.start <= now
    if span.end is None:
        timed = span.kind in (SpanKind.RUNNING, SpanKind.KEPT)
        endless = "with no walltime" if timed else "until it is removed"
        return endless if begun else f"from {clock(span.start)}, {endless}"
    if span.kind is SpanKind.RUNNING:
        return f"ends by {clock(ceil(span.end / MINUTE) * MINUTE)}"
    return f"until {clock(span.end)}" if begun else f"{clock(span.start)} to {clock(span.end)}"


class TimelineView(Vertical):
    BINDINGS = bindings("zoom_in", "zoom_out", open="its jobs")

    def __init__(self) -> None:
        super().__init__()
        self._chart = Chart(self._show)
        self._parts = Gaps(self._chart), self._chart, Plans(self._chart)
        self._offset = 0

    def compose(self) -> ComposeResult:
        yield from self._parts

    def on_mount(self) -> None:
        self._feed: Feed[Timeline] = Feed(self, self._take)
        self.set_interval(_REDRAW_SECONDS, self._tick)
        self._show()

    def _tick(self) -> None:
        if is_seen(self):
            self._show()

    def on_resize(self) -> None:
        self._show()

    def take_focus(self) -> None:
        self.screen.set_focus(self._chart)

    def _take(self, timeline: Timeline) -> None:
        self._chart.timeline, self._chart.offset_held = timeline, self._offset
        self._show()

    def _show(self) -> None:
        chart = self._chart
        period = duration_words(chart.horizon).removeprefix("1 ")
        total = count(chart.timeline.total, "node") if chart.timeline else ""
        chart.set_titles(f"Timeline: the next {period}", total)
        for part in self._parts:
            part.redraw()
        self._offset = chart.top // _PAGE * _PAGE
        limit = min(_PAGE + self.app.size.height, MAX_TIMELINE_NODES)
        self._feed.watch(GetTimeline(self._offset, limit))

    def _zoom(self, step: int) -> None:
        place = HORIZONS.index(self._chart.horizon) + step
        self._chart.zoomed = HORIZONS[max(0, min(place, len(HORIZONS) - 1))]
        self._show()

    def action_zoom_in(self) -> None:
        self._zoom(-1)

    def action_zoom_out(self) -> None:
        self._zoom(1)

    def action_open(self) -> None:
        if node := self._chart.node_at(self._chart.cursor):
            self.post_message(ShowJobs(f"node:{node.name}"))

    def on_chart_opened(self) -> None:
        self.action_open()
