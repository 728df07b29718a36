"""The main views. Each is built when it is first shown."""

from collections.abc import Sequence
from contextlib import suppress

from textual.app import ComposeResult
from textual.screen import Screen
from textual.widget import Widget

from qdeck_console.tui.actions import bindings
from qdeck_console.tui.bars import KeyBar, TopBar
from qdeck_console.tui.host import host
from qdeck_console.tui.jobs.view import JobsView
from qdeck_console.tui.nodes.view import NodesView
from qdeck_console.tui.overview.view import OverviewView
from qdeck_console.tui.shares.view import SharesView
from qdeck_console.tui.timeline.view import TimelineView
from qdeck_protocol.calls import ListNodes
from qdeck_protocol.refusal import Refusal

_TABS = ("overview", "jobs", "nodes", "timeline", "shares")


class MainScreen(Screen[None]):
    BINDINGS = bindings(*_TABS, "next_view", "previous_view", "submit")
    AUTO_FOCUS = "JobList"

    def __init__(self, tips: Sequence[str] = ()) -> None:
        super().__init__()
        self._bar = TopBar(tabs=_TABS)
        self._tab = "jobs"
        self._jobs = JobsView(tips)
        self._overview: OverviewView | None = None
        self._node_view: NodesView | None = None
        self._timeline: TimelineView | None = None
        self._shares: SharesView | None = None

    def compose(self) -> ComposeResult:
        yield self._bar
        yield self._jobs
        yield KeyBar()

    def on_mount(self) -> None:
        self._bar.show(tab=self._tab)

    async def _turn_to(self, tab: str, view: Widget) -> None:
        self._tab = tab
        self._bar.show(tab=tab)
        views = self._overview, self._jobs, self._node_view, self._timeline, self._shares
        for other in filter(None, views):
            other.display = other is view
        if not view.is_attached:
            await self.mount(view)

    async def action_overview(self) -> None:
        self._overview = self._overview or OverviewView()
        await self._turn_to("overview", self._overview)
        self._overview.take_focus()

    async def action_jobs(self) -> None:
        await self._turn_to("jobs", self._jobs)
        self._jobs.take_focus()

    async def action_nodes(self) -> None:
        self._node_view = self._node_view or NodesView()
        await self._turn_to("nodes", self._node_view)
        self._node_view.select_job(self._jobs.selected_job)
        self._node_view.focus()

    async def action_timeline(self) -> None:
        self._timeline = self._timeline or TimelineView()
        await self._turn_to("timeline", self._timeline)
        self._timeline.take_focus()

    async def action_shares(self) -> None:
        self._shares = self._shares or SharesView()
        await self._turn_to("shares", self._shares)
        self._shares.take_focus()

    async def show_jobs(self, search: str, job: str) -> None:
        self._jobs.jobs.show_jobs(search, job)
        await self.action_jobs()

    async def show_nodes(self, node: str) -> None:
        self._node_view = self._node_view or NodesView()
        with suppress(Refusal):  # The view then opens where it was.
            rows = (await host(self).link.call(ListNodes())).rows
            scene = self._node_view.scene
            scene.take_nodes(rows)
            scene.cursor = next((at for at, row in enumerate(rows) if row.name == node), 0)
        await self.action_nodes()

    async def _step(self, step: int) -> None:
        tabs = [tab for tab in _TABS if tab == self._tab or host(self).allows(tab)]
        await self.run_action(tabs[(tabs.index(self._tab) + step) % len(tabs)])

    async def action_next_view(self) -> None:
        await self._step(1)

    async def action_previous_view(self) -> None:
        await self._step(-1)

    def action_submit(self) -> None:
        host(self).open_form()
