"""The client for ordinary programs and notebooks."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from qdeck.asynchronous import AsyncCluster
from qdeck.job import Path
from qdeck_protocol.jobs import JobRow

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _blocking(
    method: Callable[Concatenate[AsyncCluster, Arguments], Coroutine[Any, Any, Result]],
) -> "Callable[Concatenate[Cluster, Arguments], Result]":
    @wraps(method)
    def call(self: "Cluster", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._run(method(self._cluster, *args, **kwargs))

    return call


class Cluster:
    """`AsyncCluster` without the awaits. Its own thread lets it work beside a running loop."""

    def __init__(self, home: Path | None = None) -> None:
        self._cluster = AsyncCluster(home)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self._run(self._cluster.__aenter__())
        except BaseException:
            self._stop()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._loop.is_closed():
            self._run(self._loop.shutdown_asyncgens())
            self._run(self._cluster.__aexit__())
            self._stop()

    submit = _blocking(AsyncCluster.submit)
    submit_all = _blocking(AsyncCluster.submit_all)
    qsub = _blocking(AsyncCluster.qsub)
    status = _blocking(AsyncCluster.status)
    show = _blocking(AsyncCluster.show)
    why = _blocking(AsyncCluster.why)
    jobs = _blocking(AsyncCluster.jobs)
    nodes = _blocking(AsyncCluster.nodes)
    wait = _blocking(AsyncCluster.wait)
    wait_all = _blocking(AsyncCluster.wait_all)
    hold = _blocking(AsyncCluster.hold)
    release = _blocking(AsyncCluster.release)
    cancel = _blocking(AsyncCluster.cancel)
    alter = _blocking(AsyncCluster.alter)
    retry = _blocking(AsyncCluster.retry)

    def watch(self, job: str) -> Iterator[JobRow]:
        """The job now and whenever it changes, until it has ended."""
        rows = self._cluster.watch(job)

        async def following() -> JobRow | None:
            return await anext(rows, None)

        while row := self._run(following()):
            yield row

    def _run(self, work: Coroutine[Any, Any, Result]) -> Result:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C.

    def _stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
