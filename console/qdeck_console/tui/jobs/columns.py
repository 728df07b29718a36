"""Which columns the job list has at a width, and what each says of a job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from qdeck_console.presenting import (
    gpu_words,
    memory_words,
    seconds_run,
    short_duration,
    tally_words,
)
from qdeck_console.tui.layout import apportion, fit, padded, width_of
from qdeck_console.tui.looks import Line, Looks
from qdeck_protocol.calls import Order
from qdeck_protocol.jobs import JobRow, State, Tally
from qdeck_protocol.reasons import Progress, Wait
from qdeck_protocol.text import printable
from qdeck_protocol.units import MINUTE, clock_words, size_words

GUTTER = 2  # For the cursor and the mark.
_LEAST_FOR_REASON = 30
_ROOMY = 130
_NEARLY_OUT_OF_TIME = 0.9
_STUCK = (Wait.NEVER_FITS, Wait.QUEUE_GONE, Progress.OUT_OF_CONTACT)


@dataclass(frozen=True)
class Column:
    title: str
    text: Callable[[JobRow, float], str]
    least: int
    most: int
    order: Order | None = None
    right: bool = False
    purpose: str = "text"


def elapsed(row: JobRow, now: float) -> int:
    """A running job's clock moves by minutes after the first, so that an idle screen is still."""
    seconds = int(seconds_run(row, now))
    return seconds if row.state.ended or seconds < MINUTE else seconds - seconds % MINUTE


def _time(row: JobRow, now: float) -> str:
    if row.started is None:
        return f"max {short_duration(row.walltime)}" if row.walltime and not row.state.ended else ""
    limited = row.walltime and row.state is State.RUNNING and not row.tasks
    return short_duration(elapsed(row, now)) + f"/{short_duration(row.walltime)}" * bool(limited)


def _submitted(row: JobRow, now: float) -> str:
    return clock_words(row.submitted, max(now, row.submitted + 5 * MINUTE))


def _peak(row: JobRow, _: float) -> str:
    return size_words(row.memory_peak) if row.memory_peak else ""


ID = Column("ID", lambda row, _: row.id, 3, 24, Order.ID, purpose="accent")
NAME = Column("NAME", lambda row, _: row.parameter or row.name, 10, 16, Order.NAME)
OWNER = Column("USER", lambda row, _: row.owner, 5, 10, Order.OWNER, purpose="muted")
QUEUE = Column("QUEUE", lambda row, _: row.queue, 6, 12, Order.QUEUE, purpose="muted")
STATE = Column("STATE", lambda row, _: f"  {row.state}", 9, 11, Order.STATE)
CORES = Column("CORES", lambda row, _: f"{row.cores:,}", 5, 7, Order.CORES, right=True)
MEMORY = Column("MEMORY", lambda row, _: memory_words(row.memory), 8, 9, Order.MEMORY, right=True)
GPUS = Column("GPUS", lambda row, _: gpu_words(row.gpus), 4, 6, right=True)
PEAK = Column("PEAK", _peak, 8, 9, right=True, purpose="muted")
SUBMITTED = Column("SUBMITTED", _submitted, 9, 16, right=True, purpose="muted")
TIME = Column("TIME", _time, 9, 13, Order.STARTED, right=True)
_IN_ORDER = (ID, NAME, OWNER, QUEUE, STATE, CORES, MEMORY, GPUS, PEAK, SUBMITTED, TIME)


