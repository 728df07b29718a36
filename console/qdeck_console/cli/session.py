"""How a subcommand reaches the cluster."""

import asyncio
from typing import Annotated

import typer

from qdeck_protocol.calls import Answer, Call
from qdeck_protocol.client import Client

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def ask(call: Call[Answer]) -> Answer:
    async def asking() -> Answer:
        async with await Client.connect() as client:
            return await client.call(call)

    return asyncio.run(asking())
