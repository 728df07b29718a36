"""Whatever answers calls: a connection to the server, or the server itself from inside."""

from collections.abc import AsyncIterator
from typing import Protocol

from msgspec.structs import replace

from qdeck_protocol.calls import Call, ListJobs, Order
from qdeck_protocol.jobs import JobRow

_PAGE_ROWS = 2000  # The server does nothing else while it makes a page.


class Service(Protocol):
    """Answers as one user, and raises `Refusal`. A change is on disk before its answer comes."""

    async def call[Answer](self, call: Call[Answer]) -> Answer: ...


async def all_jobs(service: Service, query: ListJobs) -> AsyncIterator[list[JobRow]]:
    """Every matching row in the order of ids, a page at a time."""
    query = replace(query, order=Order.ID, limit=_PAGE_ROWS)
    while rows := (await service.call(query)).rows:
        yield rows
        if len(rows) < query.limit:
            return
        query = replace(query, after=rows[-1].id)
