"""A list with a cursor, whose entries lead somewhere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from textual import events
from textual.message import Message

from qdeck_console.tui.actions import bindings
from qdeck_console.tui.layout import padded
from qdeck_console.tui.lines import ScrollingLines
from qdeck_console.tui.looks import Line


@dataclass
class Entry:
    lines: list[Line]
    destination: Callable[[], Message] | None
    heading: list[Line] = field(default_factory=list)  # Above it, and never selected.


class Menu[Shown](ScrollingLines):
    BINDINGS = bindings("open")
    TITLE = ""

    @dataclass
    class Left(Message):
        """The cursor went off the top (-1) or the bottom (1)."""

        step: int

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self.cursor = 0
        self.shown: Shown | None = None
        self._entries: list[Entry] = []
        self._entry_on_line: list[int | None] = []

    def entries(self, shown: Shown, width: int, /) -> list[Entry]:
        raise NotImplementedError

    def preface(self, shown: Shown, width: int, /) -> list[Line]:
        """A heading, or what to say when there are no entries."""
        raise NotImplementedError

    def subtitle(self, shown: Shown, /) -> str:
        return ""

    def on_mount(self) -> None:
        self.set_titles(self.TITLE)

    def show(self, shown: Shown) -> None:
        self.shown = shown
        self.set_titles(self.TITLE, self.subtitle(shown))
        had_entries = bool(self._entries)
        self.redraw()
        if had_entries != bool(self._entries):
            self.refresh_bindings()

    def content(self, width: int) -> Sequence[Line]:
        if not self.shown:
            return []
        looks = self.looks
        self._entries = self.entries(self.shown, width - 1)
        self.cursor = max(0, min(self.cursor, len(self._entries) - 1))
        lines = [[looks.text(" "), *line] for line in self.preface(self.shown, width - 1)]
        self._entry_on_line = [None] * len(lines)
        for number, entry in enumerate(self._entries):
            selected = self.has_focus and number == self.cursor
            lines += ([looks.text(" "), *line] for line in entry.heading)
            self._entry_on_line += [None] * len(entry.heading)
            for line in entry.lines:
                line = [looks.text(looks.glyphs.cursor if selected else " ", "accent"), *line]
                lines.append(looks.selected(padded(line, width)) if selected else line)
                self._entry_on_line.append(number)
        return lines

    def move(self, lines: int) -> None:
        if abs(lines) == 1 and not 0 <= self.cursor + lines < len(self._entries):
            self.post_message(self.Left(lines))
        elif self._entries:
            self.cursor = max(0, min(self.cursor + lines, len(self._entries) - 1))
            first = self._entry_on_line.index(self.cursor)
            self.reveal(first + len(self._entries[self.cursor].lines) - 1 if self.cursor else 0)

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "open" or bool(self._entries) or None

    def action_open(self) -> None:
        if destination := self._entries[self.cursor].destination:
            self.post_message(destination())

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        under = self._entry_on_line[self.top + offset.y :][:1] if offset else []
        if under and under[0] is not None:
            self.move(under[0] - self.cursor)
            if event.chain == 2:
                self.action_open()
