"""A node's removal, while its agent is away or on its way in."""

import asyncio
import socket
import time
from contextlib import closing

import pytest

from qdeck_daemon.server.backend import Caller
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.listener import Listener
from qdeck_daemon.server.members import Members
from qdeck_daemon.server.office import Office
from qdeck_daemon.server.settings import read_settings
from qdeck_daemon.server.store import Store
from qdeck_protocol.administration import Invite
from qdeck_protocol.agents import Join
from qdeck_protocol.calls import ActOnNodes, NodeVerb
from qdeck_protocol.client import Client
from qdeck_protocol.home import STORE_FILE
from qdeck_protocol.joining import Membership, Pass, Token, call_server, was_removed
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.runs import Machine
from qdeck_protocol.wire import Channel
from tests.bench.synthetic import connected, new_home, serving


async def test_a_node_removed_while_its_join_waits_stays_removed(tmp_path):
    members = Members(home := new_home(tmp_path / "cluster"))
    invitation = members.invite("root", time.time() + 3600, 1, False, 0)
    members.admit(Pass("n1", "0" * 32, invitation), "", False)
    ours, theirs = [
        Channel(*await asyncio.open_unix_connection(sock=end)) for end in socket.socketpair()
    ]
    with closing(Store(str(home / STORE_FILE))) as store, closing(ours), closing(theirs):
        engine = Engine(str(home), read_settings(str(home)), store)
        office = Office(engine, Listener(str(home), shared=False))
        joining = asyncio.create_task(office.serve_agent(ours, "n1"))
        theirs.send(Join("n1", 4, 2**40, Machine(), 1, "spool"))
        while not engine.inbox:
            await asyncio.sleep(0)
        desk = office.desk_for(Caller("root", True, frozenset()))
        (outcome,) = await desk.call(ActOnNodes(NodeVerb.REMOVE, ["n1"]))
        assert "revoked" in outcome.text
        assert not engine.core.pool.nodes
        await joining


@pytest.fixture
def home(tmp_path):
    with serving(home := new_home(tmp_path / "cluster")):
        yield home


async def test_a_removed_agent_gets_the_refusal_that_every_release_stops_at(home):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    async with Client(await connected(home, "user")) as client:
        token = Token.parse((await client.call(Invite(machines=2, port=port))).token)
        member = Membership("127.0.0.1", port, token.fingerprint, "n1", "0" * 32)
        assert not await was_removed(member)
        (await call_server(member, "member", invitation=token.secret)).close()
        assert not await was_removed(member)
        await client.call(ActOnNodes(NodeVerb.REMOVE, ["n1"]))
    with pytest.raises(Refusal) as refused:
        await call_server(member, "agent")
    assert refused.value.fault is Fault.NOT_ALLOWED
    assert await was_removed(member)
