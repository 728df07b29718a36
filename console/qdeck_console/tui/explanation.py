"""An `Explanation` on screen."""

from collections.abc import Sequence

from qdeck_console.tui.layout import fit, paragraph, wrap
from qdeck_console.tui.lines import ScrollingLines
from qdeck_console.tui.looks import Line, Looks
from qdeck_protocol.reasons import Explanation


def explanation_lines(
    looks: Looks, explanation: Explanation, width: int, *, compact: bool = False, room: int = 0
) -> list[Line]:
    """Compact: no blank lines, and the remedies come before the finer points.

    With `room`, a long cause is cut short, so that the first remedy is within that many lines.
    """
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
        if room and explanation.remedies:
            first = len(wrap(explanation.remedies[0].text, width - 2))
            cause = _cut_short(cause, max(3, room - first - len(errors[-3:])), width)
        return [*cause, *errors[-3:], *remedies, *outlook, *further, *remarks]
    lines: list[Line] = []
    for block in filter(None, (cause, outlook, remarks, errors, remedies)):
        lines += [[], *block] if lines else block
    return lines


def _cut_short(lines: list[Line], most: int, width: int) -> list[Line]:
    if len(lines) <= most:
        return lines
    (last,) = lines[most - 1]
    text = fit(f"{last.text} …", width).rstrip()
    return [*lines[: most - 1], [last._replace(text=text)]]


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
        if len(lines) > (height := self.size.height):
            room = 0 if self.can_focus else height  # Keys cannot scroll it.
            return explanation_lines(self.looks, self.shown, width, compact=height < 12, room=room)
        return lines