class Table:
    """Columns only ever widen, so the list does not jitter as jobs come and go."""

    def __init__(self) -> None:
        self._needs = {column: column.least for column in _IN_ORDER}
        self._owners: set[str] = set()
        self._sweep = False
        self._gpus = False
        self._widths: dict[Column, int] = {}
        self._gap = " "
        self._rest = 0

    def arrange(self, rows: Sequence[JobRow], width: int, now: float) -> None:
        for column, need in self._needs.items():
            texts = (cell_len(printable(column.text(row, now))) for row in rows)
            self._needs[column] = max(need, *texts, 0)
        if len(self._owners) < 2:
            self._owners.update(row.owner for row in rows)
        self._sweep |= any(row.parameter for row in rows)
        self._gpus |= any(row.gpus for row in rows)
        roomy = width >= _ROOMY
        self._gap = "  " if roomy else " "
        shared = [OWNER] if len(self._owners) > 1 else []
        wanted_most = [*shared, CORES, MEMORY, *[GPUS] * self._gpus]
        optional = dict.fromkeys([*wanted_most, TIME, QUEUE, OWNER, PEAK, SUBMITTED])
        widths, rest = {}, width - GUTTER - 1
        for column in (ID, NAME, STATE, *optional):
            most = (
                max(column.most, width // (4 if self._sweep else 7))
                if column is NAME
                else column.most
            )
            wanted = min(self._needs[column], most)
            keep = _LEAST_FOR_REASON if column in wanted_most else width // 3 + 10
            if column not in optional or rest - wanted - len(self._gap) >= keep:
                widths[column] = wanted
                rest -= wanted + len(self._gap)
        self._widths = {column: widths[column] for column in _IN_ORDER if column in widths}
        self._rest = rest

    def order_at(self, x: int) -> Order | None:
        edge = GUTTER
        for column, width in self._widths.items():
            edge += width + len(self._gap)
            if x < edge:
                return column.order
        return None

    def heading(self, looks: Looks, order: Order, descending: bool) -> Line:
        line = [looks.text(" " * GUTTER)]
        arrow = looks.glyphs.descending if descending else looks.glyphs.ascending
        for column, width in self._widths.items():
            title = "PARAMETER" if column is NAME and self._sweep else column.title
            sorted_by = column.order is order
            title = title.rjust(width if column.right else 0) + arrow * sorted_by
            purpose = "accent bold" if sorted_by else "muted bold"
            line.append(looks.text(fit(title, width + len(self._gap)), purpose))
        return [*line, looks.text(" PROGRESS OR REASON", "muted bold")]

    def line(self, looks: Looks, row: JobRow, now: float) -> Line:
        """Everything right of the gutter."""
        line = []
        for column, width in self._widths.items():
            text, purpose = column.text(row, now), "muted" if row.state.ended else column.purpose
            if column is STATE:
                text, purpose = f"{looks.state_glyph(row.state)} {row.state}", row.state
            line.append(looks.text(fit(text, width, column.right) + self._gap, purpose))
        return [*line, looks.text(" "), *self._progress(looks, row, now)]

    def _progress(self, looks: Looks, row: JobRow, now: float) -> Line:
        cells = max(6, min(20, self._rest // 5))
        line: Line = []
        words = row.reason
        if row.tasks and (row.tasks.running or row.tasks.ended):
            line = [*tally_bar(looks, row.tasks, cells), looks.text(" ")]
            words = _tally(row, row.tasks, self._rest - cells - 1)
        elif row.state is State.RUNNING:
            if row.walltime:
                used = elapsed(row, now) / row.walltime
                purpose = "bad" if used >= _NEARLY_OUT_OF_TIME else "accent"
                line = [*looks.bar(used, cells, purpose), looks.text(" ")]
            if TIME not in self._widths:
                words = f"{_time(row, now)} {words}"
        elif row.tasks and not row.state.ended:
            words = f"{row.tasks.total:,} tasks: {words}"
        room = self._rest - width_of(line)
        return padded([*line, looks.text(fit(words, room), _tone(row))], self._rest)


def _tally(row: JobRow, tally: Tally, room: int) -> str:
    words = tally_words(row)
    if tally.waiting and row.reason_code not in tuple(Progress) and row.reason:
        words += f"; {row.reason}"
    if len(words.partition(";")[0]) <= room:
        return words
    return f"{tally.done:,}/{tally.total:,} done" + f", {tally.failed:,} failed" * bool(
        tally.failed
    )


def _tone(row: JobRow) -> str:
    if row.reason_code in _STUCK:
        return "bad"
    if row.reason_code == Progress.SUSPENDED:
        return "held"
    return "text" if row.state is State.RUNNING else row.state


def tally_bar(looks: Looks, tally: Tally, width: int) -> Line:
    parts = {
        "good": tally.done,
        "failed": tally.failed,
        "cancelled": tally.cancelled,
        "accent": tally.running,
        "faint": tally.waiting,
    }
    # A sliver is not worth a whole cell, unless it is of failures or of what is left to do.
    least = {"failed": 1, "faint": 1}
    sliver = tally.total / width / 2
    parts = {kind: n for kind, n in parts.items() if n >= least.get(kind, sliver)} or {"faint": 1}
    glyphs = {"faint": looks.glyphs.track}
    return [
        looks.text(glyphs.get(purpose, looks.glyphs.bar) * cells, purpose)
        for purpose, cells in zip(parts, apportion(list(parts.values()), width), strict=True)
    ]
