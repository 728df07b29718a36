"""What a piece of work costs: its own steps and what threads do for it, but not its waiting."""

import time
from collections.abc import Callable, Coroutine, Generator
from contextvars import ContextVar
from functools import partial
from typing import Any

type Pay = Callable[[float], object]  # Takes seconds of processor time.
payers: ContextVar[tuple[Pay, ...]] = ContextVar("payers", default=())


async def metered[Result](work: Coroutine[Any, Any, Result], pay: Pay) -> Result:
    with payers.set((*payers.get(), pay)):
        result: Result = await _Steps(work, pay)
        return result


async def with_cost[Result](work: Coroutine[Any, Any, Result]) -> tuple[Result, float]:
    costs: list[float] = []
    return await metered(work, costs.append), sum(costs)


class _Steps:
    def __init__(self, work: Coroutine[Any, Any, Any], pay: Pay) -> None:
        self._work, self._pay = work, pay

    def __await__(self) -> Generator[Any, None, Any]:
        step = partial(self._work.send, None)
        while True:
            began = time.thread_time()
            try:
                awaited = step()
            except StopIteration as done:
                return done.value
            finally:
                self._pay(time.thread_time() - began)
            try:
                yield awaited
                step = partial(self._work.send, None)
            except BaseException as error:
                step = partial(self._work.throw, error)
