"""The packing map in brief, to sit beside the job list."""

from collections.abc import Iterable
from math import ceil

from textual import events

from qdeck_console.tui.host import ShowJobs
from qdeck_console.tui.layout import flowed, padded, paragraph
from qdeck_console.tui.lines import Lines
from qdeck_console.tui.looks import Line
from qdeck_console.tui.nodes.packing_rows import PackingRows, legend
from qdeck_console.tui.nodes.remarks import verdict_counts
from qdeck_console.tui.nodes.scene import NO_NODES, Scene, SceneFeeds
from qdeck_protocol.cluster import NodeRow, NodeState
from qdeck_protocol.reasons import Fit, NodeVerdict
from qdeck_protocol.text import count

_COLUMN_WIDTH = 76
_FIT_ORDER = {fit: place for place, fit in enumerate(Fit)}


class PackingPanel(Lines):
    """With more nodes than lines, it shows those that matter most to the job, and the total."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id, classes="panel")
        self.scene = Scene()
        self._feeds: SceneFeeds | None = None
        self._places: dict[tuple[int, int], str] = {}  # Node names by column and line.
        self._column_width = 1

    def on_mount(self) -> None:
        self._feeds = SceneFeeds(self, self.scene, self.redraw)
        self.set_titles("Nodes")

    def show_verdicts(self, job: str = "", verdicts: Iterable[NodeVerdict] = ()) -> None:
        """They come with the explanation, which the panel's neighbour shows."""
        if self.scene.take_verdicts(job, verdicts):
            self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        looks, scene = self.looks, self.scene
        self._places = {}
        if not scene.nodes:
            return paragraph(looks, NO_NODES * scene.loaded, width, "muted")
        columns = max(1, min(width // _COLUMN_WIDTH, ceil(len(scene.nodes) / height)))
        self._column_width = width // columns
        rows = PackingRows(looks, scene, self._column_width)
        heading = padded(rows.heading(), self._column_width) * columns
        if len(scene.nodes) > columns * height:
            return self._excerpt(rows, heading, columns, height)
        needed = ceil(len(scene.nodes) / columns)
        measured = 2 * needed + 2 <= height and not rows.narrow
        head = [heading] * (needed < height)
        lines = head + self._rows(rows, scene.nodes, columns, len(head), measured)
        key = flowed(legend(looks, scene.by_user, measured), width)
        rarer = f"{looks.glyphs.reserved} reserved {looks.glyphs.stranded} stranded"
        self.set_titles("Nodes", rarer if len(lines) + len(key) > height else "")
        return [*lines, *[[]] * (height - len(lines) - len(key)), *key]

    def _excerpt(self, rows: PackingRows, heading: Line, columns: int, height: int) -> list[Line]:
        looks, scene = self.looks, self.scene
        head = [heading] * (height > 5)
        entries = verdict_counts(looks, scene.verdicts.values()) or legend(looks, False, False)
        foot = flowed(entries, self._column_width * columns)[: height // 3]
        room = (height - len(head) - len(foot) - 1) * columns
        shown = sorted(scene.nodes, key=self._rank)[:room]
        self.set_titles("Nodes", f"{len(shown)} of {len(scene.nodes):,} shown" if shown else "")
        total = rows.overall(count(len(scene.nodes), "node"))
        return [*head, *self._rows(rows, shown, columns, len(head)), total, *foot]

    def _rank(self, node: NodeRow) -> tuple[int, bool]:
        verdict = self.scene.verdicts.get(node.name)
        return _FIT_ORDER[verdict.fit] if verdict else len(Fit), node.state is NodeState.UP

    def _rows(
        self,
        rows: PackingRows,
        nodes: list[NodeRow],
        columns: int,
        top: int,
        measured: bool = False,
    ) -> list[Line]:
        if self._feeds:
            self._feeds.follow_slices(node.name for node in nodes)
        depth = ceil(len(nodes) / columns)
        lines: list[Line] = [[] for _ in range(depth * (1 + measured))]
        for place, node in enumerate(map(self.scene.detailed, nodes)):
            column, row = divmod(place, depth)
            tile = [rows.booked(node), rows.measured(node)] if measured else [rows.booked(node)]
            for y, line in enumerate(tile, row * len(tile)):
                lines[y] += padded(line, self._column_width)
                self._places[column, top + y] = node.name
        return lines

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and (at := event.get_content_offset(self)):
            name = self._places.get((at.x // self._column_width, at.y))
            if name:
                self.post_message(ShowJobs(f"node:{name}"))
