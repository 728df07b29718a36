"""A TOML file as tables that know their own lines, so that every complaint can point at one."""

import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from datetime import time
from typing import Any

import msgspec

from qdeck_daemon.reading.blame import real_ones
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import quoted, shortened
from qdeck_protocol.text import closest, printable
from qdeck_protocol.units import MIB, size_words

MAX_FILE_SIZE = 4 * MIB

_KEY = re.compile(r"""[\w-]+|"([^"]*)"|'([^']*)'""")
_UNQUOTED_VALUE = re.compile(
    r"""(=\s*)(?!true\b|false\b)([^\s"'\[{,}#][^,}#]*?)(?=\s*(?:[,}#]|$))"""
)
_UNQUOTED_ITEM = re.compile(r"""([\[,]\s*)(@?\w[\w.@-]*)(?=\s*[,\]])""")
_TRUTH = re.compile(r"\b(?:true|false)\b", re.IGNORECASE)
_TYPOGRAPHY = str.maketrans("“”‘’\u00a0", "\"\"'' ", "\ufeff\u200b")
_TEXT_OR_COMMENT = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|#.*""")
_TWO_FIELDS = re.compile(r"=\s*(\d\d:\d\d)(?!:)")


class Table:
    """Keys are matched in any letter case."""

    def __init__(
        self, file: str, lines: list[str], entries: dict[str, Any], path: tuple[str, ...] = ()
    ) -> None:
        self._file, self._lines, self._path = file, lines, path
        self._entries: dict[str, tuple[str, Any]] = {}
        for key, value in entries.items():
            if (folded := key.strip().lower()) in self._entries:
                first = self._entries[folded][0]
                self._entries[folded] = key, value
                raise self.refusal(folded, f"{quoted(key)} repeats {quoted(first)}. Keep one.")
            self._entries[folded] = key, value

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def spelling(self, key: str) -> str:
        return self._entries[key][0].strip()

    def allow_only(self, keys: Collection[str], advice: dict[str, str] | None = None) -> None:
        for key in self:
            if key not in keys:
                place = f"in [{shortened('.'.join(self._path))}]" if self._path else "at the top"
                text = f"{quoted(self.spelling(key))} is not a setting {place}. "
                if advice and key in advice:
                    raise self.refusal(key, text + advice[key])
                text += real_ones("setting", keys)
                if guess := closest(key, keys):
                    text += f" Did you mean {guess}?"
                elif len(self._path) == 2 and isinstance(self._entries[key][1], dict):
                    name = f'{self._path[0]}."{self._path[1]}.{self.spelling(key)}"'
                    text += f" A name with a dot needs quotes: [{shortened(name)}]"
                raise self.refusal(key, text)

    def table(self, key: str) -> Table:
        """An absent table is empty."""
        name = self._entries[key][0] if key in self else key
        path = (*self._path, name)
        wanted = f"a table, such as [{shortened('.'.join(path))}] with its settings below it"
        return Table(self._file, self._lines, self.typed(key, dict, wanted, {}), path)

    def typed(self, key: str, kind: Any, wanted: str, default: Any = None) -> Any:
        if key not in self:
            return default
        try:
            return msgspec.convert(self._entries[key][1], kind)
        except msgspec.ValidationError:
            raise self.refusal(key, f"{shortened(self.spelling(key))} must be {wanted}.") from None

    def parsed[Parsed](self, key: str, parse: Callable[[str], Parsed]) -> Parsed:
        """Read a value as if it had been typed on a command line."""
        try:
            return parse(self.text(key))
        except Refusal as trouble:
            if trouble.fault is Fault.BAD_SETTINGS:
                raise
            raise self.refusal(key, trouble.text) from None

    def text(self, key: str) -> str:
        """Without quotes, TOML reads 01:00:00 as a time of day, which spells the same."""
        value = self._entries[key][1]
        if isinstance(value, list | dict):
            raise self.refusal(key, f"{shortened(self.spelling(key))} must be one value.")
        return value.isoformat() if isinstance(value, time) else str(value).strip()

    def refusal(self, key: str, text: str) -> Refusal:
        path = (*self._path, self._entries[key][0] if key in self else key)
        return _refusal(self._file, self._lines, _line_of(path, self._lines), text)


