"""The search for the smallest changes to a request that pass a test."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from qdeck_daemon.core.nodes import WHOLE_GPU, gpu_words
from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.explain.phrases import features_words
from qdeck_daemon.reading.blame import OPTION_NAMES
from qdeck_daemon.reading.request import read_demand
from qdeck_daemon.reading.shape import spelled_nodes
from qdeck_daemon.reading.values import spelled_procs
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Demand, Key, Part, Setting
from qdeck_protocol.text import count
from qdeck_protocol.units import (
    GIB,
    MIB,
    duration_setting,
    duration_words,
    size_setting,
    size_words,
)

Test = Callable[[str, Demand], bool]  # Of a queue and a demand.


class Change(NamedTuple):
    words: str  # "with 3 GiB"
    settings: tuple[Setting, ...]

    def plus(self, other: Change) -> Change:
        words = other.words.removeprefix("with ")
        words = f"{self.words} and {words}" if self.words else other.words
        return Change(words, self.settings + other.settings)

    @property
    def options(self) -> str:
        """As qsub and qalter take them."""
        queues = [f"-q {s.value}" for s in self.settings if s.key is Key.QUEUE]
        resources = [f"{s.key}={s.value}" for s in self.settings if s.key is not Key.QUEUE]
        return " ".join(queues + [f"-l {','.join(resources)}"] * bool(resources))

    @property
    def long_options(self) -> str:
        """As qdeck run, alter and retry take them; empty if they cannot say it."""
        return " ".join(f"--{name} {value}" for name, value in self._named())

    @property
    def arguments(self) -> str:
        """As the Python client takes them; empty if it cannot say it."""
        return ", ".join(
            f"{name}={value}" if _is_number(name, value) else f'{name}="{value}"'
            for name, value in self._named()
        )

    def _named(self) -> list[tuple[str, str]]:
        named = []
        for setting in self.settings:
            plain = re.fullmatch(r"(\d+):ppn=(\d+)", setting.value)
            if setting.key is Key.NODES and plain:
                named += [("nodes", plain[1])] * (plain[1] != "1" or "node" in self.words)
                named.append(("cores", plain[2]))
            elif setting.key in OPTION_NAMES:
                named.append((OPTION_NAMES[setting.key], setting.value))
            else:
                return []
        return named


def _is_number(name: str, value: str) -> bool:
    return name != "queue" and value.replace(".", "", 1).isdigit()


NO_CHANGE = Change("", ())


def change(words: str, key: Key, value: str) -> Change:
    return Change(words, (Setting(key, value, "remedy"),))


def in_queue(name: str) -> Change:
    return change(f"in queue {name}", Key.QUEUE, name)


def with_walltime(seconds: int) -> Change:
    words = f"with a walltime of {duration_words(seconds)}"
    return change(words, Key.WALLTIME, duration_setting(seconds))


class Search:
    """Each change is read as a real alteration would be, queue limits included, then tested."""

    def __init__(
        self, core: Scheduler, settings: Sequence[Setting], demand: Demand, test: Test
    ) -> None:
        self.core, self.settings, self.demand, self.test = core, settings, demand, test

    def works(self, tried: Change) -> bool:
        try:
            settings = [*self.settings, *tried.settings]
            return self.test(*read_demand(settings, self.core.site, self.core.pool.nodes))
        except Refusal:
            return False

    def smaller(self, base: Change = NO_CHANGE, round_memory: bool = True) -> list[Change]:
        """Changes of one thing, on top of `base`; failing those, of cores and memory together."""
        found = [self._less_memory(base, round_memory), *self._other_shapes(base)]
        found.append(self._fewer_gpus(base))
        if self.demand.memory and not any(found):
            least = self._memory(self._least_memory)
            found = [
                self._less_memory(base.plus(each), round_memory)
                for each in self._shrunk(base.plus(least))
            ]
        return [each for each in found if each]

    def queues(self, current: str) -> list[Change]:
        site = self.core.site
        names = sorted(site.queues, key=lambda name: name != site.default_queue)
        tried = (in_queue(name) for name in names if name != current)
        return [each for each in tried if self.works(each)][:1]

    def plainer(self) -> list[Change]:
        """Doing without features or GPUs: a last resort, as the program may well need them."""
        parts, found = self.demand.parts, []
        if features := {feature for part in parts for feature in part.features}:
            words = f"without {features_words(features)}"
            found += self._without(words, Key.FEATURE, "", [replace(p, features=()) for p in parts])
        if self.demand.gpus:
            words = "without GPUs, if the program can do without"
            found += self._without(words, Key.GPUS, "0", [replace(p, gpus=0) for p in parts])
        return found

    def _without(self, words: str, key: Key, nothing: str, parts: list[Part]) -> list[Change]:
        """It may have been asked for by itself, within `nodes`, or both ways."""
        alone, within = change(words, key, nothing), _nodes(words, parts)
        both = Change(words, within.settings + alone.settings)
        ways = [alone] if self.demand.loose else [alone, within, both]
        return list(islice(filter(self.works, ways), 1))

    @property
    def _least_memory(self) -> int:
        """In MiB. Much less than was asked for is no use to anybody."""
        return max(1, min(self.demand.memory // 8 or 100 * MIB, GIB) // MIB)

    def _largest(self, low: int, high: int, make: Callable[[int], Change]) -> int:
        if low > high or not self.works(make(low)):
            return 0
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.works(make(middle)) else (low, middle - 1)
        return low

    def _memory(self, mebibytes: int) -> Change:
        size = mebibytes * MIB
        return change(f"with {size_words(size)}", Key.MEM, size_setting(size))

    def _less_memory(self, base: Change, rounded: bool) -> Change | None:
        top = (self.demand.memory - 1) // MIB
        if not self.demand.memory and not self.works(base):  # It is booked a share of its nodes'.
            shares = (node.memory_per_core for node in self.core.pool.nodes.values())
            top = max(shares, default=0) * self.demand.cores // MIB
        most = self._largest(self._least_memory, top, lambda n: base.plus(self._memory(n)))
        if not most:
            return None
        step = next(step for step in (1024, 512, 100, 10, 1) if most % step <= most // 10)
        return base.plus(self._memory(most - most % step if rounded else most))

    def _fewer_gpus(self, base: Change) -> Change | None:
        def gpus(number: float) -> Change:
            words = f"with {gpu_words(round(number * WHOLE_GPU))}"
            words += " on each node" * (self.demand.nodes > 1)
            return base.plus(change(words, Key.GPUS, f"{number:g}"))

        asked = min(part.gpus for part in self.demand.parts)
        if whole := self._largest(1, int(asked) - 1, gpus):
            return gpus(whole)
        shares = (gpus(share) for share in (0.5, 0.25) if share < asked <= 1)
        return next(filter(self.works, shares), None)

    def _shrunk(self, base: Change) -> Iterator[Change]:
        """The most cores on a node, and the most nodes, that work together with `base`."""
        demand = self.demand
        widest = (
            demand.cores // demand.grain
            if demand.loose
            else max(part.cores for part in demand.parts)
        )
        if cores := self._largest(1, widest - 1, lambda n: base.plus(self._fewer_cores(n))):
            yield self._fewer_cores(cores)
        most = 0 if demand.loose else demand.nodes - 1
        if nodes := self._largest(1, most, lambda n: base.plus(self._fewer_nodes(n))):
            yield self._fewer_nodes(nodes)

    def _other_shapes(self, base: Change) -> Iterator[Change]:
        yield from map(base.plus, self._shrunk(base))
        parts, hosts, others = self.demand.parts, self.demand.hosts, []
        if self.demand.exclusive:
            others.append(change("on nodes that it shares with other jobs", Key.EXCLUSIVE, "false"))
        named, of_choice = any(part.host for part in parts), " of its choice" * bool(hosts)
        if named:
            unnamed = [replace(part, host="") for part in parts]
            others.append(_nodes(f"on any node{of_choice}", unnamed))
        if hosts:
            words = "without its choice of nodes" if named else "on any node"
            others.append(change(words, Key.HOSTS, ""))
        plain = not any(part.features or part.gpus for part in parts)
        if not self.demand.loose and self.demand.cores > 1 and plain:
            words = f"with its cores spread over any nodes{of_choice}"
            words += ", if the program can use that (MPI)"
            others.append(change(words, Key.PROCS, str(self.demand.cores)))
        yield from (base.plus(other) for other in others if self.works(base.plus(other)))

    def _fewer_cores(self, cores: int) -> Change:
        grain = self.demand.grain
        words = f"with {count(cores * grain, 'core')}"
        if self.demand.loose:
            return change(words, Key.PROCS, spelled_procs(cores * grain, grain))
        parts = [replace(part, cores=min(part.cores, cores)) for part in self.demand.parts]
        return _nodes(words + " on each node" * (self.demand.nodes > 1), parts)

    def _fewer_nodes(self, nodes: int) -> Change:
        parts, left = [], nodes
        for part in self.demand.parts:
            if taken := min(left, part.count):
                parts.append(replace(part, count=taken))
                left -= taken
        return _nodes(f"with {count(nodes, 'node')}", parts)


def _nodes(words: str, parts: list[Part]) -> Change:
    return change(words, Key.NODES, spelled_nodes(parts))
