"""Where each node goes on the heatmap: the most detailed arrangement that fits the space."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from math import ceil

TILE_GAP = 2
FIGURE_WIDTH = 5  # " 100%"
# Width, height, and blank lines under the tile; the largest first.
_CORE_CELLS = (7, 6, 1), (5, 4, 1), (4, 2, 1), (4, 1, 1), (3, 1, 1), (3, 1, 0), (2, 1, 0)


class Zoom(Enum):
    CORES = auto()  # A tile per node: its name, and under it a cell per core.
    NAMES = auto()  # A name, a cell and a figure per node.
    DENSE = auto()  # A cell per node.


@dataclass(frozen=True)
class Grid:
    zoom: Zoom
    columns: int
    width: int  # Of one node, without the gap after it.
    height: int = 1
    gap: int = 0
    margin: int = 0  # On the left, for the name of each row's first node.
    cell: int = 1  # The width of one core.
    per_line: int = 1  # Cores on each line of a tile.
    cell_height: int = 1

    def lines(self, nodes: int) -> int:
        return ceil(nodes / self.columns) * self.height

    def index_at(self, x: int, y: int) -> int | None:
        column = (x - self.margin) // (self.width + self.gap)
        return y // self.height * self.columns + column if 0 <= column < self.columns else None


def choose_grid(nodes: int, cores: int, name_width: int, width: int, height: int) -> Grid:
    """For nodes of up to `cores` cores. If nothing fits, the densest grid, which then scrolls."""
    for grid in _candidates(max(1, cores), name_width, width):
        if grid.columns and grid.lines(nodes) <= height:
            return grid
    return Grid(Zoom.DENSE, max(1, width), 1)


def _candidates(cores: int, name_width: int, width: int) -> Iterator[Grid]:
    title = name_width + FIGURE_WIDTH + 3  # The cursor before the name, and a mark after it.

    def across(tile: int) -> int:
        return (width + TILE_GAP) // (tile + TILE_GAP)

    for cell, cell_height, spacing in _CORE_CELLS:
        for per_line in dict.fromkeys(min(cores, most) for most in (8, 16, 32, 4)):
            tile = max(title, per_line * cell)
            between = cell_height > 1
            lines = 1 + ceil(cores / per_line) * (cell_height + between) - between + spacing
            yield Grid(
                Zoom.CORES, across(tile), tile, lines, TILE_GAP, 0, cell, per_line, cell_height
            )
    yield Grid(Zoom.NAMES, across(title + 3), title + 3, gap=TILE_GAP)
    margin = name_width + 1
    for cell, gap in (4, 1), (2, 1), (2, 0), (1, 0):
        columns = max(0, width - margin) // (cell + gap)
        for rounded in columns - columns % 10, columns:  # Tens make a node easy to find.
            yield Grid(Zoom.DENSE, rounded, cell, gap=gap, margin=margin)
