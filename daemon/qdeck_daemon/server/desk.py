"""Answers one user's calls: the `Service` that dialects and connections talk to."""

import os
import time
from collections import deque
from functools import partial
from importlib.metadata import version
from typing import Any

from qdeck_daemon.core.control import Actor
from qdeck_daemon.core.forecast import gaps
from qdeck_daemon.dialects.serve import read_qsub
from qdeck_daemon.explain.diff import compare
from qdeck_daemon.server import (
    accounting,
    acting,
    details,
    governing,
    lookup,
    overview,
    policy_views,
    rows,
    submitting,
)
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.lookup import Subject
from qdeck_protocol import calls, policy
from qdeck_protocol.calls import Call, Query
from qdeck_protocol.cluster import Status, Totals
from qdeck_protocol.commands import ReadQsub
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobDetail
from qdeck_protocol.refusal import Refusal

_VERSION = version("qdeck")
_ON_ONE_JOB = (calls.GetRow, calls.GetJob, calls.Why)


class Desk:
    def __init__(self, engine: Engine, history: deque[Totals], actor: Actor) -> None:
        self.engine, self.history, self.actor = engine, history, actor

    async def call[Answer](self, call: Call[Answer]) -> Answer:
        answer: Answer
        if not isinstance(call, Query):
            answer = await self._change(call)
        elif isinstance(call, _ON_ONE_JOB):  # It may share runs with the core, so it cannot wait.
            self.engine.catch_up(JobId.parse(call.job).number)
            answer = await self._look(call)
        else:
            self.engine.write_out()
            try:
                answer = await self._look(call)
            except Refusal:  # Such as that a job has ended.
                await self.engine.synced()
                raise
            await self.engine.synced()
        return answer

    async def _look(self, query: Query[Any]) -> Any:
        engine, actor = self.engine, self.actor
        match query:
            case calls.GetStatus():
                site = engine.site
                return Status(
                    site.name,
                    os.getpid(),
                    _VERSION,
                    engine.started,
                    actor.user,
                    actor.administrator,
                    site.keep_completed,
                )
            case calls.GetOverview():
                return await overview.overview(engine, list(self.history) if query.history else [])
            case calls.ListQueues():
                return await overview.list_queues(engine)
            case calls.ListNodes():
                return overview.list_nodes(engine, query)
            case calls.ListJobs():
                return await rows.list_jobs(engine, actor, query)
            case calls.GetRow():
                subject = self._find(query.job)
                return rows.row_of(engine, actor, subject, lookup.runs_of(engine, subject))
            case calls.GetJob():
                return self._detail(query.job, query.brief, query.tasks)
            case calls.Why():
                return details.why(engine, actor, self._find(query.job), query.nodes)
            case calls.Diff():
                return compare(self._detail(query.left), self._detail(query.right))
            case calls.Check():
                return submitting.check(engine, actor, query)
            case calls.ListGaps():
                return gaps(engine.core, actor.user, time.time())
            case policy.GetTimeline():
                return policy_views.timeline(engine.core, actor, query)
            case policy.GetShares():
                return policy_views.shares(engine.core)
            case policy.ListReservations():
                return list(engine.core.decrees.reservations)
            case policy.GetReport():
                return await engine.store.reader.read(partial(accounting.report, query), actor.user)
            case policy.ListPastJobs():
                return accounting.past_jobs(engine.store.db, query.after)
            case ReadQsub():
                return read_qsub(query)
        raise TypeError(query)

    async def _change(self, call: Call[Any]) -> Any:
        engine, actor = self.engine, self.actor
        engine.land()
        match call:
            case calls.Submit():
                return await submitting.submit(engine, actor, call.submission, call.token)
            case calls.Retry():
                return await submitting.retry(engine, actor, call)
            case calls.Alter():
                return await submitting.alter(engine, actor, call)
            case calls.Act():
                return await acting.act(engine, actor, call)
            case calls.ActOnNodes():
                return await acting.act_on_nodes(engine, actor, call)
            case calls.ActOnQueues():
                return await governing.act_on_queues(engine, actor, call)
            case policy.Reserve():
                return await governing.reserve(engine, actor, call)
            case policy.Unreserve():
                return await governing.unreserve(engine, actor, call)
            case policy.StartNow():
                return await governing.start_now(engine, actor, call)
            case calls.Shutdown():
                return await acting.shut_down(engine, actor, call.cancel)
        raise TypeError(call)

    def _find(self, text: str) -> Subject:
        return lookup.find(self.engine, JobId.parse(text))

    def _detail(self, text: str, brief: bool = False, tasks: bool = False) -> JobDetail:
        return details.job_detail(self.engine, self.actor, self._find(text), brief, tasks)
