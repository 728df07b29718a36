"""The jobs that a command names, and acting on them."""

from collections.abc import AsyncIterator
from typing import NamedTuple, Self

from qdeck_daemon.dialects.gridengine.references import id_of, numbered, rows_for
from qdeck_daemon.dialects.gridengine.syntax import items, split_list
from qdeck_daemon.dialects.options import Option, last
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import (
    Act,
    GetStatus,
    Verb,
)
from qdeck_protocol.jobs import JobRow
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import parse_indexes, shortened
from qdeck_protocol.text import printable
from qdeck_protocol.wire import Disconnected

_JOBS_AT_A_TIME = 1000


class Target(NamedTuple):
    row: JobRow
    tasks: str

    @property
    def words(self) -> str:
        number = id_of(self.row).number
        if self.tasks.isdigit():
            return f"job-array task {number}.{self.tasks}"
        return f"job-array tasks {self.tasks} of job {number}" if self.tasks else f"job {number}"


class Targets:
    """The jobs that a command names, and its exit code so far."""

    def __init__(self, session: Session, user: str) -> None:
        self.session, self.user = session, printable(user)
        self.found: list[Target] = []
        self.code = 0

    @classmethod
    async def find(cls, session: Session, options: list[Option], operands: list[str]) -> Self:
        user = (await session.service.call(GetStatus())).user
        targets, users = cls(session, user), items(options, "u")
        references = [each for operand in operands for each in split_list(operand)]
        # An unset shell variable must not come to mean every job or every task.
        if not references and (operands or not users):
            raise Refusal(Fault.USAGE, "Name at least one job, by its id or its name.")
        if (tasks := last(options, "t")) is not None:
            parse_indexes(tasks.value)
        owners = [] if "*" in users else users or [user]
        for reference in dict.fromkeys(references or ["*"]):
            job, before = numbered(reference), len(targets.found)
            async for row in rows_for(session.service, reference, owners):
                own = job.tasks if job and job.number == id_of(row).number else ""
                targets.found.append(Target(row, own or (tasks.value if tasks else "")))
            if len(targets.found) == before:
                await targets._miss(reference if references else "", users or [user])
            await session.pace()
        return targets

    async def act(self, verb: Verb, *, administrative: bool = False) -> AsyncIterator[Target]:
        """Yields those for which it worked."""
        by_tasks: dict[str, dict[str, Target]] = {}
        for target in self.found:
            by_tasks.setdefault(target.tasks, {})[target.row.id] = target
        for tasks, targets in by_tasks.items():
            ids = list(targets)
            for start in range(0, len(ids), _JOBS_AT_A_TIME):
                batch = ids[start : start + _JOBS_AT_A_TIME]
                act = Act(verb, batch, tasks, administrative=administrative)
                for job, outcome in zip(batch, await self.session.service.call(act), strict=True):
                    if outcome.fault:
                        await self.deny(Refusal(outcome.fault, outcome.text))
                        continue
                    if outcome.notable:
                        self.session.note(outcome.text)
                    yield targets[job]

    async def deny(self, refusal: Refusal) -> None:
        if isinstance(refusal, Disconnected):
            raise refusal
        self.code = 1
        await self.session.print(map(printable, f"denied: {refusal.text}".split("\n")))

    async def _miss(self, reference: str, users: list[str]) -> None:
        names, shown = shortened(",".join(users)), shortened(reference)
        if not reference:
            text = f"There is no job registered for the following users: {names}"
        elif numbered(reference):
            text = f'denied: job "{shown}" does not exist'
        else:
            text = f"The job {shown} of user(s) {names} does not exist"
        self.code = 1
        await self.session.print([text])


async def change_holds(targets: Targets, verb: Verb, *, administrative: bool = False) -> None:
    async for target in targets.act(verb, administrative=administrative):
        await targets.session.print([f"modified hold of {target.words}"])
