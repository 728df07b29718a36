"""The top of a job's page: the job in one line, and the tabs."""

from dataclasses import dataclass

from textual import events
from textual.message import Message

from qdeck_console.presenting import gpu_words, tally_words, time_words
from qdeck_console.tui.host import host
from qdeck_console.tui.layout import spread, width_of
from qdeck_console.tui.lines import Lines
from qdeck_console.tui.looks import Line
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.text import count
from qdeck_protocol.units import size_words


class Heading(Lines):
    @dataclass
    class Chosen(Message):
        tab: str

    def __init__(self) -> None:
        super().__init__()
        self.row: JobRow | None = None
        self.tabs: dict[str, str] = {}  # Labels by name.
        self.tab = ""
        self._cells: dict[str, range] = {}

    def draw(self, width: int, height: int) -> list[Line]:
        return [self._summary(self.row, width) if self.row else [], self._tabs()]

    def _summary(self, row: JobRow, width: int) -> Line:
        looks = self.looks
        facts = [row.owner, row.queue, count(row.cores, "core")]
        facts += [size_words(row.memory)] * bool(row.memory)
        facts += [f"{gpu_words(row.gpus)} GPU{'s' * (row.gpus > 1)}"] * bool(row.gpus)
        doing = tally_words(row) if row.tasks else row.reason
        if row.state is not State.RUNNING and doing.casefold() == row.state:
            doing = ""
        left = [looks.text(" "), looks.state(row.state), looks.text(f"  {doing}")]
        right = [
            looks.text("  " + " · ".join(facts), "muted"),
            looks.text(f"  {time_words(row, host(self).link.now())} "),
        ]
        return spread(left, right, width)

    def _tabs(self) -> Line:
        line: Line = []
        self._cells = {}
        for name, label in self.tabs.items():
            start = width_of(line)
            style = "accent bold reverse" if name == self.tab else "muted"
            line.append(self.looks.text(f" {label} ", style))
            self._cells[name] = range(start, width_of(line))
        return line

    def on_click(self, event: events.Click) -> None:
        for name, cells in self._cells.items():
            if event.y == 1 and event.x in cells:
                self.post_message(self.Chosen(name))
