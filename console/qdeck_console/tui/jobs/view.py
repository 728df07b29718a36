"""The default view, and what its keys do to jobs."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace
from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.timer import Timer
from textual.widgets import Input, Static

from qdeck_console.tui import job_actions, remedies
from qdeck_console.tui.actions import bindings
from qdeck_console.tui.dialogs import Field
from qdeck_console.tui.explanation import ExplanationView
from qdeck_console.tui.feed import Feed
from qdeck_console.tui.host import host
from qdeck_console.tui.jobs.listing import JobList
from qdeck_console.tui.jobs.surroundings import QueueStrip, Tips
from qdeck_console.tui.nodes.packing import PackingPanel
from qdeck_console.tui.overview.gauges import Gauge
from qdeck_console.tui.overview.menus import Queues
from qdeck_protocol.calls import MAX_PAGE_ROWS, GetOverview, GetRow, Order, Why
from qdeck_protocol.cluster import Overview
from qdeck_protocol.jobs import JobRow
from qdeck_protocol.reasons import Explanation, Remedy
from qdeck_protocol.refusal import Refusal

_ON_JOBS = (*job_actions.ON_JOBS, "copy")
_ON_ONE_JOB = ("why", "output", "alter", "retry", "throttle", "shell")
_SETTLE_SECONDS = 0.06  # Longer than a held key's repeat, so jobs scrolled past are not explained.
_TALL, _WIDE = 36, 110
_LONGEST_SEARCH = 1000


class JobsView(job_actions.JobKeys, Vertical):
    BINDINGS = bindings(
        *_ON_JOBS, *_ON_ONE_JOB, "search", "mine", "sort", "reverse", "mark_all", "back", remedy=""
    )

    def __init__(self, tips: Sequence[str] = ()) -> None:
        super().__init__(id="jobs")
        self.jobs = JobList()
        self._tips = Tips(tips)
        self._search = Field(placeholder="user:ann state:waiting queue:short node:n3, or any text")
        self._search.max_length = _LONGEST_SEARCH
        self._search_bar = Horizontal(Static("Filter"), self._search, id="search")
        self._explanation = ExplanationView(id="why", classes="panel")
        self._packing = PackingPanel()
        self._summaries = QueueStrip(), Gauge("cores"), Gauge("memory"), Queues()
        self._explaining: Timer | None = None
        self._asked: str | None = None
        self._explained: str | None = None

    def compose(self) -> ComposeResult:
        yield self._summaries[0]
        yield Horizontal(*self._summaries[1:], id="summary")
        yield self._tips
        yield self.jobs
        yield self._search_bar
        yield Horizontal(self._explanation, self._packing, id="details")

    def on_mount(self) -> None:
        for widget in (self._explanation, self._packing, *self._summaries):
            widget.can_focus = False
        self._overview: Feed[Overview] = Feed(self, self._summarise)
        self._why: Feed[Explanation] = Feed(
            self, self._show_explanation, lambda refusal: self._show_instead(refusal.text)
        )
        self._arrange()
        self._explain()

    def on_resize(self) -> None:
        self._arrange()

    def _arrange(self) -> None:
        roomy = self.app.size.height >= _TALL and self.app.size.width >= _WIDE
        self.set_class(roomy, "roomy")
        self._overview.watch(GetOverview(history=roomy))

    def take_focus(self) -> None:
        self._search_bar.display = False
        self.screen.set_focus(self.jobs)

    @property
    def selected_job(self) -> str | None:
        return row.id if (row := self.jobs.selected) else None

    def _summarise(self, overview: Overview) -> None:
        for summary in self._summaries:
            summary.show(overview)

    def on_job_list_changed(self) -> None:
        self.refresh_bindings()
        if self.selected_job != self._asked:
            self._why.watch(None)
        if self._explaining:
            self._explaining.stop()
        self._explaining = self.set_timer(_SETTLE_SECONDS, self._explain)

    def _explain(self) -> None:
        job = self._asked = self.selected_job
        self._why.watch(Why(job) if job else None)
        if not job:
            self._show_instead("The selected job is explained here: why it waits, or why it ended.")
        elif job != self._explained and (trouble := host(self).link.trouble):
            self._show_instead(trouble)

    def _show_instead(self, text: str) -> None:
        self._explained = None
        self._explanation.set_titles("Why")
        self._explanation.show(text)
        self._packing.show_verdicts()

    def _show_explanation(self, explanation: Explanation) -> None:
        if (row := self.jobs.selected) and row.id == self._asked:
            self._explained, key = row.id, host(self).keys.first
            more = f"{key('remedy')} applies the fix · " * bool(remedies.applicable(explanation))
            more += f"{key('why')} shows more"
            self._explanation.set_titles(f"Why · {row.id} {row.parameter or row.name}", more)
            self._explanation.show(explanation)
            self._packing.show_verdicts(row.id, explanation.nodes)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        """None keeps an action in the help while it does not apply."""
        jobs = self.jobs
        if action in _ON_JOBS and jobs.marks:
            return any(job_actions.applies(action, row) for row in jobs.marks.values()) or None
        if action == "throttle" and jobs.level.array:
            return job_actions.applies(action, jobs.level.array) or None
        if action in (*_ON_JOBS, *_ON_ONE_JOB):
            return bool(jobs.selected and job_actions.applies(action, jobs.selected)) or None
        if action in ("sort", "reverse", "mine"):
            return not jobs.level.array or None
        if action == "remedy":
            return bool(jobs.selected) or None
        if action == "search":
            return not self._search.has_focus
        return True

    def action_search(self) -> None:
        self._search.value = self.jobs.level.search
        self._search_bar.display = True
        self.screen.set_focus(self._search)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._search_bar.display:
            self.jobs.set_search(event.value.strip())

    def on_input_submitted(self) -> None:
        self.take_focus()

    def on_input_blurred(self) -> None:
        if self.screen.focused is self.jobs:
            self._search_bar.display = False

    def action_back(self) -> None:
        if self._search_bar.display:
            self.take_focus()
            self.jobs.set_search("")
        elif self._tips.display and not self.jobs.can_step_back:
            self._tips.display = False
        else:
            self.jobs.step_back()

    def action_mine(self) -> None:
        self.jobs.toggle_mine()

    def action_reverse(self) -> None:
        self.jobs.sort_by(self.jobs.order)

    def action_sort(self) -> None:
        orders = list(Order)
        self.jobs.sort_by(orders[(orders.index(self.jobs.order) + 1) % len(orders)])

    @work(exclusive=True, group="marking")
    async def action_mark_all(self) -> None:
        app, level = host(self), self.jobs.level
        shown = level.window.query
        query = replace(shown, search=f"{shown.search} state:active", around="", offset=0)
        try:
            page = await app.link.call(replace(query, limit=MAX_PAGE_ROWS, explain=False))
        except Refusal as refusal:
            app.tell(refusal.text, "error")
            return
        if page.total > MAX_PAGE_ROWS:
            app.tell(
                f"{page.total:,} jobs match, and at most {MAX_PAGE_ROWS:,} can be marked. "
                "Narrow the filter first.",
                "warning",
            )
        elif self.jobs.level is level and level.window.query.search == shown.search:
            self.jobs.set_marks(page.rows)

    def _targets(self) -> list[JobRow]:
        self.jobs.move(0)  # From here on the cursor follows this job, wherever it goes.
        return list(self.jobs.marks.values()) or list(filter(None, [self.jobs.selected]))

    def act(self, action: str) -> None:
        if self.jobs.marks:
            self._act_on_marked(action, self._targets())
        elif rows := self._targets():
            job_actions.act(host(self), action, rows)

    @work(group="acting")
    async def _act_on_marked(self, action: str, marked: list[JobRow]) -> None:
        """Marked jobs that are out of view may have ended unseen, so all are fetched again."""
        app = host(self)
        try:
            rows = await asyncio.gather(*(app.link.call(GetRow(row.id)) for row in marked))
        except Refusal as refusal:
            app.tell(refusal.text, "error")
            return
        self.jobs.set_marks(rows)
        if self.jobs.marks:
            job_actions.act(app, action, list(self.jobs.marks.values()))
        else:
            app.tell("All the marked jobs have ended.", "warning")

    def action_copy(self) -> None:
        job_actions.copy(host(self), self._targets())

    def _the_job(self) -> JobRow:
        self.jobs.move(0)
        assert self.jobs.selected, "check_action lets these actions run only on a job"
        return self.jobs.selected

    def _remedies(self) -> list[Remedy]:
        """None while the explanation on screen is still that of the job selected before."""
        current = self._explained == self.selected_job
        return remedies.applicable(self._explanation.shown) if current else []

    def action_remedy(self) -> None:
        app, row = host(self), self._the_job()
        if ready := self._remedies():
            remedies.offer(app, row, ready, self.jobs.go_to_job)
        else:
            app.tell(f"The explanation of job {row.id} shows no fix that a key can apply.")

    def action_why(self) -> None:
        host(self).open_job(self._the_job().id, "why")

    def action_output(self) -> None:
        host(self).open_job(self._the_job().id, "output")

    def action_alter(self) -> None:
        host(self).open_form(alter=self._the_job().id)

    def action_retry(self) -> None:
        host(self).open_form(retry=self._the_job().id)

    def action_throttle(self) -> None:
        job_actions.change_throttle(host(self), self.jobs.level.array or self._the_job())

    def action_shell(self) -> None:
        job_actions.shell(host(self), self._the_job())
