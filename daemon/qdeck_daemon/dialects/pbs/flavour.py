"""Torque's and Maui's commands by name."""

from collections.abc import Awaitable, Callable

from qdeck_daemon.dialects.options import split_command
from qdeck_daemon.dialects.pbs import (
    control,
    errors,
    listing,
    maui,
    nodes,
    queues,
    selecting,
    showing,
    submitting,
    tracing,
)
from qdeck_daemon.dialects.pbs.naming import TORQUE_VERSION
from qdeck_daemon.dialects.pbs.usage import USAGE
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import GetStatus
from qdeck_protocol.refusal import Refusal

COMMANDS: dict[str, Callable[[Session], Awaitable[int]]] = {
    "qsub": submitting.qsub,
    "qalter": submitting.qalter,
    "qdel": control.qdel,
    "qhold": control.qhold,
    "qrls": control.qrls,
    "qstat": listing.qstat,
    "qmove": submitting.qmove,
    "qsig": control.qsig,
    "qrerun": control.qrerun,
    "qrun": control.qrun,
    "qselect": selecting.qselect,
    "tracejob": tracing.tracejob,
    "qdeck-job-status": tracing.job_status,
    "pbsnodes": nodes.pbsnodes,
    "qnodes": nodes.pbsnodes,
    **dict.fromkeys(queues.VERBS, queues.switch_queues),
    "showq": showing.showq,
    "showbf": showing.showbf,
    "checknode": showing.checknode,
    "checkjob": maui.checkjob,
    "showstart": maui.showstart,
}


async def run_command(session: Session) -> int:
    """Carry out the command, and return its exit code."""
    name = session.invocation.command
    arguments = split_command(session.invocation.arguments)[0]
    if "--help" in arguments or "-help" in arguments:
        await session.print([USAGE[name]])
    elif "--version" in arguments:
        # Tools tell Torque from PBS Pro by the first line.
        ours = (await session.service.call(GetStatus())).version
        commit = f"qdeck {ours}, which answers as that version of Torque does"
        await session.print([f"Version: {TORQUE_VERSION}", f"Commit: {commit}"])
    else:
        return await COMMANDS[name](session)
    return 0


def report(session: Session, refusal: Refusal) -> int:
    return errors.report(session, refusal.fault, refusal.text)
