"""What the terminal can show, and the filters that keep everything within that."""

import locale
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

from qdeck_console.tui.themes import PALETTES
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import listed, printable

_STAND_INS = {
    "-": "─━╌═╸╺╴╶–—▔",
    "|": "│┃║▏▎▕▊▌▐",
    "_": "▁▂",
    ".": "·",
    "~": "…",
    "*": "•",
    ">": "→▸▶›",
    "<": "←◂◀‹",
    "^": "↑▴▲",
    "v": "↓▾▼",
    "x": "×",
    "'": "‘’",
    '"': "“”",
}
_STAND_IN = {fancy: plain for plain, fancies in _STAND_INS.items() for fancy in fancies}


@dataclass(frozen=True)
class Terminal:
    theme: str = "dark"
    ascii_only: bool = False
    colour: bool = True

    @classmethod
    def of(cls, environment: Mapping[str, str]) -> Self:
        term = environment.get("TERM", "")
        colour = not environment.get("NO_COLOR") and not term.startswith(("vt", "dumb"))
        many_colours = any(word in term for word in ("256", "direct", "kitty", "ghostty")) or (
            environment.get("COLORTERM") in ("truecolor", "24bit")
        )
        theme = environment.get("QDECK_THEME", "").strip().lower()
        if theme and theme not in PALETTES:
            raise Refusal(
                Fault.BAD_SETTINGS,
                f"QDECK_THEME is '{printable(theme)}', which is not a theme. "
                f"Choose {listed(list(PALETTES), joiner='or')}.",
            )
        theme = (theme or ("dark" if many_colours else "ansi")) if colour else "ansi"
        return cls(theme, ascii_only(environment), colour)


def ascii_only(environment: Mapping[str, str]) -> bool:
    if asked := environment.get("QDECK_ASCII", "").strip().lower():
        return asked not in ("0", "no", "false")
    # Python turns the C locale into C.UTF-8 by setting LC_CTYPE, whatever the terminal is.
    coerced = environment.get("LC_CTYPE") == "C.UTF-8" and not environment.get("LC_ALL")
    if coerced and environment.get("LANG") in ("C", "POSIX"):
        return True
    return locale.getencoding().upper().replace("-", "") != "UTF8"


@lru_cache(4096)
def _plain(char: str) -> str:
    """ASCII of the same width."""
    if char in _STAND_IN:
        return _STAND_IN[char]
    if "─" <= char <= "╿":
        return "+"
    if "▀" <= char <= "▟":
        return "#"
    base = unicodedata.normalize("NFD", char)[0]
    return (base if base.isascii() else "?") * cell_len(char)


def ascii_text(text: str) -> str:
    return text if text.isascii() else "".join(c if c.isascii() else _plain(c) for c in text)


class AsciiFilter(LineFilter):
    """Catches what the glyph set cannot: borders, scrollbars and people's own text."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(ascii_text(text), style) for text, style, _ in segments]


class ColourlessFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(text, style and style.without_color) for text, style, _ in segments]
