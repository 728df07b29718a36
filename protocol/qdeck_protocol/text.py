"""Small pieces of wording, and the one gate between other people's text and a terminal."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, so that text stays text on one line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _spelled(char) for char in text)


def _spelled(char: str) -> str:
    if "\udc80" <= char <= "\udcff":
        return f"\\x{ord(char) - 0xDC00:02x}"
    return char.encode("unicode_escape").decode()


def count(number: int, noun: str) -> str:
    """`1 core`, `1,200 cores`."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(items: Sequence[str], most: int = 4, joiner: str = "and") -> str:
    """`a`, `a and b`, `a, b, c and 9 more`."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {joiner} {items[-1]}"


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` most likely is a misspelling of."""
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold()[:100], by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def natural_key(name: str) -> str:
    """A string that sorts as people expect: n2 before n10, in any letter case."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name.casefold())
