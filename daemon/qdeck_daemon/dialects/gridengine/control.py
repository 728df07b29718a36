"""qdel, qhold, qrls and qmod. As in Grid Engine, they report on stdout, denials too."""

from qdeck_daemon.dialects.gridengine.entries import ERROR, entries_of
from qdeck_daemon.dialects.gridengine.placing import matches, queues_named
from qdeck_daemon.dialects.gridengine.references import range_text
from qdeck_daemon.dialects.gridengine.syntax import Syntax, items, read_arguments, split_list
from qdeck_daemon.dialects.gridengine.targets import Target, Targets, change_holds
from qdeck_daemon.dialects.options import last
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import (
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
from qdeck_protocol.jobs import State
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import parse_indexes, shortened
from qdeck_protocol.text import printable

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
            if host and outcome.notable:
                session.note(outcome.text)
        code |= not names or any(outcome.fault for outcome in outcomes)
        await session.print(map(printable, lines))
    return code
