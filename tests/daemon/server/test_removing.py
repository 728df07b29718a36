"""A node's removal, while its agent is on its way in."""

import asyncio
import socket
import time
from contextlib import closing

from qdeck_daemon.server.backend import Caller
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.listener import Listener
from qdeck_daemon.server.members import Members
from qdeck_daemon.server.office import Office
from qdeck_daemon.server.settings import read_settings
from qdeck_daemon.server.store import Store
from qdeck_protocol.agents import Join
from qdeck_protocol.calls import ActOnNodes, NodeVerb
from qdeck_protocol.home import STORE_FILE
from qdeck_protocol.joining import Pass
from qdeck_protocol.runs import Machine
from qdeck_protocol.wire import Channel
from tests.bench.synthetic import new_home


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
