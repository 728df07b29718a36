"""Grid Engine's commands by name."""

from collections.abc import Awaitable, Callable

from qdeck_daemon.dialects.gridengine import (
    accounting,
    configuration,
    control,
    hosts,
    listing,
    submitting,
)
from qdeck_daemon.dialects.gridengine.usage import USAGE, VERSION
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import GetStatus
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.wire import Disconnected

COMMANDS: dict[str, Callable[[Session], Awaitable[int]]] = {
    "qsub": submitting.qsub,
    "qrsh": submitting.qrsh,
    "qlogin": submitting.qrsh,
    "qalter": submitting.qalter,
    "qstat": listing.qstat,
    "qacct": accounting.qacct,
    "qdel": control.qdel,
    "qhold": control.qhold,
    "qrls": control.qrls,
    "qmod": control.qmod,
    "qhost": hosts.qhost,
    "qconf": configuration.qconf,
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
        # Only in first place: further on it may be meant for the job's script.
        if session.invocation.arguments[:1] not in (["-help"], ["--help"], ["--version"]):
            return await COMMANDS[name](session)
        ours = (await session.service.call(GetStatus())).version
        await session.print([f"SGE {VERSION} (qdeck {ours})", f"usage: {name} {USAGE[name]}"])
    except Disconnected:
        raise
    except Refusal as refusal:
        if name == "qsub":
            session.complain(f"Unable to run job: {refusal.text}\nExiting.")
        else:
            session.complain(f"{name}: {refusal.text}")
        return 1
    return 0
