"""The node under the cursor, in words."""

from qdeck_console.presenting import gpu_load, gpus_booked, memory_words, node_state_words
from qdeck_console.tui.host import host
from qdeck_console.tui.layout import fit, paragraph
from qdeck_console.tui.lines import Lines
from qdeck_console.tui.looks import Line
from qdeck_console.tui.nodes.capacity import holder_of, outside_load, stranded
from qdeck_console.tui.nodes.remarks import fit_mark, state_colour
from qdeck_console.tui.nodes.scene import Scene
from qdeck_protocol.cluster import NodeRow, NodeState, Slice
from qdeck_protocol.reasons import FIT_LABELS, Fit
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import clock_words, size_words

_BRIEF_HEIGHT = 4


class NodeDetails(Lines):
    def __init__(self, scene: Scene) -> None:
        super().__init__(classes="panel")
        self.scene = scene

    def on_mount(self) -> None:
        self.set_titles("Node")

    def draw(self, width: int, height: int) -> list[Line]:
        node, looks = self.scene.chosen, self.looks
        if node is None:
            return []
        amounts = [("cores", _cores_words(node)), ("memory", _memory_words(node))]
        verdict = self._verdict(node)
        if height <= _BRIEF_HEIGHT:
            jobs = listed([f"{part.job} {part.name}" for part in node.slices], most=5)
            lead, words, colour = verdict or ("jobs", jobs or "none", "text")
            return [
                self._heading(node),
                *(
                    [looks.text(f" {label:7}", label), looks.text(_cut(text, width - 8))]
                    for label, text in amounts
                ),
                [looks.text(f" {lead:6} ", "muted"), looks.text(words, colour)],
            ]
        amounts += [("GPUs", _gpu_words(node))] * bool(node.gpus)
        lines = [self._heading(node), []]
        for label, text in amounts:
            lines += paragraph(looks, text, width, lead=f" {label:7}")
        if node.note:
            lines += paragraph(looks, node.note, width, "warning", " note   ")
        if verdict:
            lines += [[], *paragraph(looks, verdict[1], width, verdict[2], f" {verdict[0]}: ")]
        return [*lines, [], *self._jobs(node.slices, width, height - len(lines) - 1)]

    def _heading(self, node: NodeRow) -> Line:
        looks, state = self.looks, node_state_words(node.state)
        if node.state is not NodeState.UP and node.since:
            state += f" since {clock_words(node.since, host(self).link.now())}"
        brief = self.size.height <= _BRIEF_HEIGHT
        if node.note and brief:
            state += f": {node.note}"
        busy = "" if (load := gpu_load(node)) is None else f", {load:.0%} busy"
        features = f"  features: {', '.join(node.features)}" if node.features else ""
        return [
            looks.text(f" {node.name:6} ", "accent bold"),
            looks.text(state, state_colour(node.state)),
            looks.text(f"  {count(len(node.slices), 'job')}" if node.slices else "", "muted"),
            looks.text(
                f"  GPUs: {gpus_booked(node)} booked{busy}" * bool(brief and node.gpus), "gpus"
            ),
            looks.text(features, "muted"),
        ]

    def _verdict(self, node: NodeRow) -> tuple[str, str, str] | None:
        if not (verdict := self.scene.verdicts.get(node.name)):
            return None
        label = FIT_LABELS[verdict.fit]
        plain = verdict.fit in (Fit.RUNS_HERE, Fit.FITS) or label in verdict.text
        words = (verdict.text or label) if plain else f"{label} ({verdict.text})"
        return f"job {self.scene.job}", words, fit_mark(self.looks, verdict.fit)[1]

    def _jobs(self, slices: list[Slice], width: int, height: int) -> list[Line]:
        looks = self.looks
        if not slices:
            return [[looks.text(" No job runs here.", "muted")]]
        shown = slices if len(slices) < height else slices[: max(0, height - 2)]
        id_width = max(3, *(len(part.job) for part in slices))

        def row(job: str, name: str, owner: str, cores: str, memory: str) -> str:
            name = fit(name, width - id_width - 44)
            return f" {job:{id_width}} {name} {fit(owner, 8)} {cores:>10} {memory:>19}"

        amounts = ("BUSY CORES", "MEMORY USED") if self.scene.measures_jobs else ("CORES", "MEMORY")
        lines = [[looks.text(" " + row("JOB", "NAME", "USER", *amounts), "muted")]]
        for part in shown:
            holder = holder_of(part.job, part.owner, self.scene.by_user).removesuffix("[]")
            cores = f"{part.busy_cores:.1f} of {len(part.slots)}"
            memory = size_words(part.used_memory) if part.used_memory else "0"
            memory += f" of {size_words(part.memory)}" if part.memory else ""
            if not self.scene.measures_jobs:
                cores, memory = str(len(part.slots)), memory_words(part.memory)
            swatch = looks.text(looks.glyphs.cursor, looks.series(holder))
            lines.append([swatch, looks.text(row(part.job, part.name, part.owner, cores, memory))])
        if more := len(slices) - len(shown):
            lines.append([looks.text(f"  and {more:,} more", "muted")])
        return lines


def _cut(words: str, width: int) -> str:
    """What is in brackets goes first."""
    return fit(words if len(words) <= width else words.partition(" (")[0], width)


def _cores_words(node: NodeRow) -> str:
    outside, idle = outside_load(node)[0], stranded(node)[0]
    parts = [f"{node.cores_used} of {node.cores} booked"]
    if node.reserved_cores:
        parts.append(f"{node.reserved_cores} reserved for job {node.reserved_for}")
    elif idle:
        parts.append(f"{idle} stranded without memory")
    if node.state is not NodeState.DOWN:
        parts.append(f"{node.load.cores:.1f} busy" + f" ({outside:.1f} outside)" * (outside >= 0.1))
    return ", ".join(parts)


def _gpu_words(node: NodeRow) -> str:
    words = f"{gpus_booked(node)} booked" + f" ({node.gpu_model})" * bool(node.gpu_model)
    if node.state is not NodeState.DOWN and node.load.gpus_busy:
        words += f", {' '.join(f'{busy:.0%}' for busy in node.load.gpus_busy)} busy"
        words += f", {size_words(sum(node.load.gpus_memory))} used" * any(node.load.gpus_memory)
    return words


def _memory_words(node: NodeRow) -> str:
    outside, idle = outside_load(node)[1], stranded(node)[1]
    booked = size_words(node.memory_used) if node.memory_used else "0"
    parts = [f"{booked} of {size_words(node.memory)} booked"]
    if node.reserved_memory:
        parts.append(f"{size_words(node.reserved_memory)} reserved")
    elif idle:
        parts.append(f"{size_words(idle)} stranded")
    if node.state is not NodeState.DOWN and node.load.memory:
        others = f" ({size_words(outside)} outside)" if outside else ""
        parts.append(f"{size_words(node.load.memory)} used{others}")
    return ", ".join(parts)
