"""Carry out a q-command for the relay, or read qsub's arguments for the console."""

import logging
from contextlib import suppress

from qdeck_daemon.dialects.asking import Lacking
from qdeck_daemon.dialects.pbs.flavour import run_command
from qdeck_daemon.dialects.pbs.submission import read_submission
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.commands import Invocation, QsubReading, ReadQsub
from qdeck_protocol.service import Service
from qdeck_protocol.text import printable
from qdeck_protocol.wire import Channel, Disconnected

log = logging.getLogger(__name__)


async def serve_command(channel: Channel, service: Service) -> None:
    with suppress(Disconnected):
        session = Session(channel, service, await channel.receive(Invocation))
        try:
            code = await run_command(session)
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


def read_qsub(call: ReadQsub) -> QsubReading:
    try:
        return QsubReading(read_submission(call.arguments, call.submitter, call.handed).submission)
    except Lacking as lacking:
        return QsubReading(wanted=lacking.wanted)
