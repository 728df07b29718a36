"""A submission that is repeated with its token gives the job it gave before."""

import asyncio

import pytest

from qdeck_protocol.calls import ListJobs, Retry
from qdeck_protocol.refusal import Refusal
from tests.support.cluster import kill_and_wait


async def test_repeats_that_arrive_together_make_one_job(client, submit_call):
    calls = [submit_call(token=f"token-no-{number % 3}", hold="yes") for number in range(30)]
    answers = await asyncio.gather(*map(client.call, calls))
    assert [answer.job for answer in answers] == [*"123"] * 10
    assert (await client.call(ListJobs())).total == 3


async def test_a_token_outlives_its_job_and_the_server(cluster, client, submit_call):
    call = submit_call(script=f"echo ran >>{cluster.work}/marks\n", array="1-2", walltime="2:00")
    first = await client.call(call)
    cluster.wait_for(first.job)
    kill_and_wait(cluster.json("status")["server"]["pid"])
    cluster.ok("qdeck", "up")
    async with await cluster.client() as again:
        assert await again.call(call) == first
    cluster.wait_until_idle()
    assert (cluster.work / "marks").read_text() == "ran\nran\n"


async def test_a_refusal_uses_up_neither_the_token_nor_a_number(client, submit_call):
    with pytest.raises(Refusal):
        await client.call(submit_call(token="same-token", cores=999))
    assert (await client.call(submit_call(token="same-token"))).job == "1"


async def test_a_repeated_retry_makes_one_new_job(cluster, client, submit_call):
    cluster.wait_for((await client.call(submit_call(script="exit 1\n"))).job)
    assert [(await client.call(Retry("1", "same-token"))).job for _ in range(2)] == ["2", "2"]
