"""Windows on long lists, and how a subscription sends only what changed in one."""

from typing import Protocol

from qdeck_protocol.record import Record


class Keyed(Protocol):
    @property
    def key(self) -> str: ...


class Page[Row](Record):
    rows: list[Row]
    total: int  # In the whole filtered list.
    offset: int = 0  # The place of the first row in it.
    keys: list[str] | None = None  # In a change only: the rows' order, if that changed.


def change_between[KeyedRow: Keyed](old: Page[KeyedRow], new: Page[KeyedRow]) -> Page[KeyedRow]:
    known = {row.key: row for row in old.rows}
    keys = [row.key for row in new.rows]
    changed = [row for row in new.rows if known.get(row.key) != row]
    return Page(changed, new.total, new.offset, None if keys == list(known) else keys)


def with_change[KeyedRow: Keyed](old: Page[KeyedRow], change: Page[KeyedRow]) -> Page[KeyedRow]:
    known = {row.key: row for row in (*old.rows, *change.rows)}
    keys = known if change.keys is None else change.keys
    return Page([known[key] for key in keys], change.total, change.offset)
