"""How a job's run differed from another."""

from collections.abc import Sequence
from itertools import groupby

from qdeck_console.presenting import moment_words, shell_id
from qdeck_console.tui.dialogs import Choose, Prompt
from qdeck_console.tui.feed import Feed
from qdeck_console.tui.host import host
from qdeck_console.tui.layout import fit, paragraph
from qdeck_console.tui.lines import ScrollingLines
from qdeck_console.tui.looks import Line, Looks
from qdeck_protocol.calls import Diff, ListJobs, Order
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import Comparison, JobRow, State
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.service import Service
from qdeck_protocol.text import printable

_MOST_OFFERED = 12
_DIFF_COLOURS = {"+": "good", "-": "bad", "@": "accent"}


async def similar_runs(service: Service, row: JobRow) -> list[JobRow]:
    """Other tasks of its array, or runs under its name; those that ended differently first."""
    job = JobId.parse(row.id)
    if job.task is None:
        words = (f"name:{word}" for word in row.name[:200].split()[:1])
        query = ListJobs(" ".join(words), Order.ID, descending=True, explain=False)
    else:
        query = ListJobs("-state:waiting,held", array=str(job.number), explain=False)
    rows = (await service.call(query)).rows
    others = [other for other in rows if other.id != row.id and other.started is not None]
    others.sort(key=lambda other: (other.state is row.state, other.state is not State.DONE))
    return others[:_MOST_OFFERED]


def comparison_lines(looks: Looks, comparison: Comparison, width: int) -> list[Line]:
    lines = paragraph(looks, comparison.summary, width, "text bold")
    margin = max(len(comparison.left), len(comparison.right))
    for likely, differences in groupby(comparison.differences, lambda found: found.likely):
        title, colour = ("Likely causes", "warning") if likely else ("Differences", "accent")
        lines += [[], [looks.text(title, f"{colour} bold")]]
        for found in differences:
            lines.append([looks.text(f"{found.topic}: ", "muted"), looks.text(found.name)])
            sides = (
                (comparison.left, found.left, "cores"),
                (comparison.right, found.right, "memory"),
            )
            for job, value, colour in sides:
                words = printable(value) or "(not set)"
                lines += paragraph(looks, words, width, colour, f"  {job:>{margin}}  ")
            lines += paragraph(looks, found.remark, width, "muted", "  ")
    if comparison.script_diff:
        lines += [[], [looks.text("Script", "accent bold")]]
    for text in comparison.script_diff:
        lines.append(
            [looks.text(text.rstrip("\n").expandtabs(), _DIFF_COLOURS.get(text[:1], "text"))]
        )
    return lines


class ComparisonView(ScrollingLines):
    def __init__(self) -> None:
        super().__init__(id="diff", classes="panel")
        self._shown: Comparison | str = ""
        self._suggested = False

    def on_mount(self) -> None:
        self._feed: Feed[Comparison] = Feed(self, self._show, lambda why: self._show(why.text))
        self.set_titles("Difference from another run")

    def content(self, width: int) -> Sequence[Line]:
        if isinstance(self._shown, str):
            return paragraph(self.looks, self._shown, width, "muted")
        return comparison_lines(self.looks, self._shown, width)

    def _show(self, shown: Comparison | str) -> None:
        self._shown = shown
        jobs = () if isinstance(shown, str) else (shown.left, shown.right)
        twin = " ".join(["$ qdeck diff", *map(shell_id, jobs)]) if jobs else ""
        self.set_titles("Difference from another run", twin)
        self.redraw()

    def _compare(self, row: JobRow, other: str | None) -> None:
        if other:
            self.top = 0
            self._feed.watch(Diff(row.id, other))

    async def _similar(self, row: JobRow) -> list[JobRow]:
        try:
            return await similar_runs(host(self).link, row)
        except Refusal:
            return []

    async def suggest(self, row: JobRow) -> None:
        """The first time it is looked at, compare with the most telling run."""
        if self._suggested:
            return
        self._suggested = True
        if others := await self._similar(row):
            self._compare(row, others[0].id)
        else:
            key = host(self).keys.first("diff")
            self._show(f"No other run is called {row.name}. Press {key} to name a job.")

    async def choose(self, row: JobRow) -> None:
        others, now = await self._similar(row), host(self).link.now()
        question = f"Compare job {row.id} with which?"

        def chosen(place: int | None) -> None:
            if place == len(others):
                prompt = Prompt(question, "A job such as 12, or a task such as 12-3.")
                self.app.push_screen(prompt, lambda other: self._compare(row, other))
            elif place is not None:
                self._compare(row, others[place].id)

        options = [
            f"{other.id:>8}  {fit(other.state, 9)} {moment_words(other.started or 0, now)}  "
            + other.reason[:30]
            for other in others
        ]
        if options:
            self.app.push_screen(Choose(question, [*options, "Another job…"]), chosen)
        else:
            chosen(0)
