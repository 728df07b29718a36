"""When a job's conditions on other jobs come true, or no longer can."""

from typing import NamedTuple

from qdeck_daemon.core.jobs import Job
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import State
from qdeck_protocol.request import After, Condition


class Standing(NamedTuple):
    """How far a parent has come, in tasks."""

    waiting: int
    running: int
    begun: int
    good: int
    bad: int  # Failed or cancelled.

    @staticmethod
    def of_job(job: Job) -> Standing:
        bad = job.failed + job.cancelled
        return Standing(job.tally.waiting, job.running, job.begun, job.done, bad)

    @staticmethod
    def of_task(state: State, begun: bool) -> Standing:
        running, good = state is State.RUNNING, state is State.DONE
        return Standing(not state.ended and not running, running, begun, good, state.ended - good)


def is_met(condition: Condition, parent: Standing) -> bool | None:
    """True once it is met, False once it never can be, and None until then."""
    unfinished = parent.waiting + parent.running
    needed = condition.at_least or unfinished + parent.good + parent.bad
    match condition.kind:
        case After.START:
            so_far, to_come = parent.begun, parent.waiting
        case After.OK:
            so_far, to_come = parent.good, unfinished
        case After.ANY | After.TASK:
            so_far, to_come = parent.good + parent.bad, unfinished
        case After.NOT_OK if condition.at_least or condition.every_task:
            so_far, to_come = parent.bad, unfinished
        case After.NOT_OK:
            return None if unfinished else parent.bad > 0
    if so_far >= needed:
        return True
    return None if so_far + to_come >= needed else False


def wanted_words(condition: Condition, of_array: bool) -> str:
    """`job 12 to succeed`, `every task of array 12 to end`."""
    if condition.kind is After.TASK:
        return f"the task with the same index in array {condition.parent} to end"
    verb = {After.START: "start", After.OK: "succeed", After.NOT_OK: "fail", After.ANY: "end"}
    subject = f"job {condition.parent}"
    if of_array:
        which = f"{condition.at_least} of the tasks" if condition.at_least else "every task"
        if condition.kind is After.NOT_OK and not (condition.at_least or condition.every_task):
            return f"array {condition.parent} to end with at least one failed task"
        subject = f"{which} of array {condition.parent}"
    return f"{subject} to {verb[condition.kind]}"


def doom_words(condition: Condition, parent: Standing, of_array: bool) -> str:
    if of_array:
        outcome = f"{parent.good} of its tasks succeeded and {parent.bad} did not"
    elif parent.good:
        outcome = "that job succeeded"
    else:
        outcome = "that job did not succeed" if parent.begun else "that job never ran"
    return f"It waited for {wanted_words(condition, of_array)}, but {outcome}."


class Dependents:
    """Who waits for whom. Children are grouped by condition, so each is judged once."""

    def __init__(self) -> None:
        self._by_parent: dict[int, dict[int | None, dict[Condition, dict[int, Job]]]] = {}

    def add(self, child: Job) -> None:
        for condition in child.unmet:
            tasks = self._by_parent.setdefault(condition.parent.number, {})
            conditions = tasks.setdefault(condition.parent.task, {})
            conditions.setdefault(condition, {})[child.number] = child

    def remove(self, child: Job, conditions: tuple[Condition, ...]) -> None:
        for condition in conditions:
            parent = condition.parent
            tasks = self._by_parent[parent.number]
            del tasks[parent.task][condition][child.number]
            if not tasks[parent.task][condition]:
                del tasks[parent.task][condition]
            if not tasks[parent.task]:
                del tasks[parent.task]
            if not tasks:
                del self._by_parent[parent.number]

    def __contains__(self, number: int) -> bool:
        return number in self._by_parent

    def on(self, parent: JobId) -> dict[Condition, dict[int, Job]]:
        return self._by_parent.get(parent.number, {}).get(parent.task, {})

    def following_tasks(self, number: int) -> list[Job]:
        """The arrays whose tasks each wait for one of this array's."""
        if number not in self._by_parent:
            return []
        return list(self.on(JobId(number)).get(Condition(After.TASK, JobId(number)), {}).values())

    def awaited_tasks(self, number: int, among: Indexes) -> list[int]:
        tasks = self._by_parent.get(number, {})
        return [task for task in tasks if task is not None and task in among]
