"""Small dialogs. Each is pushed with a callback that gets the answer:

    app.push_screen(Confirm("Drain n2?", ["It has 3 jobs."], "Drain", twin), self.drain_if)

All text is shown as text.
"""

from collections.abc import Sequence

from textual import events
from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.style import Style
from textual.widgets import Input, OptionList, Static

from qdeck_console.tui.host import host
from qdeck_console.tui.keymap import EDITS
from qdeck_protocol.text import printable


def plain(text: str) -> Content:
    """Anyone's text for a stock widget or a border title, which would read a string as markup."""
    return Content("\n".join(map(printable, text.split("\n"))))


class Field(Input):
    """One line of input whose cursor does not blink, so that it sends nothing while idle."""

    def __init__(self, value: str = "", placeholder: str = "", id: str | None = None) -> None:
        super().__init__(value, placeholder, id=id, compact=True, max_length=2000)
        self.cursor_blink = False

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return key in EDITS or super().check_consume_key(key, character)

    async def on_key(self, event: events.Key) -> None:
        if event.key in EDITS:
            event.stop()
            await self.run_action(EDITS[event.key])


class Options(OptionList):
    """With no background colours the chosen line is reversed, which a stylesheet cannot do here."""

    def get_visual_style(self, *component_classes: str, partial: bool = False) -> Style:
        style = super().get_visual_style(*component_classes, partial=partial)
        chosen = "option-list--option-highlighted" in component_classes
        return style + Style(reverse=True) if chosen and host(self).looks.palette.ansi else style


class Dialog[Result](ModalScreen[Result | None]):
    """Esc, or a click outside, answers None."""

    BINDINGS = [Binding("escape,ctrl+c", "dismiss(None)")]

    def dismiss(self, result: Result | None = None) -> AwaitComplete:
        """A second answer would close the screen below."""
        return super().dismiss(result) if self.is_active else AwaitComplete()

    def box(self, title: str, hint: str = "") -> Vertical:
        box = Vertical(classes="dialog")
        box.border_title, box.border_subtitle = plain(title), plain(hint)
        return box

    def on_click(self, event: events.Click) -> None:
        if self.get_widget_at(*event.screen_offset)[0] is self:
            self.dismiss(None)


class Confirm(Dialog[bool]):
    """Only `y` agrees: Enter is pressed too readily. `lines` name what will be affected."""

    BINDINGS = [Binding("y", "dismiss(True)"), Binding("n,q", "dismiss(None)")]

    def __init__(self, question: str, lines: Sequence[str], verb: str, twin: str = "") -> None:
        super().__init__()
        self._question, self._lines, self._verb, self._twin = question, lines, verb, twin

    def compose(self) -> ComposeResult:
        with self.box(self._question).add_class("grave"):
            yield Static(plain("\n".join(self._lines)))
            if self._twin:
                yield Static(plain(f"$ {self._twin}"), classes="twin")
            with Horizontal(classes="buttons"):
                yield Static(plain(f"y  {self._verb}"), id="yes")
                yield Static(plain("n  Go back"), id="no")

    def on_click(self, event: events.Click) -> None:
        if (button := self.get_widget_at(*event.screen_offset)[0].id) in ("yes", "no"):
            self.dismiss(button == "yes" or None)


class Prompt(Dialog[str]):
    """Asks for one line of text, which may be empty."""

    def __init__(self, question: str, hint: str = "", value: str = "") -> None:
        super().__init__()
        self._question, self._hint, self._value = question, hint, value

    def compose(self) -> ComposeResult:
        with self.box(self._question, "Enter accepts · Esc goes back"):
            if self._hint:
                yield Static(plain(self._hint), classes="hint")
            yield Field(self._value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.dismiss(event.value.strip())


class Choose(Dialog[int]):
    """Answers with the place of the chosen option."""

    BINDINGS = [Binding("j", "move(1)"), Binding("k", "move(-1)"), Binding("q", "dismiss(None)")]

    def __init__(self, question: str, options: Sequence[str], chosen: int = 0) -> None:
        super().__init__()
        self._question, self._options, self._chosen = question, options, chosen

    def compose(self) -> ComposeResult:
        with self.box(self._question, "Enter chooses · Esc goes back"):
            options = Options(*map(plain, self._options), compact=True)
            options.highlighted = self._chosen
            yield options

    def action_move(self, step: int) -> None:
        options = self.query_one(OptionList)
        options.highlighted = ((options.highlighted or 0) + step) % options.option_count

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(event.option_index)
