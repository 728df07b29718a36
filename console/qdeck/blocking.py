"""The client for ordinary programs and notebooks."""

import atexit
from collections.abc import Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, Self

from qdeck.asynchronous import AsyncCluster
from qdeck.job import Id, Path
from qdeck_console.threads import BackgroundLoop
from qdeck_protocol.jobs import JobRow


def _blocking[**Arguments, Result](
    method: Callable[Concatenate[AsyncCluster, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[Cluster, Arguments], Result]:
    @wraps(method)
    def call(self: Cluster, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._background.run(method(self._cluster, *args, **kwargs))

    return call


class Cluster:
    """`AsyncCluster` without the awaits. Its own thread lets it work beside a running loop."""

    def __init__(self, home: Path | None = None) -> None:
        self._cluster = AsyncCluster(home)
        self._background = BackgroundLoop()
        try:
            self._background.run(self._cluster.__aenter__())
        except BaseException:
            self._background.close()
            raise
        atexit.register(self.close)  # Or its tasks would complain as Python ends.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        atexit.unregister(self.close)
        if self._background.is_running:
            self._background.run(self._background.loop.shutdown_asyncgens())
            self._background.run(self._cluster.__aexit__())
            self._background.close()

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

    def watch(self, job: Id) -> Iterator[JobRow]:
        """The job now and whenever it changes, until it has ended."""
        rows = self._cluster.watch(job)

        async def following() -> JobRow | None:
            return await anext(rows, None)

        while row := self._background.run(following()):
            yield row
