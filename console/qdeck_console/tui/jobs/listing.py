"""The job list itself: rows, cursor, marks, filter and order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace
from textual import events
from textual.message import Message

from qdeck_console.tui.actions import bindings
from qdeck_console.tui.feed import Feed, is_seen
from qdeck_console.tui.host import host
from qdeck_console.tui.job_actions import applies
from qdeck_console.tui.jobs.columns import GUTTER, Table, elapsed
from qdeck_console.tui.jobs.window import Window
from qdeck_console.tui.layout import padded, paragraph
from qdeck_console.tui.lines import ScrollingLines, with_scrollbar
from qdeck_console.tui.looks import Line
from qdeck_protocol.calls import ListJobs, Order
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.pages import Page
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.text import count

_ORDER_WORDS = {Order.OWNER: "user", Order.STARTED: "start time", Order.ENDED: "end time"}
_DEPENDING_ON_THE_JOB = ("retry", "unsuspend")
_FEW_CLOCKS, _SLOW_TICK = 5, 10
_LARGEST_FIRST = (Order.CORES, Order.MEMORY, Order.STARTED, Order.ENDED)


@dataclass
class Level:
    """The list of jobs, or of one array's tasks."""

    array: JobRow | None = None
    search: str = ""
    table: Table = field(default_factory=Table)
    window: Window = field(default_factory=lambda: Window(ListJobs()))


