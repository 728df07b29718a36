"""A job's page. Each tab is one panel; on a large screen the first tab shows several."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen

from qdeck_console.tui import job_actions, remedies
from qdeck_console.tui.actions import bindings
from qdeck_console.tui.bars import KeyBar, TopBar
from qdeck_console.tui.explanation import ExplanationView
from qdeck_console.tui.feed import Feed
from qdeck_console.tui.form.form import SubmitForm
from qdeck_console.tui.host import host
from qdeck_console.tui.job_page import sections
from qdeck_console.tui.job_page.comparison import ComparisonView
from qdeck_console.tui.job_page.heading import Heading
from qdeck_console.tui.job_page.output import OutputView
from qdeck_console.tui.lines import Lines
from qdeck_console.tui.nodes.packing import PackingPanel
from qdeck_protocol.calls import GetJob, Why
from qdeck_protocol.jobs import JobDetail, JobRow, State
from qdeck_protocol.reasons import Explanation
from qdeck_protocol.refusal import Refusal

TABS = {
    "why": "Why",
    "failures": "Failures",
    "output": "Output",
    "usage": "Usage",
    "request": "Request",
    "timeline": "Timeline",
    "links": "Dependencies",
    "script": "Script",
    "diff": "Diff",
}
_LARGE = (140, 40)
_ON_THE_JOB = (*job_actions.ON_JOBS, "shell", "retry", "alter", "throttle", "copy", "diff")


class JobPage(job_actions.JobKeys, Screen[None]):
    BINDINGS = [
        *bindings("remedy", "why", "output", "back", "previous_view", *_ON_THE_JOB),
        *bindings("left", "right", next_view="next tab"),
    ]
    AUTO_FOCUS = ""

    def __init__(self, job_id: str, tab: str = "why") -> None:
        super().__init__()
        self.job_id, self.tab = job_id, tab
        self.detail: JobDetail | None = None
        self._heading = Heading()
        self._why = ExplanationView(id="why", classes="panel")
        self._output = OutputView()
        self._comparison = ComparisonView()
        self._packing = PackingPanel(id="nodes")
        self._offered: object = None

    def compose(self) -> ComposeResult:
        yield TopBar(f"Job {self.job_id}")
        yield self._heading
        with Horizontal():
            with Vertical():
                yield self._why
                yield sections.FailuresSection("failures")
                yield sections.RequestSection("request")
                yield sections.TimelineSection("timeline")
                yield self._comparison
            with Vertical():
                yield self._packing
                yield sections.LinksSection("links")
                yield sections.ScriptSection("script")
                yield sections.UsageSection("usage")
                yield self._output
        yield KeyBar()

    def on_mount(self) -> None:
        Feed(self, self._show_detail, self._show_refusal).watch(GetJob(self.job_id))
        self._explaining: Feed[Explanation] = Feed(
            self._heading, self._show_why, self._show_refusal
        )
        self.set_interval(1, self._heading.redraw)
        self._show_why_titles()
        self._go_to(self.tab)

    def on_resize(self) -> None:
        self._arrange()

    @property
    def _row(self) -> JobRow:
        assert self.detail is not None  # `check_action` offers nothing before it has come.
        return self.detail.row

    def _show_detail(self, detail: JobDetail) -> None:
        first, self.detail = self.detail is None, detail
        self._heading.row = detail.row
        self.query_one(TopBar).show(f"Job {detail.row.id}  {detail.row.name}")
        for section in self.query(sections.Section):
            section.show(detail)
        self._output.show(detail)
        self._show_why_titles()
        if first:
            self._go_to(self.tab)
        self._arrange()

    def _show_why(self, explanation: Explanation) -> None:
        self._why.show(explanation)
        self._packing.show_verdicts(self.job_id, explanation.nodes)
        self._show_why_titles()

    def _show_refusal(self, refusal: Refusal) -> None:
        self._why.show(refusal.text)
        self._go_to("why")

    def _show_why_titles(self) -> None:
        title = "Why"
        if self.detail:
            state = self._row.state
            doing = "How it is going" if state is State.RUNNING else "Why it waits"
            title = "How it ended" if state.ended else doing
        ready, key = remedies.applicable(self._why.shown), host(self).keys.first("remedy")
        hint = f"{key} applies the remedy" if len(ready) == 1 else f"{key} chooses a remedy"
        self._why.set_titles(title, hint * bool(ready))
        offered = [self.check_action(action, ()) for action in ("remedy", *_ON_THE_JOB)]
        if offered != self._offered:
            self._offered = offered
            self.refresh_bindings()

    def _tabs(self) -> dict[str, str]:
        absent = "usage" if self.detail and self._row.tasks else "failures"
        return {name: label for name, label in TABS.items() if name != absent or name == self.tab}

    def _in_view(self) -> set[str]:
        detail, large = self.detail, self.size.width >= _LARGE[0] and self.size.height >= _LARGE[1]
        if self.tab != "why" or not (large and detail):
            return {self.tab}
        wanted = {
            "failures": detail.failures,
            "links": detail.parents or detail.children,
            "nodes": not (detail.runs or detail.row.state.ended),
            "usage": detail.runs,
            "output": detail.row.started,
            "script": detail.row.started is None,
        }
        return {"why", "request", "timeline", *(name for name in wanted if wanted[name])}

    def _arrange(self) -> None:
        in_view = self._in_view()
        self._explaining.watch(Why(self.job_id, nodes="nodes" in in_view))
        self.set_class(len(in_view) > 1, "-overview")
        for column in self.query(Vertical):
            for panel in column.children:
                panel.display = panel.id in in_view
            column.display = any(panel.display for panel in column.children)
        self._heading.tabs, self._heading.tab = self._tabs(), self.tab
        self._heading.redraw()

    def _go_to(self, tab: str) -> None:
        self.tab = tab
        self._arrange()
        self.set_focus(self.query_one(f"#{tab}", Lines))
        self.refresh_bindings()
        if tab == "diff" and self.detail:
            self.run_worker(self._comparison.suggest(self._row))

    def on_heading_chosen(self, event: Heading.Chosen) -> None:
        self._go_to(event.tab)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("why", "output"):
            return self.tab != action
        if action == "remedy":
            return bool(self.detail and remedies.applicable(self._why.shown))
        if action not in _ON_THE_JOB:
            return True
        if self.detail is None:
            return False
        row = self._row
        unstarted = row.state in (State.WAITING, State.HELD) or bool(
            row.tasks and row.tasks.waiting
        )
        held = row.state is State.HELD or bool(self.detail.holds)
        own = {"hold": unstarted and not held, "release": held}
        return own.get(action, True) and job_actions.applies(action, row)

    def _step(self, step: int) -> None:
        names = list(self._tabs())
        self._go_to(names[(names.index(self.tab) + step) % len(names)])

    def action_next_view(self) -> None:
        self._step(1)

    def action_previous_view(self) -> None:
        self._step(-1)

    action_right, action_left = action_next_view, action_previous_view

    def action_why(self) -> None:
        self._go_to("why")

    def action_output(self) -> None:
        self._go_to("output")

    def action_back(self) -> None:
        self.dismiss()

    def action_diff(self) -> None:
        self._go_to("diff")
        self.run_worker(self._comparison.choose(self._row))

    def action_remedy(self) -> None:
        remedies.offer(host(self), self._row, remedies.applicable(self._why.shown), self._move_to)

    def _move_to(self, job: str | None) -> None:
        if job and self.is_active:
            self.app.switch_screen(JobPage(job))

    def action_retry(self) -> None:
        self.app.push_screen(SubmitForm(retry=self._row.id), self._move_to)

    def action_alter(self) -> None:
        self.app.push_screen(SubmitForm(alter=self._row.id))

    def act(self, action: str) -> None:
        job_actions.act(host(self), action, [self._row])

    def action_shell(self) -> None:
        job_actions.shell(host(self), self._row)

    def action_throttle(self) -> None:
        job_actions.change_throttle(host(self), self._row)

    def action_copy(self) -> None:
        job_actions.copy(host(self), [self._row])
