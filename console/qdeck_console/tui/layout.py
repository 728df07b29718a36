"""Fitting text and lines into a width. All widths are in terminal cells."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment

from qdeck_console.tui.looks import Line, Looks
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
    room = width - width_of(right)
    if cell_len("".join(segment.text for segment in left).rstrip()) > room > 1:
        cut = padded(left, room - 1)
        return [*cut, Segment("…", cut[-1].style), *right]
    return padded(left, room) + right


def paragraph(
    looks: Looks, text: str, width: int, purpose: str = "text", lead: str = ""
) -> list[Line]:
    """Wrapped text that hangs under its `lead`."""
    pieces = [piece for part in text.splitlines() for piece in wrap(part, width - len(lead))]
    return [
        [looks.text((" " * len(lead) if number else lead) + piece, purpose)]
        for number, piece in enumerate(pieces)
    ]


def flowed(entries: Iterable[Line], width: int) -> list[Line]:
    """As many whole entries on each line as fit."""
    lines: list[Line] = []
    for entry in entries:
        if not lines or width_of(lines[-1]) + width_of(entry) > width + 1:
            lines.append([])
        lines[-1] += entry
    return lines


def apportion(amounts: Sequence[int], width: int) -> list[int]:
    """Divide `width` cells in proportion. While there are enough, every amount gets one."""
    total = sum(amounts)
    edges = [0, *(round(reached * width / total) for reached in accumulate(amounts))]
    cells = [right - left for left, right in pairwise(edges)]
    for index, share in enumerate(cells):
        if not share and (widest := max(cells)) > 1:
            cells[cells.index(widest)] -= 1
            cells[index] = 1
    return cells
