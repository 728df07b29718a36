"""Torque's commands by name."""

from collections.abc import Awaitable, Callable

from qdeck_daemon.dialects.pbs import control, submitting
from qdeck_daemon.dialects.pbs.errors import report
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.wire import Disconnected

COMMANDS: dict[str, Callable[[Session], Awaitable[int]]] = {
    "qsub": submitting.qsub,
    "qalter": submitting.qalter,
    "qdel": control.qdel,
    "qhold": control.qhold,
    "qrls": control.qrls,
}


async def run_command(session: Session) -> int:
    """Carry out the command, and return its exit code."""
    name = session.invocation.command
    try:
        if name not in COMMANDS:
            raise Refusal(
                Fault.USAGE,
                "The running server does not have this command. If qdeck was upgraded, restart "
                "it: qdeck down, then qdeck up",
            )
        return await COMMANDS[name](session)
    except Disconnected:
        raise
    except Refusal as refusal:
        return report(session, refusal.fault, refusal.text)
