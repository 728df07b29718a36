"""The timeline's picture, with a cursor on one node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from math import ceil

from rich.cells import cell_len
from textual import events
from textual.message import Message

from qdeck_console.tui.host import host
from qdeck_console.tui.layout import fit, flowed, paragraph
from qdeck_console.tui.lines import ScrollingLines, with_scrollbar
from qdeck_console.tui.looks import Line, Looks
from qdeck_console.tui.nodes.capacity import holder_of
from qdeck_console.tui.nodes.packing_rows import LONGEST_NAME, PIECE_END
from qdeck_console.tui.nodes.remarks import state_colour
from qdeck_console.tui.nodes.scene import NO_NODES
from qdeck_console.tui.timeline.lanes import Axis, Cell, fitting_horizon, lanes_of
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.policy import NodeTimeline, Span, SpanKind, Timeline
from qdeck_protocol.text import printable
from qdeck_protocol.units import DAY, HOUR, MINUTE

KIND_WORDS = {
    SpanKind.RUNNING: "running",
    SpanKind.KEPT: "kept for a job",
    SpanKind.RESERVED: "reserved",
    SpanKind.MAINTENANCE: "maintenance",
}
_DEEPEST = 4
_TICK_CELLS = 12
_TICKS = (
    *(minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * HOUR for hours in (1, 2, 3, 6, 12)),
    *(days * DAY for days in (1, 2, 7)),
)


def span_looks(looks: Looks, span: Span) -> tuple[str, str]:
    """A glyph and a colour."""
    if span.kind is SpanKind.RUNNING:
        holder = holder_of(span.subject, "", False).removesuffix("[]")
        return looks.glyphs.booked, looks.series(holder)
    return _kind_looks(looks, span.kind)


def _kind_looks(looks: Looks, kind: SpanKind) -> tuple[str, str]:
    return {
        SpanKind.RUNNING: (looks.glyphs.booked, "cores"),
        SpanKind.KEPT: (looks.glyphs.reserved, "reserved"),
        SpanKind.RESERVED: (looks.glyphs.outside, "held"),
        SpanKind.MAINTENANCE: ("/", "bad"),
    }[kind]


class Chart(ScrollingLines):
    @dataclass
    class Opened(Message):
        node: str

    def __init__(self, moved: Callable[[], object]) -> None:
        super().__init__(classes="panel")
        self.timeline: Timeline | None = None
        self.offset_held = 0  # Of the first node in `timeline`.
        self.cursor = 0
        self.zoomed: int | None = None  # A horizon that the user chose.
        self._moved = moved
        self._depth = 1

    def node_at(self, place: int) -> NodeTimeline | None:
        nodes = self.timeline.nodes if self.timeline else []
        return nodes[at] if 0 <= (at := place - self.offset_held) < len(nodes) else None

    @property
    def horizon(self) -> int:
        nodes = self.timeline.nodes if self.timeline else []
        return self.zoomed or fitting_horizon(nodes, host(self).link.now())

    def draw(self, width: int, height: int) -> Sequence[Line]:
        looks, timeline = self.looks, self.timeline
        if not (timeline and timeline.nodes):
            return paragraph(looks, NO_NODES * bool(timeline), width, "muted", " ")
        key, self.length = flowed(self._legend(), width), timeline.total
        room = max(1, height - 1 - len(key))
        self._depth = max(1, min(_DEEPEST + 1, room // self.length))
        self.cursor = min(self.cursor, self.length - 1)
        self.top = max(0, self.cursor - room + 1, min(self.top, self.cursor, self.length - room))
        margin = min(LONGEST_NAME, max(4, *(cell_len(node.name) for node in timeline.nodes))) + 2
        axis = Axis(host(self).link.now(), self.horizon, max(1, width - margin - 1))
        lines = [
            line
            for place in range(self.top, min(self.length, self.top + room))
            for line in self._node_lines(place, axis, margin)
        ]
        lines = with_scrollbar(lines, width, self.top, self.length, looks)
        ruler = [looks.text(" NODE".ljust(margin) + _ruler(axis), "muted")]
        return [ruler, *lines, *[[]] * (room - len(lines)), *key]

    def _legend(self) -> list[Line]:
        looks = self.looks
        entries = [(*_kind_looks(looks, kind), words) for kind, words in KIND_WORDS.items()]
        entries += [(looks.glyphs.free, "faint", "free"), (looks.glyphs.down, "faint", "closed")]
        return [
            [looks.text(f" {glyph}", colour), looks.text(f" {words} ", "muted")]
            for glyph, colour, words in entries
        ]

    def _node_lines(self, place: int, axis: Axis, margin: int) -> list[Line]:
        looks, chosen = self.looks, place == self.cursor
        if not (node := self.node_at(place)):
            return [[]]
        up, apart = node.state is NodeState.UP, self._depth > 2
        colour = "text" if up else state_colour(node.state)
        name = [looks.text(fit(node.name, margin - 2), f"{colour} bold")]
        cursor = looks.text(looks.glyphs.cursor if chosen else " ", "accent")
        lead = [cursor, *(looks.selected(name) if chosen else name), looks.text(" ")]
        lines, named = list[Line](), set[Span]()
        lanes = lanes_of(node, axis, self._depth - apart)
        solid = {cell.span for lane in lanes for cell, _ in groupby(lane) if cell.fill == 1}
        for lane in lanes:
            line, lead = lead, [cursor, looks.text(" " * (margin - 1))]
            for cell, run in groupby(lane):
                line += self._stretch(cell, len(list(run)), up, named, cell.span in solid)
            lines.append(line)
        return lines + [[]] * apart

    def _stretch(self, cell: Cell, width: int, up: bool, named: set[Span], solid: bool) -> Line:
        """A span is named once, where there first is room: in a full lane, if it is `solid`."""
        looks, span = self.looks, cell.span
        if span is None:
            return [looks.text((looks.glyphs.free if up else looks.glyphs.down) * width, "faint")]
        glyph, colour = span_looks(looks, span)
        partial = cell.fill < 1
        glyph = looks.chart([min(cell.fill, 7 / 8)])[0] if partial else glyph
        joint = " " if span.kind in (SpanKind.RUNNING, SpanKind.KEPT) else ": "
        words = joint.join(filter(None, (span.subject, span.label)))
        labels = printable(words), printable(span.subject)
        room = 0 if span in named or (partial and solid) else width // (1 + partial)
        label = next((label for label in labels if cell_len(label) < room), "")
        if label:
            named.add(span)
        end = PIECE_END if glyph == "█" else glyph
        end = looks.glyphs.arrow if span.end is None else end
        return [
            looks.text(label, colour if partial else f"{colour} reverse"),
            looks.text(glyph * (width - cell_len(label) - 1) + end, colour),
        ]

    def move(self, lines: int) -> None:
        self.cursor = max(0, min(self.cursor + lines, self.length - 1))
        self._moved()

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and 0 < at.y < self.size.height - 1:
            place = self.top + (at.y - 1) // self._depth
            if node := self.node_at(place):
                self.move(place - self.cursor)
                if event.chain == 2:
                    self.post_message(self.Opened(node.name))


def _ruler(axis: Axis) -> str:
    """Round times of day, as far apart as their labels need."""
    least = axis.seconds * _TICK_CELLS / axis.width
    step = next((step for step in _TICKS if step >= least), _TICKS[-1])
    zone = datetime.fromtimestamp(axis.start).astimezone().utcoffset()
    ahead = zone.total_seconds() if zone else 0
    first = ceil((axis.start + ahead) / step) * step - ahead
    ruler = "now"
    for moment in range(int(first), int(axis.start + axis.seconds), step):
        then = datetime.fromtimestamp(moment)
        label = (
            f"▏{then:%a %d}" if step >= DAY or not (then.hour or then.minute) else f"▏{then:%H:%M}"
        )
        if len(ruler) < (x := int(axis.column(moment))) <= axis.width - len(label):
            ruler = ruler.ljust(x) + label
    return ruler
