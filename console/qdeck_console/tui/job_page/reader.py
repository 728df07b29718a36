"""A reader's position in one output file, and what is to be seen there."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from qdeck_console.tui.job_page.output_file import OutputFile, Place, Row, opened


@dataclass
class Look:
    """What is wanted from the next look at the file."""

    width: int = 80
    height: int = 20
    top: Place | None = None  # None follows the end.
    move: int = 0
    search: str = ""
    search_from: int | None = None  # Unset: from the edge of the page.
    backwards: bool = False
    known: Sight | None = None  # The answer, if the file has not changed.


@dataclass
class Sight:
    rows: list[Row] = field(default_factory=list)
    size: int = 0
    at_end: bool = True
    found: int | None = None  # The match's offset, and its row.
    found_at: Place | None = None
    trouble: OSError | None = None
    version: object = None


def look(path: str, wish: Look, wanted: Callable[[], bool] = lambda: True) -> Sight:
    """A search goes round the end of the file, and gives up once it is no longer `wanted`."""
    try:
        with opened(path, wish.width) as file:
            if wish.known and wish.known.version == file.version:
                return wish.known
            return _sight(file, wish, wanted)
    except OSError as trouble:
        return Sight(trouble=trouble)


def _sight(file: OutputFile, wish: Look, wanted: Callable[[], bool]) -> Sight:
    sight = Sight(size=file.size, version=file.version)
    last = file.last_page(wish.height)
    top = file.moved(last if wish.top is None else min(wish.top, last), wish.move)
    if wish.search:
        sight.found = _search(file, wish, top, wanted)
    if sight.found is not None:
        sight.found_at = file.place_of(sight.found)
        top = file.moved(sight.found_at, -(wish.height // 3))
    sight.at_end = top >= last
    sight.rows = list(islice(file.rows_from(min(top, last)), wish.height))
    return sight


def _search(file: OutputFile, wish: Look, top: Place, wanted: Callable[[], bool]) -> int | None:
    edge = top.offset if wish.search_from is None else wish.search_from + (not wish.backwards)
    for start in edge, file.size if wish.backwards else 0:
        if (found := file.find(wish.search, start, wish.backwards, wanted)) is not None:
            return found
    return None
