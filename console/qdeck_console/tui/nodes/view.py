"""The nodes view: both maps on a large screen, one at a time on a small one."""

import shlex
from collections import Counter

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widget import Widget

from qdeck_console.presenting import node_state_words
from qdeck_console.tui.actions import bindings
from qdeck_console.tui.dialogs import Prompt
from qdeck_console.tui.feed import Feed
from qdeck_console.tui.host import ShowJobs, host
from qdeck_console.tui.nodes.details import NodeDetails
from qdeck_console.tui.nodes.maps import HeatMap, NodeMap, PackingMap
from qdeck_console.tui.nodes.scene import Metric, Scene, SceneFeeds
from qdeck_protocol.calls import ActOnNodes, NodeVerb, Why
from qdeck_protocol.cluster import NodeState
from qdeck_protocol.reasons import Explanation, NodeVerdict
from qdeck_protocol.text import count

_LARGE = (140, 36)
_MANY_NODES = 100  # From here on, a small screen opens on the heatmap.
_DRAINED = (NodeState.DRAINING, NodeState.DRAINED)


class NodesView(Widget):
    BINDINGS = bindings("mode", "metric", "split", "drain", "resume", open="its jobs")

    def __init__(self) -> None:
        super().__init__()
        self.scene = Scene()
        self._packing = PackingMap(self.scene, self._follow_slices)
        self._heat = HeatMap(self.scene, self._follow_slices)
        self._details = NodeDetails(self.scene)
        self._feeds: SceneFeeds | None = None
        self._heat_chosen: bool | None = None
        self._offered: tuple[object, ...] = ()

    def compose(self) -> ComposeResult:
        yield self._packing
        with Horizontal():
            yield self._heat
            yield self._details

    def on_mount(self) -> None:
        self._feeds = SceneFeeds(self, self.scene, self._show)
        self._why: Feed[Explanation] = Feed(
            self, lambda why: self._show_verdicts(why.nodes), lambda _: self._show_verdicts([])
        )
        self._show()

    def select_job(self, job_id: str | None) -> None:
        """Call it once the view is mounted."""
        if (job_id or "") != self.scene.job:
            self.scene.take_verdicts(job_id or "", [])
            if self.scene.metric is Metric.FIT and not job_id:
                self.scene.metric = Metric.BOOKED_CORES
            self._why.watch(Why(job_id) if job_id else None)
            self._show()

    def _show_verdicts(self, verdicts: list[NodeVerdict]) -> None:
        if self.scene.take_verdicts(self.scene.job, verdicts):
            self._show()

    def focus(self, scroll_visible: bool = True) -> NodesView:
        self._current.focus()
        return self

    @property
    def _large(self) -> bool:
        return self.size.width >= _LARGE[0] and self.size.height >= _LARGE[1]

    @property
    def _current(self) -> NodeMap:
        heat = self._heat_chosen
        return self._heat if heat or (heat is None and self._crowded) else self._packing

    @property
    def _crowded(self) -> bool:
        return len(self.scene.nodes) >= _MANY_NODES and not self._large

    def _show(self) -> None:
        scene = self.scene
        self._arrange()
        states = Counter(node.state for node in scene.nodes if node.state is not NodeState.UP)
        census = [count(len(scene.nodes), "node")] * scene.loaded
        census += [f"{number:,} {node_state_words(state)}" for state, number in states.items()]
        split = "user" if scene.by_user else "job"
        self._packing.set_titles(f"Packing by {split}", ", ".join(census))
        self._heat.set_titles(
            f"Heatmap: {self._heat.title_words()}", "" if self._large else ", ".join(census)
        )
        for part in self._packing, self._heat, self._details:
            part.redraw()
        offered = (self._current, self._large, *map(self._may, ("drain", "resume")), scene.loaded)
        if offered != self._offered:
            self._offered = offered
            self.refresh_bindings()

    def _arrange(self) -> None:
        focused, current = self.has_focus_within, self._current
        self.set_class(self._large, "-large")
        self.set_class(current is self._heat, "-heat")
        tallest = len(self.scene.nodes) * PackingMap.TALLEST_ROW + 4
        height = min(tallest, self.size.height * 11 // 20) if self._large else None
        if height != getattr(self._packing.styles.inline.height, "value", None):
            self._packing.styles.height = height
        if focused and self.screen.focused is not current:
            self.screen.set_focus(current)

    def _follow_slices(self) -> None:
        if self._feeds and (chosen := self.scene.chosen):
            maps = (self._packing, self._heat) if self._large else (self._current,)
            self._feeds.follow_slices([chosen.name, *(n for each in maps for n in each.in_view)])

    def on_resize(self) -> None:
        self._show()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if isinstance(event.widget, NodeMap):
            self._heat_chosen = event.widget is self._heat

    def on_node_map_moved(self, event: NodeMap.Moved) -> None:
        self._show()
        if event.opened:
            self.action_open()

    def _may(self, action: str) -> bool:
        if not (node := self.scene.chosen):
            return False
        if node.state is NodeState.DOWN:  # It may or may not be drained as well.
            return True
        return (node.state in _DRAINED) == (action == "resume")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "drain" | "resume":
                return self._may(action)
            case "metric":
                return self._large or self._current is self._heat
            case "split":
                return self._large or self._current is self._packing
        return True

    def action_mode(self) -> None:
        self._heat_chosen = self._current is not self._heat
        self._show()

    def action_metric(self) -> None:
        self.scene.next_metric()
        self._show()

    def action_split(self) -> None:
        self.scene.by_user = not self.scene.by_user
        self._show()

    def action_open(self) -> None:
        if node := self.scene.chosen:
            self.post_message(ShowJobs(f"node:{node.name}"))

    def action_drain(self) -> None:
        if node := self.scene.chosen:
            hint = "Its jobs go on, but it takes no new ones. Say why, for whoever asks:"
            self.app.push_screen(
                Prompt(f"Drain {node.name}?", hint),
                lambda note: None if note is None else self._act(NodeVerb.DRAIN, node.name, note),
            )

    def action_resume(self) -> None:
        if node := self.scene.chosen:
            self._act(NodeVerb.RESUME, node.name)

    def _act(self, verb: NodeVerb, name: str, note: str = "") -> None:
        twin = shlex.join(["qdeck", "node", verb, name, *["--note", note] * bool(note)])
        self.app.run_worker(host(self).perform(ActOnNodes(verb, [name], note), twin))
