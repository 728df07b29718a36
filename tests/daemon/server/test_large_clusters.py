"""A real server, with agents played by the test."""

import os
import time

import pytest

from qdeck_protocol import agents
from qdeck_protocol.calls import GetRow
from qdeck_protocol.client import Client
from qdeck_protocol.jobs import State
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, Machine, Usage
from qdeck_protocol.units import GIB
from tests.bench.synthetic import connected, new_home, serving, submit


@pytest.fixture
def home(tmp_path):
    with serving(home := new_home(tmp_path / "cluster")):
        yield home


async def join(home, name, cores=1):
    channel = await connected(home, "agent")
    channel.send(agents.Join(name, cores, cores * GIB, Machine(), os.getpid(), name))
    return channel


async def next_order(channel, kind):
    while not isinstance(order := await channel.receive(agents.Order), kind):
        pass
    return order


async def test_every_ending_of_a_flood_is_stored_and_acknowledged(home):
    tasks = 4000  # More than one commit takes.
    node = await join(home, "n1", tasks)
    await next_order(node, agents.Configure)
    async with Client(await connected(home, "user")) as client:
        job = await submit(client, array=f"1-{tasks}")
        keys = {(await next_order(node, agents.Launch)).key for _ in range(tasks)}
        for key in keys:
            node.send(agents.Ended(key, Ending(End.SUCCESS, time.time(), 0), Usage()))
        while keys:
            keys.difference_update((await next_order(node, agents.Forget)).keys)
        row = await client.call(GetRow(job))
    node.close()
    assert (row.state, row.tasks.done) == (State.DONE, tasks)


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
