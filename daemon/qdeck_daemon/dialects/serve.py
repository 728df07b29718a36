"""Carry out a q-command for the relay, or read qsub's arguments for the console."""

from contextlib import suppress

from qdeck_daemon.dialects.asking import Lacking
from qdeck_daemon.dialects.pbs.flavour import run_command
from qdeck_daemon.dialects.pbs.submission import read_submission
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.commands import Invocation, QsubReading, ReadQsub
from qdeck_protocol.service import Service
from qdeck_protocol.wire import Channel, Disconnected


async def serve_command(channel: Channel, service: Service) -> None:
    with suppress(Disconnected):
        session = Session(channel, service, await channel.receive(Invocation))
        await session.finish(await run_command(session))


def read_qsub(call: ReadQsub) -> QsubReading:
    try:
        return QsubReading(read_submission(call.arguments, call.submitter, call.handed).submission)
    except Lacking as lacking:
        return QsubReading(wanted=lacking.wanted)
