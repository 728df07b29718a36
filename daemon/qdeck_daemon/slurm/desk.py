"""Answers calls from Slurm: the back end that the listener serves."""

import asyncio
import os
import time
from collections import deque
from importlib.metadata import version
from typing import Any, NoReturn

from qdeck_daemon.dialects.serve import read_qsub
from qdeck_daemon.explain.diff import compare
from qdeck_daemon.server.backend import Caller
from qdeck_daemon.slurm import acting, details, overview
from qdeck_daemon.slurm.explaining import Explainer
from qdeck_daemon.slurm.extras import Extras
from qdeck_daemon.slurm.listing import task_window
from qdeck_daemon.slurm.poller import Poller
from qdeck_daemon.slurm.submitting import Submitter
from qdeck_protocol import calls
from qdeck_protocol.calls import Call, Query
from qdeck_protocol.cluster import Status, Totals
from qdeck_protocol.commands import ReadQsub
from qdeck_protocol.ids import JobId
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.wire import Channel

_HISTORY_SECONDS, _HISTORY_LENGTH = 5, 360
_SERVED = (
    calls.GetStatus, calls.GetOverview, calls.ListQueues, calls.ListNodes, calls.ListJobs,
    calls.GetRow, calls.GetJob, calls.Why, calls.Diff, calls.Check, ReadQsub, calls.Submit,
    calls.Retry, calls.Alter, calls.Act, calls.Shutdown,
)  # fmt: skip


class SlurmBackend:
    administrators = ()

    def __init__(self, poller: Poller, submitter: Submitter) -> None:
        self.poller, self.submitter, self.extras = poller, submitter, Extras(poller)
        self.stopped = asyncio.Event()
        self._history = deque[Totals](maxlen=_HISTORY_LENGTH)
        kinds = {*Call.__subclasses__(), *Query.__subclasses__()} - {Query, *_SERVED}
        lacks = (*sorted(kind.__name__ for kind in kinds), *acting.LACKING_VERBS)
        mirror = poller.mirror
        self._facts = mirror.config.name, os.getpid(), version("qdeck"), time.time(), mirror.user
        self._lacks = (*lacks, "tunnel", "usage")

    def desk_for(self, caller: Caller) -> SlurmDesk:
        self.poller.connected()
        return SlurmDesk(self)

    def status(self) -> Status:
        trouble = self.poller.trouble
        return Status(
            *self._facts,
            administrator=False,
            keep_completed=overview.KEEP_COMPLETED,
            backend="slurm",
            lacks=self._lacks,
            stale_since=self.poller.mirror.seen_at if trouble else None,
            trouble=trouble,
        )

    def history(self) -> list[Totals]:
        """Evenly spaced, so it starts again after a time when nobody was looking."""
        points, now = self._history, time.time()
        if points and now - points[-1].at > 12 * _HISTORY_SECONDS:
            points.clear()
        while not points or now - points[-1].at >= _HISTORY_SECONDS:
            at = points[-1].at + _HISTORY_SECONDS if points else now
            points.append(overview.totals(self.poller.mirror, at))
        return list(points)

    async def serve_tunnel(self, channel: Channel, caller: Caller) -> NoReturn:
        text = "On Slurm, open a shell in a job with: srun --overlap --pty --jobid JOB bash"
        raise Refusal(Fault.NOT_ALLOWED, text)

    async def serve_agent(self, channel: Channel, node: str | None) -> NoReturn:
        raise Refusal(Fault.NOT_ALLOWED, "This server shows a Slurm cluster, and takes no agents.")

    serve_errand = serve_agent


class SlurmDesk:
    """One connection. Once it has asked for news it is a watcher, and is not kept waiting."""

    def __init__(self, backend: SlurmBackend) -> None:
        self._backend, self._poller, self._mirror = backend, backend.poller, backend.poller.mirror
        self._explainer = Explainer(backend.poller, backend.extras)

    @property
    def news(self) -> asyncio.Event:
        self._explainer.patient = False
        return self._poller.news

    async def call[Answer](self, call: Call[Answer]) -> Answer:
        if not isinstance(call, _SERVED):
            text = "qdeck cannot do this on a Slurm cluster. Use Slurm's own commands for it."
            raise Refusal(Fault.NOT_ALLOWED, text)
        answer: Answer = await (self._look(call) if isinstance(call, Query) else self._change(call))
        return answer

    async def _look(self, query: Query[Any]) -> Any:
        poller, mirror, explainer = self._poller, self._mirror, self._explainer
        if not explainer.patient:
            await poller.for_watcher()
        elif not isinstance(query, calls.GetStatus | ReadQsub):
            await poller.for_command()
        match query:
            case calls.GetStatus():
                return self._backend.status()
            case calls.GetOverview():
                history = self._backend.history()
                return overview.overview(mirror, history if query.history else [], poller.trouble)
            case calls.ListQueues():
                return overview.census(mirror)[0]
            case calls.ListNodes():
                return overview.list_nodes(mirror, query)
            case calls.ListJobs() if query.array:
                return task_window(await poller.find(JobId(JobId.parse(query.array).number)), query)
            case calls.ListJobs():
                return mirror.listing.window(query, self._jobs_on)
            case calls.GetRow():
                job_id = JobId.parse(query.job)
                return details.row_for(await poller.find(job_id), job_id.task)
            case calls.GetJob():
                return await explainer.detail(query)
            case calls.Why():
                return await explainer.why(query.job, query.nodes)
            case calls.Diff():
                left = await explainer.detail(calls.GetJob(query.left))
                return compare(left, await explainer.detail(calls.GetJob(query.right)))
            case calls.Check():
                return await explainer.check(query)
            case ReadQsub():
                return read_qsub(query, sbatch=True)

    async def _change(self, call: Call[Any]) -> Any:
        answer: Any = None
        match call:
            case calls.Submit():
                return await self._backend.submitter.submit(call.submission, call.token)
            case calls.Retry():
                await self._poller.for_command()
                return await self._backend.submitter.retry(call)
            case calls.Alter():
                answer = await acting.alter(self._poller, call)
            case calls.Act():
                answer = await acting.act(self._poller, call)
            case calls.Shutdown():  # Slurm's jobs are Slurm's, and go on whatever was asked.
                self._backend.stopped.set()
                return None
        if not self._explainer.patient:  # Its next query would not wait for the change to show.
            await self._poller.for_command()
        return answer

    def _jobs_on(self, node: str) -> set[int]:
        return {entry.number for entry, _ in overview.tenants(self._mirror).get(node, ())}
