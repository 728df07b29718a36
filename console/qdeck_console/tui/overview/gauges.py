"""How much of the cluster's cores or memory is booked and really used, now and lately."""

from typing import Literal

from qdeck_console.tui.layout import spread, width_of
from qdeck_console.tui.lines import Lines
from qdeck_console.tui.looks import Line
from qdeck_protocol.cluster import Overview, Totals
from qdeck_protocol.units import MINUTE, duration_words, size_words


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
        share = looks.text(f"{booked / total:5.0%}", f"{self._resource} bold")
        bar = [*looks.bar(booked / total, width - 5, self._resource), share]
        return [
            spread(headline, in_use, width),
            bar,
            *self._history(self._overview, width, height - 2),
        ]

    def _history(self, overview: Overview, width: int, height: int) -> list[Line]:
        moments = [*overview.history, overview.totals]
        shares = [booked / max(total, 1) for booked, _, total in map(self._amounts, moments)]
        columns = [shares[(x + 1) * len(shares) // width - 1] for x in range(width)]
        if len(shares) < width:
            columns = [shares[x * len(shares) // width] for x in range(width)]
        span = moments[-1].at - moments[0].at
        rounded = span - span % MINUTE
        period = f"the last {duration_words(rounded)}" if rounded else "the last moments"
        self.set_titles(self._resource.title(), f"booked in {period}")
        return [[self.looks.text(row, self._resource)] for row in self.looks.chart(columns, height)]
