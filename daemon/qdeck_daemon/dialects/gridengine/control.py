"""qdel, qhold, qrls and qmod. As in Grid Engine, they report on stdout, denials too."""

from collections.abc import AsyncIterator
from typing import NamedTuple, Self

from qdeck_daemon.dialects.gridengine.entries import ERROR, entries_of
from qdeck_daemon.dialects.gridengine.placing import matches, queues_named
from qdeck_daemon.dialects.gridengine.references import id_of, numbered, range_text, rows_for
from qdeck_daemon.dialects.gridengine.syntax import (
    Syntax,
    items,
    last,
    read_arguments,
    split_list,
)
from qdeck_daemon.dialects.options import Option
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import (
    Act,
    ActOnNodes,
    ActOnQueues,
    GetRow,
    GetStatus,
    ListNodes,
    ListQueues,
    NodeVerb,
    QueueVerb,
    Verb,
)
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import parse_indexes, shortened
from qdeck_protocol.text import printable
from qdeck_protocol.wire import Disconnected

_CHOOSING = {"t": "1-5", "u": "ann"}
_QDEL = Syntax("qdel", _CHOOSING | {"f": ""})
_ON_JOBS = {
    "sj": (Verb.SUSPEND, "{user} - suspended {job}"),
    "usj": (Verb.RESUME, "{user} - unsuspended {job}"),
    "rj": (Verb.REQUEUE, "Pushed rescheduling of {job}"),
    "cj": (Verb.RELEASE, "{user} cleared error state of {job}"),
}
_QMOD = Syntax(
    "qmod",
    dict.fromkeys((*_ON_JOBS, "s", "us", "r", "c", "d", "e", "cq", "f"), ""),
    advice=dict.fromkeys(
        ("sq", "usq", "rq"), "Name the jobs with -sj, -usj or -rj. To start no more: qmod -d QUEUE"
    ),
)
_JOBS_AT_A_TIME = 1000


class Target(NamedTuple):
    row: JobRow
    tasks: str

    @property
    def words(self) -> str:
        number = id_of(self.row).number
        if self.tasks.isdigit():
            return f"job-array task {number}.{self.tasks}"
        return f"job-array tasks {self.tasks} of job {number}" if self.tasks else f"job {number}"


class Targets:
    """The jobs that a command names, and its exit code so far."""

    def __init__(self, session: Session, user: str) -> None:
        self.session, self.user = session, printable(user)
        self.found: list[Target] = []
        self.code = 0

    @classmethod
    async def find(cls, session: Session, options: list[Option], operands: list[str]) -> Self:
        user = (await session.service.call(GetStatus())).user
        targets, users = cls(session, user), items(options, "u")
        references = [each for operand in operands for each in split_list(operand)]
        # An unset shell variable must not come to mean every job or every task.
        if not references and (operands or not users):
            raise Refusal(Fault.USAGE, "Name at least one job, by its id or its name.")
        if (tasks := last(options, "t")) is not None:
            parse_indexes(tasks.value)
        owners = [] if "*" in users else users or [user]
        for reference in dict.fromkeys(references or ["*"]):
            job, before = numbered(reference), len(targets.found)
            async for row in rows_for(session.service, reference, owners):
                own = job.tasks if job and job.number == id_of(row).number else ""
                targets.found.append(Target(row, own or (tasks.value if tasks else "")))
            if len(targets.found) == before:
                await targets._miss(reference if references else "", users or [user])
            await session.pace()
        return targets

    async def act(self, verb: Verb, *, administrative: bool = False) -> AsyncIterator[Target]:
        """Yields those for which it worked."""
        by_tasks: dict[str, dict[str, Target]] = {}
        for target in self.found:
            by_tasks.setdefault(target.tasks, {})[target.row.id] = target
        for tasks, targets in by_tasks.items():
            ids = list(targets)
            for start in range(0, len(ids), _JOBS_AT_A_TIME):
                batch = ids[start : start + _JOBS_AT_A_TIME]
                act = Act(verb, batch, tasks, administrative=administrative)
                for job, outcome in zip(batch, await self.session.service.call(act), strict=True):
                    if outcome.fault:
                        await self.deny(Refusal(outcome.fault, outcome.text))
                        continue
                    if outcome.notable:
                        self.session.note(outcome.text)
                    yield targets[job]

    async def deny(self, refusal: Refusal) -> None:
        if isinstance(refusal, Disconnected):
            raise refusal
        self.code = 1
        await self.session.print(map(printable, f"denied: {refusal.text}".split("\n")))

    async def _miss(self, reference: str, users: list[str]) -> None:
        names, shown = shortened(",".join(users)), shortened(reference)
        if not reference:
            text = f"There is no job registered for the following users: {names}"
        elif numbered(reference):
            text = f'denied: job "{shown}" does not exist'
        else:
            text = f"The job {shown} of user(s) {names} does not exist"
        self.code = 1
        await self.session.print([text])


