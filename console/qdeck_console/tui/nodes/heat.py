"""A node's tile on the heatmap, at each zoom."""

from rich.segment import Segment

from qdeck_console.presenting import gpu_load
from qdeck_console.tui.layout import fit, spread
from qdeck_console.tui.looks import Line, Looks
from qdeck_console.tui.nodes.capacity import outside_load
from qdeck_console.tui.nodes.grid import FIGURE_WIDTH, Grid, Zoom
from qdeck_console.tui.nodes.remarks import fit_mark, state_colour, verdict_counts, verdict_words
from qdeck_console.tui.nodes.scene import Metric, Scene
from qdeck_protocol.cluster import NodeRow, NodeState

_SHORTEST_WORDS = 20
_OF_GPUS = (Metric.BOOKED_GPUS, Metric.MEASURED_GPUS)
_MEASURED = (Metric.MEASURED_CORES, Metric.MEASURED_MEMORY)


def heat_of(node: NodeRow, metric: Metric) -> tuple[float, float]:
    """The part of the node that is in use, and the part that is in use from outside qdeck."""
    cores, memory = max(1, node.cores), max(1, node.memory)
    match metric:
        case Metric.MEASURED_CORES:
            return node.load.cores / cores, outside_load(node)[0] / cores
        case Metric.MEASURED_MEMORY:
            return node.load.memory / memory, outside_load(node)[1] / memory
        case Metric.BOOKED_MEMORY:
            return node.memory_used / memory, 0
        case Metric.BOOKED_GPUS:
            return node.gpus_used / max(1, node.gpus), 0
        case Metric.MEASURED_GPUS:
            return gpu_load(node) or 0, 0
    return node.cores_used / cores, 0


def gpu_heats(node: NodeRow, metric: Metric) -> list[float]:
    """For each GPU."""
    if metric is Metric.MEASURED_GPUS:
        return list(node.load.gpus_busy)
    if not node.slices:
        return [min(1, max(0, node.gpus_used - gpu)) for gpu in range(node.gpus)]
    return [
        sum(part.gpu_share for part in node.slices if gpu in part.gpus) for gpu in range(node.gpus)
    ]


def core_heats(node: NodeRow, metric: Metric) -> list[tuple[float, bool]]:
    """For each core: how full it is, and whether that is mostly load from outside.

    Use is measured for a job as a whole, so it fills the job's cores in order, and load from
    outside fills the others. For memory, the cells are equal parts of the node's memory.
    """
    whole, outside = (part * node.cores for part in heat_of(node, metric))
    own = [0.0] * node.cores
    if node.slices and metric not in (Metric.BOOKED_MEMORY, Metric.MEASURED_MEMORY):
        for part in node.slices:
            busy = part.busy_cores if metric is Metric.MEASURED_CORES else len(part.slots)
            for place, slot in enumerate(slot for slot in part.slots if slot < node.cores):
                own[slot] = min(1, max(0, busy - place))
    else:
        own = [min(1, max(0, whole - outside - slot)) for slot in range(node.cores)]
    booked = {slot for part in node.slices for slot in part.slots}
    cells = [(heat, False) for heat in own]
    for slot in sorted(range(node.cores), key=lambda slot: (own[slot], slot in booked)):
        added = min(outside, 1 - own[slot])
        cells[slot] = own[slot] + added, added > max(0.5, own[slot])
        outside -= added
    return cells


