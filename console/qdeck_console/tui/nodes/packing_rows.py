"""A node's line of the packing map: its cores and its memory as two bars, side by side."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.segment import Segment

from qdeck_console.presenting import gpu_load, gpu_words
from qdeck_console.tui.layout import apportion, fit
from qdeck_console.tui.looks import Line, Looks
from qdeck_console.tui.nodes.capacity import Piece, Use, gpu_pieces, holder_of, outside_load, pieces
from qdeck_console.tui.nodes.remarks import (
    BRIEF_WIDTH,
    brief_words,
    node_words,
    state_colour,
    verdict_words,
)
from qdeck_console.tui.nodes.scene import Scene
from qdeck_protocol.cluster import NodeRow, NodeState
from qdeck_protocol.text import printable
from qdeck_protocol.units import GIB, MIB, TIB

LONGEST_NAME = 16
_NARROW = 56
_LEAST_FOR_GPUS, _LEAST_FOR_GPU_BAR = 36, 90
_NARROWEST_BAR = 8
PIECE_END = "▊"  # Leaves a gap, so that neighbours are told apart without colour.


def name_width(nodes: Sequence[NodeRow]) -> int:
    return min(LONGEST_NAME, max((len(node.name) for node in nodes), default=0))


def memory_figure(used: int, total: int) -> str:
    """`6/7.3G`"""
    unit, letter = (TIB, "T") if total >= 4 * TIB else (GIB, "G") if total >= GIB else (MIB, "M")
    amounts = (
        size // unit if size >= 10 * unit else size * 10 // unit / 10 for size in (used, total)
    )
    return "/".join(f"{amount:g}" for amount in amounts) + letter


def _in_use(looks: Looks) -> str:
    return "^" if looks.ascii_only else looks.glyphs.bar


def _unbooked(looks: Looks, use: Use) -> tuple[str, str]:
    glyphs = looks.glyphs
    return {
        Use.RESERVED: (glyphs.reserved, "reserved"),
        Use.STRANDED: (glyphs.stranded, "stranded"),
        Use.FREE: (glyphs.free, "faint"),
        Use.CLOSED: (glyphs.down, "faint"),
    }[use]


def legend(looks: Looks, by_user: bool, measured: bool) -> list[Line]:
    entries = [
        (looks.glyphs.booked, "cores", "a user" if by_user else "a job"),
        (*_unbooked(looks, Use.FREE), "free"),
        (*_unbooked(looks, Use.RESERVED), "reserved"),
        (*_unbooked(looks, Use.STRANDED), "stranded"),
    ]
    if measured:
        entries += [
            (_in_use(looks), "text", "in use"),
            (looks.glyphs.outside, "outside", "outside qdeck"),
        ]
    return [
        [looks.text(f" {glyph}", colour), looks.text(f" {words} ", "muted")]
        for glyph, colour, words in entries
    ]


class PackingRows:
    """Draws rows of one width, whose columns line up for all the scene's nodes."""

    def __init__(self, looks: Looks, scene: Scene, width: int) -> None:
        self._looks, self._scene = looks, scene
        cores = max(node.cores for node in scene.nodes)
        self.narrow = width < _NARROW  # Only a word is left of each remark.
        self._name = min(max(3 if self.narrow else 4, name_width(scene.nodes)), width // 4)
        self._figures = max(5, 2 * len(str(cores)) + 1), 8
        self._remark = BRIEF_WIDTH if self.narrow else min(44, width * 3 // 8)
        gpus = max(node.gpus for node in scene.nodes)
        # The widths of the GPUs' bar and figure; a short row has only the figure.
        gpu_bar = 0 if width < _LEAST_FOR_GPU_BAR else max(4, min(3 * gpus, width // 12))
        self._gpus: tuple[int, ...] = (gpu_bar, 5) if gpus and width >= _LEAST_FOR_GPUS else ()
        gpu_room = sum(part + 1 for part in self._gpus if part)
        room = width - self._name - 2 - self._remark - gpu_room
        if room - sum(self._figures) - 4 < 2 * _NARROWEST_BAR:
            self._figures = 0, 0
        room = max(2, room - sum(figure + 1 + bool(figure) for figure in self._figures))
        half = room // 2
        even = max(half - half % max(1, cores), 0)  # The same number of cells for each core.
        cores_bar = even if even * 3 >= half * 2 else half
        self._bars = cores_bar, min(room - cores_bar, cores_bar * 3 // 2)
        self._remark += room - sum(self._bars)

    def heading(self) -> Line:
        job = f"job {self._scene.job}" if self._scene.verdicts and not self.narrow else ""
        cores, memory = (
            fit(title, bar + figure + 1 + bool(figure))
            for title, bar, figure in zip(
                ("CORES", "MEMORY"), self._bars, self._figures, strict=True
            )
        )
        memory += fit("GPUS", sum(part + 1 for part in self._gpus if part))
        return [
            self._looks.text(
                f" {fit('NODE' * (self._name > 3), self._name)} {cores}{memory}{job.upper()}",
                "muted",
            )
        ]

    def booked(self, node: NodeRow, chosen: bool = False) -> Line:
        looks, scene = self._looks, self._scene
        colour = "text" if node.state is NodeState.UP else state_colour(node.state)
        name = [looks.text(fit(node.name, self._name), f"{colour} bold")]
        line = [
            looks.text(looks.glyphs.cursor if chosen else " ", "accent"),
            *(looks.selected(name) if chosen else name),
            looks.text(" "),
        ]
        figures = f"{node.cores_used}/{node.cores}", memory_figure(node.memory_used, node.memory)
        for memory in False, True:
            line += self._bar(pieces(node, memory=memory, by_user=scene.by_user), memory)
            line += self._figure(figures[memory], memory, "text")
        figure = f"{gpu_words(node.gpus_used) or 0}/{node.gpus}" * bool(node.gpus)
        line += self._gpu_column(gpu_pieces(node, by_user=scene.by_user), figure)
        verdict = scene.verdicts.get(node.name)
        if self.narrow:
            return [*line, looks.text(*brief_words(looks, verdict.fit))] if verdict else line
        words, colour = verdict_words(looks, verdict) if verdict else node_words(node)
        return [*line, self._remarked(words, colour)]

    def measured(self, node: NodeRow) -> Line:
        """A thin line to go under `booked`: what is really in use, by jobs and by others."""
        looks, load = self._looks, node.load
        if node.state is NodeState.DOWN:
            return []
        line = [looks.text(" " * (self._name + 2))]
        totals, outside = (node.cores, node.memory), outside_load(node)
        figures = f"{load.cores:.1f}", memory_figure(load.memory, node.memory).partition("/")[0]
        unit = memory_figure(0, node.memory)[-1]
        for memory, of_jobs in (False, load.job_cores), (True, load.job_memory):
            width = self._bars[memory]
            jobs, both = (
                min(width, round(amount * width / max(1, totals[memory])))
                for amount in (of_jobs, of_jobs + outside[memory])
            )
            figure, known = figures[memory] + unit * memory, self._scene.measures_jobs or not memory
            line += [
                looks.text(_in_use(looks) * jobs, "text"),
                looks.text(looks.glyphs.outside * (both - jobs), "faint"),
                looks.text(" " * (width - both)),
                *self._figure(figure if known else "", memory, "muted"),
            ]
        if self._gpus:
            width, busy = self._gpus[0], gpu_load(node)
            line += [
                looks.text(fit(_in_use(looks) * round((busy or 0) * width), width + bool(width)))
            ]
            line += [looks.text(fit("" if busy is None else f"{busy:.0%}", 6), "muted")]
        words, colour = node_words(node) if node.name in self._scene.verdicts else ("", "muted")
        words = "" if node.reserved_for else words  # The verdict has said so.
        return [*line, self._remarked(words and f"  {words}", colour)]

    def overall(self, remark: str) -> Line:
        """All the nodes as one."""
        line = [self._looks.text(f" {fit('all', self._name)} ", "accent bold")]
        for memory, sums in zip((False, True), self._scene.totals(), strict=True):
            line += self._bar([Piece(use, sums[use]) for use in Use if sums[use]], memory)
            line += self._figure(f"{sums[Use.BOOKED] / max(1, sums.total()):.0%}", memory, "text")
        if self._gpus:
            nodes = self._scene.nodes
            used, total = sum(n.gpus_used for n in nodes), sum(n.gpus for n in nodes)
            amounts = {Use.BOOKED: round(100 * used), Use.FREE: round(100 * (total - used))}
            parts = [Piece(use, amount) for use, amount in amounts.items() if amount > 0]
            line += self._gpu_column(parts, f"{used / total:.0%}")
        return [*line, self._remarked(remark, "muted")]

    def _remarked(self, words: str, colour: str) -> Segment:
        return self._looks.text("" if self.narrow else fit(words, self._remark), colour)

    def _figure(self, text: str, memory: bool, colour: str) -> Line:
        width = self._figures[memory]
        return [self._looks.text(f" {fit(text, width)} " if width else " ", colour)]

    def _gpu_column(self, parts: list[Piece], figure: str) -> Line:
        if not self._gpus:
            return []
        looks, (width, figure_width) = self._looks, self._gpus
        bar = self._divided(parts, width, "gpus") if parts else [looks.text(" " * width)]
        return [*bar, looks.text(f"{' ' * bool(width)}{fit(figure, figure_width)} ")]

    def _bar(self, parts: list[Piece], memory: bool) -> Line:
        colour = "memory" if memory else "cores"
        return self._divided(parts or [Piece(Use.CLOSED, 1)], self._bars[memory], colour)

    def _divided(self, parts: list[Piece], cells: int, plain_colour: str) -> Line:
        looks, line = self._looks, Line()
        widths = apportion([piece.amount for piece in parts], cells)
        for number, (piece, width) in enumerate(zip(parts, widths, strict=True)):
            if piece.use is not Use.BOOKED:
                glyph, colour = _unbooked(looks, piece.use)
                line.append(looks.text(glyph * width, colour))
            elif width:
                line += self._holding(piece.holder, width, number, plain_colour)
        return line

    def _holding(self, holder: str, width: int, number: int, plain_colour: str) -> Line:
        looks, glyphs = self._looks, self._looks.glyphs
        colour = looks.series(holder.removesuffix("[]")) if holder else plain_colour
        if holder and holder == holder_of(self._scene.job, "", self._scene.by_user):
            colour = "text bold"
        label = printable(holder)
        label = label if cell_len(label) < width else ""
        fill = glyphs.booked_other if looks.ascii_only and number % 2 else glyphs.booked
        end = fill if looks.ascii_only or not holder else PIECE_END
        return [
            looks.text(label, f"{colour} reverse"),
            looks.text(fill * (width - cell_len(label) - 1) + end, colour),
        ]
