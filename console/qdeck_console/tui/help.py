"""The help for the current view, and the list of command lines for what was done."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import zip_longest

from textual.app import ComposeResult

from qdeck_console.tui.actions import GROUPS, bindings
from qdeck_console.tui.dialogs import Dialog
from qdeck_console.tui.glossary import GLOSSARY
from qdeck_console.tui.host import Host
from qdeck_console.tui.layout import fit, padded, paragraph, wrap
from qdeck_console.tui.lines import ScrollingLines
from qdeck_console.tui.looks import Line, Looks
from qdeck_protocol.jobs import State

_TERM_WIDTH = 15
_TWO_COLUMNS = 140
_FILTERS = {
    "align": "Any text in the id, name, user or queue",
    "user:ann": "Also queue:short, node:n3, name:align and id:12",
    "state:waiting": "Or running, held, done, failed, cancelled, active or ended",
    "-state:ended": "A minus leaves out; several words must all match",
}


class _Text(ScrollingLines):
    def __init__(self, lines: Callable[[int], list[Line]]) -> None:
        super().__init__()
        self._lines = lines

    def content(self, width: int) -> Sequence[Line]:
        return self._lines(width)


class Sheet(Dialog[None]):
    """Text to read and scroll; `lines` makes it for a width."""

    BINDINGS = bindings("help", "twins", "quit", "open")

    def __init__(self, title: str, lines: Callable[[int], list[Line]]) -> None:
        super().__init__()
        self._heading, self._lines = title, lines

    def compose(self) -> ComposeResult:
        with self.box(self._heading, "arrows scroll · Esc goes back"):
            yield _Text(self._lines)

    def action_quit(self) -> None:
        self.dismiss(None)

    action_help = action_twins = action_open = action_quit


def _section(looks: Looks, title: str, terms: Iterable[tuple[str, str]], width: int) -> list[Line]:
    lines: list[Line] = []
    for term, meaning in terms:
        for number, piece in enumerate(wrap(meaning, width - _TERM_WIDTH)):
            lead = fit("" if number else term, _TERM_WIDTH)
            lines.append([looks.text(lead, "accent"), looks.text(piece)])
    return [[looks.text(title, "text bold underline")], *lines, []] if lines else []


def help_lines(app: Host, available: Collection[str], width: int) -> list[Line]:
    looks, glyphs = app.looks, app.looks.glyphs
    column = width // 2 - 2 if width >= _TWO_COLUMNS else width
    keys: list[Line] = []
    for title, actions in GROUPS.items():
        terms = [(" ".join(app.keys.every(a.name)), a.help) for a in actions if a.name in available]
        keys += _section(looks, title, terms, column)
    symbols = [
        (" ".join(glyphs.states), ", ".join(State)),
        (glyphs.mark, "A marked job"),
        (f"{glyphs.booked} {glyphs.booked_other} {glyphs.free}", "On a node: booked, or free"),
        (f"{glyphs.reserved} {glyphs.stranded}", "On a node: reserved for a job, or stranded"),
        (glyphs.heat, "Heat, from idle to full"),
    ]
    words = _section(looks, "Filters", _FILTERS.items() if "mine" in available else (), column)
    words += _section(looks, "Symbols", symbols, column)
    words += _section(looks, "Words", GLOSSARY.items(), column)
    if column == width:
        return keys + words
    return [
        padded(left or [], column + 4) + (right or []) for left, right in zip_longest(keys, words)
    ]


def twin_lines(app: Host, width: int) -> list[Line]:
    if not app.twins:
        advice = "Nothing has been changed from here yet. Each change will be listed as a command."
        return paragraph(app.looks, advice, width, "muted")
    return [line for twin in app.twins for line in paragraph(app.looks, twin, width, lead="$ ")]
