"""Slots, hosts and queues: the options that leave a choice, which depends on the cluster."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple

from qdeck_daemon.dialects.draft import Draft, require_value
from qdeck_daemon.dialects.gridengine.resources import (
    Asked,
    add_cpu_time,
    asked_resources,
    last_asked,
)
from qdeck_daemon.dialects.gridengine.syntax import split_list
from qdeck_daemon.dialects.options import Option, check_count, last
from qdeck_daemon.reading.blame import parsed
from qdeck_daemon.reading.values import MAX_COUNT, parse_cores
from qdeck_protocol.cluster import QueueRow
from qdeck_protocol.refusal import Fault
from qdeck_protocol.request import Key
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import count

ON_ONE_HOST = ("smp", "openmp", "omp", "shared", "sharedmem", "shmem", "threaded", "threads")
ON_ANY_HOSTS = ("mpi", "mpich", "openmpi", "orte", "make")
ENVIRONMENTS = (*ON_ONE_HOST, *ON_ANY_HOSTS)
_PER_HOST = re.compile(r"mpi[-_]([1-9][0-9]{0,4})")
_RANGE = re.compile(r"([0-9]{1,7})?-([0-9]{1,7})?")
_EITHER = re.compile(r"[^&!()]+")


class Environment(NamedTuple):
    """A parallel environment."""

    name: str
    rule: str  # $pe_slots, $fill_up, or a number of slots that stay together.

    @property
    def layout(self) -> tuple[Key, str]:
        """The setting for its slots, and the size of their groups if they have one."""
        key = Key.CORES if self.rule == "$pe_slots" else Key.PROCS
        return key, self.rule if self.rule.isdigit() else ""


class Slots(NamedTuple):
    option: Option
    environment: Environment
    least: int
    most: int


class Place(NamedTuple):
    option: Option
    queue: str
    host: str = ""  # With a leading @, a group of hosts: to qdeck, a feature.
    remark: str = ""


def matches(name: str, pattern: str) -> bool:
    return any(fnmatchcase(name, each) for each in pattern[:1000].split("|"))


def environment_named(pattern: str) -> Environment | None:
    if per_host := _PER_HOST.fullmatch(pattern):
        return Environment(pattern, per_host[1])
    name = next((name for name in ENVIRONMENTS if matches(name, pattern.lower())), "")
    return Environment(name, "$pe_slots" if name in ON_ONE_HOST else "$fill_up") if name else None


def asked_slots(options: list[Option]) -> list[Slots]:
    """Weakest first."""
    if parallel := [_parallel(option) for option in options if option.letter == "pe"]:
        return parallel
    if not (asked := last_asked(asked_resources(options), "slots")):
        return []
    number = parsed(asked.setting(Key.CORES, Draft()), parse_cores)
    return [Slots(asked.option, Environment("", "$pe_slots"), number, number)]


def has_hosts_in_queue(options: list[Option]) -> bool:
    return bool((option := last(options, "q")) and "@" in option.value)


def names_hosts(options: list[Option]) -> bool:
    return has_hosts_in_queue(options) or bool(last_asked(asked_resources(options), "hostname"))


def placements(
    options: list[Option], queues: list[QueueRow], altering_slots: int = 0
) -> list[Callable[[int], Draft]]:
    """The ways to meet the options, the best first. With no `queues`, names count as typed.

    Each takes the number of slots to ask for, of a range; 0 means the least.
    """
    asked, all_slots = asked_resources(options), asked_slots(options)
    places: list[Place | None] = [*_places(options, asked, queues)] or [None]

    def drafted(place: Place | None, number: int) -> Draft:
        number = number or (all_slots[-1].least if all_slots else 0)
        draft = Draft(altering=bool(altering_slots))
        if place and place.queue:
            draft.set(Key.QUEUE, place.queue, place.option)
        if place and place.remark:
            draft.note(place.remark, place.option)
        if len(places) > 1 and place:
            chosen = f"{place.queue}@{place.host}".removesuffix("@")
            draft.note(f"A job waits in one queue; of those named it got {chosen}.", place.option)
        for slots in all_slots:
            _add_slots(slots, number if slots is all_slots[-1] else slots.least, draft)
        _add_hosts(asked, place, draft)
        add_cpu_time(asked, number or altering_slots or 1, draft)
        return draft

    return [partial(drafted, place) for place in places]


def _parallel(option: Option) -> Slots:
    name, _, amount = option.value.rpartition(" ")
    if not (environment := environment_named(name)):
        raise option.origin.refusal(
            Fault.UNKNOWN_RESOURCE,
            f'There is no parallel environment "{shortened(name)}". Use smp for slots on one '
            "node, mpi for slots on any nodes, or mpi-4 for slots in groups of 4 on a node.",
        )
    if span := _RANGE.fullmatch(amount):
        least, most = sorted((int(span[1] or 1) or 1, int(span[2] or MAX_COUNT) or 1))
    else:
        least = most = parsed(Draft().setting(Key.CORES, amount, option), parse_cores)
    if environment.rule.isdigit() and least < most:
        group = int(environment.rule)
        least = -(-least // group) * group if -(-least // group) * group <= most else least
    return Slots(option, environment, least, most)


def _add_slots(slots: Slots, number: int, draft: Draft) -> None:
    key, group = slots.environment.layout
    label = f"-pe {name} " if (name := slots.environment.name) else ""
    draft.set(key, f"{number}/{group}" if group else str(number), slots.option, label)
    if slots.least < slots.most:
        text = f"The range was settled at submission, by what was free: {count(number, 'slot')}."
        draft.note(text, slots.option)


def _places(options: list[Option], asked: list[Asked], queues: list[QueueRow]) -> list[Place]:
    by_resource, option = last_asked(asked, "qname"), last(options, "q")
    if option:
        require_value(option.value, option)
        typed = split_list(option.value)
    elif by_resource:
        option, typed = by_resource.option, [by_resource.value]
    else:
        return []
    check_count(len(typed))
    ordered = sorted(queues, key=lambda queue: not queue.default)
    places = []
    for pattern, _, host in (each.partition("@") for each in typed):
        if not queues and pattern in ("*", "all.q"):
            places.append(Place(option, "", host))
        elif names := [queue.name for queue in ordered if matches(queue.name, pattern or "*")]:
            places += (Place(option, name, host) for name in names)
        elif stand_in := _stand_in(pattern, ordered):
            places.append(
                Place(option, stand_in, host, f"Queue {stand_in} stands in for {pattern}.")
            )
        elif not queues:
            places.append(Place(option, pattern, host))
        else:  # Reading the request refuses it, and suggests a name.
            return [Place(option, pattern, host)]
    unusable = {queue.name for queue in queues if queue.closed or queue.stopped}
    return sorted(_joined(places), key=lambda place: place.queue in unusable)


def _joined(places: list[Place]) -> Iterator[Place]:
    """The hosts that are named with one queue are one choice, so any that is free will do."""
    alike: dict[tuple[str, str], list[Place]] = {}
    for place in dict.fromkeys(places):
        apart = "" if _EITHER.fullmatch(place.host or "*") and "@" not in place.host else place.host
        alike.setdefault((place.queue, apart), []).append(place)
    for group in alike.values():
        hosts = list(dict.fromkeys(place.host for place in group))
        yield group[0]._replace(host="|".join(hosts) if all(hosts) else "")


def queues_named(pattern: str, queues: list[QueueRow]) -> list[str]:
    """The queues that a name or pattern in a query stands for."""
    names = [queue.name for queue in queues if matches(queue.name, pattern)]
    return names or list(filter(None, [_stand_in(pattern, queues)]))


def _stand_in(name: str, queues: list[QueueRow]) -> str:
    """Queue `long` for `long.q`, and the default one for `all.q`."""
    named = [queue.name for queue in queues if f"{queue.name}.q" == name]
    named += [queue.name for queue in queues if queue.default and name == "all.q"]
    return named[0] if named else ""


def _add_hosts(asked: list[Asked], place: Place | None, draft: Draft) -> None:
    features = [(each.value, each.option) for each in asked if each.name == "feature"]
    wanted = [(place.host, place.option)] if place and place.host else []
    if named := last_asked(asked, "hostname"):
        wanted.append((named.value, named.option))
    choices = []
    for host, option in wanted:
        if host.startswith("@"):
            features += [(host[1:], option)] * (host != "@allhosts")
        elif host != "*":
            choices.append(host)
    if len(choices) > 1:
        choices = [f"({each})" if _EITHER.fullmatch(each) else each for each in choices]
    if choices or (wanted and draft.altering):
        draft.set(Key.HOSTS, "&".join(choices), wanted[-1][1])
    if features:
        draft.set(Key.FEATURE, ":".join(name for name, _ in features), features[-1][1])
