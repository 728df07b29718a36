"""How watches share the server's time."""

import asyncio
import time

from qdeck_daemon.server.rounds import Rounds
from qdeck_protocol.calls import GetRow, ListJobs


class SlowDesk:
    def __init__(self):
        self.news, self.calls = asyncio.Event(), 0

    async def call(self, _):
        self.calls += 1
        until = time.thread_time() + 0.005
        while time.thread_time() < until:
            pass
        await asyncio.sleep(0)
        return self.calls


async def test_an_answer_that_is_the_same_for_all_is_worked_out_once():
    rounds, desk = Rounds(), SlowDesk()
    looks = await asyncio.gather(*(rounds.again(desk, ListJobs()) for _ in range(20)))
    assert [look.answer for look in looks] == [1] * 20


async def test_a_stream_of_new_watches_does_not_starve_an_old_one():
    rounds, desk = Rounds(), SlowDesk()
    await rounds.first(desk, GetRow("1"))
    old = asyncio.create_task(rounds.again(desk, GetRow("1")))
    while not old.done() and desk.calls < 2000:
        await rounds.first(desk, GetRow("2"))
    assert old.done()
