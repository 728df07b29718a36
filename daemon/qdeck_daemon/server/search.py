"""A listing's search words and order, as SQL."""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from qdeck_daemon.server import columns
from qdeck_protocol.calls import ListJobs, Order
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.pages import Page
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import closest, listed, printable

_FIELDS = ("user", "queue", "state", "node", "id", "name")
_STATE_WORDS = {
    **{state.value: [state] for state in State},
    "active": [state for state in State if not state.ended],
    "ended": [state for state in State if state.ended],
}
_ORDERS = {
    Order.STATE: ["phase", "place"],
    Order.ID: [],
    Order.NAME: ["name_order"],
    Order.OWNER: ["owner", "phase", "place"],
    Order.QUEUE: ["queue"],
    Order.CORES: ["cores"],
    Order.MEMORY: ["memory"],
    Order.STARTED: ["started"],
    Order.ENDED: ["phase", "place"],  # Read backwards.
}
_CHEAP_TO_SIFT = (Order.STATE, Order.ENDED, Order.ID)  # What a search tests lies along these.
_MOST_TERMS = 200
_READ_FOR_EACH_ROW = 25
_NEAR = 1000
JobsOnNode = Callable[[str], Iterable[int]]


class Word(NamedTuple):
    field: str  # Empty for free text.
    values: list[str]  # Any of them will do.
    negated: bool


def read_search(search: str) -> list[Word]:
    try:
        parts = shlex.split(search) if '"' in search else search.split()
    except ValueError:  # A quote that is still being typed.
        parts = search.replace('"', " ").split()
    words = []
    for part in map(printable, parts):
        negated = part.startswith("-") and len(part) > 1
        field, colon, value = part[negated:].partition(":")
        field = {"owner": "user"}.get(field.lower(), field.lower())
        if not colon or field not in _FIELDS:
            words.append(Word("", [part[negated:]], negated))
        elif values := [each for each in value.split(",") if each]:
            words.append(Word(field, values, negated))
    if sum(len(word.values) for word in words) > _MOST_TERMS:
        raise Refusal(Fault.BAD_VALUE, f"A search may have at most {_MOST_TERMS} terms.")
    return words


def states_named(value: str) -> list[State]:
    """The first letters of a state are enough, so that a filter works as it is typed."""
    found = [
        s for word, states in _STATE_WORDS.items() if word.startswith(value.lower()) for s in states
    ]
    if not found:
        guess = closest(value, _STATE_WORDS)
        hint = f"Did you mean {guess}?" if guess else f"Use {listed([*_STATE_WORDS], 9, 'or')}."
        raise Refusal(Fault.BAD_VALUE, f"'{value}' is not a state. {hint}")
    return found


class Found(NamedTuple):
    numbers: list[int]  # In no order.
    total: int
    offset: int = 0


