"""What is said of a node in a few words, and of the selected job's chances there."""

from collections.abc import Iterable

from qdeck_console.presenting import group_verdicts, node_state_words
from qdeck_console.tui.looks import Line, Looks
from qdeck_console.tui.nodes.capacity import outside_load, stranded
from qdeck_protocol.cluster import NodeRow, NodeState
from qdeck_protocol.jobs import State
from qdeck_protocol.reasons import FIT_LABELS, Fit, NodeVerdict
from qdeck_protocol.text import count
from qdeck_protocol.units import size_words

_PASSING = {
    Fit.SHORT_OF_CORES: "c",
    Fit.SHORT_OF_MEMORY: "m",
    Fit.SHORT_OF_GPUS: "g",
    Fit.IN_USE: "u",
    Fit.RESERVED: "r",
    Fit.SET_APART: "R",
}
_BRIEF = {
    Fit.RUNS_HERE: "here",
    Fit.FITS: "fits",
    Fit.RESERVED: "kept",
    Fit.SHORT_OF_MEMORY: "no mem",
    Fit.SHORT_OF_CORES: "no CPU",
    Fit.SHORT_OF_GPUS: "no GPU",
    Fit.IN_USE: "in use",
    Fit.SET_APART: "kept",
    Fit.UNAVAILABLE: "closed",
}
BRIEF_WIDTH = 6


def brief_words(looks: Looks, fit: Fit) -> tuple[str, str]:
    return _BRIEF.get(fit, "never"), fit_mark(looks, fit)[1]


def fit_mark(looks: Looks, fit: Fit) -> tuple[str, str]:
    """A glyph and a colour."""
    if fit is Fit.RUNS_HERE:
        return looks.state_glyph(State.RUNNING), "good"
    if fit is Fit.FITS:
        return looks.state_glyph(State.DONE), "good"
    if fit in _PASSING:
        return _PASSING[fit], "warning"
    if fit is Fit.UNAVAILABLE:
        return looks.glyphs.down, "bad"
    return looks.state_glyph(State.FAILED), "muted"


def verdict_words(looks: Looks, verdict: NodeVerdict) -> tuple[str, str]:
    glyph, colour = fit_mark(looks, verdict.fit)
    glyph = looks.state_glyph(State.WAITING) if verdict.fit in _PASSING else glyph
    return f"{glyph} {verdict.text or FIT_LABELS[verdict.fit]}", colour


def verdict_counts(looks: Looks, verdicts: Iterable[NodeVerdict]) -> list[Line]:
    """`✓ has room: 3  c short of free cores: 97`, which is also the legend of the marks."""
    return [
        [looks.text(f" {glyph} {FIT_LABELS[fit]}: {len(nodes):,} ", colour)]
        for fit, nodes in group_verdicts(verdicts)
        for glyph, colour in [fit_mark(looks, fit)]
    ]


def state_colour(state: NodeState) -> str:
    if state is NodeState.UP:
        return "good"
    return "warning" if state in (NodeState.DRAINING, NodeState.DRAINED) else "bad"


def node_words(node: NodeRow) -> tuple[str, str]:
    """The most notable thing about a node, and a colour."""
    if node.state is not NodeState.UP:
        note = f": {node.note}" if node.note else ""
        return node_state_words(node.state) + note, state_colour(node.state)
    if node.reserved_for and (node.reserved_cores or node.reserved_memory):
        return f"reserved for job {node.reserved_for}", "reserved"
    cores, memory = stranded(node)
    if cores or memory * 4 >= node.memory > 0:
        return f"{count(cores, 'core') if cores else size_words(memory)} stranded", "muted"
    outside_cores, outside_memory = outside_load(node)
    if outside_cores >= 1:
        return f"{outside_cores:.1f} cores busy outside", "muted"
    if outside_memory * 4 >= node.memory > 0:
        return f"{size_words(outside_memory)} used outside", "muted"
    return "" if node.cores_used else "idle", "muted"
