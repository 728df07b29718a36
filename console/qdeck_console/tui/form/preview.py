"""The form's panels that only show: how the job is read, the script, and one line of hints."""

from collections.abc import Sequence

from msgspec.structs import replace

from qdeck_console.tui.explanation import explanation_lines
from qdeck_console.tui.host import host
from qdeck_console.tui.job_page.facts import choice_lines, note_lines, numbered
from qdeck_console.tui.layout import fit, paragraph
from qdeck_console.tui.lines import Lines, ScrollingLines
from qdeck_console.tui.looks import Line
from qdeck_protocol.calls import Preview
from qdeck_protocol.reasons import Explanation
from qdeck_protocol.refusal import Refusal


class PreviewPanel(ScrollingLines, can_focus=False):
    shown: Preview | Refusal | str = ""

    def show(self, shown: Preview | Refusal | str) -> None:
        self.shown = shown
        self.redraw()
        more = f"{host(self).keys.first('page_down')} shows more" * (self.length > self.size.height)
        self.set_titles("Not accepted as it is" if isinstance(shown, Refusal) else "Preview", more)

    def content(self, width: int) -> Sequence[Line]:
        looks, shown = self.looks, self.shown
        if isinstance(shown, str):
            parts = (paragraph(looks, part, width, "muted") or [[]] for part in shown.split("\n"))
            return [line for part in parts for line in part]
        if isinstance(shown, Refusal):
            return paragraph(looks, shown.text, width, "bad", f"{looks.glyphs.alert} ")
        notes, why = note_lines(looks, shown.reading.notes, width), shown.explanation
        choices = choice_lines(looks, shown.reading, width)
        whole = [*notes, *explanation_lines(looks, why, width), [], *choices]
        if len(whole) <= self.size.height:
            return whole
        # With little room, when it starts and how it is read come before the finer points.
        gist = Explanation(why.job, why.summary, outlook=why.outlook)
        rest = explanation_lines(looks, replace(why, summary="", outlook=""), width, compact=True)
        return [*notes, *explanation_lines(looks, gist, width, compact=True), *choices, *rest]


class ScriptPanel(ScrollingLines, can_focus=False):
    script = b""

    def show(self, script: bytes) -> None:
        self.script = script
        self.set_titles("Script")
        self.redraw()

    def content(self, width: int) -> Sequence[Line]:
        return numbered(self.looks, self.script, width) if self.script else []


class Hint(Lines):
    text = ""

    def show(self, text: str) -> None:
        self.text = text
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        return [[self.looks.text(fit(self.text, width), "muted")]]
