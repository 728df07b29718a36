"""Fitting text and lines into a width. All widths are in terminal cells."""

import textwrap

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment

from qdeck_console.tui.looks import Line
from qdeck_protocol.text import printable


def fit(text: str, width: int, right: bool = False) -> str:
    """Printable text of exactly this width: padded, or cut with an ellipsis."""
    text = printable(text)
    spare = width - cell_len(text)
    if spare < 0:
        return set_cell_size(text, width - 1) + "…" if width > 0 else ""
    return " " * spare + text if right else text + " " * spare


def wrap(text: str, width: int) -> list[str]:
    """Printable lines no wider than `width`, broken between words."""
    width = max(width, 2)
    lines = textwrap.wrap(printable(text), width, break_on_hyphens=False)
    return [piece for line in lines for piece in chop_cells(line, width)]


def width_of(line: Line) -> int:
    return Segment.get_line_length(line)


def padded(line: Line, width: int) -> Line:
    """A line of exactly this width."""
    return Segment.adjust_line_length(line, max(width, 0))


def spread(left: Line, right: Line, width: int) -> Line:
    """One part at each end of a line; the left one is cut if both do not fit."""
    return padded(left, width - width_of(right)) + right
