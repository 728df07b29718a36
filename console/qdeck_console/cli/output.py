"""What the subcommands print. Nothing here reads its text as markup.

On a terminal, or with COLUMNS set, lines are wrapped and tables cut to fit. In a pipe nothing is
cut or wrapped, so that grep sees it all.
"""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import click
import msgspec
from rich.cells import cell_len, set_cell_size

from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.text import printable

_GAP = "  "


class Column(NamedTuple):
    title: str
    right: bool = False
    least: int = 0  # It may be cut down to this width; zero: never cut.
    spare: int = 0  # When cutting is not enough it is left out, the highest first; zero: never.
    colours: dict[str, str] = {}  # By a cell's text.


def has_terminal() -> bool:
    """Whether the console can be shown and typed at."""
    return os.isatty(0) and os.isatty(1) and os.environ.get("TERM") != "dumb"


def line_width() -> int:
    if sys.stdout.isatty() or "COLUMNS" in os.environ:
        return shutil.get_terminal_size().columns
    return sys.maxsize


def styled(text: str, colour: str | None = None, bold: bool = False) -> str:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return click.style(text, fg=colour, bold=bold or None)


def wrapped(text: str, indent: str = "", hanging: str | None = None) -> str:
    """Paths and other long words are kept whole, so that they can be copied."""
    return textwrap.fill(
        printable(text),
        line_width(),
        initial_indent=indent,
        subsequent_indent=indent if hanging is None else hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def say(*paragraphs: str, indent: str = "") -> None:
    for paragraph in paragraphs:
        print(wrapped(paragraph, indent))


def heading(text: str, *, first: bool = False) -> None:
    print(("" if first else "\n") + styled(wrapped(text), bold=True))


def warn(*texts: str) -> None:
    """Never wrapped: a refusal may quote a line, or give a command to paste."""
    sys.stdout.flush()
    for text in texts:
        print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)


def print_facts(facts: Sequence[tuple[str, str]], indent: str = "  ") -> None:
    """Labels, with their values lined up beside them."""
    width = max((len(printable(label)) for label, _ in facts), default=0)
    for label, value in facts:
        lead = indent + printable(label).ljust(width) + _GAP
        print(wrapped(value, lead, " " * len(lead)) or lead.rstrip())


def print_table(columns: Sequence[Column], rows: Iterable[Sequence[str]]) -> None:
    """Laid out here because rich's tables take minutes over a listing of 100,000 jobs.

    Most columns hold few different texts, and each of those is worked on once.
    """
    cells = list(zip(*rows, strict=True))
    texts = [{cell: printable(cell) for cell in set(column)} for column in cells]
    titles, shown = [], []
    for place, width in _fitted(columns, [each.values() for each in texts], line_width()).items():
        column = columns[place]
        titles.append(_padded(column, column.title, width))
        padded = {cell: _padded(column, text, width) for cell, text in texts[place].items()}
        shown.append(map(padded.__getitem__, cells[place]))
    lines = (_GAP.join(row).rstrip() for row in zip(*shown, strict=True))
    print("\n".join([styled(_GAP.join(titles).rstrip(), bold=True), *lines]))


def _fitted(
    columns: Sequence[Column], texts: Sequence[Collection[str]], room: int
) -> dict[int, int]:
    """The width of each column that is shown, by its place. An empty column is not."""
    widths = {
        place: max(len(columns[place].title), *map(cell_len, column))
        for place, column in enumerate(texts)
        if any(column)
    }
    least = {place: min(columns[place].least or width, width) for place, width in widths.items()}

    def excess(sizes: dict[int, int]) -> int:
        return sum(sizes.values()) + len(_GAP) * (len(sizes) - 1) - room

    for place in sorted(widths, key=lambda place: -columns[place].spare):
        if columns[place].spare and excess(least) > 0:
            del widths[place], least[place]
    for place in widths:
        widths[place] = max(least[place], widths[place] - max(0, excess(widths)))
    for place in reversed(widths):
        if columns[place].least and excess(widths) > 0:
            widths[place] = max(len(columns[place].title), widths[place] - excess(widths))
    return widths


def _padded(column: Column, text: str, width: int) -> str:
    if (room := width - cell_len(text)) < 0:
        text = set_cell_size(text, width - 3) + "..."
    if colour := column.colours.get(text):
        text = styled(text, colour)
    return " " * room + text if column.right else text + " " * room


def print_json(value: object) -> None:
    # The standard encoder escapes all control characters; msgspec indents far faster.
    print(msgspec.json.format(json.dumps(plain(value))))


def plain(value: object) -> Any:
    """A value as JSON holds it, with every field, so that a reader need not know the defaults.

    Bytes that are not UTF-8 become U+FFFD: many readers reject the lone surrogates that carry them.
    """
    match value:
        case str() | bytes():
            return os.fsencode(value).decode(errors="replace")
        case JobId() | Indexes():
            return str(value)
        case msgspec.Struct():
            return {name: plain(getattr(value, name)) for name in value.__struct_fields__}
        case dict():
            return {plain(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
    return value
