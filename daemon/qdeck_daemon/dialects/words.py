"""Words as typed on a command line or in a directive, and refusals that point at them."""

import re
from collections.abc import Mapping

from qdeck_protocol.record import Value
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import printable

COMMAND_LINE = "command line"
VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)
# The surrogates stand for the same characters in a file saved as Windows-1252.
DASHES = "‐‑‒–—―−﹘﹣－\udc96\udc97"
_SINGLE_QUOTES, _DOUBLE_QUOTES = "‘’‚‛´\udc91\udc92", "“”„‟«»\udc93\udc94"
QUOTES = _SINGLE_QUOTES + _DOUBLE_QUOTES
_PLAIN = str.maketrans(
    dict.fromkeys(DASHES, "-")
    | dict.fromkeys(_SINGLE_QUOTES, "'")
    | dict.fromkeys(_DOUBLE_QUOTES, '"')
)
_TYPOGRAPHIC = re.compile(f"[{DASHES}{QUOTES}]")
INVISIBLE = "\u200b\u200c\u200d\u2060\ufeff\u00ad"
BLANK = rf"(?:[^\S\n]|[\udca0{INVISIBLE}])*+"
OPTION = rf"{BLANK}[-{DASHES}]{{1,2}}[A-Za-z]"
_PIECE = re.compile(
    rf"""(?P<space>[\s\udca0]+)|(?P<invisible>[{INVISIBLE}]+)|'(?P<single>[^']*)'"""
    rf"""|"(?P<double>[^"]*)"|\\(?P<escaped>.?)|(?P<bare>[^\s\udca0{INVISIBLE}'"\\]+)|(?P<open>.)""",
    re.DOTALL,
)
_QUOTED_CHARACTERS, _KEPT_CHARACTERS = 300, 1000


class Origin(Value, frozen=True):
    """Where something was typed."""

    source: str  # "command line", "script line 4"
    line: str

    @staticmethod
    def of(source: str, line: str) -> Origin:
        """Of a huge line, only the start is ever shown."""
        return Origin(source, line[:_KEPT_CHARACTERS])

    @staticmethod
    def at(script: str, place: int) -> Origin:
        """The script's line that begins at this character."""
        number = script.count("\n", 0, place) + 1
        line = script[place : place + _KEPT_CHARACTERS].partition("\n")[0]
        return Origin(f"script line {number}", line.strip())

    @property
    def in_script(self) -> bool:
        return self.source != COMMAND_LINE

    def note(self, text: str) -> str:
        return f"{self.source[:1].upper()}{self.source[1:]}: {text}"

    def refusal(self, fault: Fault, problem: str, corrected: str = "") -> Refusal:
        lines = [self.note(problem), f"  As written: {shortened(self.line, _QUOTED_CHARACTERS)}"]
        if corrected and corrected != self.line:
            lines.append(f"  Corrected:  {shortened(corrected, _QUOTED_CHARACTERS)}")
        return Refusal(fault, "\n".join(lines))

    def replacing(self, wrong: str, right: str) -> str:
        """The line with the last `wrong` put right; the last, to spare the directive's prefix."""
        before, found, after = self.line.rpartition(wrong)
        return before + right + after if found else ""


class Word(Value, frozen=True):
    text: str
    # The text with `\,` for each comma that was quoted as part of a value, as in A='x,y'.
    guarded: str
    unset: tuple[str, ...] = ()  # The variables in it that have no value, and stay as typed.

    @staticmethod
    def plain(text: str) -> Word:
        return Word(text, text)


def variable_names(text: str) -> list[str]:
    return [bare or braced for bare, braced in VARIABLE.findall(text)]


def expand(text: str, values: Mapping[str, str]) -> str:
    return VARIABLE.sub(lambda match: values.get(match[1] or match[2], match[0]), text)


def refuse_typography(text: str, origin: Origin) -> None:
    if found := _TYPOGRAPHIC.search(text):
        char = found[0]
        kind = "dash" if char in DASHES else "quote"
        code = f" (U+{ord(char):04X})" if char.isprintable() else ""
        raise origin.refusal(
            Fault.USAGE,
            f"{printable(char)}{code} is a typographic {kind}, as web pages and word processors "
            f"write it. Only the keyboard's plain {char.translate(_PLAIN)} works here.",
            origin.line.translate(_PLAIN),
        )


def split_words(
    text: str, origin: Origin, values: Mapping[str, str], notes: list[str]
) -> list[Word]:
    """Split a directive as a shell would, up to its comment, filling in variables from `values`."""
    words: list[list[Word]] = [[]]
    filled: dict[str, None] = {}
    odd_spaces = False
    for match in _PIECE.finditer(text):
        kind = match.lastgroup or ""
        piece, pieces = match[kind], words[-1]
        if kind == "bare" and not pieces and piece.startswith("#"):
            break
        if kind == "open":
            raise origin.refusal(Fault.USAGE, f"The quote {piece} is never closed.")
        if kind in ("space", "invisible"):
            odd_spaces |= not piece.isascii()
            if kind == "space":
                words.append([])
            continue
        if kind == "bare":
            refuse_typography(piece, origin)
        names = variable_names(piece) if kind in ("bare", "double") else []
        filled |= dict.fromkeys(name for name in names if name in values)
        follows_equals = bool(pieces) and pieces[-1].text.endswith("=")
        protected = kind == "escaped" or (kind != "bare" and follows_equals)
        pieces.append(_piece(piece, names, values, protected))
    if odd_spaces:
        notes.append(origin.note("Non-breaking or invisible spaces were read as plain ones."))
    notes += [
        origin.note(f"${name} was filled in at submission, as '{shortened(values[name])}'.")
        for name in filled
    ]
    return [
        Word(
            "".join(piece.text for piece in pieces),
            "".join(piece.guarded for piece in pieces),
            tuple(name for piece in pieces for name in piece.unset),
        )
        for pieces in words
        if pieces
    ]


def _piece(text: str, names: list[str], values: Mapping[str, str], protected: bool) -> Word:
    known = {name: values[name] for name in names if name in values}
    if sum(len(known.get(name, "")) for name in names) > 2**20:
        raise Refusal(Fault.USAGE, "The variables in one directive may hold 1 MiB in all.")
    return Word(
        expand(text, known),
        expand(_guard(text) if protected else text, {k: _guard(v) for k, v in known.items()}),
        tuple(name for name in names if name not in known),
    )


def _guard(text: str) -> str:
    return text.replace(",", "\\,")
