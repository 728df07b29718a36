"""Holding, releasing and cancelling jobs; draining nodes; stopping the cluster."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from signal import SIGCONT, SIGSTOP
from typing import Any

from qdeck_daemon.core import control, membership
from qdeck_daemon.core.control import Actor, Target
from qdeck_daemon.core.nodes import Node
from qdeck_daemon.server import lookup
from qdeck_daemon.server.engine import Engine
from qdeck_protocol.agents import Leave
from qdeck_protocol.calls import Act, ActOnNodes, NodeVerb, Outcome, Verb
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import Hold
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import parse_indexes
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import duration_words

_STOP_GRACE_SECONDS = 15
_FOR_UNSTARTED_TOO = Verb.HOLD, Verb.RELEASE, Verb.CANCEL


async def act(engine: Engine, actor: Actor, call: Act) -> list[Outcome]:
    core, now = engine.core, time.time()
    if call.administrative:
        require_administrator(actor, "set or lift an administrator's hold")
    tasks = parse_indexes(call.tasks) if call.tasks else None

    def apply(target: Target) -> Outcome:
        if target.job.ending:
            raise Refusal(Fault.WRONG_STATE, f"Job {target.label} has already ended.")
        match call.verb:
            case Verb.HOLD:
                return control.hold(
                    core, target, Hold(actor.user, now, call.note, call.administrative)
                )
            case Verb.RELEASE:
                return control.release(core, target, actor, now)
            case Verb.CANCEL:
                return control.cancel(core, target, actor.user, call.note, now)
            case Verb.REQUEUE:
                return control.requeue(core, target, actor.user, call.note, now)
        signal = {Verb.SUSPEND: SIGSTOP, Verb.RESUME: SIGCONT}.get(call.verb, call.signal)
        return control.send_signal(core, target, signal, actor.user, now)

    if call.jobs is None:
        own = [job for job in core.jobs.values() if job.owner == actor.user]
        own = own if call.verb in _FOR_UNSTARTED_TOO else [job for job in own if job.running]
        outcomes = [attempt(job.label, apply, Target(job)) for job in own]
    else:
        outcomes = [
            attempt(text, lambda text: apply(_target(engine, actor, text, tasks)), text)
            for text in call.jobs
        ]
    core.settle(now)
    await engine.commit()
    return outcomes


async def act_on_nodes(engine: Engine, actor: Actor, call: ActOnNodes) -> list[Outcome]:
    require_administrator(actor, "change a node")
    core, removed, now = engine.core, [], time.time()

    def apply(name: str) -> Outcome:
        node = membership.find_node(core, name)
        match call.verb:
            case NodeVerb.DRAIN:
                membership.drain(core, node, actor.user, call.note, call.then, now)
                going = f"; the {count(len(node.bookings), 'job')} on it will finish"
                then = f" Once idle it runs: {call.then}" * bool(call.then)
                return Outcome(
                    name, f"{name} takes no new jobs{going * bool(node.bookings)}.{then}"
                )
            case NodeVerb.RESUME:
                return _resume(engine, node, now)
            case NodeVerb.DECLARE_DEAD:
                lost = count(membership.declare_dead(core, node, actor.user, now), "job")
                return Outcome(name, f"{name} is declared dead, and {lost} on it written off.")
            case NodeVerb.REMOVE:
                membership.remove(core, node)
                removed.append(engine.agents.pop(name, None))
                return Outcome(name, f"{name} is removed.")

    outcomes = [attempt(name, apply, name) for name in call.nodes]
    await engine.commit()
    for channel in filter(None, removed):
        channel.send(Leave("The node was removed."))
    return outcomes


def _resume(engine: Engine, node: Node, now: float) -> Outcome:
    membership.resume(engine.core, node, now)
    if not node.connected:
        when = "once its agent is back"
    elif (load := engine.loads.get(node.name)) and load.unhealthy:
        # Now, or it would be given jobs until its next heartbeat.
        membership.take_load(engine.core, node, load, now)
        every = duration_words(engine.site.health_interval)
        when = f"once its health check passes, which runs every {every}. "
        when += f"Last time, {node.facts.note.removesuffix('.')}"
    elif node.out_of_memory:
        when = "once it has free memory again"
    else:
        return Outcome(node.name, f"{node.name} takes jobs again.")
    return Outcome(node.name, f"{node.name} takes jobs {when}.", notable=True)


async def shut_down(engine: Engine, actor: Actor, cancel: bool) -> None:
    require_administrator(actor, "stop the cluster")
    if engine.core.runs and not cancel:
        raise Refusal(
            Fault.WRONG_STATE,
            f"Jobs are still running: {_running(engine)}. Wait for them, or stop them too with: "
            "qdeck down --cancel",
        )
    engine.closing = True
    try:
        await _stop_running_jobs(engine, actor)
    except BaseException:
        engine.closing = False
        engine.changed()
        raise
    for channel in engine.agents.values():
        channel.send(Leave("The cluster was stopped."))
    engine.stopped.set()


async def _stop_running_jobs(engine: Engine, actor: Actor) -> None:
    core, now = engine.core, time.time()
    for number in list(core.runs):
        control.cancel(core, Target(core.jobs[number]), actor.user, "the cluster was stopped", now)
    core.settle(now)
    await engine.commit()
    with suppress(TimeoutError):
        async with asyncio.timeout(engine.site.kill_delay + _STOP_GRACE_SECONDS):
            while engine.core.runs:
                await engine.news.wait()
    engine.catch_up()
    if engine.core.runs:
        raise Refusal(
            Fault.WRONG_STATE,
            f"These jobs were cancelled but have not stopped: {_running(engine)}. The cluster is "
            "still up. See why with: qdeck why JOB",
        )


def _running(engine: Engine) -> str:
    jobs = (engine.core.jobs[number] for number in engine.core.runs)
    return listed([f"{job.label} ({job.request.name})" for job in jobs], 6)


def _target(engine: Engine, actor: Actor, text: str, tasks: Indexes | None) -> Target:
    job, task = lookup.find(engine, JobId.parse(text))
    lookup.check_permission(actor, job)
    if tasks is not None and not job.is_array:
        raise Refusal(
            Fault.BAD_ARRAY, f"Job {job.label} is not an array, so it has no tasks to pick."
        )
    if tasks and job.request.array and len(tasks.without(job.request.array)) == len(tasks):
        raise lookup.no_such_task(job, tasks)
    return Target(job, tasks if task is None else Indexes.of_numbers([task]))


def attempt(subject: str, action: Callable[[Any], Outcome], argument: object) -> Outcome:
    try:
        return action(argument)
    except Refusal as refusal:
        return Outcome(subject, refusal.text, refusal.fault)


def require_administrator(actor: Actor, deed: str) -> None:
    if not actor.administrator:
        raise Refusal(Fault.NOT_ALLOWED, f"Only an administrator can {deed}.")
