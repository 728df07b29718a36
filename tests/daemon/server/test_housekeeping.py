"""Allowances, pruning, logs, and agents of other releases."""

import asyncio
import subprocess
import sys

import pytest

from qdeck_daemon import logs
from qdeck_daemon.server import allowance
from qdeck_daemon.server.columns import ENDED
from qdeck_daemon.server.pruning import prune
from qdeck_daemon.server.schema import open_database
from qdeck_protocol.agents import Order
from qdeck_protocol.client import open_channel
from qdeck_protocol.codec import encode
from qdeck_protocol.joining import Token
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.spelling import MAX_TASKS
from qdeck_protocol.wire import OLDEST_VERSION, VERSION, Hello


async def test_a_user_past_their_share_waits_while_another_does_not(monkeypatch):
    monkeypatch.setattr(allowance, "BURST_SECONDS", 0.01)
    greedy, modest = allowance.Allowance("ann"), allowance.Allowance("bob")
    for _ in range(500):
        with greedy.timed():
            pass
    turns = [asyncio.create_task(each.turn()) for each in (greedy, modest)]
    await turns[1]
    assert not turns[0].done()
    await turns[0]


def test_pruning_leaves_nothing_of_a_job_and_all_of_the_others(tmp_path):
    db = open_database(str(tmp_path / "store"))
    for number in range(1, 301):
        phase, ended = (0, 0) if number == 299 else (ENDED, 5000 if number == 7 else number)
        add = "INSERT INTO jobs (number, phase, place, record) VALUES (?, ?, ?, '')"
        db.execute(add, (number, phase, -ended))
        for table in "submissions", "events":
            db.execute(f"INSERT INTO {table} (number, record) VALUES (?, '')", (number,))
        db.execute("INSERT INTO tokens VALUES (?, ?)", (b"%d" % number, number))
        tasks = [(number, task) for task in range(2500 if number == 3 else 1)]
        db.executemany("INSERT INTO runs (number, task, record) VALUES (?, ?, '')", tasks)
    chain = [(number, number + 1) for number in range(20, 250)]
    db.executemany("INSERT INTO links VALUES (?, ?)", [(4, 5), (5, 299), *chain])
    assert len(list(prune(db, before=1000))) > 20
    for table in "jobs", "submissions", "events", "tokens", "runs":
        kept = [number for (number,) in db.execute(f"SELECT number FROM {table} ORDER BY 1")]
        assert kept == [4, 5, 7, 299, 300]


def test_a_log_is_rotated_and_a_crash_goes_to_the_newest(tmp_path):
    program = """
import logging
from qdeck_daemon import logs
logs.MOST_BYTES = 1000
logs.start_logging()
for number in range(500):
    logging.info("line %d", number)
raise SystemExit("last words")
"""
    with open(tmp_path / "server.log", "ab") as log:
        subprocess.run([sys.executable, "-c", program], stderr=log)
    assert len(list(tmp_path.iterdir())) == 1 + logs.OLD_FILES
    assert (tmp_path / "server.log").read_text().endswith("line 499\nlast words\n")


def test_releases_whose_versions_overlap_understand_each_other():
    assert Hello(VERSION + 1, "agent", oldest=VERSION).is_understood
    assert not Hello(VERSION + 1, "agent").is_understood
    assert not Hello(OLDEST_VERSION - 1, "agent").is_understood


async def test_an_agents_unknown_fields_and_reports_are_ignored(cluster):
    channel = await open_channel(str(cluster.home), "agent")
    join = {"node": "new", "cores": 1, "memory": 2**30, "machine": {}, "pid": 1, "spool": "s"}
    channel.send({"type": "Join", "colour": "red"} | join, {"type": "Gossip"})
    channel.send(
        {"type": "Ended", "key": [9, None, 1], "usage": {}, "ending": {"cause": "success", "at": 0}}
    )
    orders = [type(await channel.receive(Order)).__name__ for _ in range(2)]
    channel.close()
    assert orders == ["Configure", "Forget"]


def test_a_token_survives_pasting_but_not_a_changed_letter():
    token = Token("ab" * 32, "cd" * 16, shared=True, login=False)
    text = str(token)
    assert Token.parse(f" {text[:40].upper()} {text[40:]}\r\n") == token
    with pytest.raises(Refusal):
        Token.parse(f"a{text[1:]}")


def test_a_message_of_very_many_items_is_refused_but_the_largest_sweep_is_not():
    allowance.check_items(encode({"parameters": ["x"] * MAX_TASKS}))
    for bloated in [[[]] * 1000] * 1000, [None] * 2_000_000:
        with pytest.raises(Refusal):
            allowance.check_items(encode(bloated))
