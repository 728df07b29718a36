"""What administrators do to the schedule, and who may submit what."""

from itertools import count as numbers
from math import inf

from msgspec.structs import replace

from qdeck_daemon.core.decrees import CLUSTER, end_of, is_among
from qdeck_daemon.core.fitting import Kept, place
from qdeck_daemon.core.jobs import Job, Passage
from qdeck_daemon.core.membership import find_node
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.site import QUEUED_WHEN_SHARED
from qdeck_protocol.calls import Outcome, QueueVerb
from qdeck_protocol.jobs import Hold
from qdeck_protocol.policy import Party, Reserved
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Request
from qdeck_protocol.spelling import quoted
from qdeck_protocol.text import closest, count, listed
from qdeck_protocol.units import clock_words

MOST_RESERVATIONS = 200
_DONE = {
    QueueVerb.STOP: "starts no more jobs; those that are running go on",
    QueueVerb.START: "starts jobs",
    QueueVerb.CLOSE: "takes no new jobs; those that it has still run",
    QueueVerb.OPEN: "takes new jobs",
}


def switch_words(switch: Hold, now: float) -> str:
    """`by root at 14:02 (disk swap)`."""
    return f"by {switch.by} at {clock_words(switch.at, now)}" + f" ({switch.note})" * bool(
        switch.note
    )


def switch(core: Scheduler, verb: QueueVerb, name: str, order: Hold) -> Outcome:
    """Of one queue, or of `CLUSTER`."""
    stopping = verb in (QueueVerb.STOP, QueueVerb.START)
    switches = core.decrees.stopped if stopping else core.decrees.closed
    if name != CLUSTER and name not in switches:
        name = _queue_named(core, name)
    if verb in (QueueVerb.STOP, QueueVerb.CLOSE):
        switches[name] = order
    else:
        switches.pop(name, None)
    core.decrees_changed()
    text = f"{f'Queue {name}' if name else 'The cluster'} {_DONE[verb]}"
    state, others = "stopped" if stopping else "closed", sorted(switches.keys() - {CLUSTER})
    if name not in switches and CLUSTER in switches:
        return Outcome(name, f"{text} once the whole cluster is no longer {state}.", notable=True)
    if name == CLUSTER and name not in switches and others:
        return Outcome(name, f"{text}. Still {state}: {listed(others)}.", notable=True)
    return Outcome(name, f"{text}.")


def _queue_named(core: Scheduler, name: str) -> str:
    for known in core.site.queues:
        if known.lower() == name.strip().lower():
            return known
    guess = closest(name, core.site.queues)
    hint = f"Did you mean {guess}?" if guess else "List them with: qdeck queues"
    raise Refusal(Fault.UNKNOWN_QUEUE, f"There is no queue {quoted(name)}. {hint}")


def reserved_words(reserved: Reserved, now: float) -> str:
    """`from Tuesday 09:00 until 17:00`."""
    start = f"from {clock_words(reserved.start, now)} " * (reserved.start > now)
    end = "further notice" if reserved.end is None else clock_words(reserved.end, now)
    return f"{start}until {end}"


def reserve(core: Scheduler, wanted: Reserved, now: float) -> Outcome:
    existing = core.decrees.reservations
    if end_of(wanted) <= max(wanted.start, now):
        raise Refusal(Fault.BAD_VALUE, "A reservation must end after its start, and after now.")
    if len(existing) >= MOST_RESERVATIONS:
        raise Refusal(
            Fault.NOT_ALLOWED, f"There can be {MOST_RESERVATIONS} reservations. Remove one first."
        )
    nodes = [find_node(core, name) for name in dict.fromkeys(wanted.nodes)]
    taken, stem = {each.name for each in existing}, "reserved" if wanted.users else "maintenance"
    if wanted.name in taken:
        raise Refusal(
            Fault.BAD_VALUE, f"There is a reservation {wanted.name} already. Pick another name."
        )
    name = wanted.name or next(f"{stem}{n}" for n in numbers(1) if f"{stem}{n}" not in taken)
    new = replace(wanted, name=name, nodes=tuple(node.name for node in nodes))
    existing.append(new)
    existing.sort(key=lambda each: each.start)
    core.decrees_changed()
    purpose = listed(new.users) if new.users else "maintenance"
    text = f"Reservation {name} keeps {listed(new.nodes) or 'every node'} for {purpose} "
    text += f"{reserved_words(new, now)}."
    intruders = {
        str(key.job): None
        for node in nodes or core.pool.nodes.values()
        for key, booking in node.bookings.items()
        if booking.end > new.start and not _is_listed(core, core.jobs[key.number].owner, new.users)
    }
    if intruders:
        text += f" {count(len(intruders), 'job')} may still be running there, and will not be "
        text += f"stopped: {listed([*intruders])}."
    return Outcome(name, text, notable=bool(intruders))


