"""The scheduler's state, and the life of a job in it: submitted, started, ended.

Each method takes the time and leaves what must be stored and sent in `effects`. What people do to
jobs is in `control`, and what happens to nodes in `membership`.
"""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from math import inf

from qdeck_daemon.core import task_links
from qdeck_daemon.core.backlog import Backlog
from qdeck_daemon.core.dependencies import Dependents, Standing, doom_words, is_met
from qdeck_daemon.core.effects import Effects
from qdeck_daemon.core.history import RunTimes
from qdeck_daemon.core.jobs import NO_TASKS, ONLY_TASK, Job, Passage, Rank
from qdeck_daemon.core.nodes import Booking, Node, Pool
from qdeck_daemon.core.planner import Planner, Start
from qdeck_daemon.core.site import Site
from qdeck_protocol.agents import RunCommand
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import Event, Hold, State
from qdeck_protocol.reasons import End, Wait
from qdeck_protocol.request import After, Condition, Request
from qdeck_protocol.runs import Ending, Run, Share

# How each parent named in a request stands, and whether it is a whole array.
Parents = Mapping[JobId, tuple[Standing, bool]]


class Scheduler:
    def __init__(self, site: Site, next_number: int = 1) -> None:
        self.site = site
        self.next_number = max(next_number, site.first_job_number)
        self.pool = Pool()
        self.backlog = Backlog()
        self.dependents = Dependents()
        self.run_times = RunTimes()
        self.jobs: dict[int, Job] = {}  # Ended ones leave.
        self.runs: dict[int, dict[int | None, Run]] = {}  # By job and task.
        self.running_tasks: Counter[str] = Counter()  # By queue.
        self.running_cores: Counter[str] = Counter()
        self.effects = Effects()
        self.needs_pass = False
        self._last_scheduled = 0.0
        self._start_times: list[tuple[float, int]] = []
        self._news: deque[tuple[JobId, Standing, bool]] = deque()
        self._survey: Planner | None = None

    def take_effects(self) -> Effects:
        effects, self.effects = self.effects, Effects()
        return effects

    def is_draft(self, job: Job) -> bool:
        return self.jobs.get(job.number) is not job

    def run_of(self, job: JobId) -> Run | None:
        return self.runs.get(job.number, {}).get(job.task)

    def rank_of(self, queue_name: str, priority: int, number: int) -> Rank:
        queue = self.site.queues.get(queue_name)
        return -queue.priority if queue else 0, -priority, number

    def restore(self, jobs: Iterable[Job], runs: Iterable[Run], now: float) -> None:
        """Take back what was stored, after the nodes."""
        for job in jobs:
            self.jobs[job.number] = job
            self.dependents.add(job)
            self.enrol(job, now)
        for run in runs:
            self._track(self.jobs[run.key.number], run)
            self.book(run)
        self.effects = Effects()

    def draft(self, owner: str, request: Request, parents: Parents, now: float) -> Job:
        """The job that this request would become; nothing is changed."""
        job = Job(self.next_number, owner, request, now, ready=request.array or ONLY_TASK)
        job.rank = self.rank_of(request.queue, request.priority, job.number)
        job.holds = (Hold(owner, now),) if request.hold else ()
        job.unmet = unmet_conditions(request, parents)
        self.sort_tasks(job)
        return job

    def submit(self, owner: str, request: Request, parents: Parents, now: float) -> Job:
        job = self.jobs[self.next_number] = self.draft(owner, request, parents, now)
        self.next_number += 1
        self.dependents.add(job)
        self.enrol(job, now)
        for kind, later in {(each.kind, each.parent.number) for each in request.precedes}:
            self._impose(self.jobs[later], Condition(kind, JobId(job.number)), now)
        self.drop_if_doomed(job, parents, now)
        return job

    def _impose(self, job: Job, condition: Condition, now: float) -> None:
        job.imposed, job.unmet = (*job.imposed, condition), (*job.unmet, condition)
        self.dependents.add(job)
        self.refile(job, now)

    def enrol(self, job: Job, now: float) -> None:
        """File a job whose request is new."""
        job.rank = self.rank_of(job.request.queue, job.request.priority, job.number)
        if job.request.start_after > now:
            heappush(self._start_times, (job.request.start_after, job.number))
        self.refile(job, now)

    def drop_if_doomed(self, job: Job, parents: Parents, now: float) -> None:
        for condition in job.unmet:
            if condition in job.imposed:
                continue
            if is_met(condition, parents[condition.parent][0]) is False:
                self._doom(job, condition, *parents[condition.parent], now)
                self.settle(now)
                return

    def gates(self, job: Job, now: float) -> list[Wait]:
        """All that keeps a job out of line, the longest-lasting first."""
        closed = (
            (Wait.QUEUE_GONE, job.request.queue not in self.site.queues),
            (Wait.HELD, job.is_held),
            (Wait.DEPENDENCY, job.waits_for_others),
            (Wait.START_TIME, job.request.start_after > now),
            (Wait.THROTTLE, 0 < job.request.throttle <= job.running),
        )
        return [gate for gate, applies in closed if applies]

    def refile(self, job: Job, now: float) -> None:
        """Take in any change to a job."""
        gate = next(iter(self.gates(job, now)), None) if job.unstarted else None
        if gate and gate is not Wait.THROTTLE:
            job.eligible_since = None
        elif job.eligible_since is None and job.unstarted:
            job.eligible_since = now
        # A job that joins or leaves a line may start, or may free its reservation.
        if self.backlog.is_in_line(job) != (job.unstarted and not gate):
            self.needs_pass = True
        self.backlog.file(job, gate)
        self.effects.jobs[job.number] = job
        self._survey = None

    def record(self, job: Job, kind: str, text: str, now: float) -> None:
        self.effects.events.append((job.number, Event(now, kind, text)))

    @property
    def next_start_time(self) -> float:
        return self._start_times[0][0] if self._start_times else inf

    def schedule(self, now: float) -> None:
        """Start whatever can start."""
        # A clock that is set back widens the gap before the reserved start.
        self.needs_pass |= now < self._last_scheduled
        self._last_scheduled = now
        while self.next_start_time <= now:
            if job := self.jobs.get(heappop(self._start_times)[1]):
                self.refile(job, now)
        while self.needs_pass:
            self._survey = None
            starts = Planner(self.pool, self.backlog, now).start_jobs()
            for start in starts:
                self._launch(start, now)
            for job in {start.job.number: start.job for start in starts}.values():
                self.refile(job, now)
            # Backfilled jobs can change which of several equal nodes are reserved.
            self.needs_pass = any(start.passage is not Passage.IN_TURN for start in starts)
            self.settle(now)

    def survey(self, now: float) -> Planner:
        """The decision on every line as it stands, for those who ask why."""
        if not self._survey or self.needs_pass or abs(now - self._survey.now) > 1:
            self._survey = Planner(self.pool, self.backlog, now)
            self._survey.survey()
        return self._survey

    def close_run(self, run: Run, ending: Ending) -> None:
        """Free what an attempt held. Its task must then be ended or put back."""
        job = self.jobs[run.key.number]
        run.ending, run.stopping = ending, None
        self.effects.runs[run.key] = run
        self._untrack(job, run)
        self.unbook(run)
        job.running -= 1
        job.cpu_seconds += run.usage.cpu_seconds
        job.memory_peak = max(job.memory_peak, run.usage.memory_peak)
        for share in run.shares:
            self._run_command_if_idle(self.pool.nodes[share.node])

    def end_task(self, job: Job, run: Run, ending: Ending, now: float) -> None:
        if ending.cause is End.SUCCESS:
            self.run_times.add(job.owner, job.request.name, run.usage.seconds)
        state = State.after(ending.cause)
        job.count_ended(state, 1)
        if run.key.task is not None and job.number in self.dependents:
            self._tell(run.key.job, Standing.of_task(state, begun=True))
            for child in self.dependents.following_tasks(job.number):
                task_links.free_after(child, job, run.key.task, self.jobs, self.runs)
                self.refile(child, now)
        self._after_tasks_ended(job, ending, now)
        self.settle(now)

    def drop(self, job: Job, tasks: Indexes | None, ending: Ending, now: float) -> int:
        """End unstarted tasks, all or some, and say how many. `settle` must follow."""
        gone = before = job.ready, job.set_aside, job.awaiting
        job.ready = job.set_aside = job.awaiting = NO_TASKS
        if tasks is not None:
            job.ready, job.set_aside, job.awaiting = kept = [b.without(tasks) for b in before]
            gone = (
                before[0].without(kept[0]),
                before[1].without(kept[1]),
                before[2].without(kept[2]),
            )
        for indexes in filter(None, gone):
            job.cancelled += len(indexes)
            if job.is_array:
                job.dropped += ((indexes, ending),)
                for task in self.dependents.awaited_tasks(job.number, indexes):
                    self._tell(JobId(job.number, task), Standing.of_task(State.CANCELLED, False))
        if any(gone):
            self._after_tasks_ended(job, ending, now)
            for child in self.dependents.following_tasks(job.number):
                self.sort_tasks(child)
                self.refile(child, now)
        return sum(map(len, gone))

    def sort_tasks(self, job: Job) -> None:
        task_links.sort_tasks(job, self.jobs, self.runs)

    def node_changed(self, node: Node) -> None:
        self.pool.update(node)
        self.effects.nodes[node.name] = node.facts
        self.needs_pass = True
        self._run_command_if_idle(node)

    def set_drained(self, node: Node, by: str, note: str, now: float) -> None:
        node.facts.drained_by, node.facts.note, node.facts.since = by, note, now
        self.node_changed(node)

    def _run_command_if_idle(self, node: Node) -> None:
        facts = node.facts
        if facts.command and node.connected and not node.bookings:
            self.effects.orders.append((node.name, RunCommand(facts.command)))
            facts.command, facts.resumes_after_boot = "", True
            self.effects.nodes[node.name] = facts

    def settle(self, now: float) -> None:
        """Pass news of parents on to their children, and theirs, without recursion."""
        while self._news:
            parent, standing, of_array = self._news.popleft()
            for condition, children in list(self.dependents.on(parent).items()):
                if (met := is_met(condition, standing)) is None:
                    continue
                for child in list(children.values()):
                    if met:
                        self._fulfil(child, condition, now)
                    else:
                        self._doom(child, condition, standing, of_array, now)

    def book(self, run: Run) -> None:
        end = run.started + run.walltime if run.walltime else inf
        for share in run.shares:
            node = self.pool.nodes[share.node]
            self.pool.book(node, Booking(run.key, len(share.slots), share.memory, end))
            node.free_slots = [slot for slot in node.free_slots if slot not in share.slots]

    def unbook(self, run: Run) -> None:
        for share in run.shares:
            node = self.pool.nodes[share.node]
            self.pool.release(node, run.key)
            node.free_slots += (slot for slot in share.slots if slot < node.facts.cores)
            node.free_slots.sort()
        self.needs_pass = True

    def _launch(self, start: Start, now: float) -> None:
        job, shares = start.job, []
        for node, cores, memory in start.placement:
            shares.append(Share(node.name, tuple(node.free_slots[:cores]), memory))
            del node.free_slots[:cores]
        facts = start.placement[0][0].facts
        spools = tuple(node.facts.spool for node, _, _ in start.placement)
        run = Run(start.key, tuple(shares), now, job.request.demand.walltime, spools)
        run.machine = facts.machine
        self._track(job, run)
        self.effects.runs[run.key] = run
        self.effects.launches += ((run, place) for place in range(len(shares)))
        if job.started is None:
            job.started, job.passage = now, start.passage
        if job.number in self.dependents:
            self._tell(JobId(job.number), Standing.of_job(job), job.is_array)
            if job.is_array:
                self._tell(run.key.job, Standing.of_task(State.RUNNING, begun=True))

    def _track(self, job: Job, run: Run) -> None:
        self.runs.setdefault(job.number, {})[run.key.task] = run
        self.running_tasks[job.request.queue] += 1
        self.running_cores[job.request.queue] += sum(len(share.slots) for share in run.shares)

    def _untrack(self, job: Job, run: Run) -> None:
        del self.runs[job.number][run.key.task]
        if not self.runs[job.number]:
            del self.runs[job.number]
        self.running_tasks[job.request.queue] -= 1
        self.running_cores[job.request.queue] -= sum(len(share.slots) for share in run.shares)

    def _after_tasks_ended(self, job: Job, last: Ending, now: float) -> None:
        if not job.unstarted:
            self.dependents.remove(job, job.unmet)
            job.unmet = ()
            if not job.running:
                job.ending = _array_ending(job, last) if job.is_array else last
                del self.jobs[job.number]
        self.refile(job, now)
        if job.number in self.dependents:
            self._tell(JobId(job.number), Standing.of_job(job), job.is_array)

    def _tell(self, parent: JobId, standing: Standing, of_array: bool = False) -> None:
        if self.dependents.on(parent):
            self._news.append((parent, standing, of_array))

    def _fulfil(self, child: Job, condition: Condition, now: float) -> None:
        self.dependents.remove(child, (condition,))
        child.unmet = tuple(other for other in child.unmet if other != condition)
        if condition.kind is After.TASK:
            self.sort_tasks(child)
        elif not child.unmet:
            self.record(child, "eligible", "The jobs it depends on let it go ahead.", now)
        self.refile(child, now)

    def _doom(
        self, child: Job, condition: Condition, parent: Standing, of_array: bool, now: float
    ) -> None:
        note = doom_words(condition, parent, of_array)
        self.drop(child, None, Ending(End.DEPENDENCY_FAILED, now, note=note), now)


def unmet_conditions(request: Request, parents: Parents) -> tuple[Condition, ...]:
    conditions = dict.fromkeys(request.conditions)
    return tuple(c for c in conditions if not is_met(c, parents[c.parent][0]))


def _array_ending(job: Job, last: Ending) -> Ending:
    if job.failed:
        return Ending(End.TASKS_FAILED, last.at, exit_code=1)
    if not job.cancelled:
        return Ending(End.SUCCESS, last.at, exit_code=0)
    stop = job.dropped[-1][1] if job.dropped else last
    cause = End.DEPENDENCY_FAILED if stop.cause is End.DEPENDENCY_FAILED else End.CANCELLED
    return Ending(cause, last.at, by=stop.by, note=stop.note)
