"""What can be done to jobs, the same from the list and from a job's page.

A screen binds "hold", "release" and so on, asks `applies` in `check_action`, and calls these.
"""

import shlex
from collections.abc import Sequence

from qdeck_console.tui.dialogs import Confirm, Prompt
from qdeck_console.tui.host import Host
from qdeck_protocol.calls import Act, Alter, Verb
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobRow
from qdeck_protocol.request import Key, Setting
from qdeck_protocol.text import count, printable

_COMMANDS = {Verb.HOLD: "qhold", Verb.RELEASE: "qrls", Verb.CANCEL: "qdel"}
_MOST_NAMED = 8


def shell_id(job: str) -> str:
    return JobId.parse(job).shell_word


def applies(action: str, row: JobRow) -> bool:
    """Whether the action makes sense for this job."""
    match action:
        case "hold" | "release" | "cancel" | "alter":
            return not row.state.ended
        case "throttle":
            return row.tasks is not None and not row.state.ended
        case "retry":
            return row.state.ended or bool(row.tasks and row.tasks.failed)
    return True


def act(app: Host, verb: Verb, rows: Sequence[JobRow]) -> None:
    """Hold, release or cancel. Cancelling asks first, naming the jobs."""
    twin = " ".join([_COMMANDS[verb], *(shell_id(row.id) for row in rows)])
    call = Act(verb, [row.id for row in rows])

    def go(agreed: bool | None) -> None:
        if agreed:
            if verb is Verb.CANCEL:
                app.cancelled_here.update(row.id for row in rows)
            app.run_worker(app.perform(call, twin))

    if verb is not Verb.CANCEL:
        go(True)
        return
    what = f"job {rows[0].id}" if len(rows) == 1 else count(len(rows), "job")
    app.push_screen(Confirm(f"Cancel {what}?", _named(rows), f"Cancel {what}", twin), go)


def _named(rows: Sequence[JobRow]) -> list[str]:
    shown = rows[:_MOST_NAMED]
    id_width = max(len(row.id) for row in shown)
    lines = [
        f"{row.id:<{id_width}}  {printable(row.name)[:40]} ({row.owner}, {_doing(row)})"
        for row in shown
    ]
    if more := len(rows) - len(shown):
        lines.append(f"and {more:,} more")
    return lines


def _doing(row: JobRow) -> str:
    if row.tasks:
        return f"{count(row.tasks.running, 'task')} running, {row.tasks.waiting:,} waiting"
    return row.state


def change_throttle(app: Host, row: JobRow) -> None:
    def go(typed: str | None) -> None:
        if typed:
            call = Alter(row.id, [Setting(Key.THROTTLE, typed, "console")])
            app.run_worker(
                app.perform(
                    call, shlex.join(["qdeck", "alter", shell_id(row.id), "--throttle", typed])
                )
            )

    hint = f"Now {_doing(row)}. 0 means no limit."
    app.push_screen(Prompt(f"How many tasks of {row.id} may run at once?", hint), go)


def copy(app: Host, rows: Sequence[JobRow]) -> None:
    ids = " ".join(shell_id(row.id) for row in rows)
    app.copy_to_clipboard(ids)
    app.tell(f"Sent to the terminal's clipboard: {ids[:200]}")
