"""The lines at the top and bottom of every screen: yield `TopBar()` and `KeyBar()` in `compose`."""

from collections.abc import Sequence

from textual import events
from textual.binding import ActiveBinding
from textual.screen import Screen
from textual.widgets import Input

from qdeck_console.tui.actions import ACTIONS
from qdeck_console.tui.host import host
from qdeck_console.tui.layout import fit, spread, width_of
from qdeck_console.tui.lines import Lines
from qdeck_console.tui.looks import Line
from qdeck_protocol.units import clock_words

_ALWAYS_SHOWN = ("help", "quit")


def offered(screen: Screen[object]) -> dict[str, ActiveBinding]:
    """The actions that work on this screen just now, in the table's order."""
    active = {item.binding.id: item for item in screen.active_bindings.values()}
    return {name: active[name] for name in ACTIONS if name in active and host(screen).allows(name)}


class Bar(Lines):
    """One line whose parts run actions when clicked."""

    def __init__(self) -> None:
        super().__init__()
        self._targets: list[tuple[range, str]] = []

    def on_click(self, event: events.Click) -> None:
        available = offered(self.screen)
        for cells, action in self._targets:
            if event.x in cells and action in available:
                self.app.call_next(self.app.run_action, action, available[action].node)


class TopBar(Bar):
    """The cluster's name, then `trail` or the tabs, and whether the data is live."""

    def __init__(self, trail: str = "", tabs: Sequence[str] = ()) -> None:
        super().__init__()
        self._trail, self._tabs, self._current = trail, tabs, ""

    def on_mount(self) -> None:
        host(self).link_changed.subscribe(self, lambda _: self.redraw())

    def show(self, trail: str = "", tab: str = "") -> None:
        self._trail, self._current = trail, tab
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        looks, app = self.looks, host(self)
        line = [looks.text(" qdeck ", "accent bold reverse"), looks.text(" ")]
        self._targets = []
        for tab in filter(app.allows, self._tabs):
            start, key, current = width_of(line), app.keys.first(tab), tab == self._current
            line += [
                looks.text(f" {key} ", "accent bold" if current else "muted"),
                looks.text(tab.title(), "accent bold underline" if current else "text"),
                looks.text(" "),
            ]
            self._targets.append((range(start, width_of(line)), tab))
        line.append(looks.text(self._trail, "text bold"))
        return [spread(line, self._condition(width - width_of(line)), width)]

    def _condition(self, room: int) -> Line:
        looks, link = self.looks, host(self).link
        status = link.status
        if link.stale_since and status:
            since = clock_words(link.stale_since, link.stale_since)
            words = f" STALE since {since}, reconnecting "
            words = words if len(words) <= room else f" STALE since {since} "
            return [looks.text(words, "bad bold reverse")]
        if not status:
            return [looks.text(" connecting ", "warning")]
        called = f"Slurm: {status.name}" if status.backend == "slurm" else status.name
        name = looks.text(f" {fit(called, min(31, max(14, room - 10))).rstrip()}  ", "muted")
        if status.stale_since:
            since = clock_words(status.stale_since, status.stale_since)
            return [name, looks.text(f" STALE since {since} ", "warning bold reverse")]
        if link.paused:
            key = host(self).keys.first("pause")
            paused = [name, looks.text(f" PAUSED, {key} goes on ", "warning bold reverse")]
            return paused if width_of(paused) <= room else paused[1:]
        return [name, looks.text(f"{looks.glyphs.bullet} live ", "good")]


class KeyBar(Bar):
    """The keys that work just now. Call `refresh_bindings` when `check_action` would differ."""

    def on_mount(self) -> None:
        for signal in self.screen.bindings_updated_signal, host(self).link_changed:
            signal.subscribe(self, lambda _: self.redraw())

    def draw(self, width: int, height: int) -> list[Line]:
        looks, keys = self.looks, host(self).keys
        key_for = keys.while_typing if isinstance(self.screen.focused, Input) else keys.first
        hints = {
            name: [looks.text(f" {key}", "accent bold"), looks.text(f" {label} ", "muted")]
            for name, item in offered(self.screen).items()
            if item.enabled and (label := item.binding.description) and (key := key_for(name))
        }
        last = {name: hints.pop(name) for name in _ALWAYS_SHOWN if name in hints}
        room = width - sum(map(width_of, last.values()))
        line: Line = []
        self._targets = []
        for name, hint in hints.items():
            if width_of(line) + width_of(hint) <= room:
                self._append(line, name, hint)
        line.append(looks.text(" " * (room - width_of(line))))
        for name, hint in last.items():
            self._append(line, name, hint)
        return [line]

    def _append(self, line: Line, action: str, hint: Line) -> None:
        start = width_of(line)
        line += hint
        self._targets.append((range(start, width_of(line)), action))
