"""A watch sends its whole answer once, and then only what changed."""

from contextlib import aclosing, closing

import pytest

from qdeck_protocol.calls import Act, GetRow, GetStatus, ListJobs, Order, Verb
from qdeck_protocol.client import open_channel
from qdeck_protocol.codec import typed
from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.pages import Page
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.wire import Ask, Disconnected, Reply
from tests.support.cluster import kill_and_wait


@pytest.fixture
async def channel(cluster):
    with closing(await open_channel(str(cluster.home), "user")) as opened:
        yield opened


async def next_page(channel):
    return typed((await channel.receive(Reply)).checked(), Page[JobRow])


async def test_only_the_rows_that_changed_are_sent(client, channel, submit_call):
    for _ in range(20):
        await client.call(submit_call(hold="yes"))
    channel.send(Ask(1, "watch", ListJobs(order=Order.ID, limit=5)))
    assert [row.id for row in (await next_page(channel)).rows] == [*"12345"]

    await client.call(Act(Verb.CANCEL, ["3"]))
    change = await next_page(channel)
    assert [(row.id, row.state) for row in change.rows] == [("3", State.CANCELLED)]
    assert change.keys is None

    await client.call(Act(Verb.CANCEL, ["15"]))  # Outside the window, so nothing is sent for it.
    await client.call(submit_call(hold="yes"))
    assert await next_page(channel) == Page([], total=21)


async def test_a_row_that_leaves_costs_the_order_and_the_row_that_enters(
    client, channel, submit_call
):
    for _ in range(5):
        await client.call(submit_call(hold="yes"))
    channel.send(Ask(1, "watch", ListJobs("state:held", limit=3)))
    await next_page(channel)
    await client.call(Act(Verb.CANCEL, ["1"]))
    change = await next_page(channel)
    assert ([row.id for row in change.rows], change.keys) == (["4"], [*"234"])


async def test_an_ended_watch_and_an_unchanged_one_send_nothing(client, channel, submit_call):
    query = ListJobs()
    channel.send(Ask(1, "watch", query), Ask(2, "watch", GetStatus()), Ask(3, "watch", query))
    assert {(await channel.receive(Reply)).id for _ in range(3)} == {1, 2, 3}
    channel.send(Ask(1, "unwatch"))
    for _ in range(3):
        await client.call(submit_call(hold="yes"))
        assert (await channel.receive(Reply)).id == 3


async def test_a_client_rebuilds_the_same_page_that_a_call_gives(client, submit_call):
    query = ListJobs(limit=8)
    async with aclosing(client.watch(query)) as pages:
        await anext(pages)
        for number in range(12):
            await client.call(submit_call(script=f"exit {number % 2}\n", cores=1 + number % 4))
        await client.call(submit_call(depend=f"afterany:{':'.join(map(str, range(1, 13)))}"))
        async for page in pages:
            if page.total == 13 and all(row.state.ended for row in page.rows):
                break
    assert page == await client.call(query)


async def test_a_watch_ends_with_a_refusal_or_the_loss_of_the_server(client, submit_call):
    for query, fault in (GetRow("7"), Fault.UNKNOWN_JOB), (submit_call(), Fault.BAD_MESSAGE):
        with pytest.raises(Refusal) as refused:
            await anext(client.watch(query))
        assert refused.value.fault is fault
    statuses = client.watch(GetStatus())
    kill_and_wait((await anext(statuses)).pid)
    with pytest.raises(Disconnected):
        await anext(statuses)
