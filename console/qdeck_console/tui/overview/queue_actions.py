"""An administrator's switches: stopping or closing a queue, and pausing the cluster."""

import shlex

from qdeck_console.tui.dialogs import Prompt
from qdeck_console.tui.host import Host
from qdeck_protocol.calls import ActOnQueues, QueueVerb

_CONSEQUENCES = {
    QueueVerb.STOP: "Running jobs go on, but no more are started.",
    QueueVerb.CLOSE: "New jobs are refused; those already queued still run.",
}


def switch(app: Host, verb: QueueVerb, queue: str | None) -> None:
    """With no queue, the whole cluster. Stopping and closing ask first, for a note."""

    def go(note: str | None) -> None:
        if note is not None:
            whole = ["pause" if verb is QueueVerb.STOP else "resume"]
            words = ["qdeck", *(["queue", verb, queue] if queue else whole)]
            call = ActOnQueues(verb, [queue] if queue else None, note)
            app.run_worker(app.perform(call, shlex.join(words + ["--note", note] * bool(note))))

    if verb in _CONSEQUENCES:
        question = f"{verb.title()} the queue {queue}?" if queue else "Pause the cluster?"
        app.push_screen(Prompt(question, f"{_CONSEQUENCES[verb]} Say why, for whoever asks:"), go)
    else:
        go("")
