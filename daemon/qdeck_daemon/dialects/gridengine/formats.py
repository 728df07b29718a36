"""Times, sizes, key-value lines and XML as Grid Engine writes them."""

import time
from collections.abc import Iterable, Mapping
from html import escape

from qdeck_protocol.text import printable
from qdeck_protocol.units import GIB, KIB, MIB, TIB

XML_DECLARATION = "<?xml version='1.0'?>"
RULE = "=" * 62
_UNITS = ((TIB, "T"), (GIB, "G"), (MIB, "M"), (KIB, "K"))


def clock(moment: float) -> str:
    return time.strftime("%m/%d/%Y %H:%M:%S", time.localtime(moment))


def iso_clock(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(moment))


def size(amount: int, digits: int = 1) -> str:
    """`15.6G`. Rounds down, so that an amount shown can really be asked for."""
    unit, letter = next((pair for pair in _UNITS if amount >= pair[0]), (1, ""))
    return f"{amount * 10**digits // unit / 10**digits:.{digits}f}{letter}"


def exact_size(amount: int) -> str:
    unit, letter = next((pair for pair in _UNITS if amount and amount % pair[0] == 0), (1, ""))
    return f"{amount // unit}{letter}"


def padded(pairs: Mapping[str, object], width: int) -> list[str]:
    return [f"{key:{width - 1}} {printable(str(value))}" for key, value in pairs.items()]


def element(tag: str, value: object, **attributes: str) -> str:
    return f"{opening(tag, **attributes)}{escape(printable(str(value)), quote=False)}</{tag}>"


def opening(tag: str, **attributes: str) -> str:
    named = "".join(f' {name}="{escape(printable(text))}"' for name, text in attributes.items())
    return f"<{tag}{named}>"


def elements(pairs: Mapping[str, object]) -> list[str]:
    return [element(tag, value) for tag, value in pairs.items()]


def nested(tag: str, lines: Iterable[str], **attributes: str) -> list[str]:
    return [opening(tag, **attributes), *indented(lines), f"</{tag}>"]


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    return ["  " * depth + line for line in lines]
