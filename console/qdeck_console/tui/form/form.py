"""The form. It is dismissed with the id of the job that it made, if it made one."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.containers import Grid, Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import Checkbox, Input, Label
from textual.worker import Worker

from qdeck_console.steady import new_token
from qdeck_console.threads import off_thread
from qdeck_console.tui.actions import bindings
from qdeck_console.tui.bars import KeyBar, TopBar
from qdeck_console.tui.dialogs import Field, plain
from qdeck_console.tui.feed import Feed
from qdeck_console.tui.form.completion import Completion, complete
from qdeck_console.tui.form.errands import Alteration, Errand, NewJob, Plan, Repetition
from qdeck_console.tui.form.fields import FIELDS, changes, filled_from
from qdeck_console.tui.form.preview import Hint, PreviewPanel, ScriptPanel
from qdeck_console.tui.host import ShowJobs, host
from qdeck_protocol.calls import Alter, Outcome, Preview
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import printable

TYPING_PAUSE_SECONDS = 0.15
COMPLETION_SECONDS = 1.0
_MOST_NAMES = 40
_SCRIPT_ENDINGS = (".pbs", ".sh", ".qsub", ".job")
_OPTIONS = ("failed", "newer")
_WELCOME = """Type the path of a script, or a command, and press Enter to submit it.

job.pbs               its #PBS lines fill the fields
python train.py       runs in this folder and environment
qsub -j oe job.pbs    with any of qsub's options

