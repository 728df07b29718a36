"""Searching, sorting and windows, on one cluster whose jobs stay as they are."""

import asyncio
import getpass
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_protocol.calls import Act, ListJobs, Order, Verb
from qdeck_protocol.refusal import Fault, Refusal
from tests.support.cluster import NO_PROFILE, Cluster

JOBS = {
    "1": {"name": "align"},
    "2": {"name": "Broken", "script": "exit 1\n"},
    "3": {"name": "100%_sure", "hold": "yes"},
    "4": {"name": "climate", "script": "sleep 600\n", "nodes": "n2:ppn=3", "mem": "2gb"},
    "5[]": {"name": "scan", "script": "sleep 600\n", "nodes": "n1", "array": "1-30%2"},
    "6": {"name": "realign", "nodes": "2:ppn=4", "queue": "short"},
    "7": {"name": "100xxsure", "hold": "yes", "cores": 2, "mem": "1gb"},
    "8": {"name": "it's", "hold": "yes", "queue": "short"},
}


def ask(cluster, call):
    async def once():
        async with await cluster.client() as client:
            return await client.call(call)

    return asyncio.run(once())


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, submit_call):
    cluster = Cluster(tmp_path_factory.mktemp("listing"), f"{NO_PROFILE}[queues.short]\n")
    try:
        cluster.up(nodes=2)
        for job, settings in JOBS.items():
            assert ask(cluster, submit_call(**settings)).job == job
            if job in ("1", "2"):
                cluster.wait_for(job)
        ask(cluster, Act(Verb.CANCEL, ["3"]))
        yield cluster
    finally:
        cluster.down()


def ids(cluster, search="", **options):
    return " ".join(row.id for row in ask(cluster, ListJobs(search, **options)).rows)


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("align", "1 6"),
        ("ALIGN short", "6"),
        ("align -short", "1"),
        ("name:broken", "2"),
        ("name:short", ""),
        ("Queue:SHORT", "6 8"),
        ("state:running", "4 5[]"),
        ("state:waiting,held", "6 7 8"),
        ("state:fail", "2"),
        ("state:ended", "1 2 3"),
        ("-state:active -state:done", "2 3"),
        ("node:n2 state:active", "4"),
        ("node:n1 state:active", "5[]"),
        ("id:5[3],7.srv", "5[] 7"),
        (f"user:{getpass.getuser()} climate", "4"),
        ("user:somebody-else", ""),
        ("%_", "3"),
        ("it's", "8"),
        ("' OR 1=1 --", ""),
        ('"clim', "4"),
        ("state: climate", "4"),
    ],
)
def test_search(cluster, search, found):
    assert ids(cluster, search, order=Order.ID) == found


def test_a_misspelt_state_gets_a_suggestion(cluster):
    with pytest.raises(Refusal, match="Did you mean running"):
        ids(cluster, "state:runing")


@given(
    st.lists(st.sampled_from([*"-:,\"'\\%_ \0é\udcff1[]", "id:", "state:", "node:", "user:"])),
    st.sampled_from(["", "5"]),
)
def test_any_search_is_answered_or_refused_in_words(cluster, pieces, array):
    try:
        page = ask(cluster, ListJobs("".join(pieces), array=array))
    except Refusal as refusal:
        assert refusal.fault in (Fault.BAD_VALUE, Fault.BAD_JOB_ID), refusal.text
    else:
        assert page.total == len(page.rows)


@pytest.mark.parametrize(
    ("order", "found"),
    [
        (Order.STATE, "4 5[] 6 7 8 3 2 1"),
        (Order.NAME, "3 7 1 2 4 8 6 5[]"),
        (Order.QUEUE, "1 2 3 4 5[] 7 6 8"),
        (Order.CORES, "1 2 3 5[] 8 7 4 6"),
        (Order.MEMORY, "1 2 3 5[] 6 8 7 4"),
        (Order.STARTED, "1 2 4 5[] 3 6 7 8"),
        (Order.ENDED, "1 2 3 8 7 6 5[] 4"),
    ],
)
def test_orders(cluster, order, found):
    assert ids(cluster, order=order) == found
    assert ids(cluster, order=order, descending=True).split() == found.split()[::-1]


views = st.fixed_dictionaries(
    {
        "search": st.sampled_from(["", "state:active", "-align"]),
        "order": st.sampled_from(Order),
        "descending": st.booleans(),
        "array": st.sampled_from(["", "5"]),
    }
)


@given(views, st.integers(0, 32), st.integers(0, 10))
def test_a_window_is_a_slice_of_the_whole_list(cluster, view, offset, limit):
    whole = ids(cluster, **view).split()
    page = ask(cluster, ListJobs(**view, offset=offset, limit=limit))
    assert [row.id for row in page.rows] == whole[offset : offset + limit]
    assert page.total == len(whole)


@given(views, st.integers(0, 29), st.integers(1, 10))
def test_a_window_around_a_row_is_full_and_centred_where_it_can_be(cluster, view, place, limit):
    whole = ids(cluster, **view).split()
    place %= len(whole)
    page = ask(cluster, ListJobs(**view, around=whole[place], limit=limit))
    assert [row.id for row in page.rows] == whole[page.offset : page.offset + limit]
    assert len(page.rows) == min(limit, len(whole)) and page.offset <= place < page.offset + limit
    assert place - page.offset == limit // 2 or page.offset in (0, len(whole) - limit)


def test_a_row_that_does_not_match_leaves_the_window_at_its_offset(cluster):
    assert ids(cluster, "state:active", around="1", offset=2, limit=2) == "6 7"


def test_paging_after_a_row_and_leaving_out_old_endings(cluster):
    assert ids(cluster, order=Order.ID, after="5[]", limit=2) == "6 7"
    assert ids(cluster, array="5", after="5[28]") == "5[29] 5[30]"
    assert ids(cluster, ended_since=time.time()) == "4 5[] 6 7 8"


def test_an_arrays_tasks_can_be_searched(cluster):
    assert ids(cluster, "state:running", array="5") == "5[1] 5[2]"
    assert ask(cluster, ListJobs("-node:n1", array="5", limit=0)).total == 28