def unreserve(core: Scheduler, name: str) -> Outcome:
    names = [each.name for each in core.decrees.reservations]
    if name not in names:
        known = f"There {'is' if len(names) == 1 else 'are'}: {listed(names, 8)}." * bool(names)
        raise Refusal(Fault.BAD_VALUE, f"There is no reservation {quoted(name)}. {known}".strip())
    del core.decrees.reservations[names.index(name)]
    core.decrees_changed()
    return Outcome(name, f"Reservation {name} is removed.")


def start_now(core: Scheduler, job: Job, by: str, now: float) -> Outcome:
    """Past its turn, limits, stops and kept room; not past a gate, a reservation or a full node."""
    label, line = job.label, core.backlog.line_of(job)
    if not job.unstarted:
        raise Refusal(Fault.WRONG_STATE, f"Job {label} has already started.")
    planner = core.planner(now)
    placement = line and place(core.pool, line.shape, Kept(planner.closed_to(line, now)))
    if not line or not placement:
        why = "the nodes have no room for it" if line else "it waits for something other than room"
        raise Refusal(
            Fault.WRONG_STATE, f"Job {label} cannot start now: {why}. See: qdeck why {job.number}"
        )
    start = planner.begin(line, job, placement, Passage.FORCED)
    core.record(job, "forced", f"Started out of turn by {by}.", now)
    core.launch([start], now)
    core.settle(now)
    core.needs_pass = True
    nodes = listed([each.node.name for each in placement])
    return Outcome(label, f"Job {start.key.job} is starting on {nodes}.")


def know_groups(core: Scheduler, user: str, groups: frozenset[str]) -> None:
    if core.ledger.groups.get(user, frozenset()) != groups:
        core.ledger.groups[user] = groups
        core.ledger.recount(core.site)
        core.effects.policy["groups", user], core.needs_pass = sorted(groups), True


def check_access(core: Scheduler, owner: str, groups: frozenset[str], request: Request) -> None:
    site = core.site
    for party, name in (Party.QUEUE, request.queue), (Party.ACCOUNT, request.account):
        users = site.terms_for(party, name).users if name else ()
        if users and not is_among(owner, groups, users):
            text = (
                f"The {party} {name} is only for {listed(users, 8)}, and {owner} is not among them."
            )
            choices = site.queues if party is Party.QUEUE else site.terms.get(party, {})
            lists = {other: site.terms_for(party, other).users for other in choices if other != "*"}
            open_ = [
                other for other, who in lists.items() if not who or is_among(owner, groups, who)
            ]
            text += f" Use {listed(open_, joiner='or')}." if open_ else " Ask an administrator."
            raise Refusal(Fault.NOT_ALLOWED, text)


def check_open(core: Scheduler, queue: str, now: float) -> None:
    closed = core.decrees.closed
    for name in closed.keys() & {queue, CLUSTER}:
        others = [] if CLUSTER in closed else [q for q in core.site.queues if q not in closed]
        advice = f"Use queue {listed(others, joiner='or')}, or try" if others else "Try"
        raise Refusal(
            Fault.NOT_ALLOWED,
            f"{f'Queue {name}' if name else 'The cluster'} takes no new jobs: it was closed "
            f"{switch_words(closed[name], now)}. {advice} again later.",
        )


def check_queued(core: Scheduler, owner: str) -> None:
    most = core.site.terms_for(Party.USER, owner).queued
    if core.backlog.queued[owner] >= (most or (QUEUED_WHEN_SHARED if core.site.shared else inf)):
        raise Refusal(
            Fault.NOT_ALLOWED,
            f"{owner} already has {count(core.backlog.queued[owner], 'waiting job')}, the most for "
            "one user. Let some start, or submit the rest as an array, which counts as one.",
        )


def _is_listed(core: Scheduler, user: str, names: tuple[str, ...]) -> bool:
    return is_among(user, core.ledger.groups.get(user, frozenset()), names)
