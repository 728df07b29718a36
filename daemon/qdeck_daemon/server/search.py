"""A listing's search words and order, as SQL."""

import json
import shlex
from collections.abc import Callable, Iterable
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
_MOST_TERMS = 200
_READ_FOR_EACH_ROW = 25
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


def find_jobs(db: Connection, query: ListJobs, jobs_on: JobsOnNode) -> Page[JobRow]:
    clauses, values = ["1"], list[Any]()
    for word in read_search(query.search):
        terms = [_term(word.field, value, jobs_on) for value in word.values]
        clauses.append(f"{'NOT ' * word.negated}({' OR '.join(sql for sql, _ in terms)})")
        values += (value for _, term_values in terms for value in term_values)
    if query.ended_since:
        clauses.append(f"(phase, place) <= ({columns.ENDED}, ?)")
        values.append(-query.ended_since)
    where = " AND ".join(clauses)
    if query.after:
        rows = _following(db, where, values, JobId.parse(query.after).number, query.limit)
        return Page(rows, len(rows))
    source = f"FROM jobs WHERE {where}" if len(clauses) > 1 else "FROM jobs"
    # The plus has SQLite find recent jobs by index and sort them, and not read the whole history.
    keys = [*_ORDERS[query.order], "+number" if _is_recent_by_id(query) else "number"]
    descending = query.descending != (query.order is Order.ENDED)
    (total,) = db.execute(f"SELECT count(*) {source}", values).fetchone()
    offset = query.offset
    if query.around and (place := _place_of(db, where, values, keys, descending, query)) >= 0:
        offset = max(0, min(place - query.limit // 2, total - query.limit))
    size = max(0, min(query.limit, total - offset))
    if offset <= total // 2:
        return Page(_select(db, source, values, keys, descending, size, offset), total, offset)
    # Near the end it is cheaper to count from there.
    rows = _select(db, source, values, keys, not descending, size, total - offset - size)
    return Page(rows[::-1], total, offset)


def _following(
    db: Connection, where: str, values: list[Any], after: int, limit: int
) -> list[JobRow]:
    """Reads the next jobs one by one; if few of them match, an index finds the rest."""
    last = after + _READ_FOR_EACH_ROW * limit
    near = f"SELECT listed FROM jobs NOT INDEXED WHERE number > ? AND number <= ? AND {where}"
    rows = _rows(db, f"{near} ORDER BY number LIMIT ?", [after, last, *values, limit])
    if len(rows) < limit and db.execute("SELECT 1 FROM jobs WHERE number > ?", [last]).fetchone():
        far = f"FROM jobs WHERE +number > ? AND {where}"
        rows += _select(db, far, [last, *values], ["+number"], False, limit - len(rows), 0)
    return rows


def _is_recent_by_id(query: ListJobs) -> bool:
    return bool(query.ended_since) and query.order is Order.ID


def _select(
    db: Connection,
    source: str,
    values: list[Any],
    keys: list[str],
    descending: bool,
    limit: int,
    offset: int,
) -> list[JobRow]:
    order = ", ".join(key + " DESC" * descending for key in keys)
    # Sorting bare numbers first spares the sorter the rest of every row.
    window = f"SELECT number {source} ORDER BY {order} LIMIT ? OFFSET ?"
    query = f"SELECT listed FROM jobs NOT INDEXED WHERE number IN ({window}) ORDER BY "
    return _rows(db, query + order.removeprefix("+"), [*values, limit, offset])


def _rows(db: Connection, query: str, values: list[Any]) -> list[JobRow]:
    return [columns.listed_row(row) for (row,) in db.execute(query, values)]


def _place_of(
    db: Connection,
    where: str,
    values: list[Any],
    keys: list[str],
    descending: bool,
    query: ListJobs,
) -> int:
    key_list, number = ", ".join(keys), JobId.parse(query.around).number
    own = db.execute(f"SELECT {key_list} FROM jobs WHERE {where} AND number = ?", [*values, number])
    if not (row := own.fetchone()):
        return -1
    before = f"({key_list}) {'>' if descending else '<'} ({', '.join('?' * len(keys))})"
    counted = db.execute(f"SELECT count(*) FROM jobs WHERE {where} AND {before}", [*values, *row])
    return int(counted.fetchone()[0])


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
