"""One connection's calls: administration is done here, and the rest passed on to the desk."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from qdeck_daemon.core.control import Actor
from qdeck_daemon.server.audit import Audit, action_words, outcome_words
from qdeck_daemon.server.backend import Caller
from qdeck_daemon.server.backup import Snapshot
from qdeck_daemon.server.callbacks import Callbacks
from qdeck_daemon.server.desk import Desk
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.examining import examine_nodes, examine_server
from qdeck_daemon.server.gate import Gate
from qdeck_daemon.server.people import People
from qdeck_protocol import administration as admin
from qdeck_protocol import calls
from qdeck_protocol.calls import Call, Outcome, Query
from qdeck_protocol.cluster import Totals
from qdeck_protocol.joining import Token
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import quoted

_RESERVED: dict[type, str] = {
    admin.Invite: "add machines",
    admin.Withdraw: "withdraw invitations",
    admin.ListMembers: "list the cluster's machines",
    admin.Reload: "reload the settings",
    admin.ReadAudit: "read the audit log",
    admin.StartBackup: "make a backup",
    admin.ReadBackup: "make a backup",
}
_UNRECORDED = (calls.Submit, calls.Retry, admin.ListMembers, admin.ReadAudit, admin.ReadBackup)
_ON_JOBS = (calls.Act, calls.Alter)  # Recorded only where the job may be somebody else's.


@dataclass
class Services:
    engine: Engine
    history: deque[Totals]
    gate: Gate
    callbacks: Callbacks
    audit: Audit
    people: People
    reload: Callable[[], list[str]]
    copying: asyncio.Lock = field(default_factory=asyncio.Lock)
    examiners: set[str] = field(default_factory=set)


class FrontDesk:
    def __init__(self, services: Services, caller: Caller) -> None:
        self._services, self._caller = services, caller
        actor = Actor(caller.user, caller.administrator, caller.groups)
        self._desk = Desk(services.engine, services.history, actor)
        self._snapshot = Snapshot()

    @property
    def news(self) -> asyncio.Event:
        return self._services.engine.news

    async def call[Answer](self, call: Call[Answer]) -> Answer:
        self._check_vouching()
        answer: Answer
        if isinstance(call, Query):
            answer = await self._desk.call(call)
            return answer
        if isinstance(call, admin.Examine):
            answer = await self._examine(call)
            return answer
        self._check_rights(call)
        try:
            answer = await self._change(call)
        except Refusal as refusal:
            self._record(call, f"Refused: {refusal}")
            raise
        self._record(call, answer)
        return answer

    def _check_vouching(self) -> None:
        if node := self._caller.node:
            self._services.gate.check_vouching(node, self._caller.user)

    def _check_rights(self, call: Call[Any]) -> None:
        caller = self._caller
        if not caller.may_change:
            raise Refusal(
                Fault.NOT_ALLOWED,
                f"{caller.user} is an administrator, and {caller.node} is not trusted to speak "
                "for one, so from there they can only look. Do this on the head node.",
            )
        if (deed := _RESERVED.get(type(call))) and not caller.administrator:
            where = ", and only on the head node" * bool(caller.node)
            raise Refusal(Fault.NOT_ALLOWED, f"Only an administrator can {deed}{where}.")

    def _record(self, call: Call[Any], answer: object) -> None:
        unrecorded = _UNRECORDED if self._services.engine.site.shared else _UNRECORDED + _ON_JOBS
        if self._caller.administrator and not isinstance(call, unrecorded):
            self._services.audit.record(
                self._caller.user, action_words(call), outcome_words(answer)
            )

    async def _change(self, call: Call[Any]) -> Any:
        services, gate = self._services, self._services.gate
        match call:
            case admin.Invite():
                return await gate.invite(call, self._caller.user)
            case admin.Withdraw():
                gone = gate.members.withdraw(Token.parse(call.token).secret if call.token else None)
                await gate.adjust()
                return gone
            case admin.ListMembers():
                return gate.members.rows()
            case admin.Reload():
                return services.reload()
            case admin.ReadAudit():
                return services.audit.latest(call.limit)
            case admin.StartBackup():
                self._snapshot = Snapshot()
                async with services.copying:
                    await self._snapshot.take(services.engine)
                return self._snapshot.sizes()
            case admin.ReadBackup():
                return self._snapshot.read(call.name, call.offset)
            case calls.ActOnNodes(verb=calls.NodeVerb.REMOVE):
                return await self._remove(call)
        return await self._desk.call(call)

    async def _remove(self, call: calls.ActOnNodes) -> list[Outcome]:
        """A login host, or a machine whose agent never came, is a member but no node."""
        gate, engine = self._services.gate, self._services.engine
        names, nodes = list(dict.fromkeys(call.nodes)), engine.core.pool.nodes
        unknown = {name for name in names if name in gate.members and name not in nodes}
        engine.being_removed += Counter(names)  # Their credentials hold until after the commit.
        try:
            outcomes = await self._desk.call(
                replace(call, nodes=[n for n in names if n not in unknown])
            )
        finally:
            engine.being_removed -= Counter(names)
        outcomes += [Outcome(name, f"{name} is removed.") for name in names if name in unknown]
        for outcome in outcomes:
            if not outcome.fault and outcome.subject in gate.members:
                gate.revoke(outcome.subject)
                outcome.text += " Its credential is revoked."
        if not gate.members.expects_callers:
            gate.close()
        return outcomes

    async def _examine(self, call: admin.Examine) -> Any:
        services, caller = self._services, self._caller
        user = call.user or caller.user
        if user != caller.user and not caller.administrator:
            raise Refusal(Fault.NOT_ALLOWED, "Only an administrator can check for another user.")
        if not all(path.startswith("/") and len(path) < 4096 for path in call.paths):
            raise Refusal(
                Fault.BAD_PATH, "Give each folder by its full path, from the first slash."
            )
        people = services.people
        person = await (
            people.by_number(int(user)) if not call.user and user.isdecimal() else people.find(user)
        )
        if not person:
            raise Refusal(Fault.BAD_VALUE, f"The head node has no user {quoted(user)}.")
        if caller.user in services.examiners:
            raise Refusal(Fault.WRONG_STATE, "Your last check is still going on. Wait for it.")
        services.examiners.add(caller.user)
        try:
            nodes = await examine_nodes(services.engine, services.callbacks, person, call.paths)
        finally:
            services.examiners.discard(caller.user)
        return [*examine_server(services.engine, services.gate), *nodes]