class JobList(ScrollingLines):
    BINDINGS = bindings("open", "left", "right", "mark")

    class Changed(Message):
        """The selected job, its state or the marks are different."""

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self._jobs = self.level = Level()
        self.marks: dict[str, JobRow] = {}
        self.only_mine = False
        self.order, self.descending = Order.STATE, False
        self._page: Page[JobRow] | None = None  # The one on screen.
        self._complaint = ""
        self._announced: object = None
        self._now = 0.0  # The moment that the clocks show.

    @property
    def selected(self) -> JobRow | None:
        return None if self._complaint else self.level.window.selected

    def on_mount(self) -> None:
        self._feed: Feed[Page[JobRow]] = Feed(self, self._take, self._complain)
        self._now = host(self).link.now()
        self.set_interval(1, self._tick)

    def on_resize(self) -> None:
        self._update()

    def set_search(self, search: str) -> None:
        if search != self.level.search:
            self.level.search = search
            self.marks.clear()  # A mark that cannot be seen would be acted on unawares.
            self._relist()

    def toggle_mine(self) -> None:
        self.only_mine = not self.only_mine
        self.marks.clear()
        self._relist()

    def sort_by(self, order: Order) -> None:
        """Choosing the same order again reverses it."""
        self.descending = not self.descending if order is self.order else order in _LARGEST_FIRST
        self.order = order
        self._relist()

    def show_jobs(self, search: str, job: str) -> None:
        self.level, self.only_mine = self._jobs, False
        self.level.search = search
        self.level.window.rewind()
        self.marks.clear()
        self._relist(job)

    def go_to_job(self, job: str) -> None:
        self.show_jobs("", job)

    def set_marks(self, rows: Sequence[JobRow]) -> None:
        self.marks = {row.id: row for row in rows if not row.state.ended}
        self._update()

    def step_back(self) -> None:
        """Undo one thing: the marks, the filter, an open array, or the scrolling."""
        if self.marks:
            self.set_marks([])
        elif self.level.search:
            self.set_search("")
        elif self.level.array:
            self.action_left()
        else:
            self.level.window.rewind()
            self._update()

    def move(self, lines: int) -> None:
        window = self.level.window
        window.move_to(window.cursor + lines)
        if abs(lines) >= self.length > 0 and not (window.selected or host(self).link.trouble):
            self._feed.watch(window.query)  # At the far end: blank rows would delay the real ones.
        else:
            self._update()

    def action_mark(self) -> None:
        if row := self.selected:
            if row.state.ended:
                host(self).tell(f"Job {row.id} has ended, so it cannot be marked.", "warning")
                return
            if not self.marks.pop(row.id, None):
                self.marks[row.id] = row
            self.move(1)

    def action_open(self) -> None:
        if (row := self.selected) and row.tasks:
            self.action_right()
        elif row:
            self.move(0)
            host(self).open_job(row.id)

    def action_right(self) -> None:
        if (row := self.selected) and row.tasks:
            self.move(0)
            self.level = Level(row)
            self.marks.clear()
            self._relist()

    def action_left(self) -> None:
        if self.level.array:
            self.level = self._jobs
            self.marks.clear()
            self._relist()

    def on_click(self, event: events.Click) -> None:
        if not (offset := event.get_content_offset(self)):
            return
        window = self.level.window
        if offset.y == 0:
            if (order := self.level.table.order_at(offset.x)) and not self.level.array:
                self.sort_by(order)
        elif offset.x == self.size.width - 1 and window.total > window.height:
            share = (offset.y - 1) / max(1, window.height - 1)
            self.move(round(share * (window.total - 1)) - window.cursor)
        elif (place := window.top + offset.y - 1) in window.in_view:
            self.move(place - window.cursor)
            if event.ctrl or offset.x < GUTTER:
                self.action_mark()
            elif event.chain == 2:
                self.action_open()

    def _relist(self, job: str = "") -> None:
        level, status = self.level, host(self).link.status
        if level.array:
            query = ListJobs(level.search, array=level.array.id)
        else:
            mine = f" user:{status.user}" if self.only_mine and status else ""
            query = ListJobs(level.search + mine, self.order, self.descending)
        level.window.relist(replace(query, limit=level.window.query.limit))
        if job:
            level.window.go_to_job(job)
        self._feed.watch(None)  # An answer is needed even if the query is the same.
        if level.window.page and level.window.page is self._page and not host(self).link.trouble:
            self._feed.watch(level.window.query)  # Drawing the old rows would delay the new.
        else:
            self._update()

    def _take(self, page: Page[JobRow]) -> None:
        self._complaint = ""
        self.level.window.take(page)
        for row in page.rows if self.marks else ():
            if row.state.ended:
                self.marks.pop(row.id, None)
        self._update()

    def _complain(self, refusal: Refusal) -> None:
        self._complaint = refusal.text
        self._update()

    def _update(self) -> None:
        window = self.level.window
        window.resize(self.size.height - 1)
        self.length, self._page = window.total, window.page
        self._feed.watch(window.query)
        self.redraw()
        row = self.selected
        gist = row and (
            row.id,
            [applies(action, row) for action in _DEPENDING_ON_THE_JOB],
            row.state,
        )
        if (announced := (gist, len(self.marks), self.can_step_back)) != self._announced:
            self._announced = announced
            self.post_message(self.Changed())

    @property
    def can_step_back(self) -> bool:
        return bool(self.marks or self.level.search or self.level.array)

    def _rows_in_view(self) -> list[JobRow]:
        window = self.level.window
        return [row for place in window.in_view if (row := window.row(place))]

    def _tick(self) -> None:
        """A few clocks move each second; a screen full of them moves together, and less often."""
        link = host(self).link
        now = link.now()
        running = (row for row in self._rows_in_view() if row.state is State.RUNNING)
        moved = sum(elapsed(row, now) != elapsed(row, self._now) for row in running)
        if not moved:
            self._now = now
        elif (moved <= _FEW_CLOCKS or abs(now - self._now) >= _SLOW_TICK) and not link.pace.delay:
            self._now = now
            if is_seen(self):
                self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        looks, window, table = self.looks, self.level.window, self.level.table
        now = self._now
        self.set_titles(*self._captions())
        if self._complaint or not window.total:
            purpose = "bad" if self._complaint else "muted"
            return [[], *paragraph(looks, self._complaint or self._advice(), width, purpose, "  ")]
        table.arrange(self._rows_in_view(), width - 1, now)
        lines = []
        for place in window.in_view:
            row, at_cursor = window.row(place), place == window.cursor
            line = [
                looks.text(looks.glyphs.cursor if at_cursor else " ", "accent"),
                looks.text(looks.glyphs.mark if row and row.id in self.marks else " ", "warning"),
                *(table.line(looks, row, now) if row else ()),
            ]
            lines.append(looks.selected(padded(line, width - 1)) if at_cursor else line)
        order = (Order.ID, False) if self.level.array else (self.order, self.descending)
        heading = table.heading(looks, *order)
        return [heading, *with_scrollbar(lines, width, window.top, window.total, looks)]

    def _captions(self) -> tuple[str, str]:
        level = self.level
        title = "My jobs" if self.only_mine else "Jobs"
        if level.array:
            title += f" › {level.array.id} {level.array.name}"
        if level.search:
            title += f" · filter: {level.search}"
        facts = [f"{len(self.marks):,} marked"] if self.marks else []
        if not level.array and (self.order, self.descending) != (Order.STATE, False):
            by = _ORDER_WORDS.get(self.order, self.order)
            facts.append(f"sorted by {by}" + ", descending" * self.descending)
        if level.window.total and not self._complaint:
            facts.append(count(level.window.total, "task" if level.array else "job"))
        return title, " · ".join(facts)

    def _advice(self) -> str:
        app = host(self)
        key = app.keys.first
        if self.level.window.page is None:
            return app.link.trouble or "Fetching the jobs…"
        if self.level.search:
            return (
                f"Nothing matches this filter. {key('back')} clears it.\n"
                "Filters look like this: user:ann state:waiting queue:short node:n3 align"
            )
        if self.only_mine:
            return f"You have no jobs. {key('submit')} submits one; {key('mine')} shows everyone's."
        return (
            f"No jobs yet. Press {key('submit')} to submit one, or type in a shell:\n"
            "qdeck run --cores 2 --memory 1gb -- python train.py\n"
            "qsub script.sh"
        )
