"""What can be done to jobs, the same from the list and from a job's page.

A screen binds "hold", "release" and so on, asks `applies` in `check_action`, and calls these.
"""

import shlex
from collections.abc import Sequence

from qdeck_console.presenting import shell_id
from qdeck_console.tui.dialogs import Confirm, Prompt
from qdeck_console.tui.host import Host
from qdeck_console.tui.shell import open_shell
from qdeck_protocol.calls import Act, Alter, Verb
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.policy import StartNow
from qdeck_protocol.reasons import Progress
from qdeck_protocol.request import Key, Setting
from qdeck_protocol.text import count, printable

# The actions that take several jobs at once: their verbs and their commands.
ON_JOBS = {
    "hold": (Verb.HOLD, "qhold"),
    "release": (Verb.RELEASE, "qrls"),
    "cancel": (Verb.CANCEL, "qdel"),
    "suspend": (Verb.SUSPEND, "qdeck suspend"),
    "unsuspend": (Verb.RESUME, "qdeck resume"),
    "requeue": (Verb.REQUEUE, "qdeck requeue"),
    "start_now": (None, "qdeck start"),
}
_QUESTIONS = {
    "cancel": ("Cancel {}", ""),
    "requeue": ("Requeue {}", "A requeued job is stopped, and runs again from its start."),
    "start_now": ("Start {} now", "This passes over limits, and over jobs that are ahead."),
}
_MOST_NAMED = 8


def applies(action: str, row: JobRow) -> bool:
    """Whether the action makes sense for this job."""
    match action:
        case "hold" | "release" | "cancel" | "alter":
            return not row.state.ended
        case "suspend":
            return row.state is State.RUNNING and row.reason_code != Progress.SUSPENDED
        case "unsuspend":  # An array's row does not say whether some of its tasks are suspended.
            return row.reason_code == Progress.SUSPENDED or bool(row.tasks and row.tasks.running)
        case "requeue":
            return row.state is State.RUNNING
        case "start_now":
            return row.state is State.WAITING
        case "shell":
            return row.tasks is None and row.started is not None
        case "throttle":
            return row.tasks is not None and not row.state.ended
        case "retry":
            return row.state.ended or bool(row.tasks and row.tasks.failed)
    return True


def act(app: Host, action: str, rows: Sequence[JobRow]) -> None:
    """One of `ON_JOBS`. What loses work or passes others over asks first, naming the jobs."""
    verb, command = ON_JOBS[action]
    twin = " ".join([command, *(shell_id(row.id) for row in rows)])
    ids = [row.id for row in rows]
    call = Act(verb, ids) if verb else StartNow(ids)

    def go(agreed: bool | None) -> None:
        if agreed:
            if verb is Verb.CANCEL:
                app.cancelled_here.update(ids)
            app.run_worker(app.perform(call, twin))

    if action not in _QUESTIONS:
        go(True)
        return
    question, warning = _QUESTIONS[action]
    deed = question.format(f"job {ids[0]}" if len(rows) == 1 else count(len(rows), "job"))
    app.push_screen(
        Confirm(f"{deed}?", _named(rows) + ["", warning] * bool(warning), deed, twin), go
    )


class JobKeys:
    """Mixed into a widget that binds `ON_JOBS`, and knows which jobs are meant."""

    def act(self, action: str) -> None:
        raise NotImplementedError

    def action_hold(self) -> None:
        self.act("hold")

    def action_release(self) -> None:
        self.act("release")

    def action_cancel(self) -> None:
        self.act("cancel")

    def action_suspend(self) -> None:
        self.act("suspend")

    def action_unsuspend(self) -> None:
        self.act("unsuspend")

    def action_requeue(self) -> None:
        self.act("requeue")

    def action_start_now(self) -> None:
        self.act("start_now")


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


def shell(app: Host, row: JobRow) -> None:
    """For an ended job this queues a new one, which is worth a question."""
    job = shell_id(row.id)
    if not row.state.ended:
        open_shell(app, job)
        return
    lines = [f"Job {row.id} has ended. The shell gets its request and its environment."]
    question = Confirm("Queue a shell?", lines, "Queue it", f"qdeck shell {job}")
    app.push_screen(question, lambda agreed: open_shell(app, job) if agreed else None)


def copy(app: Host, rows: Sequence[JobRow]) -> None:
    ids = " ".join(shell_id(row.id) for row in rows)
    app.copy_to_clipboard(ids)
    app.tell(f"Sent to the terminal's clipboard: {ids[:200]}")
