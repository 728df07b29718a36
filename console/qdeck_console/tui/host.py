"""What every view can count on from the app: `host(widget).link`, `.looks`, `.perform` and so on.

To go elsewhere, post one of the messages here. A key's action calls `open_job` or `open_form`
instead, so that the keys behind it reach the new screen.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from textual.app import App
from textual.dom import DOMNode
from textual.message import Message
from textual.notifications import SeverityLevel
from textual.signal import Signal

from qdeck_console.tui.actions import ACTIONS
from qdeck_console.tui.keymap import Keymap
from qdeck_console.tui.link import Link
from qdeck_console.tui.looks import Looks
from qdeck_console.tui.themes import PALETTES
from qdeck_protocol.calls import Call, Outcome, Submitted
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.text import printable

_MOST_OUTCOMES = 3
_LONGEST_TWIN = 200


@dataclass
class ShowJobs(Message):
    """Go to the job list with this filter, and with the cursor on `job` if one is named."""

    search: str = ""
    job: str = ""


@dataclass
class OpenJob(Message):
    job: str
    tab: str = "why"


@dataclass
class ShowNodes(Message):
    node: str = ""


class Host(App[None]):
    def __init__(self, home: str, looks: Looks, keymap: Keymap) -> None:
        super().__init__()
        self.link = Link(home)
        self.looks = looks
        self.keys = keymap
        self.twins: list[str] = []
        self.cancelled_here: set[str] = set()  # Their ending is no news.
        self.link_changed: Signal[None] = Signal(self, "link-changed")

    def watch_theme(self, theme: str) -> None:
        self.looks = Looks(PALETTES[theme], self.looks.ascii_only)

    def allows(self, action: str) -> bool:
        """Whether this user may ever take the action on this cluster."""
        return ACTIONS[action].allowed(self.link.status)

    def open_job(self, job: str, tab: str = "why") -> None:
        raise NotImplementedError

    def open_form(self, alter: str | None = None, retry: str | None = None) -> None:
        """The form for a new job, or for altering or retrying the job named."""
        raise NotImplementedError

    @contextmanager
    def terminal_lent(self) -> Iterator[None]:
        """While another program, such as an editor, has the screen and the keys."""
        # Ctrl-C is for that program. Unlike SIG_IGN, a handler is not inherited.
        before = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            with nullcontext() if self.is_headless else self.suspend():
                yield
        finally:
            signal.signal(signal.SIGINT, before)

    def tell(self, text: str, severity: SeverityLevel = "information") -> None:
        """Show a notice. Use this and never `notify`, which would read the text as markup."""
        safe = "\n".join(map(printable, text.splitlines()))
        seconds = min(12, 4 + len(safe) / 40)
        self.notify(safe, severity=severity, timeout=seconds, markup=False)

    async def perform[Answer](self, call: Call[Answer], twin: str) -> Answer | None:
        """Make a change, and show what came of it with `twin`, the command that does the same.

        A refusal is shown too, and gives None.
        """
        try:
            answer = await self.link.call(call)
        except Refusal as refusal:
            self.tell(refusal.text, "error")
            return None
        self.report(answer, twin)
        return answer

    def report(self, answer: object, twin: str) -> None:
        """The second half of `perform`, for a caller that shows refusals in its own way."""
        if isinstance(answer, Submitted):
            answer = Outcome(answer.job, "\n".join([f"Job {answer.job} is queued.", *answer.notes]))
        items = answer if isinstance(answer, list) else [answer]
        outcomes = [item for item in items if isinstance(item, Outcome)]
        outcomes.sort(key=lambda outcome: (outcome.fault is None, not outcome.notable))
        lines = [outcome.text for outcome in outcomes[:_MOST_OUTCOMES]]
        if more := len(outcomes[_MOST_OUTCOMES:]):
            lines.append(f"And {more:,} more.")
        faults = sum(outcome.fault is not None for outcome in outcomes)
        if not faults or faults < len(outcomes):
            self.twins.append(twin)
            lines.append(f"$ {twin[:_LONGEST_TWIN]}{'…' * (len(twin) > _LONGEST_TWIN)}")
        self.tell("\n".join(lines), "warning" if faults else "information")


def host(node: DOMNode) -> Host:
    app = node.app
    assert isinstance(app, Host)
    return app
