"""Having an agent open a second connection, and the tunnels that are made of that."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from qdeck_daemon.server import lookup
from qdeck_daemon.server.backend import Caller
from qdeck_daemon.server.engine import Engine
from qdeck_protocol.ids import JobId
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.runs import Run, RunKey
from qdeck_protocol.spelling import quoted
from qdeck_protocol.text import listed
from qdeck_protocol.tunnel import CallBack, Tunnel, splice
from qdeck_protocol.units import KIB
from qdeck_protocol.wire import Channel, Reply

_PATIENCE_SECONDS = 30


class _Awaited(NamedTuple):
    node: str
    channel: asyncio.Future[Channel]
    used: asyncio.Event


class Callbacks:
    def __init__(self, engine: Engine, is_member: Callable[[str], bool]) -> None:
        self._engine, self._is_member = engine, is_member
        self._awaited: dict[str, _Awaited] = {}

    @asynccontextmanager
    async def line_to(self, node: str, key: RunKey | None) -> AsyncIterator[Channel]:
        if not (agent := self._engine.agents.get(node)):
            raise Refusal(Fault.UNREACHABLE, f"{node} is out of contact. See: qdeck nodes")
        ticket, future = secrets.token_hex(16), asyncio.get_running_loop().create_future()
        awaited = self._awaited[ticket] = _Awaited(node, future, asyncio.Event())
        agent.send(CallBack(ticket, key))
        try:
            if not (await asyncio.wait([future], timeout=_PATIENCE_SECONDS))[0]:
                raise Refusal(
                    Fault.UNREACHABLE,
                    f"The agent of {node} has not answered in {_PATIENCE_SECONDS} seconds.",
                )
            yield future.result()
        finally:
            self._awaited.pop(ticket, None)
            awaited.used.set()

    async def serve_errand(self, channel: Channel, node: str | None) -> None:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            ticket: str = await channel.receive(str, KIB)
        if (awaited := self._awaited.get(ticket)) and node in (None, awaited.node):
            del self._awaited[ticket]
            awaited.channel.set_result(channel)
            await awaited.used.wait()

    async def serve_tunnel(self, channel: Channel, caller: Caller) -> None:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            wish: Tunnel = await channel.receive(Tunnel, 4 * KIB)
        run = self._run_for(caller, JobId.parse(wish.job))
        nodes = [share.node for share in run.shares]
        if not caller.may_change and caller.node not in nodes:
            raise Refusal(
                Fault.NOT_ALLOWED,
                f"From {caller.node}, {caller.user} can enter only jobs that run there.",
            )
        if wish.node and wish.node not in nodes:
            raise Refusal(
                Fault.UNKNOWN_NODE,
                f"Job {run.key.job} does not run on {quoted(wish.node)}, but on {listed(nodes)}.",
            )
        target = wish.node or nodes[0]
        if not caller.may_change and not self._is_member(target):
            raise Refusal(
                Fault.NOT_ALLOWED,
                f"{caller.user} is an administrator, and {caller.node} is not trusted to start "
                f"their commands on the head node, where {target} is. Run the job without it.",
            )
        async with self.line_to(target, run.key) as agent:
            channel.send(Reply(0))
            await splice(channel, agent)

    def _run_for(self, caller: Caller, job_id: JobId) -> Run:
        self._engine.catch_up()  # Its launch must reach the agent first.
        subject = lookup.find(self._engine, job_id)
        job = subject.job
        if job.owner != caller.user:
            raise Refusal(
                Fault.NOT_ALLOWED, f"Job {job.label} is {job.owner}'s; only they can enter it."
            )
        if subject.is_whole_array:
            raise Refusal(
                Fault.BAD_ARRAY,
                f"Job {job.label} is an array. Name one of its tasks, as {job.number}-INDEX.",
            )
        if not (run := self._engine.core.run_of(job_id)):
            raise Refusal(
                Fault.WRONG_STATE,
                f"Job {job_id} is not running. See: qdeck why {job_id.shell_word}",
            )
        return run
