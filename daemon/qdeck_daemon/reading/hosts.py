"""Reading a choice of nodes: `n1|n3`, `gpu*&!gpu7`, `!(n1|n2)`."""

import re

from qdeck_daemon.reading.blame import real_ones
from qdeck_daemon.reading.shape import Vocabulary
from qdeck_protocol.refusal import Fault
from qdeck_protocol.spelling import Misspelling, quoted
from qdeck_protocol.text import closest

MAX_CHARACTERS = 10_000
_ONE = r"(?:[\w.*?-]|\[!?[\w-]+\])++"
_SOME = rf"{_ONE}(?:\|{_ONE})*+"
_TERM = re.compile(rf"(!?)(?:\(({_SOME})\)|({_ONE}))|({_SOME})", re.ASCII)
_NUMBERS = re.compile(r"\[!?(?:\d\d++-\d++|\d-\d\d++)\]")


def parse_hosts(text: str, known: Vocabulary, *, stored: bool = False) -> str:
    """As `Demand.hosts` has it. A `stored` choice may name nodes that have since left."""
    if len(text) > MAX_CHARACTERS:
        raise Misspelling(
            f"A choice of nodes may have {MAX_CHARACTERS:,} characters. Use a pattern or a feature."
        )
    if not stored and (numbers := _NUMBERS.search(text)):
        raise Misspelling(
            f"In a choice of nodes, brackets stand for one character, so {quoted(numbers[0])} is "
            "not a range of numbers. For n08 to n12, write n0[8-9]|n1[0-2]."
        )
    terms = []
    for term in re.sub(r" ?([&|!()]) ?", r"\1", " ".join(text.split())).split("&"):
        # Beside & a bare list could be read two ways.
        if not (match := _TERM.fullmatch(term)) or (match[4] and "&" in text):
            raise Misspelling(
                f"{quoted(text)} is not a choice of nodes. Write n1|n3 for either, !n1 or "
                "!(n1|n2) for any other, and gpu*&!gpu7 or (n1|gpu*)&!gpu7 to combine them."
            )
        words = (match[2] or match[3] or match[4]).split("|")
        names = [_named(word, text, known, stored) for word in words]
        terms += [f"!{name}" for name in names] if match[1] else ["|".join(names)]
    return "&".join(dict.fromkeys(terms))


def _named(word: str, whole: str, known: Vocabulary, stored: bool) -> str:
    """A slip in a name would quietly narrow the choice, or fail to keep the job off a node."""
    if re.search(r"[*?[]", word):
        return word
    if (host := known.host(word)) or stored:
        return host or word
    guess, pieces = closest(word, known.hosts.values()), re.split(r"([&|!()\s])", whole)
    raise Misspelling(
        f"There is no node {quoted(word)}. {real_ones('node', known.hosts.values())}",
        guess and "".join(guess if piece == word else piece for piece in pieces),
        Fault.UNKNOWN_NODE,
    )
