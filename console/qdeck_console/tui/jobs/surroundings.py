"""The thin strips above the job list."""

from collections.abc import Sequence

from textual.geometry import Size

from qdeck_console.presenting import queue_condition
from qdeck_console.tui.host import host
from qdeck_console.tui.layout import paragraph, spread, width_of
from qdeck_console.tui.lines import Lines
from qdeck_console.tui.looks import Line
from qdeck_protocol.cluster import Overview, QueueRow
from qdeck_protocol.jobs import State


class QueueStrip(Lines):
    """The queues in one line, for a terminal with no room for their table."""

    _overview: Overview | None = None

    def show(self, overview: Overview) -> None:
        self._overview = overview
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        if not self._overview:
            return []
        looks, totals = self.looks, self._overview.totals
        queues = sorted(self._overview.queues, key=lambda row: not (row.running or row.waiting))
        cores = [
            looks.text(" cores ", "muted"),
            looks.text(f"{totals.cores_used:,}/{totals.cores:,} ", "cores"),
        ]
        for worded in (True, False):
            line = [looks.text(" Queues", "muted")]
            if self._overview.paused:
                line = [looks.text(" CLUSTER PAUSED ", "warning bold reverse")]
            line += [segment for queue in queues for segment in self._queue(queue, worded)]
            if width_of(line) + width_of(cores) <= width:
                break
        return [spread(line, cores, width)]

    def _queue(self, queue: QueueRow, worded: bool) -> Line:
        looks, condition = self.looks, queue_condition(queue)
        counts = {
            State.RUNNING: queue.running,
            State.WAITING: queue.waiting,
            State.HELD: queue.held,
        }
        figures = [
            looks.text(f" {n:,} {state}" if worded else f" {looks.state_glyph(state)} {n:,}", state)
            for state, n in counts.items()
            if n
        ]
        return [
            looks.text(f"  {queue.name}", "text bold"),
            looks.text(f" {condition}" * bool(condition), "warning bold"),
            *(figures or [looks.text(" idle" * (not condition), "muted")]),
        ]


class Tips(Lines):
    """Things to try, until they are sent away."""

    def __init__(self, tips: Sequence[str]) -> None:
        super().__init__()
        self._tips = tips
        self.display = bool(tips)

    def on_click(self) -> None:
        self.display = False

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.draw(width, 0))

    def draw(self, width: int, height: int) -> list[Line]:
        looks, label = self.looks, " Try "
        lines: list[Line] = []
        for number, tip in enumerate(self._tips, 1):
            for line in paragraph(looks, tip, width - len(label), lead=f" {number}. "):
                lead = (
                    looks.text(" " * len(label))
                    if lines
                    else looks.text(label, "good bold reverse")
                )
                lines.append([lead, *line])
        hint = [looks.text(f" {host(self).keys.first('back')} hides this ", "muted")]
        if lines and width_of(lines[-1] + hint) <= width:
            return [*lines[:-1], spread(lines[-1], hint, width)]
        return [*lines, spread([], hint, width)]
