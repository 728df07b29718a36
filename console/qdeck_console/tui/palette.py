"""Find an action by its name or description, or a job by its id."""

from collections.abc import Iterable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from qdeck_console.tui.actions import ACTIONS, Action
from qdeck_console.tui.dialogs import Dialog, Field, Options
from qdeck_console.tui.host import host
from qdeck_protocol.ids import JobId
from qdeck_protocol.refusal import Refusal


def matching(actions: Iterable[Action], typed: str) -> list[Action]:
    """Those with every word in their name or description; a name that starts so comes first."""
    words = typed.casefold().split()
    found = [
        a
        for a in actions
        if all(w in f"{a.name} {a.label} {a.help} {a.also}".casefold() for w in words)
    ]
    return sorted(found, key=lambda action: not action.name.startswith("_".join(words)))


class Palette(Dialog[str]):
    """Answers with the name of an action, or with a job id."""

    BINDINGS = [Binding("down,ctrl+n", "move(1)"), Binding("up,ctrl+p", "move(-1)")]

    def __init__(self, available: Iterable[str]) -> None:
        super().__init__()
        self._actions = [ACTIONS[name] for name in available if name != "palette"]
        self._options = Options(compact=True)
        self._options.can_focus = False

    def compose(self) -> ComposeResult:
        with self.box("Commands", "Enter runs · Esc goes back"):
            yield Field(placeholder="Type part of an action, or a job id")
            yield self._options

    def on_mount(self) -> None:
        self._offer("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._offer(event.value)

    def _offer(self, typed: str) -> None:
        keys = host(self).keys
        try:
            job = JobId.parse(typed)
            options = [Option(Content(f"Open job {job}"), str(job))]
        except Refusal:
            options = [
                Option(Content.assemble((f"{keys.first(a.name):<10}", "$accent"), a.help), a.name)
                for a in matching(self._actions, typed)
            ]
        nothing = Option(Content("No action of this view matches."), disabled=True)
        self._options.set_options(options or [nothing])
        self._options.highlighted = 0 if options else None

    def action_move(self, step: int) -> None:
        if (place := self._options.highlighted) is not None:
            self._options.highlighted = (place + step) % self._options.option_count

    def on_input_submitted(self) -> None:
        self._options.action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option.id)
