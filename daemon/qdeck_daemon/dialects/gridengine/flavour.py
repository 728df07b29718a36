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
from qdeck_protocol.refusal import Refusal

COMMANDS: dict[str, Callable[[Session], Awaitable[int]]] = {
    "qsub": submitting.qsub,
    "qrsh": submitting.qrsh,
    "qlogin": submitting.qrsh,
    "qresub": submitting.qresub,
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
    # Only in first place: further on it may be meant for the job's script.
    if session.invocation.arguments[:1] not in (["-help"], ["--help"], ["--version"]):
        return await COMMANDS[name](session)
    ours = (await session.service.call(GetStatus())).version
    await session.print([f"SGE {VERSION} (qdeck {ours})", f"usage: {name} {USAGE[name]}"])
    return 0


def report(session: Session, refusal: Refusal) -> int:
    """Write the refusal to stderr, and return the exit code."""
    name, text = session.invocation.command, refusal.text
    session.complain(
        f"Unable to run job: {text}\nExiting." if name == "qsub" else f"{name}: {text}"
    )
    return 1
