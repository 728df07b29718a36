"""Reading the limits, shares and access lists of qdeck.toml."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from qdeck_daemon.core.site import EVERYBODY, Terms
from qdeck_daemon.reading.toml_tables import Table
from qdeck_daemon.reading.values import MAX_COUNT, parse_gpus, parse_whole
from qdeck_protocol.policy import Party
from qdeck_protocol.spelling import parse_size

SECTIONS = {Party.USER: "users", Party.GROUP: "groups", Party.ACCOUNT: "accounts"}
KEYS = {
    Party.USER: ("limit", "share"),
    Party.GROUP: ("limit",),
    Party.ACCOUNT: ("limit", "share", "users"),
    Party.QUEUE: ("limit", "users"),
}
_LIMITS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "jobs": ("jobs", partial(parse_whole, what="number of jobs", least=0)),
    "cores": ("cores", partial(parse_whole, what="number of cores", least=0)),
    "mem": ("memory", parse_size),
    "gpus": ("gpus", partial(parse_gpus, most=MAX_COUNT)),
}
_parse_queued = partial(parse_whole, what="number of waiting jobs", most=10**9)


def read_section(top: Table, party: Party, advice: dict[str, str]) -> dict[str, Terms]:
    """A named table takes from `"*"` whatever it does not set itself."""
    tables, found = top.table(SECTIONS[party]), dict[str, Terms]()
    for key in sorted(tables, key=lambda key: key != EVERYBODY):
        if key in KEYS[party]:
            raise tables.refusal(
                key,
                f'Say whose it is: [{SECTIONS[party]}.NAME], or [{SECTIONS[party]}."*"] for each.',
            )
        table = tables.table(key)
        table.allow_only(KEYS[party], advice | misplaced_limits())
        found[tables.spelling(key)] = read_terms(table, party, found.get(EVERYBODY, Terms()))
    return found


def misplaced_limits() -> dict[str, str]:
    return {name: f"Write limit = {{ {name} = ... }}." for name in (*_LIMITS, "queued")}


def read_terms(table: Table, party: Party, base: Terms) -> Terms:
    limits = table.table("limit")
    limits.allow_only([*_LIMITS, *["queued"] * (party is Party.USER)])
    own = {
        field: limits.parsed(key, parse) for key, (field, parse) in _LIMITS.items() if key in limits
    }
    share = Annotated[float, Meta(ge=0.01, le=1000)]
    return Terms(
        replace(base.limit, **own),
        limits.parsed("queued", _parse_queued) if "queued" in limits else base.queued,
        table.typed("share", share, "a number from 0.01 to 1000, unquoted", base.share),
        read_names(table, "users", '["ann", "@physics"]') if "users" in table else base.users,
    )


def read_names(table: Table, key: str, example: str) -> tuple[str, ...]:
    kind = Annotated[list[str], Meta(min_length=1)]
    return tuple(name.strip() for name in table.typed(key, kind, f"a list, such as {example}", []))
