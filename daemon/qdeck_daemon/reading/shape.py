"""Reading `nodes=2:ppn=4:fast+n7` and lists of features."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from math import ceil

from msgspec.structs import replace

from qdeck_daemon.core.site import Site
from qdeck_daemon.reading.blame import real_ones
from qdeck_daemon.reading.values import parse_gpus, parse_whole
from qdeck_protocol.refusal import Fault
from qdeck_protocol.request import Part
from qdeck_protocol.spelling import Misspelling, quoted
from qdeck_protocol.text import closest

MAX_PARTS = 10_000
_OWN_RESOURCES = ("mem", "pmem", "vmem", "pvmem", "walltime", "cput")
_WORDS_FOR_PPN = ("ppn", "np", "ncpus", "cpus", "cpu", "cores", "core", "procs", "tpn")
GPU_MODES = ("shared", "default", "exclusive", "exclusive_process", "exclusive_thread", "reseterr")
_EXAMPLE = "Write nodes=2:ppn=4 for 2 nodes with 4 cores each."


class Vocabulary:
    """The host names and features of a cluster. Most requests name none, so it is built lazily."""

    def __init__(self, site: Site, nodes: Collection[str]) -> None:
        self._site = site
        self._nodes = nodes

    @cached_property
    def hosts(self) -> dict[str, str]:
        return {name.lower(): name for name in (*self._site.features, *self._nodes)}

    @cached_property
    def features(self) -> dict[str, str]:
        return {name.lower(): name for names in self._site.features.values() for name in names}

    def host(self, word: str) -> str | None:
        """`n1.example.org` also means n1."""
        if word in self._nodes:
            return word
        return self.hosts.get(word.lower()) or self.hosts.get(word.lower().partition(".")[0])

    def feature(self, word: str) -> str | None:
        return self.features.get(word.lower())


def parse_features(text: str, known: Vocabulary) -> tuple[str, ...]:
    features = []
    for word in dict.fromkeys(re.findall(r"[^:,&\s]+", text)):
        if not (feature := known.feature(word)):
            raise _not_known(word, text, known, may_be_host=False)
        features.append(feature)
    return in_order(features)


def parse_nodes(text: str, known: Vocabulary) -> tuple[Part, ...]:
    if text.count("+") >= MAX_PARTS:
        raise Misspelling(f"A list of nodes may have at most {MAX_PARTS:,} parts. {_EXAMPLE}")
    parts: list[Part] = []
    place_of_host: dict[str, int] = {}
    for item in text.split("+"):
        part = _part(item, text, known)
        place = place_of_host.setdefault(part.host, len(parts)) if part.host else len(parts)
        if place == len(parts):
            parts.append(part)
        else:
            first = parts[place]
            features = in_order(first.features + part.features)
            cores, gpus = first.cores + part.cores, first.gpus + part.gpus
            gpus = gpus if gpus < 1 else ceil(gpus)
            parts[place] = replace(first, cores=cores, features=features, gpus=gpus)
    return tuple(parts)


def spelled_nodes(parts: Iterable[Part]) -> str:
    """What `parse_nodes` reads."""
    return "+".join(
        ":".join(
            [
                p.host or str(p.count),
                f"ppn={p.cores}",
                *[f"gpus={p.gpus:g}"] * bool(p.gpus),
                *p.features,
            ]
        )
        for p in parts
    )


def in_order(features: Iterable[str]) -> tuple[str, ...]:
    """Sorted and without repeats, so that equal demands compare equal."""
    return tuple(sorted(set(features)))


def _part(item: str, whole: str, known: Vocabulary) -> Part:
    number, cores, host, features, gpus = 1, 1, "", [], 0.0
    for place, word in enumerate(map(str.strip, item.split(":"))):
        name, equals, value = word.partition("=")
        if not word:
            raise Misspelling(f"Something is missing in {quoted(whole)}. {_EXAMPLE}")
        if equals and name.strip().lower() == "ppn":
            cores = parse_whole(value, "number of cores on each node (ppn)")
        elif equals and name.strip().lower() in ("gpus", "gpu"):
            gpus = parse_gpus(value)
        elif gpus and word.lower() in GPU_MODES and not known.feature(word):
            continue
        elif equals:
            _check_extra(name.strip(), value.strip(), whole)
        elif place == 0 and not word.strip("0123456789.-"):
            number = parse_whole(word, "number of nodes")
        elif (place > 0 or not known.host(word)) and (feature := known.feature(word)):
            features.append(feature)
        elif named := known.host(word):
            if host not in ("", named) or number > 1:
                raise Misspelling(
                    f"{quoted(item)} asks for several nodes, but {named} is one node. "
                    "Join nodes with +, such as n1:ppn=2+n2:ppn=2."
                )
            host = named
        elif glued := re.fullmatch(r"(?:ppn)?-? *(\d+)", word):
            meant = whole.replace(f":{word}", f":ppn={glued[1]}")
            raise Misspelling(
                f"{quoted(word)} is not understood. {_EXAMPLE}", meant if meant != whole else None
            )
        else:
            raise _not_known(word, whole, known, may_be_host=True)
    return Part(number, cores, in_order(features), host, gpus)


def _check_extra(name: str, value: str, whole: str) -> None:
    """Of everything else written as name=value, only a request for no devices can be met."""
    if name.lower() == "mics":
        if value != "0":
            raise Misspelling(
                f"{quoted(f'{name}={value}')} cannot be met: no node offers any {name.lower()}. "
                "Leave it out.",
                fault=Fault.UNKNOWN_RESOURCE,
            )
    elif name.lower() in _OWN_RESOURCES:
        raise Misspelling(
            f"{name} is a resource of its own, so a comma goes before it, not a colon.",
            re.sub(f":(?=(?:{'|'.join(_OWN_RESOURCES)})=)", ",", whole, flags=re.IGNORECASE),
        )
    else:
        raise Misspelling(
            f"{quoted(name)} is not something to ask of each node. {_EXAMPLE}",
            whole.replace(f"{name}=", "ppn=") if closest(name, _WORDS_FOR_PPN) else None,
            Fault.UNKNOWN_RESOURCE,
        )


def _not_known(word: str, whole: str, known: Vocabulary, *, may_be_host: bool) -> Misspelling:
    names = [*known.features.values(), *(known.hosts.values() if may_be_host else ())]
    guess = closest(word, names)
    text = f"No node has the {'name or ' * may_be_host}feature {quoted(word)}. "
    if may_be_host:
        text += real_ones("node", known.hosts.values()) + " "
    pieces = re.split(r"([:+,&\s])", whole)
    return Misspelling(
        text + real_ones("feature", known.features.values()),
        guess and "".join(guess if piece == word else piece for piece in pieces),
        Fault.UNKNOWN_RESOURCE,
    )
