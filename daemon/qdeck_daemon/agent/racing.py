"""Activities that end together."""

import asyncio
from collections.abc import Coroutine
from typing import Any


async def first_of(*activities: Coroutine[Any, Any, object]) -> None:
    """Run them together until one returns or raises."""
    tasks = [asyncio.create_task(activity) for activity in activities]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    done.pop().result()
