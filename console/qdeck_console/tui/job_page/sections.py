"""The panels of a job's page that are drawn from its record."""

from collections.abc import Callable, Iterator, Sequence

from textual import events

from qdeck_console.presenting import failure_words, tally_words
from qdeck_console.tui.actions import bindings
from qdeck_console.tui.host import OpenJob, host
from qdeck_console.tui.job_page.facts import request_lines, script_lines, timeline_lines
from qdeck_console.tui.job_page.usage import usage_lines
from qdeck_console.tui.layout import padded, paragraph
from qdeck_console.tui.lines import ScrollingLines
from qdeck_console.tui.looks import Line
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobDetail, Link
from qdeck_protocol.request import After

_CONDITIONS: dict[str, str] = {
    After.START: "start",
    After.OK: "success",
    After.NOT_OK: "failure",
    After.ANY: "end",
}


class Section(ScrollingLines):
    TITLE = ""

    def __init__(self, id: str) -> None:
        super().__init__(id=id, classes="panel")
        self.detail: JobDetail | None = None

    def on_mount(self) -> None:
        self.set_titles(self.TITLE)

    def show(self, detail: JobDetail) -> None:
        self.detail = detail
        self.redraw()

    def content(self, width: int) -> Sequence[Line]:
        return self.lines(self.detail, width) if self.detail else []

    def lines(self, detail: JobDetail, width: int) -> Sequence[Line]:
        raise NotImplementedError


class RequestSection(Section):
    TITLE = "Request, and where each value came from"

    def lines(self, detail: JobDetail, width: int) -> Sequence[Line]:
        return request_lines(self.looks, detail, width)


class TimelineSection(Section):
    TITLE = "Timeline"

    def lines(self, detail: JobDetail, width: int) -> Sequence[Line]:
        return timeline_lines(self.looks, detail, host(self).link.now(), width)


class UsageSection(Section):
    TITLE = "Used against requested"

    def lines(self, detail: JobDetail, width: int) -> Sequence[Line]:
        return usage_lines(
            self.looks,
            detail,
            host(self).link.now(),
            width,
            self.size.height,
            host(self).link.measures_jobs,
        )


class ScriptSection(Section):
    TITLE = "Script, as it was submitted"

    def lines(self, detail: JobDetail, width: int) -> Sequence[Line]:
        return script_lines(self.looks, detail, width)


Entry = tuple[Line, str]  # A line, and the job that it leads to, if any.


class JobsSection(Section):
    """Some of its lines lead to other jobs, and a cursor moves among those."""

    BINDINGS = bindings("open")
    _place = 0
    _jobs: Sequence[tuple[int, str]] = ()  # With their lines.

    def entries(self, detail: JobDetail, width: int) -> Iterator[Entry]:
        raise NotImplementedError

    def lines(self, detail: JobDetail, width: int) -> Sequence[Line]:
        entries, had_jobs = list(self.entries(detail, width)), bool(self._jobs)
        self._jobs = [(y, job) for y, (_, job) in enumerate(entries) if job]
        self._place = max(0, min(self._place, len(self._jobs) - 1))
        if had_jobs != bool(self._jobs):
            self.refresh_bindings()
        lines = [line for line, _ in entries]
        if self._jobs and self.has_focus:
            y = self._jobs[self._place][0]
            lines[y] = self.looks.selected(padded(lines[y], width))
        return lines

    def watch_has_focus(self, focused: bool) -> None:
        super().watch_has_focus(focused)
        self.redraw()

    def move(self, lines: int) -> None:
        place = max(0, min(self._place + lines, len(self._jobs) - 1))
        if place == self._place:
            super().move(lines)
        else:
            self._place = place
            self.reveal(self._jobs[place][0])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "open" or bool(self._jobs)

    def action_open(self) -> None:
        self.post_message(OpenJob(self._jobs[self._place][1]))

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        for place, (y, _) in enumerate(self._jobs):
            if at is not None and y == at.y + self.top:
                self.move(place - self._place)
                if event.chain == 2:
                    self.action_open()


class LinksSection(JobsSection):
    TITLE = "Dependencies"

    def entries(self, detail: JobDetail, width: int) -> Iterator[Entry]:
        looks = self.looks
        if not (detail.parents or detail.children):
            words = "This job waits for no other job, and none waits for it."
            yield from ((line, "") for line in paragraph(looks, words, width, "muted"))
        trees: list[tuple[str, list[Link], Callable[[str], str]]] = [
            ("comes after", detail.parents, lambda event: f"its {event} is needed"),
            ("comes before", detail.children, lambda event: f"needs the {event} of the job above"),
        ]
        for title, links, phrase in trees:
            if links:
                yield [looks.text(f"Job {detail.row.id} {title}", "text bold")], ""
                yield from self._tree(links, "", phrase)
                yield [], ""

    def _tree(self, links: list[Link], stem: str, phrase: Callable[[str], str]) -> Iterator[Entry]:
        looks = self.looks
        for link in links:
            last = link is links[-1]
            met = "met" if link.met else "not met"
            line = [
                looks.text(stem + ("└─ " if last else "├─ "), "faint"),
                looks.text(f"{link.job} ", "accent bold"),
                looks.text(f"{link.name[:24]}  "),
                looks.state(link.state),
                looks.text(f"  {phrase(_CONDITIONS.get(link.kind, link.kind))}: ", "muted"),
                looks.text(met, "good" if link.met else "warning"),
            ]
            yield line, link.job
            yield from self._tree(link.links, stem + ("   " if last else "│  "), phrase)


class FailuresSection(JobsSection):
    TITLE = "Failed tasks, by cause and last error line"

    def entries(self, detail: JobDetail, width: int) -> Iterator[Entry]:
        looks, keys, tally = self.looks, host(self).keys, detail.row.tasks
        if tally:
            yield [looks.text(tally_words(detail.row), "text bold")], ""
            yield [], ""
        for group in detail.failures:
            first = group.tasks.replace("-", ",").partition(",")[0]
            task = JobId(JobId.parse(detail.row.id).number, int(first))
            yield [looks.text(failure_words(group), "bad")], str(task)
            yield from (
                (line, "") for line in paragraph(looks, group.last_line, width, lead="  │ ")
            )
        hint = f"{keys.first('open')} opens a group's first task. "
        hint += f"{keys.first('retry')} runs the failed tasks again."
        yield [], ""
        words = hint if detail.failures else "No task has failed."
        yield from ((line, "") for line in paragraph(looks, words, width, "muted"))