class HeatTiles:
    def __init__(self, looks: Looks, scene: Scene, grid: Grid) -> None:
        self._looks, self._scene, self._grid = looks, scene, grid

    def tile(self, node: NodeRow, chosen: bool) -> list[Line]:
        looks, grid = self._looks, self._grid
        if grid.zoom is Zoom.DENSE:
            marker = looks.text("@".center(grid.width), "text bold reverse")
            return [[marker if chosen else self._cell(node, grid.width)]]
        name = [looks.text(fit(node.name, min(len(node.name), self._name_room())), "text bold")]
        cursor = looks.text(looks.glyphs.cursor if chosen else " ", "accent")
        title = [cursor, *(looks.selected(name) if chosen else name), self._mark(node)]
        if grid.zoom is Zoom.NAMES:
            return [spread(title, [self._cell(node, 3), self._figure(node)], grid.width)]
        return [spread(title, [self._figure(node)], grid.width), *self._cores(node)]

    def legend(self) -> list[Line]:
        looks, metric = self._looks, self._scene.metric
        if metric is Metric.FIT:
            return verdict_counts(looks, self._scene.verdicts.values())
        entries = [(looks.heat(0), "idle")]
        entries += [(looks.heat(top / 100 - 0.01), f"{top}%") for top in range(20, 101, 20)]
        if metric in _MEASURED:
            entries.append((looks.text(looks.glyphs.outside, "outside"), "outside"))
        entries.append((looks.text(looks.glyphs.down, "bad"), "down"))
        entries.append((looks.text("d", "warning"), "drained"))
        if any(node.state is NodeState.DRAINING for node in self._scene.nodes):
            entries.append((looks.text("D", "warning"), "draining"))
        return [
            [looks.text(" "), cell, looks.text(f" {words}", "muted")] for cell, words in entries
        ]

    def _name_room(self) -> int:
        return self._grid.width - FIGURE_WIDTH - 3 - 3 * (self._grid.zoom is Zoom.NAMES)

    def _mark(self, node: NodeRow) -> Segment:
        verdict = self._scene.verdicts.get(node.name)
        words, colour = verdict_words(self._looks, verdict) if verdict else ("", "text")
        room = self._name_room() - len(node.name)
        return self._looks.text(
            f" {fit(words, room) if room >= _SHORTEST_WORDS else words[:1]}", colour
        )

    def _has_none(self, node: NodeRow) -> bool:
        return self._scene.metric in _OF_GPUS and not gpu_heats(node, self._scene.metric)

    def _figure(self, node: NodeRow) -> Segment:
        if node.state is NodeState.UP or node.state is NodeState.DRAINING:
            heat = heat_of(node, self._scene.metric)[0]
            words = "-" if self._has_none(node) else f"{heat:.0%}"
            words = words if node.state is NodeState.UP else f"D{words:>4}"
        else:
            words = {NodeState.DOWN: "down", NodeState.DRAINED: "drain"}.get(node.state, "full")
        colour = "muted" if node.state is NodeState.UP else state_colour(node.state)
        return self._looks.text(fit(words, FIGURE_WIDTH, right=True), colour)

    def _cell(self, node: NodeRow, width: int) -> Segment:
        looks, scene = self._looks, self._scene
        if scene.metric is Metric.FIT:
            verdict = scene.verdicts.get(node.name)
            glyph, colour = (
                fit_mark(looks, verdict.fit) if verdict else (looks.glyphs.free, "faint")
            )
            return looks.text(glyph * width, colour)
        if node.state is NodeState.DOWN:
            return looks.text(looks.glyphs.down * width, "bad")
        if node.state is NodeState.DRAINED:
            return looks.text("d" * width, "warning")
        if self._has_none(node):
            return looks.text(" " * width)
        if node.state is NodeState.DRAINING and self._grid.zoom is Zoom.DENSE:
            return looks.text("D" * width, "warning")
        whole, outside = heat_of(node, scene.metric)
        if outside > max(0.2, whole / 2):
            return looks.text(looks.glyphs.outside * width, looks.heat_colour(whole))
        return looks.heat(whole, width)

    def _cores(self, node: NodeRow) -> list[Line]:
        looks, grid, metric = self._looks, self._grid, self._scene.metric
        if node.state is NodeState.DOWN:
            cells = [[looks.text(looks.glyphs.down * (grid.cell - 1), "bad")] * grid.cell_height]
            cells *= node.gpus if metric in _OF_GPUS else node.cores
        elif metric in _OF_GPUS:
            loads = gpu_heats(self._scene.detailed(node), metric)
            cells = [self._column(heat, False, heat) for heat in loads]
        else:
            # Only CPU is measured by the core; elsewhere the colour is the whole node's.
            whole = None if metric is Metric.MEASURED_CORES else heat_of(node, metric)[0]
            heats = core_heats(self._scene.detailed(node), metric)
            cells = [self._column(heat, outside, whole or heat) for heat, outside in heats]
        space = looks.text(" ")
        lines: list[Line] = []
        for first in range(0, len(cells), grid.per_line):
            lines += [[]] * bool(lines and grid.cell_height > 1)
            for level in zip(*cells[first : first + grid.per_line], strict=True):
                lines.append([part for cell in level for part in (space, cell)])
        return lines

    def _column(self, heat: float, outside: bool, colour_of: float) -> list[Segment]:
        """One core's cell from the top down, filled as high as it is hot."""
        looks, width, height = self._looks, self._grid.cell - 1, self._grid.cell_height
        step = looks.heat_step(heat)
        glyphs = (
            looks.chart([heat * bool(step)], height) if height > 1 else [looks.glyphs.heat[step]]
        )
        colour = looks.heat_colour(colour_of)
        return [
            looks.text((looks.glyphs.outside if outside else glyph) * width, colour)
            if step and glyph != " "
            else looks.text(looks.glyphs.free * width, "faint")
            for glyph in glyphs
        ]
