"""The client for ordinary programs and notebooks."""

import os
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, Self

from qdeck.asynchronous import AsyncCluster
from qdeck.connection import settled_home
from qdeck.errors import CLOSED
from qdeck.session import Session
from qdeck.values import Id, Path, is_collection
from qdeck_protocol.jobs import JobRow
from qdeck_protocol.wire import Disconnected


def _read_out(value: Any) -> Any:
    """A generator must run in its caller's thread: it may use the cluster, or a database."""
    return list(value) if is_collection(value) and not isinstance(value, list | tuple) else value


def _blocking[**Arguments, Result](
    method: Callable[Concatenate[AsyncCluster, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[Cluster, Arguments], Result]:
    @wraps(method)
    def call(self: Cluster, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given: Any = [_read_out(value) for value in args]
        named: Any = {name: _read_out(value) for name, value in kwargs.items()}
        return self._session().run(lambda cluster: method(cluster, *given, **named))

    return call


class Cluster:
    """`AsyncCluster` without the awaits. Its own thread lets it work beside a running loop."""

    def __init__(self, home: Path | None = None) -> None:
        self.__setstate__(settled_home(home))
        self._session()

    def __getstate__(self) -> str:
        return self._home

    def __setstate__(self, home: str) -> None:
        """A copy connects at its first call: a process pool hangs if unpickling fails."""
        self._home, self._closed = home, False
        self._sessions: dict[int, Session] = {}  # By process, since threads do not survive a fork.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        if session := self._sessions.get(os.getpid()):
            session.close()

    def _session(self) -> Session:
        if self._closed:
            raise Disconnected(CLOSED)
        if (process := os.getpid()) not in self._sessions:
            session = Session(self._home)
            if self._sessions.setdefault(process, session) is session:
                weakref.finalize(self, session.close_soon).atexit = False
            else:  # Another thread was quicker.
                session.close()
        return self._sessions[process]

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
        session = self._session()

        async def begin(cluster: AsyncCluster) -> AsyncIterator[JobRow]:
            return cluster.watch(job)

        async def following(_: AsyncCluster) -> JobRow | None:
            return await anext(rows, None)

        rows = session.run(begin)
        while row := session.run(following):
            yield row