class Search:
    """`locate` may have to go through every job, and `read` takes only those that it found."""

    def __init__(self, query: ListJobs, jobs_on: JobsOnNode) -> None:
        clauses, values = list[str](), list[Any]()
        for word in read_search(query.search):
            terms = [_term(word.field, value, jobs_on) for value in word.values]
            clauses.append(f"{'NOT ' * word.negated}({' OR '.join(sql for sql, _ in terms)})")
            values += (value for _, term_values in terms for value in term_values)
        if query.ended_since:
            clauses.append(f"(phase, place) <= ({columns.ENDED}, ?)")
            values.append(-query.ended_since)
        self._query, self._where, self._values = query, " AND ".join(clauses) or "1", values
        self._source = f"FROM jobs WHERE {self._where}" if clauses else "FROM jobs"
        self._is_filtered = bool(clauses)
        order = Order.ID if query.after else query.order
        # The plus has SQLite find recent jobs by index and sort them, and not read all history.
        is_recent_by_id = query.ended_since and order is Order.ID
        self._keys = [*_ORDERS[order], "+number" if is_recent_by_id else "number"]
        self._descending = not query.after and query.descending != (order is Order.ENDED)
        self.is_by_id = order is Order.ID and not self._descending

    def page(self, db: Connection) -> Page[JobRow]:
        return self.nearby(db) or self.read(db, self.locate(db))

    def nearby(self, db: Connection) -> Page[JobRow] | None:
        """The next page of a long listing, if reading on for a little fills it."""
        if not self._query.after:
            return None
        after, limit = JobId.parse(self._query.after).number, self._query.limit
        last = after + _READ_FOR_EACH_ROW * limit
        query = f"""SELECT listed FROM jobs NOT INDEXED
                    WHERE number > ? AND number <= ? AND {self._where} ORDER BY number LIMIT ?"""
        rows = _rows(db, query, [after, last, *self._values, limit])
        if len(rows) < limit and _numbers(db, "FROM jobs WHERE number > ? LIMIT 1", [last]):
            return None
        return Page(rows, len(rows))

    def locate(self, db: Connection) -> Found:
        query, values = self._query, self._values
        if query.after:
            rest = f"FROM jobs WHERE +number > ? AND {self._where} ORDER BY +number LIMIT ?"
            numbers = _numbers(db, rest, [JobId.parse(query.after).number, *values, query.limit])
            return Found(numbers, len(numbers))
        total = _count(db, self._source, values)
        offset, around = query.offset, query.around and JobId.parse(query.around).number
        keys = [f"+{key}" for key in self._keys] if self._sorts_afresh(db, total) else self._keys
        if around and (place := self._place_of(db, around, keys, total)) >= 0:
            offset = max(0, min(place - query.limit // 2, total - query.limit))
        size = max(0, min(query.limit, total - offset))
        from_end = offset > total // 2  # It is then cheaper to count from there.
        window = f"{self._source} ORDER BY {self._order(keys, from_end)} LIMIT ? OFFSET ?"
        skipped = total - offset - size if from_end else offset
        return Found(_numbers(db, window, [*values, size, skipped]), total, offset)

    def read(self, db: Connection, found: Found) -> Page[JobRow]:
        """Without the jobs that no longer match."""
        query = f"""SELECT listed FROM jobs NOT INDEXED
                    WHERE number IN (SELECT value FROM json_each(?)) AND +({self._where})
                    ORDER BY {self._order(self._keys).removeprefix("+")}"""
        rows = _rows(db, query, [json.dumps(found.numbers), *self._values])
        return Page(rows, found.total, found.offset)

    def _sorts_afresh(self, db: Connection, matches: int) -> bool:
        """Going along the order's index fetches each job that it passes, at random, to test it."""
        query = self._query
        if not self._is_filtered or query.order in _CHEAP_TO_SIFT:
            return False
        if query.around or query.offset:
            return True
        # The first match is soon found, except that jobs of one name all lie together.
        return query.order is Order.NAME and 2 * matches < _count(db, "FROM jobs", [])

    def _order(self, keys: list[str], backwards: bool = False) -> str:
        return ", ".join(key + " DESC" * (self._descending != backwards) for key in keys)

    def _place_of(self, db: Connection, number: int, keys: list[str], total: int) -> int:
        row, source = ", ".join(keys), f"FROM jobs WHERE {self._where}"
        own = db.execute(
            f"SELECT {row} {source} AND number = ?", [*self._values, number]
        ).fetchone()
        if not own:
            return -1
        before, after = (">", "<") if self._descending else ("<", ">")
        if self._is_filtered:
            earlier = f"{source} AND ({row}) {before} ({', '.join('?' * len(own))})"
            return _count(db, earlier, [*self._values, *own])
        # Reversing the order puts a job from the top near the end.
        near = (f"FROM (SELECT 1 {rows} LIMIT {_NEAR})" for rows in _ranges(keys, after))
        if (later := sum(_count(db, rows, own[:n]) for n, rows in enumerate(near, 1))) < _NEAR:
            return total - 1 - later
        return sum(_count(db, rows, own[:n]) for n, rows in enumerate(_ranges(keys, before), 1))


def _ranges(keys: list[str], side: str) -> Iterator[str]:
    """The jobs to one side of a job. Compared as one row, only the first key narrows an index."""
    for place, key in enumerate(keys):
        same = "".join(f"{each} = ? AND " for each in keys[:place])
        yield f"FROM jobs WHERE {same}{key} {side} ?"


def _count(db: Connection, source: str, values: Sequence[Any]) -> int:
    return int(db.execute(f"SELECT count(*) {source}", values).fetchone()[0])


def _rows(db: Connection, query: str, values: list[Any]) -> list[JobRow]:
    return [columns.listed_row(row) for (row,) in db.execute(query, values)]


def _numbers(db: Connection, source: str, values: list[Any]) -> list[int]:
    """In one row, which is much quicker for a thread."""
    query = f"SELECT json_group_array(number) FROM (SELECT number {source})"
    numbers: list[int] = json.loads(db.execute(query, values).fetchone()[0])
    return numbers


def _term(field: str, value: str, jobs_on: JobsOnNode) -> tuple[str, list[Any]]:
    literal = value.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")
    like = "LIKE ? ESCAPE '\\'"
    match field:
        case "user":
            return "owner = ?", [value]
        case "queue":
            return "+queue = ?", [value]  # Queues are few, so their index would narrow little.
        case "name":
            return f"words {like} AND name {like}", [f"%{literal}%"] * 2  # The first is indexed.
        case "id":
            return "number = ?", [JobId.parse(value).number]
        case "node":
            sql = f"'+' || hosts {like} OR number IN (SELECT value FROM json_each(?))"
            return sql, [f"%+{literal}/%", json.dumps(list(jobs_on(value)))]
        case "state":
            states = states_named(value)
            phases = ", ".join({str(columns.PHASES.get(s, columns.ENDED)) for s in states})
            if {state for state in states if state.ended} in (set(), {*_STATE_WORDS["ended"]}):
                return f"phase IN ({phases})", []
            return f"phase IN ({phases}) AND state IN ({', '.join('?' * len(states))})", [*states]
    return f"words {like}", [f"%{literal}%"]