As you type, this shows how the job is read and when it would start."""


class SubmitForm(Screen[str | None]):
    # Priority keeps keys in order when they come in a burst; a field still gets every letter.
    BINDINGS = [
        *bindings("edit", "back", "up", "down", "page_up", "page_down", priority=True),
        *bindings("previous_view", send="", open="submit", next_view="next", priority=True),
        *bindings(help="", palette=""),  # To leave room in the footer.
    ]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]
    AUTO_FOCUS = "Field"

    def __init__(self, *, alter: str | None = None, retry: str | None = None) -> None:
        super().__init__()
        app = host(self)
        self._errand: Errand = (
            Alteration(app, alter) if alter else Repetition(app, retry) if retry else NewJob(app)
        )
        self._line = Field(placeholder="(a script's path, or a command)", id="line")
        self._fields = {name: Field("", FIELDS[name].example, name) for name in self._errand.fields}
        self._boxes = {name: Checkbox("", True, id=name, compact=True) for name in _OPTIONS}
        self._filled: dict[str, str] = {}
        self._names, self._twin = Hint(id="names"), Hint(id="twin")
        self._preview = PreviewPanel(classes="panel")
        self._script = ScriptPanel(classes="panel")
        self._round: list[str] = []  # The lines that Tab is going round.
        self._sending = False
        self._tokens: dict[str, str] = {}  # A repeat after a lost answer must not make a twin job.

    def compose(self) -> ComposeResult:
        yield TopBar(self._errand.title)
        with Vertical(id="body"):
            with Vertical(id="left"):
                with Vertical(id="request", classes="panel") as request:
                    request.border_title = "Request"
                    if key := host(self).keys.while_typing("help"):
                        request.border_subtitle = plain(f"{key} help")
                    if isinstance(self._errand, NewJob):
                        yield Horizontal(Label("Run"), self._line)
                        yield self._names
                    with Grid():
                        for name, field in self._fields.items():
                            yield Horizontal(Label(FIELDS[name].label), field)
                    for box in self._boxes.values():
                        box.display = False
                        yield box
                yield self._script
            yield self._preview
        yield self._twin
        yield KeyBar()

    def on_mount(self) -> None:
        self._feed: Feed[Preview] = Feed(self, self._preview.show, self._preview.show)
        host(self).link_changed.subscribe(self, lambda _: self._update())
        self._update(0)

    def on_input_changed(self) -> None:
        if self._line.value not in self._round:
            self._round = []
        self._update()

    def on_checkbox_changed(self) -> None:
        self._update(0)

    def on_click(self, event: events.Click) -> None:
        if isinstance(event.widget, Label) and event.widget.parent:
            event.widget.parent.query_one(Input).focus()

    def _work(
        self, task: Callable[[], Coroutine[None, None, None]], group: str = ""
    ) -> Worker[None]:
        """In place of the group's earlier task."""
        return self.run_worker(task, group=group or "reading", exclusive=True)

    def _update(self, pause: float = TYPING_PAUSE_SECONDS) -> None:
        if not self._sending:
            self._work(partial(self._show_preview, pause))

    async def _show_preview(self, pause: float) -> None:
        await asyncio.sleep(pause)
        errand, line = self._errand, self._line.value
        names = (await self._completion()).names if isinstance(errand, NewJob) else []
        written = isinstance(errand, NewJob) and errand.written and not line
        unfinished = line and names and not any(line.endswith(name) for name in names)
        if written:
            self._names.show("The script that you wrote in the editor.")
        elif line in self._round:
            self._names.show("Tab gives the next name; Down goes to the next field.")
        elif unfinished:
            self._names.show("Tab: " + "  ".join(names[:_MOST_NAMES]))
        else:
            scripts = [name for name in names if name.endswith(_SCRIPT_ENDINGS) and not line]
            self._names.show("Here: " * bool(scripts) + "  ".join(scripts[:_MOST_NAMES]))
        try:
            plan = await self._plan()
        except Refusal as refusal:
            self._feed.watch(None)
            self._twin.show("")
            typing = refusal.fault is Fault.BAD_PATH and (unfinished or line.endswith("/"))
            blank = isinstance(errand, NewJob) and not (line.strip() or written)
            self._preview.show(_WELCOME if typing or blank else refusal)
        else:
            self._twin.show(f" $ {plan.twin}")
            self._feed.watch(plan.check)

    async def _completion(self) -> Completion:
        with suppress(TimeoutError):
            completing = off_thread(partial(complete, self._line.value))
            return await asyncio.wait_for(completing, COMPLETION_SECONDS)
        return Completion(self._line.value, [], [])

    async def _plan(self) -> Plan:
        """Read afresh, so that what is sent is never an earlier state of the form or the file."""
        errand = self._errand
        ticked = {name for name, box in self._boxes.items() if box.value}
        try:
            settings = await errand.read(self._line.value.strip(), ticked)
        finally:
            self._script.show(errand.script)
            for name, box in self._boxes.items():
                box.display, box.label = name in errand.options, plain(errand.options.get(name, ""))
        self._fill({name: printable(value) for name, value in filled_from(settings).items()})
        typed = {name: field.value.strip() for name, field in self._fields.items()}
        changed = changes(self._filled, typed)
        for name, field in self._fields.items():
            field.set_class(typed[name] != self._filled.get(name, ""), "-changed")
        return errand.plan(changed, ticked)

    def _fill(self, values: dict[str, str]) -> None:
        """A field that the user has changed keeps the change."""
        for name, field in self._fields.items():
            old, new = self._filled.get(name, ""), values.get(name, "")
            if field.value == old != new:
                with field.prevent(Input.Changed):
                    field.value = new
                    if field.has_focus:
                        field.select_all()
        self._filled = values

    async def _send(self) -> None:
        app = host(self)
        try:
            plan = await self._plan()
            call = plan.call(self._tokens.setdefault(repr(plan.call("")), new_token()))
            if isinstance(call, Alter) and not call.settings:
                app.tell("Nothing was changed.")
                self.dismiss(None)
                return
            answer = await app.link.call(call)
            if isinstance(answer, Outcome) and answer.fault:
                raise Refusal(answer.fault, answer.text)
        except Refusal as refusal:
            self._feed.watch(None)
            self._preview.show(refusal)
            self._sending = False
            app.bell()
            return
        app.report(answer, plan.twin)
        self.dismiss(None if isinstance(answer, Outcome) else answer.job)
        if isinstance(self._errand, NewJob) and not isinstance(answer, Outcome):
            app.post_message(ShowJobs(job=answer.job))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "edit" or not isinstance(self._errand, Alteration)

    async def _catch_up(self) -> None:
        """A priority key overtakes the letters typed just before it, which queue at their field."""
        reached = asyncio.Event()
        if self.focused and self.focused.call_later(reached.set):
            await reached.wait()

    async def action_send(self) -> None:
        await self._catch_up()
        if not self._sending:
            self._sending = True
            self._work(self._send)

    action_open = action_send

    async def action_next_view(self) -> None:
        """In the first line, Tab completes a path, then goes round the names that could follow."""
        await self._catch_up()
        field = self._line
        line = field.value
        if field.has_focus and line and field.cursor_at_end:
            if line in self._round:
                line = self._round[(self._round.index(line) + 1) % len(self._round)]
            else:
                common, _, lines = await self._completion()
                self._round = lines if common == line and line not in lines and lines[1:] else []
                line = self._round[0] if self._round else common
        if line == field.value:
            self.focus_next()
        else:
            field.value, field.cursor_position = line, len(line)

    async def action_help(self) -> None:
        await self.app.run_action("help")

    async def action_palette(self) -> None:
        await self.app.run_action("palette")

    def action_down(self) -> None:
        self.focus_next()

    def action_up(self) -> None:
        self.focus_previous()

    action_previous_view = action_up

    def action_page_up(self) -> None:
        self._preview.action_page_up()

    def action_page_down(self) -> None:
        self._preview.action_page_down()

    def action_back(self) -> None:
        self.dismiss(None)

    async def action_edit(self) -> None:
        await self._catch_up()
        self._work(self._edit, "editing")

    async def _edit(self) -> None:
        try:
            self._line.value = await self._errand.edit(self._line.value.strip())
        except Refusal as refusal:
            host(self).tell(refusal.text, "error")
        self._update(0)
