"""Reading a long listing page by page, where matching jobs are dense and where they are rare."""

from contextlib import closing

import pytest

from qdeck_daemon.server.schema import open_database
from qdeck_daemon.server.search import Search
from qdeck_protocol.calls import ListJobs, Order
from qdeck_protocol.home import STORE_FILE
from tests.bench.stores import fill_store


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    fill_store(home := tmp_path_factory.mktemp("paging"), ended=1500, waiting=500)
    with closing(open_database(str(home / STORE_FILE))) as db:
        yield db


@pytest.mark.parametrize("limit", [1, 3, 400])
@pytest.mark.parametrize("search", ["", "user:user7", "state:failed", "state:active", "fold-1"])
def test_pages_neither_skip_nor_repeat(db, search, limit):
    def ids(**window):
        return [row.id for row in Search(ListJobs(search, Order.ID, **window), set).page(db).rows]

    paged = page = ids(limit=limit)
    while len(page) == limit:
        paged = paged + (page := ids(limit=limit, after=page[-1]))
    assert paged == ids(limit=2000) != []
