"""Widgets that draw plain lines, and send the terminal only the cells that changed.

Subclass `Lines` and write `draw`, or `ScrollingLines` and write `content`; call `redraw` when
anything may have changed. Resizing and a change of theme redraw by themselves.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, compress, count, repeat
from operator import ne
from typing import Self

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from qdeck_console.tui.actions import SCROLLING, bindings
from qdeck_console.tui.host import host
from qdeck_console.tui.layout import padded, paragraph
from qdeck_console.tui.looks import Line, Looks
from qdeck_protocol.text import printable

_WORTH_SKIPPING = 24  # Fewer unchanged cells than this are cheaper to send again.
_WHEEL_LINES = 3


class Lines(Widget):
    ALLOW_SELECT = False
    _base: Style | None = None
    _only: tuple[Region, ...] = ()

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._drawn: list[Line] = []
        self._titles = "", ""

    @property
    def looks(self) -> Looks:
        return host(self).looks

    def draw(self, width: int, height: int) -> Sequence[Line]:
        """The lines from the top; they are cut and padded to fit."""
        raise NotImplementedError

    def redraw(self) -> None:
        width, height = self.size
        if not (width and height):
            return
        lines = list(self.draw(width, height)[:height])
        if self.can_focus and not any(lines):  # Opened while the server is away.
            lines = paragraph(self.looks, host(self).link.trouble, width, "muted", " ")[:height]
        lines += [[]] * (height - len(lines))
        old, self._drawn = self._drawn, [_tidied(tuple(line), width) for line in lines]
        if len(old) != height or Segment.get_line_length(old[0]) != width:
            self.refresh()
            return
        regions = [
            Region(start, y, end - start, 1)
            for y, (before, after) in enumerate(zip(old, self._drawn, strict=True))
            if before != after
            for start, end in changed_spans(before, after)
        ]
        if regions:
            self.refresh(*regions)

    def set_titles(self, title: str, subtitle: str = "") -> None:
        """Put plain text on the border, repainting only the edge that changed."""
        (old_title, old_subtitle), self._titles = self._titles, (title, subtitle)
        if title != old_title:
            with self._repainting_only(0):
                self.border_title = Content(printable(title))
        if subtitle != old_subtitle:
            with self._repainting_only(self.outer_size.height - 1):
                self.border_subtitle = Content(printable(subtitle))

    @contextmanager
    def _repainting_only(self, y: int) -> Iterator[None]:
        width = self.outer_size.width
        self._only = (Region(0, y, width, 1).translate(-self.content_offset),) if width else ()
        yield
        self._only = ()

    def refresh(self, *regions: Region, **options: bool) -> Self:
        return super().refresh(*(regions or self._only), **options)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._base = None
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        if self._base is None:  # Working it out costs as much as a line.
            self._base = self.rich_style
        line = self._drawn[y] if y < len(self._drawn) else []
        return Strip(padded(line, self.size.width)).apply_style(self._base)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.redraw())
        if self.can_focus:
            host(self).link_changed.subscribe(self, lambda _: self.redraw())

    def on_resize(self) -> None:
        self.redraw()

    def on_show(self) -> None:
        self.redraw()


class ScrollingLines(Lines, can_focus=True):
    """More lines than fit. A view with a cursor overrides `move` and calls `reveal`."""

    BINDINGS = bindings(*SCROLLING)
    top = 0  # The first line in view.
    length = 0  # How many lines `content` last gave.

    def content(self, width: int) -> Sequence[Line]:
        """All the lines. Only a slice is read, so a long sequence can make them on demand."""
        raise NotImplementedError

    def draw(self, width: int, height: int) -> Sequence[Line]:
        content = self.content(width - 1)
        self.length = len(content)
        self.top = max(0, min(self.top, self.length - height))
        lines = content[self.top : self.top + height]
        return with_scrollbar(lines, width, self.top, self.length, self.looks)

    def move(self, lines: int) -> None:
        self.top += lines
        self.redraw()

    def reveal(self, line: int) -> None:
        self.top = min(line, max(self.top, line - self.size.height + 1))
        self.redraw()

    def action_up(self) -> None:
        self.move(-1)

    def action_down(self) -> None:
        self.move(1)

    def action_page_up(self) -> None:
        self.move(-max(1, self.size.height - 1))

    def action_page_down(self) -> None:
        self.move(max(1, self.size.height - 1))

    def action_top(self) -> None:
        self.move(-self.length)

    def action_bottom(self) -> None:
        self.move(self.length)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.move(-_WHEEL_LINES)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.move(_WHEEL_LINES)


def with_scrollbar(
    lines: Sequence[Line], width: int, top: int, length: int, looks: Looks
) -> list[Line]:
    """Mark in the last column where these lines lie among `length`, unless they are all."""
    height = len(lines)
    if length <= height:
        return list(lines)
    size = max(1, height * height // length)
    start = round(top * (height - size) / (length - height))
    thumb = [looks.text(looks.glyphs.thumb, "muted")]
    return [
        padded(line, width - 1) + thumb if start <= y < start + size else line
        for y, line in enumerate(lines)
    ]


@lru_cache(1024)
def _tidied(line: tuple[Segment, ...], width: int) -> Line:
    """Merge neighbours that look the same; plain spaces look the same in any text colour."""
    merged: Line = []
    for segment in padded(list(line), width):
        text, style, _ = segment
        if merged and (
            merged[-1].style == style
            or (not text.strip(" ") and _space_looks(style) == _space_looks(merged[-1].style))
        ):
            merged[-1] = Segment(merged[-1].text + text, merged[-1].style)
        elif text:
            merged.append(segment)
    return merged


def _space_looks(style: Style | None) -> object:
    if style and (style.reverse or style.underline or style.strike):
        return style
    return style.bgcolor if style else None


def changed_spans(before: Line, after: Line) -> list[tuple[int, int]]:
    """Where two lines of one width differ, as starts and ends."""
    if not (_narrow(before) and _narrow(after)):
        return [(0, Segment.get_line_length(after))]
    spans: list[tuple[int, int]] = []
    for x in compress(count(), map(ne, _cells(before), _cells(after), strict=False)):
        start = spans.pop()[0] if spans and x - spans[-1][1] < _WORTH_SKIPPING else x
        spans.append((start, x + 1))
    return spans


def _narrow(line: Line) -> bool:
    return all(segment.cell_length == len(segment.text) for segment in line)


def _cells(line: Line) -> Iterator[tuple[str, int]]:
    return chain.from_iterable(zip(text, repeat(hash(style))) for text, style, _ in line)
