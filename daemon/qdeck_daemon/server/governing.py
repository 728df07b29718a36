"""Administrators' calls on the schedule: queues, reservations and starting a job out of turn."""

import re
import time

from qdeck_daemon.core import governing
from qdeck_daemon.core.control import Actor
from qdeck_daemon.core.decrees import CLUSTER
from qdeck_daemon.reading.moments import parse_moment
from qdeck_daemon.reading.site_file import parse_name
from qdeck_daemon.reading.values import parse_label
from qdeck_daemon.server import lookup
from qdeck_daemon.server.acting import attempt, require_administrator
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.people import doubt_about
from qdeck_protocol.calls import ActOnQueues, Outcome
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import Hold
from qdeck_protocol.policy import Reserve, Reserved, StartNow, Unreserve
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import parse_duration


async def act_on_queues(engine: Engine, actor: Actor, call: ActOnQueues) -> list[Outcome]:
    require_administrator(
        actor,
        "stop, start, close or open a queue" if call.queues else "pause or resume the cluster",
    )
    order = Hold(actor.user, time.time(), call.note)
    if call.queues is not None and CLUSTER in call.queues:
        raise Refusal(Fault.UNKNOWN_QUEUE, "A queue's name is empty. List them with: qdeck queues")
    outcomes = [
        attempt(name, lambda name: governing.switch(engine.core, call.verb, name, order), name)
        for name in ([CLUSTER] if call.queues is None else call.queues)
    ]
    await engine.commit()
    return outcomes


async def reserve(engine: Engine, actor: Actor, call: Reserve) -> Outcome:
    require_administrator(actor, "reserve nodes")
    if call.end and call.duration:
        raise Refusal(Fault.USAGE, "Give the reservation an end or a duration, not both.")
    now = time.time()
    asked = _moment(call.start, now)
    start = max(now, asked)
    end = _moment(call.end, start) if call.end else None
    if call.duration:
        end = asked + parse_duration(call.duration)
    users = tuple(dict.fromkeys(filter(None, map(parse_label, call.users))))
    name = parse_name(call.name) if call.name else ""
    wanted = Reserved(name, start, end, tuple(call.nodes), users, call.note, actor.user)
    outcome = governing.reserve(engine.core, wanted, now)
    await engine.commit()
    if doubt := await doubt_about(users):  # No refusal: a course's accounts may be made later.
        outcome.text, outcome.notable = f"{outcome.text} {doubt}", True
    return outcome


async def unreserve(engine: Engine, actor: Actor, call: Unreserve) -> list[Outcome]:
    require_administrator(actor, "remove a reservation")
    outcomes = [
        attempt(name, lambda name: governing.unreserve(engine.core, name), name)
        for name in call.names
    ]
    await engine.commit()
    return outcomes


async def start_now(engine: Engine, actor: Actor, call: StartNow) -> list[Outcome]:
    require_administrator(actor, "start a job out of turn")

    def start(text: str) -> Outcome:
        job, task = lookup.find(engine, JobId.parse(text))
        if job.ending or engine.closing:
            why = "it has already ended" if job.ending else "the cluster is shutting down"
            raise Refusal(Fault.WRONG_STATE, f"Job {job.label} cannot start: {why}.")
        if task is not None and task != next(iter(job.ready), None):
            raise Refusal(
                Fault.BAD_ARRAY, f"An array's tasks start in order. Name the array, {job.number}."
            )
        return governing.start_now(engine.core, job, actor.user, time.time())

    outcomes = [attempt(text, start, text) for text in call.jobs]
    await engine.commit()
    return outcomes


def _moment(text: str, after: float) -> float:
    typed = text.strip().lower()
    if typed in ("", "now"):
        return after
    if relative := re.fullmatch(r"(?:\+|in )(.+)", typed):
        return after + parse_duration(relative[1])
    return parse_moment(text, after)
