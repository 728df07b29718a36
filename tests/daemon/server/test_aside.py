"""Searches, checkpoints and commits in threads, beside a real store."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import closing, contextmanager
from itertools import product
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from qdeck_daemon.core import control
from qdeck_daemon.core.control import Actor, Target
from qdeck_daemon.server import aside, rows
from qdeck_daemon.server.agent_link import AgentLink
from qdeck_daemon.server.backup import Snapshot
from qdeck_daemon.server.desk import Desk
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.metering import with_cost
from qdeck_daemon.server.search import Search
from qdeck_daemon.server.settings import read_settings
from qdeck_daemon.server.store import Store
from qdeck_protocol.agents import Join, Launch
from qdeck_protocol.calls import Check, GetRow, ListJobs, Order
from qdeck_protocol.codec import decode
from qdeck_protocol.home import STORE_FILE
from qdeck_protocol.jobs import State
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.runs import Machine
from tests.bench.stores import fill_store
from tests.bench.synthetic import new_home

ROOT = Actor("root", True)
ENDED, WAITING = 300, 6000


@pytest.fixture
async def engine(tmp_path, monkeypatch):
    monkeypatch.setattr(aside, "_QUICK_SECONDS", -1)  # Every search proves slow.
    fill_store(home := new_home(tmp_path / "cluster"), ENDED, WAITING)
    with closing(Store(str(home / STORE_FILE))) as store:
        yield (engine := Engine(str(home), read_settings(str(home)), store))
        engine.catch_up()


def cancel(engine, *numbers):
    for number in numbers:
        control.cancel(engine.core, Target(engine.core.jobs[number]), "root", "", time.time())


def count_live(db):
    return db.execute("SELECT count(*) FROM jobs WHERE phase < 3").fetchone()[0]


def full_disk():
    raise sqlite3.OperationalError("database or disk is full")


@contextmanager
def reader_occupied(engine):
    over = threading.Event()
    engine.store.reader.start(lambda _: over.wait(30))
    yield
    over.set()


async def test_a_long_read_holds_up_no_commit_and_sees_one_state(engine):
    begun, committed = threading.Event(), threading.Event()

    def count_twice(db):
        first = count_live(db)
        begun.set()
        assert committed.wait(30)
        return first, count_live(db)

    reading = asyncio.create_task(engine.store.reader.read_slowly(count_twice))
    assert await asyncio.to_thread(begun.wait, 30)
    cancel(engine, ENDED + 1)
    await engine.commit()
    committed.set()
    assert await reading == (WAITING, WAITING)
    assert count_live(engine.store.db) == WAITING - 1


async def test_a_page_is_full_and_true_though_a_job_ends_during_its_search(engine):
    query = ListJobs("state:waiting", Order.ID, limit=5, explain=False)
    with reader_occupied(engine):
        listing = asyncio.Task(rows.list_jobs(engine, ROOT, query), eager_start=True)
    engine.store.reader.start(count_live).result()  # Its search is over, and not yet heard of.
    assert not listing.done()
    cancel(engine, ENDED + 2)
    engine.changed()
    assert [int(row.id) - ENDED for row in (await listing).rows] == [1, 3, 4, 5, 6]


async def test_a_window_is_centred_on_its_job_anywhere_in_a_long_list(engine):
    for search, order, descending in product(("", "fold", "user:user7,user8"), Order, (0, 1)):
        query, db = ListJobs(search, order, descending, limit=ENDED + WAITING), engine.store.db
        whole = [row.id for row in Search(query, list).page(db).rows]
        for place in 2, len(whole) // 2, len(whole) - 3:
            page = Search(replace(query, limit=5, around=whole[place]), list).page(db)
            assert [row.id for row in page.rows] == whole[place - 2 : place + 3]
            assert page.offset == place - 2


async def test_one_user_with_many_searches_does_not_keep_another_waiting(engine):
    served, reader = [], engine.store.reader
    users = ["ann"] * 5 + ["bob"]
    with reader_occupied(engine):
        reads = (reader.read_slowly(lambda _, u=u: served.append(u), u) for u in users)
        tasks = [asyncio.Task(read, eager_start=True) for read in reads]
    await asyncio.gather(*tasks)
    assert served[:2] == ["ann", "bob"]


async def test_no_other_process_gets_at_the_store_whatever_the_threads_did(engine):
    cancel(engine, *range(ENDED + 1, ENDED + 500))
    await engine.commit()
    await rows.list_jobs(engine, ROOT, ListJobs("fold", explain=False))
    await Snapshot().take(engine)
    peek = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('VACUUM')"
    other = subprocess.run(
        [sys.executable, "-c", peek, f"{engine.home}/{STORE_FILE}"], capture_output=True
    )
    assert b"database is locked" in other.stderr


async def test_a_backup_is_whole_though_the_store_changes_under_it(engine, tmp_path):
    taking = asyncio.create_task((snapshot := Snapshot()).take(engine))
    left = list(engine.core.jobs)
    while left and not taking.done():
        cancel(engine, *(left.pop() for _ in range(500)))
        await engine.commit()
    await taking
    pieces = range(0, snapshot.sizes()[STORE_FILE], 2**20)
    (tmp_path / "copy").write_bytes(b"".join(snapshot.read(STORE_FILE, at) for at in pieces))
    with closing(sqlite3.connect(tmp_path / "copy")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert count_live(copy) in range(0, WAITING + 1, 500)


async def test_nobody_is_told_of_a_change_until_its_thread_has_committed(engine, monkeypatch):
    commit, may_commit = engine.store.commit, threading.Event()
    monkeypatch.setattr(engine.store, "commit", lambda: may_commit.wait(30) and commit())
    cancel(engine, ENDED + 1)
    told, news = asyncio.Task(engine.commit(), eager_start=True), engine.news
    engine.flush(aside=True)
    for _ in range(10):
        await asyncio.sleep(0)
    assert not told.done() and not news.is_set()
    may_commit.set()
    await told
    assert await engine.store.reader.read_slowly(count_live) == WAITING - 1


async def test_a_commit_that_fails_in_its_thread_is_refused_and_undone(engine, monkeypatch):
    monkeypatch.setattr(engine.store, "commit", full_disk)
    cancel(engine, ENDED + 1)
    told = asyncio.Task(engine.commit(), eager_start=True)
    engine.flush(aside=True)
    with pytest.raises(Refusal, match="disk is full"):
        await told
    assert len(engine.core.jobs) == count_live(engine.store.db) == WAITING


@pytest.fixture
async def slow_disk(engine, monkeypatch):
    """Each `release` lets one sync through, and `begun` is released as one begins."""
    await engine.commit()
    sync, syncs = engine.store.sync, threading.Semaphore(0)
    syncs.begun = threading.Semaphore(0)

    def slow_sync():
        syncs.begun.release()
        assert syncs.acquire(timeout=30)
        sync()

    monkeypatch.setattr(engine.store, "sync", slow_sync)
    yield syncs
    syncs.release(10)


def cancelling(engine, number, *, aside):
    engine.land()
    cancel(engine, number)
    told = asyncio.Task(engine.commit(), eager_start=True)
    engine.flush(aside=aside)
    return told


async def test_work_goes_on_during_a_sync_and_all_of_it_shares_the_next(engine, slow_disk):
    first = cancelling(engine, ENDED + 1, aside=True)
    assert await asyncio.to_thread(slow_disk.begun.acquire, timeout=30)
    later = asyncio.gather(*(cancelling(engine, ENDED + n, aside=False) for n in range(10, 30)))
    assert await engine.store.reader.read_slowly(count_live) == WAITING - 21
    assert not first.done()
    slow_disk.release()
    await first
    assert not later.done()
    slow_disk.release()
    await later
    await cancelling(engine, ENDED + 3, aside=False)
    assert engine.store.db.execute("PRAGMA synchronous").fetchone() == (2,)  # Full, again.


@pytest.mark.parametrize("query", [GetRow(str(ENDED + 1)), ListJobs("state:cancelled")])
async def test_no_answer_tells_of_an_ending_before_its_sync(engine, slow_disk, query):
    desk, told = Desk(engine, deque(), ROOT), cancelling(engine, ENDED + 1, aside=True)
    assert (await desk.call(GetRow(str(ENDED + 2)))).state is State.WAITING
    assert not told.done()
    release = threading.Thread(target=lambda: slow_disk.begun.acquire() and slow_disk.release())
    release.start()
    assert "CANCELLED" in repr(await desk.call(query))
    assert not engine._outbox
    release.join()


async def test_a_listing_that_waits_for_a_sync_holds_up_nobody_else(engine, slow_disk):
    desk, told = Desk(engine, deque(), ROOT), cancelling(engine, ENDED + 1, aside=True)
    listing = asyncio.Task(desk.call(ListJobs("state:cancelled")), eager_start=True)
    assert await asyncio.to_thread(slow_disk.begun.acquire, timeout=30)
    assert await engine.store.reader.read_slowly(count_live) == WAITING - 1
    assert (await desk.call(GetRow(str(ENDED + 2)))).state is State.WAITING
    assert not listing.done() and not told.done()
    slow_disk.release()
    assert (await listing).total == 1


async def test_no_refusal_tells_of_an_ending_before_its_sync(engine, slow_disk):
    desk, _told = Desk(engine, deque(), ROOT), cancelling(engine, ENDED + 1, aside=True)
    check = Check(engine.store.submission(ENDED + 2), str(ENDED + 1))
    checking = asyncio.Task(desk.call(check), eager_start=True)
    assert not checking.done()
    slow_disk.release()
    with pytest.raises(Refusal, match="has already ended"):
        await checking


def test_what_an_earlier_server_committed_is_synced_before_anything_is_answered(
    tmp_path, monkeypatch
):
    synced = []
    monkeypatch.setattr(os, "fdatasync", lambda file: synced.append(os.fstat(file)))
    with closing(Store(str(tmp_path / "store"))):
        assert os.path.samestat(*synced, (tmp_path / "store-wal").stat())


async def test_a_launch_waits_for_its_sync_and_reaches_an_agent_that_rejoins_once(
    engine, slow_disk
):
    def joined(sent):
        channel = SimpleNamespace(send=lambda _: None, send_frames=sent.extend, close=list)
        channel.writer = SimpleNamespace(is_closing=bool)
        assert AgentLink(engine, channel, "n1").join(Join("n1", 4, 2**40, Machine(), 1, "s"), bool)

    old, new = [], []
    joined(old)
    engine.flush(aside=True)
    assert await engine.store.reader.read_slowly(count_live)
    engine.land()
    assert engine.core.runs and not old
    slow_disk.release()
    joined(new)  # It knows of none of them.
    await engine.commit()
    assert sorted(decode(frame[4:], Launch).key.number for frame in new) == sorted(engine.core.runs)


async def test_a_failed_commit_undoes_nothing_that_was_waiting_for_its_sync(
    engine, slow_disk, monkeypatch
):
    first = cancelling(engine, ENDED + 1, aside=True)
    engine.land()
    monkeypatch.setattr(engine.store, "commit", full_disk)
    slow_disk.release()
    with pytest.raises(Refusal, match="disk is full"):
        await cancelling(engine, ENDED + 2, aside=False)
    await first
    assert ENDED + 1 not in engine.core.jobs and ENDED + 2 in engine.core.jobs


def test_the_server_stops_without_a_word_to_anybody_if_a_sync_fails():
    program = """if True:
        import asyncio, os
        from qdeck_daemon.server.outbox import Outbox
        fail = lambda: os.fdatasync(os.pipe()[0])
        async def main():
            Outbox().hold(fail, lambda: print("told", flush=True), ())
            await asyncio.Future()
        asyncio.run(main())"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "the store's disk failed" in done.stderr


async def test_what_a_thread_does_is_charged_to_whoever_asked(engine):
    def work_a_while(_):
        until = time.thread_time() + 0.1
        while time.thread_time() < until:
            pass

    _, cost = await with_cost(engine.store.reader.read_slowly(work_a_while))
    assert cost >= 0.1


async def test_a_store_may_be_a_link_to_another_disk(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    with closing(Store(str(tmp_path / "link"))) as store:
        assert await store.reader.read_slowly(count_live) == 0
