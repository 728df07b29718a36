"""An `Explanation` on screen."""

from collections.abc import Sequence

from qdeck_console.tui.layout import wrap
from qdeck_console.tui.lines import ScrollingLines
from qdeck_console.tui.looks import Line, Looks
from qdeck_protocol.reasons import Explanation


def paragraph(
    looks: Looks, text: str, width: int, purpose: str = "text", lead: str = ""
) -> list[Line]:
    """Wrapped text that hangs under its `lead`."""
    pieces = [piece for part in text.splitlines() for piece in wrap(part, width - len(lead))]
    return [
        [looks.text((" " * len(lead) if number else lead) + piece, purpose)]
        for number, piece in enumerate(pieces)
    ]


def explanation_lines(
    looks: Looks, explanation: Explanation, width: int, *, compact: bool = False
) -> list[Line]:
    """Compact: no blank lines, and the remedies come before the finer points."""
    glyphs = looks.glyphs
    cause = paragraph(looks, explanation.summary, width, "text bold")
    further: list[Line] = []
    for number, reason in enumerate(explanation.reasons):
        if reason.text not in explanation.summary:
            block = further if compact and number else cause
            block += paragraph(looks, reason.text, width, lead=f"{glyphs.bullet} ")
    outlook = paragraph(looks, explanation.outlook, width, "accent")
    remarks = [
        line for remark in explanation.remarks for line in paragraph(looks, remark, width, "muted")
    ]
    errors = [
        line
        for text in explanation.error_lines
        for line in paragraph(looks, text, width, "bad", "│ ")
    ]
    remedies: list[Line] = []
    for remedy in explanation.remedies:
        remedies += paragraph(looks, remedy.text, width, "good", f"{glyphs.arrow} ")
        remedies += paragraph(looks, remedy.command or "", width, "muted", "  $ ")
    if compact:
        return [*cause, *errors[-3:], *remedies, *outlook, *further, *remarks]
    lines: list[Line] = []
    for block in filter(None, (cause, outlook, remarks, errors, remedies)):
        lines += [[], *block] if lines else block
    return lines


class ExplanationView(ScrollingLines):
    """Call `show` with an explanation, or with a sentence to stand in its place."""

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self.shown: Explanation | str = ""

    def show(self, shown: Explanation | str) -> None:
        if getattr(shown, "job", None) != getattr(self.shown, "job", None):
            self.top = 0
        self.shown = shown
        self.redraw()

    def content(self, width: int) -> Sequence[Line]:
        if isinstance(self.shown, str):
            return paragraph(self.looks, self.shown, width, "muted")
        lines = explanation_lines(self.looks, self.shown, width)
        if len(lines) > self.size.height:
            return explanation_lines(self.looks, self.shown, width, compact=self.size.height < 12)
        return lines