def load(data: bytes, file: str) -> Table:
    if len(data) > MAX_FILE_SIZE:
        raise _refusal(file, [], 0, f"The file is over the limit of {size_words(MAX_FILE_SIZE)}.")
    if b"\0" in data:
        raise _refusal(file, [], 0, "The file is UTF-16 or is not text. Save it as UTF-8.")
    lines = re.split(r"\r\n?|\n", data.decode("utf-8-sig", "surrogateescape"))
    try:
        entries = tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        raise _syntax_refusal(file, lines, str(error)) from None
    except RecursionError, ValueError:
        raise _refusal(file, [], 0, "A value is too long or is nested too deeply.") from None
    _check_times(file, lines)
    return Table(file, lines, entries)


def _check_times(file: str, lines: list[str]) -> None:
    """TOML takes 10:00 for ten o'clock, which would be ten hours. To a job it is ten minutes."""
    for number, line in enumerate(lines, 1):
        if found := _TWO_FIELDS.search(_syntax_of(line)):
            text = (
                f"Without quotes, {found[1]} could mean hours or minutes. "
                f'Write "{found[1]}:00" for hours, or "00:{found[1]}" for minutes.'
            )
            raise _refusal(file, lines, number, text)


def _syntax_of(line: str) -> str:
    return _TEXT_OR_COMMENT.sub("", line)


def _syntax_refusal(file: str, lines: list[str], complaint: str) -> Refusal:
    cause, _, place = complaint.rpartition(" (at ")
    found = re.match(r"line (\d+)", place)
    number = int(found[1]) if found else len("\n".join(lines).rstrip().split("\n"))
    line = lines[number - 1].strip()[:200]
    plain = line.translate(_TYPOGRAPHY)
    in_quotes = _UNQUOTED_VALUE.sub(_in_quotes, plain)
    if _is_toml(line):
        text = f"{printable(cause)}. Each table and each setting may appear only once."
        return _refusal(file, lines, number, text if "Cannot" in cause else f"{printable(cause)}.")
    for corrected, text in (
        (plain, "The line has typographic quotes or spaces, as word processors make."),
        (_TRUTH.sub(lambda word: word[0].lower(), plain), "true and false take small letters."),
        (in_quotes, "Text needs quotes around it."),
        (_UNQUOTED_ITEM.sub(r'\1"\2"', plain), "Each name needs quotes around it."),
    ):
        if _is_toml(corrected):
            refusal = _refusal(file, lines, number, text)
            return Refusal(refusal.fault, f"{refusal.text}\n  Corrected:  {printable(corrected)}")
    text = f'This is not valid TOML: {printable(cause)}. Write key = "value", or [table].'
    return _refusal(file, lines, number, text)


def _in_quotes(match: re.Match[str]) -> str:
    value = match[2].lower() if match[2].lower() in ("true", "false") else f'"{match[2]}"'
    return match[0] if match[2].isdigit() else match[1] + value


def _is_toml(line: str) -> bool:
    try:
        tomllib.loads(line)
    except tomllib.TOMLDecodeError:
        return False
    return True


def _line_of(path: tuple[str, ...], lines: list[str]) -> int:
    """The first line that spells the most of `path`, counted from 1; tomllib keeps no places."""
    table: list[str] = []
    braces: list[list[str]] = []  # The inline tables that earlier lines left open.
    best, best_depth = 0, 0
    for number, line in enumerate(lines, 1):
        code = line.partition("#")[0].strip()
        if code.startswith("["):
            keys = table = _keys(code)
        else:
            keys = (braces[-1] if braces else table) + _keys(code.partition("=")[0])
        for brace in re.findall(r"[{}]", _syntax_of(line)):
            braces = [*braces, keys] if brace == "{" else braces[:-1]
        depth = min(len(keys), len(path))
        if tuple(keys[:depth]) == path[:depth] and depth > best_depth:
            best, best_depth = number, depth
    return best


def _keys(text: str) -> list[str]:
    return [match[1] or match[2] or match[0] for match in _KEY.finditer(text)]


def _refusal(file: str, lines: list[str], number: int, text: str) -> Refusal:
    if not number:
        return Refusal(Fault.BAD_SETTINGS, f"{printable(file)}: {text}")
    return Refusal(
        Fault.BAD_SETTINGS,
        f"{printable(file)}, line {number}: {text}\n"
        f"  As written: {shortened(lines[number - 1].strip(), 200)}",
    )
