"""Torque's commands by name."""

from collections.abc import Awaitable, Callable

from qdeck_daemon.dialects.pbs import control, listing, maui, submitting
from qdeck_daemon.dialects.pbs.errors import report
from qdeck_daemon.dialects.pbs.naming import TORQUE_VERSION
from qdeck_daemon.dialects.pbs.usage import USAGE
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import GetStatus
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.wire import Disconnected

COMMANDS: dict[str, Callable[[Session], Awaitable[int]]] = {
    "qsub": submitting.qsub,
    "qalter": submitting.qalter,
    "qdel": control.qdel,
    "qhold": control.qhold,
    "qrls": control.qrls,
    "qstat": listing.qstat,
    "checkjob": maui.checkjob,
    "showstart": maui.showstart,
}


async def run_command(session: Session) -> int:
    """Carry out the command, and return its exit code."""
    name, arguments = session.invocation.command, set(session.invocation.arguments)
    try:
        if name not in COMMANDS:
            raise Refusal(
                Fault.USAGE,
                "The running server does not have this command. If qdeck was upgraded, restart "
                "it: qdeck down, then qdeck up",
            )
        if arguments & {"--help", "-help"}:
            await session.print([USAGE[name]])
        elif "--version" in arguments:
            # Tools tell Torque from PBS Pro by the first line.
            ours = (await session.service.call(GetStatus())).version
            commit = f"qdeck {ours}, which answers as that version of Torque does"
            await session.print([f"Version: {TORQUE_VERSION}", f"Commit: {commit}"])
        else:
            return await COMMANDS[name](session)
    except Disconnected:
        raise
    except Refusal as refusal:
        return report(session, refusal.fault, refusal.text)
    return 0
