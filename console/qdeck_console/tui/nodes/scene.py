"""The live data behind the node widgets, and the choices of how to show it."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum

from textual.widget import Widget

from qdeck_console.tui.feed import Feed
from qdeck_console.tui.host import host
from qdeck_console.tui.nodes.capacity import Use, summed
from qdeck_protocol.calls import ListNodes
from qdeck_protocol.cluster import NodeRow
from qdeck_protocol.pages import Page
from qdeck_protocol.reasons import NodeVerdict

NO_NODES = "No node has joined this cluster. Start one with: qdeck up"


class Metric(Enum):
    BOOKED_CORES = "booked cores"
    MEASURED_CORES = "measured CPU"
    BOOKED_MEMORY = "booked memory"
    MEASURED_MEMORY = "measured memory"
    BOOKED_GPUS = "booked GPUs"
    MEASURED_GPUS = "measured GPU use"
    FIT = "where the job fits"


@dataclass
class Scene:
    nodes: list[NodeRow] = field(default_factory=list)
    loaded: bool = False
    sliced: dict[str, NodeRow] = field(default_factory=dict)  # The nodes in view, with their jobs.
    job: str = ""
    verdicts: dict[str, NodeVerdict] = field(default_factory=dict)
    cursor: int = 0
    by_user: bool = False
    measures_jobs: bool = True
    metric: Metric = Metric.BOOKED_CORES
    _totals: tuple[Counter[Use], Counter[Use]] | None = None

    @property
    def chosen(self) -> NodeRow | None:
        return self.detailed(self.nodes[self.cursor]) if self.nodes else None

    def detailed(self, node: NodeRow) -> NodeRow:
        return self.sliced.get(node.name, node)

    def next_metric(self) -> None:
        """Those that have nothing to show are skipped."""
        shows = {
            Metric.MEASURED_MEMORY: self.measures_jobs,
            Metric.BOOKED_GPUS: any(node.gpus for node in self.nodes),
            Metric.MEASURED_GPUS: any(node.load.gpus_busy for node in self.nodes),
            Metric.FIT: bool(self.job),
        }
        metrics = [metric for metric in Metric if shows.get(metric, True) or metric is self.metric]
        self.metric = metrics[(metrics.index(self.metric) + 1) % len(metrics)]

    def totals(self) -> tuple[Counter[Use], Counter[Use]]:
        """Kept, because selecting another job redraws without any node having changed."""
        self._totals = self._totals or summed(self.nodes)
        return self._totals

    def take_verdicts(self, job: str, verdicts: Iterable[NodeVerdict]) -> bool:
        """Whether anything changed."""
        before = self.job, self.verdicts
        self.job, self.verdicts = job, {verdict.node: verdict for verdict in verdicts}
        return (self.job, self.verdicts) != before

    def take_nodes(self, nodes: list[NodeRow]) -> None:
        """The cursor stays on its node."""
        name = self.nodes[self.cursor].name if self.nodes else ""
        nearest = max(0, min(self.cursor, len(nodes) - 1))
        self.cursor = next((at for at, node in enumerate(nodes) if node.name == name), nearest)
        self.nodes, self.loaded, self._totals = nodes, True, None


class SceneFeeds:
    """Keeps a scene's nodes current while `widget` can be seen. Make it in `on_mount`."""

    def __init__(self, widget: Widget, scene: Scene, changed: Callable[[], object]) -> None:
        self._scene, self._changed = scene, changed
        self._link = host(widget).link
        self._nodes = Feed(widget, self._take_nodes)
        self._slices = Feed(widget, self._take_slices, lambda _: self._take_slices(Page([], 0)))
        self._nodes.watch(ListNodes())

    def follow_slices(self, names: Iterable[str]) -> None:
        wanted = sorted(set(names))
        self._slices.watch(ListNodes(wanted, slices=True) if wanted else None)

    def _take_nodes(self, page: Page[NodeRow]) -> None:
        self._scene.take_nodes(page.rows)
        self._scene.measures_jobs = self._link.measures_jobs
        self._changed()

    def _take_slices(self, page: Page[NodeRow]) -> None:
        self._scene.sliced = {node.name: node for node in page.rows}
        self._changed()
