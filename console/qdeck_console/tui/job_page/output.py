"""A job's output on screen, followed as it grows."""

import asyncio
import re
from collections.abc import Sequence
from functools import partial

from textual.worker import Worker

from qdeck_console.threads import off_thread
from qdeck_console.tui.actions import bindings
from qdeck_console.tui.dialogs import Prompt
from qdeck_console.tui.feed import is_seen
from qdeck_console.tui.host import host
from qdeck_console.tui.job_page.output_file import Place, Row, pattern_for
from qdeck_console.tui.job_page.reader import Look, Sight, look
from qdeck_console.tui.layout import paragraph
from qdeck_console.tui.lines import ScrollingLines
from qdeck_console.tui.looks import Line
from qdeck_protocol.jobs import JobDetail
from qdeck_protocol.units import size_words

POLL_SECONDS = 0.5  # Polled, because no notice of a change crosses NFS.
PATIENCE_SECONDS = 3.0


class OutputView(ScrollingLines):
    BINDINGS = bindings("follow", "stream", "next_match", "previous_match", search="search")

    def __init__(self) -> None:
        super().__init__(id="output", classes="panel")
        self._detail: JobDetail | None = None
        self._errors = False
        self._path = ""
        self._top: Place | None = None  # None follows the end.
        self._wish: Look | None = None  # What was asked for since the last look began.
        self._wake = asyncio.Event()
        self._sight: Sight | None = None
        self._delay = ""  # What is taking long.
        self._words = ""
        self._match: tuple[int, Place] | None = None

    def on_mount(self) -> None:
        self._poller: Worker[None] = self.run_worker(self._poll)

    def on_unmount(self) -> None:
        self._wish = Look()  # Stops a search.

    def on_resize(self) -> None:
        self._ask()

    def on_show(self) -> None:
        self._ask()

    def show(self, detail: JobDetail) -> None:
        self._detail = detail
        path = detail.error if self._errors else detail.output
        if path != self._path:
            self._path, self._top, self._wish = path, None, None
            self._sight, self._match, self._delay = None, None, ""
            reading = partial(self._read, path)
            self._reader: Worker[None] = self.run_worker(reading, group="reading", exclusive=True)
            self.refresh_bindings()
            self._ask()
        self.redraw()

    def _ask(self) -> Look:
        self._wish = self._wish or Look()
        self._wake.set()
        return self._wish

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await host(self).link.ready_for_push()
            self._wake.set()

    async def _read(self, path: str) -> None:
        """One look at a time, so that a hung mount holds one thread and no more."""
        while path:
            await self._wake.wait()
            self._wake.clear()
            if not (is_seen(self) and self.size.area):
                continue
            wish, self._wish = self._wish or Look(known=self._sight), None
            wish.top, wish.width, wish.height = self._top, self.size.width, self.size.height
            delay = "searching" if wish.search else "the file system is not answering"
            alarm = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._wait, delay)
            try:
                sight = await off_thread(partial(look, path, wish, lambda: self._wish is None))
            finally:
                alarm.cancel()
            if sight is not self._sight or self._delay:
                self._take(wish, sight)

    def _wait(self, delay: str) -> None:
        self._delay = delay
        self.redraw()

    def _take(self, wish: Look, sight: Sight) -> None:
        self._sight, self._delay = sight, ""
        if sight.found is not None and sight.found_at is not None:
            self._match = sight.found, sight.found_at
        elif wish.search and self._wish is None:
            host(self).tell(f"'{wish.search}' is not in {self._path}.", "warning")
        if sight.rows and self._top == wish.top and (wish.move or sight.found is not None):
            self._top = None if sight.at_end and not wish.search else sight.rows[0].place
        self.redraw()

    def draw(self, width: int, height: int) -> Sequence[Line]:
        self.set_titles(self._title(), self._subtitle(width))
        if self._sight and self._sight.rows:
            pattern = pattern_for(self._words) if self._words else None
            return [self._marked(row, pattern) for row in self._sight.rows]
        return paragraph(self.looks, self._emptiness(), width, "muted", " ")

    def _marked(self, row: Row, pattern: re.Pattern[str] | None) -> Line:
        looks, line, done = self.looks, Line(), 0
        current = self._match and self._match[1] == row.place
        for match in pattern.finditer(row.text) if pattern else ():
            style = "warning bold reverse" if current else "warning bold underline"
            line += [looks.text(row.text[done : match.start()]), looks.text(match[0], style)]
            done = match.end()
        return [*line, looks.text(row.text[done:])]

    def _title(self) -> str:
        detail = self._detail
        if detail is None:
            return "Output"
        joined = detail.output == detail.error
        what = "Output and errors" if joined else "Errors" if self._errors else "Output"
        return what + " of the first task" * bool(detail.row.tasks)

    def _subtitle(self, width: int) -> str:
        sight, facts = self._sight, list[str]()
        if sight and sight.rows:
            passed = 1 if sight.at_end else sight.rows[-1].place.offset / sight.size
            facts = [size_words(sight.size), "following" if self._top is None else f"{passed:.0%}"]
        tail = "".join(f" · {fact}" for fact in (*facts, self._delay) if fact)
        room = max(8, width - len(tail) - 6)
        return (self._path if len(self._path) <= room else f"…{self._path[1 - room :]}") + tail

    def _emptiness(self) -> str:
        detail, sight = self._detail, self._sight
        if detail and not self._path:
            return "Only the job's owner and administrators are shown its output."
        if self._delay:
            return f"Waiting for {self._path}: {self._delay}."
        if not (detail and sight):
            return ""
        if sight.trouble and detail.is_interactive:
            return "An interactive job writes to its terminal, not to a file."
        if isinstance(sight.trouble, FileNotFoundError) and detail.row.started is None:
            if detail.row.state.ended:
                return "The job never started, so it wrote nothing."
            return f"The job has not started. What it writes to {self._path} will show here."
        if sight.trouble:
            return f"Cannot read {self._path}: {sight.trouble.strerror}."
        nothing = "This file is empty." if detail.row.state.ended else "Nothing is written yet."
        other = "output" if self._errors else "errors"
        key = host(self).keys.first("stream")
        return nothing + f" Press {key} for the job's {other}." * (detail.output != detail.error)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "stream":
            return self._detail is not None and self._detail.output != self._detail.error
        return bool(self._words) or action not in ("next_match", "previous_match")

    def move(self, lines: int) -> None:
        self._ask().move += lines

    def _jump(self, top: Place | None) -> None:
        self._top, self._wish = top, None
        self._ask()

    def action_top(self) -> None:
        self._jump(Place())

    def action_bottom(self) -> None:
        self._jump(None)

    def action_follow(self) -> None:
        here = self._sight.rows[0].place if self._sight and self._sight.rows else Place()
        self._jump(here if self._top is None else None)

    def action_stream(self) -> None:
        if self._detail:
            self._errors = not self._errors
            self.show(self._detail)

    def action_search(self) -> None:
        hint = "Letter case counts only if you type a capital."
        self.app.push_screen(Prompt("Search the output", hint, self._words), self._search_for)

    def _search_for(self, words: str | None) -> None:
        if words is not None:
            self._words, self._match = words, None
            self.refresh_bindings()
            self._find(backwards=False)

    def action_next_match(self) -> None:
        self._find(backwards=False)

    def action_previous_match(self) -> None:
        self._find(backwards=True)

    def _find(self, backwards: bool) -> None:
        wish, match = self._ask(), self._match
        wish.search, wish.backwards = self._words, backwards
        if match and self._sight and any(row.place == match[1] for row in self._sight.rows):
            wish.search_from = match[0]
