"""Reading a job's output a screenful at a time, however large the file is.

A place in the file is a byte offset, so nothing is ever indexed or read whole. Everything here can
block on a hung mount, and so must run off the event loop.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from rich.cells import chop_cells

from qdeck_console.workplace import OpenFile, workplace
from qdeck_protocol.text import printable

# A line also ends at a multiple of this offset if the whole block before it holds no line feed.
# That bounds every search for a line's ends, and gives the same lines in either direction.
BLOCK = 64 * 1024
SEARCH_BLOCK = 1024 * 1024


class Place(NamedTuple):
    """A row on screen: where its line starts, and which of the line's wrapped rows it is."""

    offset: int = 0
    row: int = 0


class Row(NamedTuple):
    place: Place
    text: str


def shown(line: bytes) -> str:
    """A line as text: the last state of a progress bar, with control codes spelled out."""
    last = line.rstrip(b"\r\n").rpartition(b"\r")[2]
    return printable(os.fsdecode(last).expandtabs())


def pattern_for(words: str) -> re.Pattern[str]:
    """Plain text, in any letter case unless it has capitals."""
    return re.compile(re.escape(words), re.IGNORECASE if words == words.lower() else 0)


class OutputFile:
    """An open file as it was when opened, wrapped to `width` cells."""

    def __init__(self, file: OpenFile, width: int) -> None:
        self._file = file
        self.size, self.version = file.status()
        self._width = max(2, width)

    def rows_from(self, place: Place) -> Iterator[Row]:
        start, skipped = self._line_start(place.offset), place.row
        while start < self.size:
            line = self._line(start)
            if not line:  # Truncated since it was opened.
                return
            rows = self._rows(start, line)
            yield from rows[min(skipped, len(rows) - 1) :]
            start, skipped = start + len(line), 0

    def rows_before(self, place: Place) -> Iterator[Row]:
        """Nearest first."""
        start = place.offset
        if place.row:
            yield from reversed(self._rows(start, self._line(start))[: place.row])
        while start > 0:
            start = self._line_start(start - 1)
            yield from reversed(self._rows(start, self._line(start)))

    def last_page(self, height: int) -> Place:
        return self.moved(Place(self.size), -height)

    def moved(self, place: Place, rows: int) -> Place:
        passed = (
            islice(self.rows_before(place), -rows)
            if rows < 0
            else islice(self.rows_from(place), rows + 1)
        )
        return [place, *(row.place for row in passed)][-1]

    def find(
        self, words: str, start: int, backwards: bool, wanted: Callable[[], bool] = lambda: True
    ) -> int | None:
        """The offset of the first match from `start` on, or of the last one before it."""
        needle = os.fsencode(words)
        fold = words == words.lower()
        blocks = (
            range(start - SEARCH_BLOCK, -SEARCH_BLOCK, -SEARCH_BLOCK)
            if backwards
            else range(start, self.size, SEARCH_BLOCK)
        )
        for block in blocks:
            if not wanted():
                break
            first = max(0, block)
            data = self._read(first, block + SEARCH_BLOCK + len(needle) - 1)
            data = data.lower() if fold else data
            if (found := data.rfind(needle) if backwards else data.find(needle)) >= 0:
                return first + found
        return None

    def place_of(self, offset: int) -> Place:
        """The row that shows the byte at `offset`."""
        start = self._line_start(offset)
        before = self._read(start, offset + 1)
        rows = len(self._rows(start, self._line(start)))
        return Place(start, min(rows, len(self._rows(start, before))) - 1)

    def _rows(self, start: int, line: bytes) -> list[Row]:
        pieces = chop_cells(shown(line), self._width) or [""]
        return [Row(Place(start, number), piece) for number, piece in enumerate(pieces)]

    def _line_start(self, offset: int) -> int:
        """Of the line that holds `offset`."""
        block = offset - offset % BLOCK
        first = max(0, block - BLOCK)
        for near in max(first, offset - 512), first:
            if (feed := self._read(near, offset).rfind(b"\n")) >= 0:
                return near + feed + 1
        return block

    def _line(self, start: int) -> bytes:
        limit = start + BLOCK + -start % BLOCK
        for end in min(limit, start + 512), limit:
            line, feed, _ = self._read(start, end).partition(b"\n")
            if feed:
                break
        return line + feed

    def _read(self, start: int, end: int) -> bytes:
        return self._file.read(max(0, min(end, self.size) - start), start)


@contextmanager
def opened(path: str, width: int) -> Iterator[OutputFile]:
    """Open afresh for each look: only then does NFS show what another host has written."""
    with workplace().opened(path) as file:
        yield OutputFile(file, width)
