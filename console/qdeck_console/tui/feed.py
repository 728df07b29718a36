"""Live data for a widget: a query that is watched only while the widget can be seen.

def on_mount(self) -> None:
    self.feed = Feed(self, self.show_nodes)
    self.feed.watch(ListNodes(slices=True))

The feed starts again by itself after a lost connection, and obeys pause.
"""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import aclosing
from functools import partial

from textual.widget import Widget
from textual.worker import Worker

from qdeck_console.tui.host import host
from qdeck_console.tui.link import RETRY_SECONDS
from qdeck_protocol.calls import Query
from qdeck_protocol.explaining import explanation_lines
from qdeck_protocol.reasons import Explanation
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.wire import Disconnected

_COUNTDOWN_SECONDS = 10
_SECONDS = re.compile(r"\d+ seconds?")


def only_seconds_differ(old: object, new: object) -> bool:
    """An explanation's clocks run all the time; an idle console need not draw each second."""
    if not (isinstance(old, Explanation) and isinstance(new, Explanation)):
        return False
    before, after = (_SECONDS.sub("", "\n".join(explanation_lines(each))) for each in (old, new))
    return before == after and old.nodes == new.nodes


def is_seen(widget: Widget) -> bool:
    """False in a hidden view and under a full screen; true under a dialog."""
    full_screens = [screen for screen in widget.app.screen_stack if not screen.is_modal]
    return (
        widget.is_attached
        and (widget.screen.is_modal or widget.screen in full_screens[-1:])
        and all(node.display for node in widget.ancestors_with_self)
    )


class Feed[Answer]:
    """Make it in `on_mount`. `show` gets each answer; a refusal ends the watch."""

    def __init__(
        self,
        widget: Widget,
        show: Callable[[Answer], object],
        refused: Callable[[Refusal], object] | None = None,
    ) -> None:
        self._widget, self._show = widget, show
        self._host = host(widget)
        self._refused = refused or (lambda refusal: self._host.tell(refusal.text, "error"))
        self._query: Query[Answer] | None = None
        self._worker: Worker[None] | None = None
        widget.screen.screen_layout_refresh_signal.subscribe(widget, self._adjust)
        widget.app.screen_change_signal.subscribe(widget, self._adjust)

    def watch(self, query: Query[Answer] | None) -> None:
        """Watch this instead; None stops. No answer to the earlier query comes after this."""
        if query != self._query:
            self._query = query
            self._stop()
            self._adjust()

    def _adjust(self, _: object = None) -> None:
        if self._query is None or not is_seen(self._widget):
            self._stop()
        elif self._worker is None:
            follow = partial(self._follow, self._query)
            self._worker = self._widget.run_worker(follow, group="feeds", description="feed")

    def _stop(self) -> None:
        if self._worker:
            self._worker.cancel()
            self._worker = None

    async def _follow(self, query: Query[Answer]) -> None:
        link = self._host.link
        while self._query is query:
            try:
                async with aclosing((await link.client()).watch(query)) as answers:
                    self._show(shown := await anext(answers))
                    shown_at = time.monotonic()
                    while True:
                        await link.ready_for_push()
                        answer = await anext(answers)
                        if link.paused:
                            await link.ready_for_push()
                        recent = time.monotonic() - shown_at < _COUNTDOWN_SECONDS
                        if not (recent and only_seconds_differ(shown, answer)):
                            shown, shown_at = answer, time.monotonic()
                            link.push(self._show, answer)
            except Disconnected:
                await asyncio.sleep(RETRY_SECONDS)
                await link.ready_for_push()
            except Refusal as refusal:
                self._refused(refusal)
                return
