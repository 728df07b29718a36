"""Carry out a q-command for the relay, or read qsub's arguments for the console."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from qdeck_daemon.dialects.asking import Lacking
from qdeck_daemon.dialects.following import give_up
from qdeck_daemon.dialects.foreign import flavour_of
from qdeck_daemon.dialects.gridengine import flavour as gridengine_flavour
from qdeck_daemon.dialects.gridengine import submission as gridengine_submission
from qdeck_daemon.dialects.pbs import flavour as pbs_flavour
from qdeck_daemon.dialects.pbs import submission as pbs_submission
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.commands import Flavour, Invocation, QsubReading, ReadQsub
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.service import Service
from qdeck_protocol.text import printable
from qdeck_protocol.wire import Channel, Disconnected

log = logging.getLogger(__name__)


class _Commands(Protocol):
    """A flavour's module."""

    COMMANDS: dict[str, Callable[[Session], Awaitable[int]]]

    async def run_command(self, session: Session) -> int: ...
    def report(self, session: Session, refusal: Refusal) -> int: ...


_FLAVOURS: dict[Flavour, _Commands] = {"pbs": pbs_flavour, "gridengine": gridengine_flavour}


async def serve_command(channel: Channel, service: Service) -> None:
    with suppress(Disconnected):
        session = Session(channel, service, await channel.receive(Invocation))
        try:
            code = await _run(session)
        except Disconnected:
            raise
        except Exception:  # Were the connection just dropped, qsub would try the same again.
            log.exception("%s failed", printable(session.invocation.command))
            session.complain(
                f"{session.invocation.command}: The server ran into a fault of its own, which is "
                "described in its log. See what was done with: qstat"
            )
            code = 1
        await session.finish(code)


async def _run(session: Session) -> int:
    if session.invocation.interrupted:
        return await give_up(session)
    commands = _FLAVOURS[session.invocation.flavour]
    try:
        if session.invocation.command not in commands.COMMANDS:
            raise Refusal(
                Fault.USAGE,
                "The running server does not have this command. If qdeck was upgraded, restart "
                "it: qdeck down, then qdeck up",
            )
        return await commands.run_command(session)
    except Disconnected:
        raise
    except Refusal as refusal:
        return commands.report(session, refusal)


def read_qsub(call: ReadQsub, *, sbatch: bool = False) -> QsubReading:
    flavour = call.flavour or flavour_of(call.handed.script or b"")
    try:
        return _read(call, flavour or "pbs", sbatch)
    except Refusal:
        # Grid Engine's options get as far as the script, whose directives then decide.
        if flavour is None and call.handed.script is None:
            with suppress(Refusal):
                return _read(call, "gridengine", sbatch)
        raise


def _read(call: ReadQsub, flavour: Flavour, sbatch: bool) -> QsubReading:
    given = call.arguments, call.submitter, call.handed
    try:
        if flavour == "gridengine":
            return QsubReading(gridengine_submission.read_submission(*given).submission)
        return QsubReading(pbs_submission.read_submission(*given, sbatch=sbatch).submission)
    except Lacking as lacking:
        return QsubReading(wanted=lacking.wanted)
