"""Applying an explanation's remedy."""

from collections.abc import Callable

from qdeck_console.steady import new_token
from qdeck_console.tui.dialogs import Choose
from qdeck_console.tui.host import Host
from qdeck_protocol.calls import Act, Alter, Retry, Verb
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobRow
from qdeck_protocol.reasons import Explanation, Remedy


def applicable(explanation: Explanation | str) -> list[Remedy]:
    """The remedies that need no person."""
    remedies = [] if isinstance(explanation, str) else explanation.remedies
    return [remedy for remedy in remedies if remedy.settings or remedy.release]


def offer(app: Host, row: JobRow, remedies: list[Remedy], retried: Callable[[str], object]) -> None:
    """Apply the only remedy, or ask which. For an ended job, `retried` gets the new job's id."""

    async def apply(remedy: Remedy) -> None:
        twin = remedy.command or ""
        if remedy.release:
            await app.perform(Act(Verb.RELEASE, [remedy.release]), twin)
        elif not row.state.ended:  # A task has no request of its own.
            await app.perform(Alter(str(JobId.parse(row.id).number), remedy.settings), twin)
        else:
            failed_only = bool(row.tasks and row.tasks.failed)
            call = Retry(row.id, new_token(), remedy.settings, failed_only)
            if submitted := await app.perform(call, twin):
                retried(submitted.job)

    def chosen(place: int | None) -> None:
        if place is not None:
            app.run_worker(apply(remedies[place]))

    if len(remedies) == 1:
        chosen(0)
    else:
        app.push_screen(Choose("Apply which remedy?", [each.text for each in remedies]), chosen)
