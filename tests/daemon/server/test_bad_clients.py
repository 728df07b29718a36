"""A faulty client is told what is wrong, and the others do not notice."""

import asyncio
import socket

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_protocol import home as homes
from qdeck_protocol.calls import GetStatus, ListJobs
from qdeck_protocol.codec import decode
from qdeck_protocol.refusal import Fault
from qdeck_protocol.units import MIB
from qdeck_protocol.wire import MAX_FRAME, VERSION, Ask, Hello, Reply, frame
from tests.support.cluster import Cluster

ROLES = "user", "agent", "relay"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("faulty"))
    try:
        yield cluster.up()
    finally:
        cluster.down()


@pytest.fixture(autouse=True)
def others_are_unharmed(cluster):
    yield
    assert cluster.wait_for(cluster.qsub())["exit_status"] == "0"
    assert "Traceback" not in (cluster.home / "server.log").read_text()


def connect(cluster):
    connection = socket.socket(socket.AF_UNIX)
    homes.connect(connection, str(cluster.home))
    return connection


def receive(connection):
    size = int.from_bytes(connection.recv(4, socket.MSG_WAITALL))
    return decode(connection.recv(size, socket.MSG_WAITALL), Reply) if size else None


def exchange(cluster, data, role=None):
    """Send `data`, after a handshake if a role is given, and return the reply to it."""
    with connect(cluster) as connection:
        if role:
            connection.sendall(frame(Hello(VERSION, role)))
            assert receive(connection) == Reply(0)
        connection.sendall(data)
        return receive(connection)


def framed(body):
    return len(body).to_bytes(4) + body


@pytest.mark.parametrize("role", [None, *ROLES])
@pytest.mark.parametrize(
    ("data", "words"),
    [
        pytest.param(framed(b""), "not valid msgpack", id="empty"),
        pytest.param(framed(b"\xc1"), "not valid msgpack", id="no such type"),
        pytest.param(framed(b"\xdd\x7f\xff\xff\xff"), "not valid msgpack", id="false length"),
        pytest.param(framed(b"\x91" * 4000 + b"\x01"), "not valid msgpack", id="deep"),
        pytest.param(frame({"hello": 1}), "malformed", id="wrong shape"),
        pytest.param((MAX_FRAME + 1).to_bytes(4), "over the limit", id="oversize"),
        pytest.param(b"GET / HTTP/1.1\r\n\r\n", "over the limit", id="another protocol"),
    ],
)
def test_a_bad_frame_is_refused(cluster, role, data, words):
    fault, text = exchange(cluster, data, role).refusal
    assert fault is Fault.BAD_MESSAGE and words in text


@pytest.mark.parametrize(
    "hello", [[VERSION + 1, "user"], [VERSION + 1, "some new role", {"and": "a new field"}]]
)
def test_another_version_is_refused_by_its_number(cluster, hello):
    _, text = exchange(cluster, frame(hello)).refusal
    assert f"version {VERSION + 1}" in text and f"version {VERSION}." in text


@pytest.mark.parametrize(
    "call",
    [
        None,
        {"type": "NoSuchCall"},
        {"type": ["ListJobs"]},
        {"type": "ListJobs", "limit": 10**9},
        {"type": "ListJobs", "offset": -1},
        {"type": "ListJobs", "colour": "red"},
        {"type": "Submit", "token": "12345678"},
    ],
    ids=str,
)
def test_a_bad_call_is_refused_and_the_connection_goes_on(cluster, call):
    with connect(cluster) as connection:
        messages = Hello(VERSION, "user"), Ask(1, "call", call), Ask(2, "call", GetStatus())
        connection.sendall(b"".join(map(frame, messages)))
        _, bad, good = (receive(connection) for _ in messages)
    assert (bad.id, bad.refusal[0]) == (1, Fault.BAD_MESSAGE)
    assert (good.id, good.answer["name"]) == (2, "srv")


@given(st.sampled_from(ROLES), st.binary(max_size=40))
def test_random_bytes_are_refused(cluster, role, body):
    assert exchange(cluster, framed(body), role).refusal[0] is Fault.BAD_MESSAGE


def test_clients_that_fall_silent_in_mid_frame_hold_nobody_up(cluster):
    silent = [connect(cluster) for _ in range(200)]
    for connection in silent:
        connection.sendall(frame(Hello(VERSION, "user")) + MAX_FRAME.to_bytes(4) + b"\x93")
    assert cluster.wait_for(cluster.qsub())["exit_status"] == "0"
    for connection in silent:
        connection.close()


async def test_a_client_that_never_reads_holds_nobody_up_and_costs_little(
    cluster, client, submit_call
):
    await asyncio.gather(*(client.call(submit_call(hold="yes")) for _ in range(1000)))
    listing = ListJobs(limit=1000)
    assert len(frame(await client.call(listing))) > 60_000
    server = psutil.Process((await client.call(GetStatus())).pid)
    before = server.memory_info().rss
    with connect(cluster) as deaf:
        asks = [
            Ask(number, "watch" if number < 9 else "call", listing) for number in range(1, 2000)
        ]
        deaf.sendall(b"".join(map(frame, [Hello(VERSION, "user"), *asks])))
        # Connections take turns, so by the end of these it could have had 120 MB of answers.
        for _ in asks:
            await client.call(GetStatus())
        assert cluster.wait_for(cluster.qsub())["exit_status"] == "0"
        assert server.memory_info().rss - before < 32 * MIB
        assert receive(deaf) == Reply(0)
        assert receive(deaf).answer["total"] >= 1000
