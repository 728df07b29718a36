"""Colours by purpose and glyphs by meaning. State and heat are always in the glyph as well.

    looks = host(widget).looks
    line = [looks.state(row.state), looks.text(row.name), *looks.bar(0.4, 10, "cores")]

Purposes: text, muted, faint, accent, good, warning, bad, cores, memory, gpus, stranded,
reserved, outside, and each job state. Attributes may follow one: "accent bold".
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from rich.segment import Segment
from rich.style import Style
from textual.color import Color

from qdeck_console.tui.themes import Palette
from qdeck_protocol.jobs import State
from qdeck_protocol.text import printable

Line = list[Segment]


@dataclass(frozen=True)
class Glyphs:
    states: str  # In the order of `State`.
    heat: str  # One for each heat step, from idle to full.
    levels: str  # Columns of a chart, from empty to full.
    bar: str  # The filled and the empty part of a thin bar.
    track: str
    booked: str  # Cells of a packing map; `booked_other` alternates with `booked`.
    booked_other: str
    free: str
    stranded: str
    reserved: str
    outside: str
    down: str
    cursor: str
    mark: str
    ascending: str
    descending: str
    bullet: str
    arrow: str
    alert: str
    thumb: str


UNICODE = Glyphs(
    states="●○‖✓✗⊘", heat="·▂▃▅▆█", levels=" ▁▂▃▄▅▆▇█", bar="━", track="─",
    booked="█", booked_other="▓", free="·", stranded="×", reserved="░", outside="▒", down="╌",
    cursor="▌", mark="◆", ascending="▴", descending="▾",
    bullet="•", arrow="→", alert="▲", thumb="┃",
)  # fmt: skip
ASCII = Glyphs(
    states=">o=+x-", heat=".:+*%#", levels=" __..::##", bar="#", track=".",
    booked="#", booked_other="=", free=".", stranded="x", reserved="r", outside="~", down="-",
    cursor=">", mark="*", ascending="^", descending="v",
    bullet="*", arrow=">", alert="!", thumb="#",
)  # fmt: skip


@cache
def _blend(colour: str, background: str) -> str:
    return Color.parse(colour).blend(Color.parse(background), 0.6).hex


class Looks:
    def __init__(self, palette: Palette, ascii_only: bool = False) -> None:
        self.palette = palette
        self.ascii_only = ascii_only
        self.glyphs = ASCII if ascii_only else UNICODE
        self.cursor = Style(reverse=True) if palette.ansi else Style(bgcolor=palette.cursor)
        self._styles: dict[str, Style] = {}
        self._states = dict(zip(State, self.glyphs.states, strict=True))

    def style(self, purpose: str) -> Style:
        """`purpose` may also be a colour that `series` or `heat_colour` gave."""
        if purpose not in self._styles:
            words = (self.palette.colours.get(word, word) for word in purpose.split())
            self._styles[purpose] = Style.parse(" ".join(words))
        return self._styles[purpose]

    def text(self, text: str, purpose: str = "text") -> Segment:
        """Anyone's text, safe for the terminal: never markup, and controls are spelled out."""
        return Segment(printable(text), self.style(purpose))

    def state_glyph(self, state: State) -> str:
        return self._states[state]

    def state(self, state: State) -> Segment:
        """`● running`"""
        return self.text(f"{self._states[state]} {state}", state)

    def series(self, key: str) -> str:
        """A colour that stays the same for one job or user."""
        number = int(key) if key.isdecimal() else zlib.crc32(key.encode(errors="replace"))
        return self.palette.series[number % len(self.palette.series)]

    def faded(self, purpose: str) -> str:
        """A purpose's colour, most of the way to the background's. Not for the 16-colour theme."""
        return _blend(self.palette.colours[purpose], self.palette.background)

    def heat_step(self, fraction: float) -> int:
        """From 0 for idle (under 2%) to 5 for over 80%."""
        last = len(self.palette.heat) - 1
        return 0 if fraction < 0.02 else min(last, math.ceil(fraction * last))

    def heat_colour(self, fraction: float) -> str:
        return self.palette.heat[self.heat_step(fraction)]

    def heat(self, fraction: float, width: int = 1) -> Segment:
        step = self.heat_step(fraction)
        return self.text(self.glyphs.heat[step] * width, self.palette.heat[step])

    def bar(self, fraction: float, width: int, purpose: str) -> Line:
        filled = min(width, max(round(fraction * width), int(fraction > 0)))
        return [
            self.text(self.glyphs.bar * filled, purpose),
            self.text(self.glyphs.track * (width - filled), "faint"),
        ]

    def chart(self, fractions: Sequence[float], height: int = 1) -> list[str]:
        """Rows of a column chart, top first, with one column for each value from 0 to 1."""
        levels, steps = self.glyphs.levels, len(self.glyphs.levels) - 1
        tops = [max(round(value * height * steps), int(value > 0)) for value in fractions]
        return [
            "".join(levels[min(steps, max(0, top - row * steps))] for top in tops)
            for row in reversed(range(height))
        ]

    def selected(self, line: Line) -> Line:
        """A line, already padded to its width, as it looks under the cursor."""
        if self.palette.ansi:
            return [Segment(segment.text, self.cursor) for segment in line]
        return list(Segment.apply_style(line, post_style=self.cursor))