async def qdel(session: Session) -> int:
    options, operands = read_arguments(_QDEL, session.invocation.arguments)
    targets = await Targets.find(session, options, operands)
    if last(options, "f"):
        session.note("-f has no effect: a job keeps its slots until its node says it has stopped.")
    async for target in targets.act(Verb.CANCEL):
        running = target.row.state is State.RUNNING and not target.tasks
        deed = (
            f"registered the {target.words} for deletion" if running else f"deleted {target.words}"
        )
        await session.print([f"{targets.user} has {deed}"])
    return targets.code


async def qhold(session: Session) -> int:
    return await _qhold_or_qrls(session, Verb.HOLD)


async def qrls(session: Session) -> int:
    return await _qhold_or_qrls(session, Verb.RELEASE)


async def change_holds(targets: Targets, verb: Verb, *, administrative: bool = False) -> None:
    async for target in targets.act(verb, administrative=administrative):
        await targets.session.print([f"modified hold of {target.words}"])


async def qmod(session: Session) -> int:
    options, operands = read_arguments(_QMOD, session.invocation.arguments)
    actions = [option.letter for option in options if option.letter != "f"]
    if len(actions) != 1 or not operands:
        raise Refusal(Fault.USAGE, "Give one action and what it applies to, as in: qmod -cj 12")
    if actions[0] in ("d", "e", "cq"):
        return await _switch(session, operands, on=actions[0] != "d")
    verb, text = _ON_JOBS[actions[0].removesuffix("j") + "j"]
    targets = await Targets.find(session, [], operands)
    if verb is Verb.RELEASE:
        targets.found = [
            each for target in targets.found for each in await _errors(session, target)
        ]
    async for target in targets.act(verb):
        await session.print([text.format(user=targets.user, job=target.words)])
    return targets.code


async def _qhold_or_qrls(session: Session, verb: Verb) -> int:
    syntax = Syntax(session.invocation.command, _CHOOSING | {"h": "u"})
    options, operands = read_arguments(syntax, session.invocation.arguments)
    kinds = set("".join(items(options, "h"))) or {"u"}
    if not kinds <= set("uos"):
        raise Refusal(
            Fault.USAGE, "-h takes u for your own hold, or o or s for an administrator's."
        )
    targets = await Targets.find(session, options, operands)
    for administrative in sorted({kind != "u" for kind in kinds}):
        await change_holds(targets, verb, administrative=administrative)
    return targets.code


async def _errors(session: Session, target: Target) -> list[Target]:
    """The part of the target that is in the error state; a person's hold stays."""
    found = []
    for entry in await entries_of(
        session.service, await session.service.call(GetRow(target.row.id))
    ):
        tasks = entry.tasks
        if tasks and target.tasks:
            tasks = tasks.without(tasks.without(parse_indexes(target.tasks)))
        if entry.state == ERROR and (tasks is None or tasks):
            found.append(Target(target.row, range_text(tasks) if tasks else ""))
    if not found:
        await session.print([f"{target.words.capitalize()} is not in the error state"])
    return found


async def _switch(session: Session, operands: list[str], *, on: bool) -> int:
    """A queue stops starting jobs. For `queue@host` the whole node is drained."""
    service, code = session.service, 0
    user, queues = (await service.call(GetStatus())).user, await service.call(ListQueues())
    for reference in (each for operand in operands for each in split_list(operand)):
        pattern, _, host = reference.partition("@")
        names = queues_named(pattern or "*", queues)
        if names and host:
            names = [
                n.name for n in (await service.call(ListNodes())).rows if matches(n.name, host)
            ]
            verb = NodeVerb.RESUME if on else NodeVerb.DRAIN
            outcomes = await service.call(ActOnNodes(verb, names))
        else:
            outcomes = await service.call(
                ActOnQueues(QueueVerb.START if on else QueueVerb.STOP, names)
            )
        lines = [] if names else [f'invalid queue "{shortened(reference)}"']
        for outcome in outcomes:
            subject = f"*@{outcome.subject}" if host else outcome.subject
            done = f'{user} changed state of "{subject}" ({"enabled" if on else "disabled"})'
            lines.append(f"denied: {outcome.text}" if outcome.fault else done)
        code |= not names or any(outcome.fault for outcome in outcomes)
        await session.print(map(printable, lines))
    return code
