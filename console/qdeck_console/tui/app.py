"""The console as a whole: themes, keys, the connection, and what works on every screen."""

import os
from collections.abc import Sequence
from pathlib import Path

from textual.filter import LineFilter

from qdeck_console.tui.actions import bindings
from qdeck_console.tui.host import Host
from qdeck_console.tui.keymap import Keymap, key_file, read_keymap
from qdeck_console.tui.looks import Looks
from qdeck_console.tui.terminal import AsciiFilter, ColourlessFilter, Terminal
from qdeck_console.tui.themes import PALETTES, textual_theme


class Console(Host, inherit_bindings=False):
    # Each view keeps its stylesheet in its own folder.
    CSS_PATH = ["app.tcss", *sorted(Path(__file__).parent.glob("*/*.tcss"))]
    BINDINGS = bindings("pause", "theme", "quit")
    ENABLE_COMMAND_PALETTE = False
    TITLE = "qdeck"

    def __init__(
        self,
        home: str,
        tips: Sequence[str] = (),
        terminal: Terminal | None = None,
        keymap: Keymap | None = None,
    ) -> None:
        self.terminal = terminal = terminal or Terminal()
        super().__init__(
            home, Looks(PALETTES[terminal.theme], terminal.ascii_only), keymap or Keymap()
        )
        self.tips = tips
        self.animation_level = "none"
        self._terminal_filters = [
            AsciiFilter(terminal.ascii_only),
            ColourlessFilter(not terminal.colour),
        ]
        for palette in PALETTES.values():
            self.register_theme(textual_theme(palette))
        self.theme = terminal.theme

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *(f for f in self._terminal_filters if f.enabled)]

    def on_mount(self) -> None:
        self.set_keymap({action: ",".join(keys) for action, keys in self.keys.changes.items()})
        self.run_worker(self.link.keep_connected(lambda: self.link_changed.publish(None)))

    def action_pause(self) -> None:
        self.link.toggle_pause()
        self.link_changed.publish(None)

    def action_theme(self) -> None:
        names = list(PALETTES)
        self.theme = names[(names.index(self.theme) + 1) % len(names)]


def run_console(home: str, tips: Sequence[str] = ()) -> None:
    """Raises `Refusal`, before the screen is taken, for a bad key file or theme."""
    Console(home, tips, Terminal.of(os.environ), read_keymap(key_file())).run()
