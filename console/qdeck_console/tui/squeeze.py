"""Fewer bytes for the same picture: colours that are already set are not sent again."""

import re
from functools import lru_cache

_STYLE = re.compile(r"\x1b\[([0-9;]+)m")
_PARAMETER = re.compile(r"[34]8;2;\d+;\d+;\d+|[34]8;5;\d+|\d+")
_FOREGROUND = re.compile(r"[39]\d(;.*)?")
_BACKGROUND = re.compile(r"(4|10)\d(;.*)?")
_RESET = "0"


def squeezed(data: str) -> str:
    """For Textual's output, which gives each piece of text its whole style and a reset."""
    first, *rest = _STYLE.split(data)
    pieces, current = [first], _RESET
    for style, text in zip(rest[::2], rest[1::2], strict=True):
        if text:
            pieces += _change(current, style), text
            current = style
    return "".join(pieces) + _change(current, _RESET)


@lru_cache(4096)
def _change(old: str, new: str) -> str:
    if old == new:
        return ""
    if _RESET in (old, new):
        return f"\x1b[{new}m"
    before, after = _parts(old), _parts(new)
    if before[0] != after[0] or any(
        was and not now for was, now in zip(before, after, strict=True)
    ):
        return f"\x1b[0;{new}m"
    changed = ";".join(now for was, now in zip(before, after, strict=True) if now != was)
    return f"\x1b[{changed}m" if changed else ""


def _parts(style: str) -> list[str]:
    """The attributes, the colour of the text, and the colour behind it."""
    parts = ["", "", ""]
    for parameter in _PARAMETER.findall(style):
        if _FOREGROUND.fullmatch(parameter):
            parts[1] = parameter
        elif _BACKGROUND.fullmatch(parameter):
            parts[2] = parameter
        else:
            parts[0] += f"{parameter};"
    return parts
