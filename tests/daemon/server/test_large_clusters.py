"""A real server, with agents played by the test."""

import asyncio
import os
import time
from contextlib import aclosing
from itertools import cycle

import pytest

from qdeck_protocol import agents
from qdeck_protocol.calls import ActOnNodes, Check, GetOverview, GetRow, ListJobs, NodeVerb
from qdeck_protocol.client import Client
from qdeck_protocol.jobs import State
from qdeck_protocol.reasons import End, Wait
from qdeck_protocol.request import Key, Setting, Submission, Submitter
from qdeck_protocol.runs import Ending, Machine, Usage
from qdeck_protocol.service import all_jobs
from qdeck_protocol.units import GIB
from tests.bench.synthetic import connected, new_home, serving, submit


@pytest.fixture
def home(tmp_path):
    with serving(home := new_home(tmp_path / "cluster")):
        yield home


async def join(home, name, cores=1, runs=()):
    channel = await connected(home, "agent")
    channel.send(agents.Join(name, cores, cores * GIB, Machine(), os.getpid(), name, [*runs]))
    return channel


async def next_order(channel, kind):
    while not isinstance(order := await channel.receive(agents.Order), kind):
        pass
    return order


async def start_array(home, tasks):
    node = await join(home, "n1", tasks)
    await next_order(node, agents.Configure)
    async with Client(await connected(home, "user")) as client:
        job = await submit(client, array=f"1-{tasks}")
    return node, job, {(await next_order(node, agents.Launch)).key for _ in range(tasks)}


def report_ends(node, keys):
    node.send(*(agents.Ended(key, Ending(End.SUCCESS, time.time(), 0), Usage()) for key in keys))


async def test_every_ending_of_a_flood_is_stored_and_acknowledged(home):
    node, job, keys = await start_array(home, 5000)  # More than the inbox holds.
    report_ends(node, keys)
    while keys:
        keys.difference_update((await next_order(node, agents.Forget)).keys)
    async with Client(await connected(home, "user")) as client:
        row = await client.call(GetRow(job))
    node.close()
    assert (row.state, row.tasks.done) == (State.DONE, 5000)


async def test_all_nodes_report_less_often_from_the_thousandth_on(home):
    nodes, told = [], []
    for number in range(1000):
        nodes.append(await join(home, f"n{number}"))
        told.append((await next_order(nodes[-1], agents.Configure)).heartbeat_every)
    first = await next_order(nodes[0], agents.Configure)
    for node in nodes:
        node.close()
    assert told == [1] * 999 + [2]
    assert first.heartbeat_every == 2


async def test_endings_that_wait_their_turn_count_though_their_agent_has_gone(home):
    node, job, keys = await start_array(home, 500)
    report_ends(node, keys)
    node.close()
    client = Client(await connected(home, "user"))
    async with client, asyncio.timeout(30), aclosing(client.watch(GetRow(job))) as changes:
        while not (row := await anext(changes)).ended:
            pass
    assert row.tasks.done == 500


def test_an_ending_that_was_acknowledged_in_a_flood_survives_a_kill(tmp_path):
    async def flood():
        node, _, keys = await start_array(home, 6000)
        report_ends(node, keys)
        forgotten = []
        while len(forgotten) < 2000:
            forgotten += (await next_order(node, agents.Forget)).keys
        server.kill()
        node.close()
        return {str(key.job) for key in forgotten}

    async def done():
        async with Client(await connected(home, "user")) as client:
            pages = all_jobs(client, ListJobs("state:done", array="1", explain=False))
            return {row.id async for rows in pages for row in rows}

    with serving(home := new_home(tmp_path / "cluster")) as server:
        acknowledged = asyncio.run(flood())
    with serving(home):
        assert acknowledged <= asyncio.run(done())


def test_nodes_that_come_back_together_each_get_the_launch_they_lack_once(tmp_path):
    names = [f"n{number}" for number in range(200)]

    async def start():
        nodes = [await join(home, name) for name in names]
        async with Client(await connected(home, "user")) as client:
            await submit(client, array=f"1-{len(names)}")
        keys = [(await next_order(node, agents.Launch)).key for node in nodes]
        server.kill()
        for node in nodes:
            node.close()
        return keys

    async def launches_on_return(name, key, knows):
        node, launches = await join(home, name, runs=[key] * knows), []
        report_ends(node, [key])
        while not isinstance(order := await node.receive(agents.Order), agents.Forget):
            launches += [order.key] if isinstance(order, agents.Launch) else []
        node.close()
        return launches

    async def come_back():
        return await asyncio.gather(*map(launches_on_return, names, keys, cycle([True, False])))

    with serving(home := new_home(tmp_path / "cluster")) as server:
        keys = asyncio.run(start())
    with serving(home):
        assert asyncio.run(come_back()) == [[key] * (n % 2) for n, key in enumerate(keys)]


async def test_the_overview_says_what_a_stuck_job_lacks(home):
    nodes = [await join(home, name) for name in ("n1", "n2")]
    for node in nodes:
        await next_order(node, agents.Configure)
    async with Client(await connected(home, "user")) as client:
        await client.call(ActOnNodes(NodeVerb.DRAIN, ["n2"]))
        job = await submit(client, nodes="n2")
        await client.call(ActOnNodes(NodeVerb.REMOVE, ["n2"]))
        (concern,) = (await client.call(GetOverview())).concerns
    for node in nodes:
        node.close()
    assert concern.job == job
    assert concern.text.endswith("can no longer run: needs n2, which is not in the cluster.")


async def test_a_brief_check_gives_the_reasons_and_none_of_what_is_costly(home):
    node = await join(home, "n1", 4)
    await next_order(node, agents.Configure)
    wide = Submission([Setting(Key.CORES, "4", "test")], b"true\n", Submitter("h", "/"))
    async with Client(await connected(home, "user")) as client:
        await submit(client)
        full = (await client.call(Check(wide))).explanation
        brief = (await client.call(Check(wide, brief=True))).explanation
    node.close()
    assert brief.reasons[0].code == full.reasons[0].code == Wait.CORES
    assert full.remedies and full.nodes and full.outlook
    assert not (brief.remedies or brief.nodes or brief.outlook)
