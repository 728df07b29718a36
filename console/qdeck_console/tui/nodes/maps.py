"""The packing map and the heatmap: grids of nodes that share one cursor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

from textual import events
from textual.message import Message

from qdeck_console.tui.actions import bindings
from qdeck_console.tui.layout import fit, flowed, padded, paragraph
from qdeck_console.tui.lines import ScrollingLines, with_scrollbar
from qdeck_console.tui.looks import Line
from qdeck_console.tui.nodes.grid import Grid, Zoom, choose_grid
from qdeck_console.tui.nodes.heat import HeatTiles
from qdeck_console.tui.nodes.packing_rows import PackingRows, legend, name_width
from qdeck_console.tui.nodes.scene import NO_NODES, Metric, Scene
from qdeck_protocol.cluster import NodeRow

_PACKING_COLUMN = 96


@dataclass
class Plan:
    grid: Grid
    tile: Callable[[NodeRow, bool], list[Line]]
    heading: list[Line]
    legend: list[Line]  # Its entries.


class NodeMap(ScrollingLines):
    BINDINGS = bindings("left", "right")

    @dataclass
    class Moved(Message):
        opened: bool = False

    def __init__(self, scene: Scene, in_view_changed: Callable[[], object]) -> None:
        super().__init__(classes="panel")
        self.scene = scene
        self.in_view: list[str] = []  # The nodes whose jobs are drawn.
        self._in_view_changed = in_view_changed
        self._plan: Plan | None = None

    def plan(self, width: int, height: int) -> Plan:
        raise NotImplementedError

    def draw(self, width: int, height: int) -> Sequence[Line]:
        scene = self.scene
        if not scene.nodes:
            return paragraph(self.looks, NO_NODES * scene.loaded, width, "muted")
        self._plan = plan = self.plan(width - 1, height - 1)
        grid, room = plan.grid, height - 1 - len(plan.heading)
        self.length, shown = ceil(len(scene.nodes) / grid.columns), max(1, room // grid.height)
        cursor = scene.cursor // grid.columns
        self.top = max(0, cursor - shown + 1, min(self.top, cursor, self.length - shown))
        rows = range(self.top, min(self.length, self.top + shown))
        lines = [line for row in rows for line in self._row(plan, row * grid.columns)]
        lines = with_scrollbar(lines, width, self.top, grid.lines(len(scene.nodes)), self.looks)
        nodes = scene.nodes[rows.start * grid.columns : rows.stop * grid.columns]
        self.in_view = [node.name for node in nodes if grid.zoom is Zoom.CORES]
        self._in_view_changed()
        spare = room + 1 - len(lines)
        key = flowed(plan.legend, width)[:spare]
        return [*plan.heading, *lines, *[[]] * (spare - len(key)), *key]

    def _row(self, plan: Plan, first: int) -> list[Line]:
        grid, nodes = plan.grid, self.scene.nodes[first : first + plan.grid.columns]
        label = f"{fit(nodes[0].name, grid.margin - 1, right=True)} " if grid.margin else ""
        lines = [[self.looks.text(label, "muted")] for _ in range(grid.height)]
        for place, node in enumerate(nodes, first):
            tile = plan.tile(node, place == self.scene.cursor)
            for y, line in enumerate(lines):
                line += padded(tile[y] if y < len(tile) else [], grid.width + grid.gap)
        return lines

    def move(self, lines: int) -> None:
        if self._plan:
            self._go_to(self.scene.cursor + lines * self._plan.grid.columns)

    def action_left(self) -> None:
        self._go_to(self.scene.cursor - 1)

    def action_right(self) -> None:
        self._go_to(self.scene.cursor + 1)

    def on_click(self, event: events.Click) -> None:
        if self._plan and (at := event.get_content_offset(self)):
            grid, y = self._plan.grid, at.y - len(self._plan.heading)
            place = grid.index_at(at.x, y + self.top * grid.height)
            on_map = y >= 0 and at.y < self.size.height - 1
            if on_map and place is not None and place < len(self.scene.nodes):
                self._go_to(place, opened=event.chain == 2)

    def _go_to(self, place: int, opened: bool = False) -> None:
        self.scene.cursor = max(0, min(place, len(self.scene.nodes) - 1))
        self.post_message(self.Moved(opened))


class PackingMap(NodeMap):
    TALLEST_ROW = 3

    def plan(self, width: int, height: int) -> Plan:
        scene, room = self.scene, height - 1
        columns = max(1, min(width // _PACKING_COLUMN, ceil(len(scene.nodes) / max(1, room))))
        depth = max(1, min(self.TALLEST_ROW, room // ceil(len(scene.nodes) / columns)))
        grid = Grid(Zoom.CORES, columns, width // columns, depth)
        rows = PackingRows(self.looks, scene, grid.width)

        def tile(node: NodeRow, chosen: bool) -> list[Line]:
            booked = rows.booked(scene.detailed(node), chosen)
            return [booked, rows.measured(node)] if depth > 1 else [booked]

        heading = padded(rows.heading(), grid.width) * columns
        return Plan(grid, tile, [heading], legend(self.looks, scene.by_user, depth > 1))


class HeatMap(NodeMap):
    def plan(self, width: int, height: int) -> Plan:
        nodes = self.scene.nodes
        cores = max(max(node.cores, node.gpus) for node in nodes)
        grid = choose_grid(len(nodes), cores, name_width(nodes), width, height)
        tiles = HeatTiles(self.looks, self.scene, grid)
        return Plan(grid, tiles.tile, [], tiles.legend())

    def title_words(self) -> str:
        metric = self.scene.metric
        return f"where job {self.scene.job} fits" if metric is Metric.FIT else metric.value
