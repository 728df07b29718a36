"""How much of the cluster's cores or memory is booked and really used, now and lately."""

from typing import Literal

from rich.segment import Segment

from qdeck_console.tui.host import host
from qdeck_console.tui.layout import spread, width_of
from qdeck_console.tui.lines import Lines
from qdeck_console.tui.looks import Line
from qdeck_protocol.cluster import Overview, Totals
from qdeck_protocol.units import MINUTE, duration_words, size_words

_WIDEST_MOMENT = 3


class Gauge(Lines):
    def __init__(self, resource: Literal["cores", "memory"]) -> None:
        super().__init__(classes="panel")
        self._resource = resource
        self._overview: Overview | None = None

    def on_mount(self) -> None:
        self.set_titles(self._resource.title())

    def show(self, overview: Overview) -> None:
        self._overview = overview
        self.redraw()

    def _amounts(self, totals: Totals) -> tuple[int, float, int]:
        """Booked, measured, and all there is."""
        if self._resource == "cores":
            return totals.cores_used, totals.cores_busy, totals.cores
        return totals.memory_used, totals.memory_busy, totals.memory

    def _words(self, amount: float) -> str:
        if self._resource == "cores":
            return f"{amount:,.0f}"
        return size_words(int(amount)) if amount else "0"

    def draw(self, width: int, height: int) -> list[Line]:
        if not self._overview:
            return []
        looks = self.looks
        booked, measured, total = self._amounts(self._overview.totals)
        if not total:
            return [[looks.text("No node is up.", "warning")]]
        headline = [
            looks.text(self._words(booked), f"{self._resource} bold"),
            looks.text(f" of {self._words(total)} booked"),
        ]
        in_use = [looks.text(f" {measured / total:.0%} really used", "muted")]
        if width_of(headline) + width_of(in_use) > width:
            in_use = [looks.text(f" {measured / total:.0%} used", "muted")]
        if self._resource == "memory" and not host(self).link.measures_jobs:
            in_use = []
        share = looks.text(f"{booked / total:5.0%}", f"{self._resource} bold")
        bar = [*looks.bar(booked / total, width - 5, self._resource), share]
        return [
            spread(headline, in_use, width),
            bar,
            *self._history(self._overview, width, height - 2),
        ]

    def _history(self, overview: Overview, width: int, height: int) -> list[Line]:
        """What was really used, in front of a fainter chart of what was booked."""
        looks, moments = self.looks, [*overview.history, overview.totals]
        span = (moments[-2].at - moments[0].at) // MINUTE * MINUTE if overview.history else 0
        period = f"last {duration_words(span).removeprefix('1 ')}" if span else "just now"
        self.set_titles(self._resource.title(), f"used and booked, {period}")
        last = len(moments) - 1
        drawn = min(width, _WIDEST_MOMENT * len(moments))  # A short history grows from the right.
        columns = [(0, 0.0, 0)] * (width - drawn) + [
            self._amounts(moments[round(x * last / max(1, drawn - 1))]) for x in range(drawn)
        ]
        booked = looks.chart([amount / max(total, 1) for amount, _, total in columns], height)
        used = looks.chart([amount / max(total, 1) for _, amount, total in columns], height)
        return [
            list(map(self._cell, *rows, strict=True)) for rows in zip(booked, used, strict=True)
        ]

    def _cell(self, booked: str, used: str) -> Segment:
        looks, empty, full = self.looks, " ", self.looks.glyphs.levels[-1]
        if looks.palette.ansi:
            shade = empty if booked == empty else looks.glyphs.free
            return looks.text(shade if used == empty else used, self._resource)
        faded = looks.faded(self._resource)
        if used == empty:
            return looks.text(booked, faded)
        return looks.text(used, self._resource + f" on {faded}" * (booked == full))
