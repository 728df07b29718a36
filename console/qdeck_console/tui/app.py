"""The console as a whole: themes, keys, the connection, and what works on every screen."""

import asyncio
import gc
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from textual import events
from textual.actions import ActionParseResult
from textual.app import App
from textual.dom import DOMNode
from textual.driver import Driver
from textual.drivers.linux_driver import LinuxDriver
from textual.errors import NoWidget
from textual.filter import LineFilter
from textual.screen import Screen
from textual.widget import Widget

from qdeck_console.tui.actions import ACTIONS, bindings
from qdeck_console.tui.bars import offered
from qdeck_console.tui.help import Sheet, help_lines, twin_lines
from qdeck_console.tui.host import Host, OpenJob, ShowJobs, ShowNodes, host
from qdeck_console.tui.keymap import Keymap, key_file, read_keymap
from qdeck_console.tui.lines import Lines
from qdeck_console.tui.looks import Looks
from qdeck_console.tui.main_screen import MainScreen
from qdeck_console.tui.notices import announce_endings
from qdeck_console.tui.palette import Palette
from qdeck_console.tui.squeeze import squeezed
from qdeck_console.tui.terminal import AsciiFilter, ColourlessFilter, Terminal
from qdeck_console.tui.themes import PALETTES, textual_theme
lazy from qdeck_console.tui.form.form import SubmitForm
lazy from qdeck_console.tui.job_page.page import JobPage

type _Action = str | ActionParseResult  # Textual spells the latter as text, which `|` refuses.
_BY_THE_USER = (events.Key, events.MouseDown, events.MouseScrollUp, events.MouseScrollDown)
_MOUSE_ACTS = (events.MouseDown, events.MouseUp, events.MouseScrollUp, events.MouseScrollDown)


async def _caught_up(nodes: Iterable[DOMNode]) -> None:
    """Wait until each in turn has dealt with the messages that it has now."""
    for node in nodes:
        reached = asyncio.Event()
        if not isinstance(node, App) and node.call_later(reached.set):
            with suppress(TimeoutError):
                await asyncio.wait_for(reached.wait(), 1)


class MeteredDriver(LinuxDriver):
    def write(self, data: str) -> None:
        data = squeezed(data)
        host(self._app).link.pace.sent(len(data.encode(errors="replace")))
        super().write(data)


