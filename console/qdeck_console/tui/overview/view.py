"""The overview's arrangement."""

from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from qdeck_console.tui.actions import bindings
from qdeck_console.tui.feed import Feed
from qdeck_console.tui.host import ShowJobs, host
from qdeck_console.tui.menu import Menu
from qdeck_console.tui.nodes.packing import PackingPanel
from qdeck_console.tui.overview.gauges import Gauge
from qdeck_console.tui.overview.menus import Concerns, Queues, Waiting
from qdeck_console.tui.overview.queue_actions import switch
from qdeck_protocol.calls import GetOverview, ListJobs, QueueVerb
from qdeck_protocol.cluster import Overview
from qdeck_protocol.reasons import Wait
from qdeck_protocol.refusal import Refusal

_TALL = 36
_ROWS_SEARCHED = 1000


class OverviewView(Vertical):
    BINDINGS = bindings("left", "right", "pause_all")

    def __init__(self) -> None:
        super().__init__(id="overview")
        self._gauges = Gauge("cores"), Gauge("memory")
        self._menus: list[Menu[Overview]] = [Concerns(), Queues(), Waiting()]

    def compose(self) -> ComposeResult:
        yield Horizontal(*self._gauges, id="gauges")
        yield self._menus[0]
        yield Horizontal(*self._menus[1:], id="lists")
        packing = PackingPanel()
        packing.can_focus = False
        yield packing

    def on_mount(self) -> None:
        self._feed: Feed[Overview] = Feed(self, self._show)
        self._feed.watch(GetOverview(history=True))

    def on_resize(self) -> None:
        self.set_class(self.app.size.height >= _TALL, "roomy")

    def take_focus(self) -> None:
        self.screen.set_focus(self._menus[0])

    def _show(self, overview: Overview) -> None:
        for gauge in self._gauges:
            gauge.show(overview)
        for menu in self._menus:
            menu.show(overview)

    def _step(self, step: int) -> None:
        focused = self.screen.focused
        place = next((n for n, menu in enumerate(self._menus) if menu is focused), 0)
        self.screen.set_focus(self._menus[(place + step) % len(self._menus)])

    def on_menu_left(self, event: Menu.Left) -> None:
        self._step(event.step)

    def action_pause_all(self) -> None:
        if overview := self._menus[0].shown:
            switch(host(self), QueueVerb.START if overview.paused else QueueVerb.STOP, None)

    def action_left(self) -> None:
        self._step(-1)

    def action_right(self) -> None:
        self._step(1)

    @work(exclusive=True, group="leading")
    async def on_waiting_chosen(self, event: Waiting.Chosen) -> None:
        """Show the waiting jobs, with the cursor on the first that has this reason."""
        search = "state:held" if event.reason is Wait.HELD else "state:active"
        try:
            page = await host(self).link.call(ListJobs(search, limit=_ROWS_SEARCHED))
        except Refusal as refusal:
            host(self).tell(refusal.text, "error")
            return
        job = next((row.id for row in page.rows if row.reason_code == event.reason), "")
        self.post_message(ShowJobs(search, job))