class Console(Host, inherit_bindings=False):
    # Each view keeps its stylesheet in its own folder.
    CSS_PATH = ["app.tcss", *sorted(Path(__file__).parent.glob("*/*.tcss"))]
    BINDINGS = bindings("pause", "theme", "twins", "palette", "help", "quit")
    ENABLE_COMMAND_PALETTE = False
    TITLE = "qdeck"

    def __init__(
        self,
        home: str,
        tips: Sequence[str] = (),
        terminal: Terminal | None = None,
        keymap: Keymap | None = None,
    ) -> None:
        terminal = terminal or Terminal()
        super().__init__(
            home, Looks(PALETTES[terminal.theme], terminal.ascii_only), keymap or Keymap()
        )
        self._tips = tips
        self._troubled = False
        self._press: tuple[events.MouseDown, Widget] | None = None
        self._stray_press = False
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

    def get_driver_class(self) -> type[Driver]:
        return MeteredDriver

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, _BY_THE_USER):
            self.link.pace.touched()
        if isinstance(event, events.Key) and not event.is_forwarded:
            await self._finish_key(event)
        elif isinstance(event, _MOUSE_ACTS) and not event.is_forwarded:
            await self._finish_mouse(event)
        else:
            await super().on_event(event)

    async def _finish_key(self, key: events.Key) -> None:
        """Let a key have its whole effect before the next key is routed.

        On a slow link keys come in bursts. Left to their queues, a letter would overtake the
        Backspace before it, and letters after `/` or `s` would be actions instead of text.
        """
        screen = self.screen
        focused = screen.focused or screen
        if focused.check_consume_key(key.key, key.character):
            focused._forward_event(key)  # Textual would let a rebound key act first.
        else:
            active = screen.active_bindings.get(key.key)
            bound = active and active.enabled
            if not (active and bound and await self.run_action(active.binding.action, active.node)):
                await super().on_event(key)
        if not isinstance(focused, Lines) and self.screen is screen:
            # What a field posts while it handles the key lands behind the first wait.
            await _caught_up([focused, *focused.ancestors_with_self])
        if self.screen is not screen:
            await _caught_up([self.screen] * 2)  # Focusing is put off until its next turn.

    async def _finish_mouse(self, event: events.MouseEvent) -> None:
        """Likewise for the mouse, or a key would act on the job that was selected before a click.

        The second half of a double click is dropped if the first put something else under it.
        """
        screen = self.screen
        target: Widget = screen
        with suppress(NoWidget):
            target = screen.get_widget_at(*event.screen_offset)[0]
        if isinstance(event, events.MouseDown):
            first, first_target = self._press or (event, target)
            self._stray_press = (
                target is not first_target
                and event.screen_offset == first.screen_offset
                and event.time - first.time <= self.CLICK_CHAIN_TIME_THRESHOLD
            )
            if not self._stray_press:
                self._press = event, target
        if self._stray_press and isinstance(event, events.MouseDown | events.MouseUp):
            return
        await super().on_event(event)
        nodes = [target, *(target.ancestors_with_self if isinstance(event, events.MouseUp) else ())]
        await _caught_up(node for node in nodes if self.screen is screen)

    async def run_action(
        self,
        action: _Action,
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        if isinstance(action, str) and action in ACTIONS and not self.allows(action):
            return False
        return await super().run_action(action, default_namespace, namespaces)

    def get_default_screen(self) -> Screen[None]:
        self._main = MainScreen(self._tips)
        return self._main

    def on_mount(self) -> None:
        self.set_keymap({action: ",".join(keys) for action, keys in self.keys.changes.items()})
        self.run_worker(self.link.keep_connected(self._note_link))
        self.run_worker(announce_endings(self))

    def _note_link(self) -> None:
        self.link_changed.publish(None)
        trouble = self.link.status.trouble if self.link.status else ""
        if trouble and not self._troubled:
            self.tell(trouble, "warning")
        self._troubled = bool(trouble)

    async def _return_to_main(self) -> None:
        while self.screen is not self._main:
            await self.pop_screen()

    async def on_show_jobs(self, message: ShowJobs) -> None:
        await self._return_to_main()
        await self._main.show_jobs(message.search, message.job)

    async def on_show_nodes(self, message: ShowNodes) -> None:
        await self._return_to_main()
        await self._main.show_nodes(message.node)

    def on_open_job(self, message: OpenJob) -> None:
        self.open_job(message.job, message.tab)

    # These two screens are imported late, to keep them out of the time to the first paint.

    def open_job(self, job: str, tab: str = "why") -> None:
        self.push_screen(JobPage(job, tab=tab))

    def open_form(self, alter: str | None = None, retry: str | None = None) -> None:
        self.push_screen(SubmitForm(alter=alter, retry=retry))

    def action_help(self) -> None:
        self.push_screen(Sheet("Help", partial(help_lines, self, offered(self.screen))))

    def action_twins(self) -> None:
        self.push_screen(Sheet("What was done here, as commands", partial(twin_lines, self)))

    def action_palette(self) -> None:
        available = {name: item for name, item in offered(self.screen).items() if item.enabled}

        async def run(chosen: str | None) -> None:
            if chosen in available:
                self.call_later(self.run_action, chosen, available[chosen].node)
            elif chosen:
                self.open_job(chosen)

        self.push_screen(Palette(available), run)

    def action_pause(self) -> None:
        self.link.toggle_pause()
        self.link_changed.publish(None)

    def action_theme(self) -> None:
        names = list(PALETTES)
        self.theme = names[(names.index(self.theme) + 1) % len(names)]


def run_console(home: str, tips: Sequence[str] = ()) -> None:
    """Raises `Refusal`, before the screen is taken, for a bad key file or theme."""
    console = Console(home, tips, Terminal.of(os.environ), read_keymap(key_file()))
    gc.freeze()  # A full collection of all that was imported would hold up a key.
    console.run()
