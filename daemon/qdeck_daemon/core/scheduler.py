"""The scheduler's state, and the life of a job in it: submitted, started, ended.

Each method takes the time and leaves what must be stored and sent in `effects`. What people do to
jobs is in `control`, and what happens to nodes in `membership`.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from math import inf

from qdeck_daemon.core import booking, preemption, task_links
from qdeck_daemon.core.backlog import Backlog
from qdeck_daemon.core.decrees import Decrees, end_of
from qdeck_daemon.core.dependencies import Dependents, Standing, doom_words, is_met
from qdeck_daemon.core.effects import Effects
from qdeck_daemon.core.fitting import Shape
from qdeck_daemon.core.history import RunTimes
from qdeck_daemon.core.jobs import NO_TASKS, ONLY_TASK, Job
from qdeck_daemon.core.ledger import Ledger, Payer
from qdeck_daemon.core.lookout import Lookout
from qdeck_daemon.core.nodes import WILL_RUN, Node, Pool
from qdeck_daemon.core.planner import Planner, Start
from qdeck_daemon.core.ranking import Habits
from qdeck_daemon.core.site import Site
from qdeck_protocol.agents import RunCommand
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.jobs import Event, Hold, State
from qdeck_protocol.reasons import End, Wait
from qdeck_protocol.request import After, Condition, Request
from qdeck_protocol.runs import Ending, Run

# How each parent named in a request stands, and whether it is a whole array.
Parents = Mapping[JobId, tuple[Standing, bool]]

_RECONSIDER_SECONDS = 30


class Scheduler:
    def __init__(self, site: Site, next_number: int = 1) -> None:
        self.site = site
        self.next_number = max(next_number, site.first_job_number)
        self.pool = Pool()
        self.habits = Habits()
        self.backlog = Backlog(site, self.habits)
        self.ledger = Ledger(site)
        self.decrees = Decrees()
        self.lookout: Lookout | None = Lookout()
        self.dependents = Dependents()
        self.run_times = RunTimes()
        self.jobs: dict[int, Job] = {}  # Ended ones leave.
        self.runs: dict[int, dict[int | None, Run]] = {}  # By job and task.
        self.effects = Effects()
        self.needs_pass = False
        self._last_scheduled = self._last_pass = 0.0
        self._start_times: list[tuple[float, int]] = []
        self._news: deque[tuple[JobId, Standing, bool]] = deque()
        self._survey: Planner | None = None

    def take_effects(self) -> Effects:
        effects, self.effects = self.effects, Effects()
        while self.ledger.changed:
            tab = self.ledger.changed.pop()
            effects.policy[tab.party, tab.name] = tab.recent, tab.at
        return effects

    def is_draft(self, job: Job) -> bool:
        return self.jobs.get(job.number) is not job

    def run_of(self, job: JobId) -> Run | None:
        return self.runs.get(job.number, {}).get(job.task)

    def restore(self, jobs: Iterable[Job], runs: Iterable[Run], now: float) -> None:
        """Take back what was stored, after the nodes."""
        for job in jobs:
            self.jobs[job.number] = job
            if job.unmet:
                self.dependents.add(job)
            if job.request.start_after > now:
                heappush(self._start_times, (job.request.start_after, job.number))
        self._file_afresh(now)
        for run in runs:
            job = self.jobs[run.key.number]
            self.runs.setdefault(job.number, {})[run.key.task] = run
            booking.book(self.pool, run, self.site.kill_delay)
            payer = Payer(job.owner, job.request.account, job.request.queue)
            self.ledger.charge(run.key, payer, booking.charge_for(run), None)
        self.effects = Effects()

    def reconfigure(self, site: Site, now: float) -> None:
        """Take new settings. Requests stay as they were read, and running jobs go on."""
        self.site = site
        self.ledger.recount(site)
        for node in self.pool.nodes.values():
            self.equip(node)
        self._file_afresh(now)

    def _file_afresh(self, now: float) -> None:
        self.backlog = Backlog(self.site, self.habits)
        self.backlog.fill((j, self._gate(j, now)) for j in self.jobs.values() if j.unstarted)
        self.needs_pass, self._survey = True, None

    def draft(self, owner: str, request: Request, parents: Parents, now: float) -> Job:
        """The job that this request would become; nothing is changed."""
        job = Job(self.next_number, owner, request, now, ready=request.array or ONLY_TASK)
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
        request, closed = job.request, []
        if request.queue not in self.site.queues:
            closed.append(Wait.QUEUE_GONE)
        if job.is_held:
            closed.append(Wait.HELD)
        if job.waits_for_others:
            closed.append(Wait.DEPENDENCY)
        if request.start_after > now:
            closed.append(Wait.START_TIME)
        if 0 < request.throttle <= job.running:
            closed.append(Wait.THROTTLE)
        return closed

    def _gate(self, job: Job, now: float) -> Wait | None:
        """An unstarted job's first gate. Its time in line begins when it has passed them."""
        gate = closed[0] if (closed := self.gates(job, now)) else None
        if gate and gate is not Wait.THROTTLE:
            job.eligible_since, job.promised = None, False
        elif job.eligible_since is None:
            job.eligible_since = now
        return gate

    def refile(self, job: Job, now: float) -> None:
        """Take in any change to a job."""
        gate = self._gate(job, now) if (unstarted := job.unstarted) else None
        job.promised &= unstarted
        was_in_line = bool(self.backlog.line_of(job))
        self.backlog.file(job, gate)
        # A job that comes to lead a line may start, and one that leaves may free its reservation.
        if line := self.backlog.line_of(job):
            self.needs_pass |= line.jobs[0] is job and not was_in_line
        else:
            self.needs_pass |= was_in_line
        self.effects.jobs[job.number] = job
        self._survey = None

    def record(self, job: Job, kind: str, text: str, now: float) -> None:
        self.effects.events.append((job.number, Event(now, kind, text)))

    @property
    def next_start_time(self) -> float:
        """When `schedule` has something to do though nothing has happened."""
        asked = self._start_times[0][0] if self._start_times else inf
        if not self.decrees.reservations:
            return asked
        # As a reserved time nears, a job may no longer fit before it, and so gives up its room.
        again = self._last_pass + _RECONSIDER_SECONDS if self.backlog.lines else inf
        return min(asked, again, self.decrees.next_end(-inf))

    def schedule(self, now: float) -> None:
        """Start whatever can start."""
        # A clock that is set back widens the gap before the reserved start.
        self.needs_pass |= now < self._last_scheduled
        self._last_scheduled = now
        while self._start_times and self._start_times[0][0] <= now:
            if job := self.jobs.get(heappop(self._start_times)[1]):
                self.refile(job, now)
        if self.next_start_time <= now:
            self.decrees.reservations = [r for r in self.decrees.reservations if end_of(r) > now]
            self.decrees_changed()
        if not self.needs_pass:
            return
        self._last_pass, self._survey, too_big = now, None, set[Shape]()
        while self.needs_pass and self.backlog.lines:
            planner = self.planner(now)
            starts = planner.start_jobs(too_big)
            self.launch(starts, now)
            self.needs_pass = bool(starts)  # Starts change shares, and the room that is kept.
            self.settle(now)
            if not self.needs_pass:
                self._promise(planner.promised, now)
                self._preempt(now)
        self.needs_pass = False
        self._look_out(now)

    def planner(self, now: float) -> Planner:
        return Planner(self.pool, self.backlog, self.ledger, self.decrees, now)

    def survey(self, now: float) -> Planner:
        """The decision on every line as it stands, for those who ask why."""
        if not self._survey or self.needs_pass or abs(now - self._survey.now) > 1:
            self._survey = self.planner(now)
            self._survey.survey(self._last_pass or now)
        return self._survey

    def decrees_changed(self) -> None:
        self.effects.policy["decrees", ""], self.needs_pass = self.decrees, True

    def _promise(self, job: Job | None, now: float) -> None:
        if job is (before := self.backlog.promised):
            return
        self.backlog.promised, self.needs_pass = job, True
        if before:
            before.promised, self.effects.jobs[before.number] = False, before
        if job:
            job.promised, self.effects.jobs[job.number] = True, job
            text = "It has waited long, so it is promised a start: room is now kept for it first."
            self.record(job, "promised", text, now)

    def _preempt(self, now: float) -> None:
        if not self.site.preempts:
            return
        survey = self.survey(now)
        for run in preemption.victims(survey, self.jobs, self.runs):
            assert survey.first_blocked
            note = preemption.note_for(survey.first_blocked)
            self.effects.stop(run, Ending(End.REQUEUED, now, by=preemption.BY, note=note))
            self.rebook(run)

    def _look_out(self, now: float) -> None:
        if not (self.lookout and self.lookout.is_due(self.backlog, len(self.pool.nodes), now)):
            return
        if moved := self.lookout.look(self.survey(now), self.jobs):
            self.record(moved[0], "delayed", moved[1], now)
            self.effects.jobs[moved[0].number] = moved[0]

    def close_run(self, run: Run, ending: Ending, now: float) -> None:
        """Free what an attempt held. Its task must then be ended or put back."""
        job = self.jobs[run.key.number]
        run.ending, run.stopping = ending, None
        self.effects.runs[run.key] = run
        del self.runs[job.number][run.key.task]
        if not self.runs[job.number]:
            del self.runs[job.number]
        booking.unbook(self.pool, run)
        self.ledger.discharge(run.key, now)
        self.needs_pass = True
        job.running -= 1
        job.cpu_seconds += run.usage.cpu_seconds
        job.memory_peak = max(job.memory_peak, run.usage.memory_peak)
        for share in run.shares:
            self._run_command_if_idle(self.pool.nodes[share.node])

    def end_task(self, job: Job, run: Run, ending: Ending, now: float) -> None:
        if ending.cause is End.SUCCESS:
            self.run_times.add(job.owner, job.request.name, run.usage.seconds)
        if run.usage.seconds:
            self.habits.add(job.owner, job.shape.cores, run.walltime, run.usage.seconds)
            self.backlog.reweigh(job)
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

    def equip(self, node: Node) -> None:
        """Give a node what the settings say of it."""
        site, facts = self.site, node.facts
        node.features = frozenset(site.features.get(node.name, ()))
        node.gpus = site.gpus.get(node.name, len(facts.gpus))
        node.barred = site.queues_barred_from(node.name)
        node.memory_per_core = facts.memory // facts.cores if site.shared and facts.cores else 0
        self.pool.update(node)

    def node_changed(self, node: Node) -> None:
        self.equip(node)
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
            facts.note = facts.note.replace(WILL_RUN + facts.command, f"ran: {facts.command}")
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

    def rebook(self, run: Run) -> None:
        """Take in a change to when a run ends."""
        booking.unbook(self.pool, run)
        booking.book(self.pool, run, self.site.kill_delay)
        self.needs_pass, self._survey = True, None

    def launch(self, starts: list[Start], now: float) -> None:
        """Make runs of what a planner has begun. `settle` must follow."""
        for start in starts:
            job, run = start.job, booking.new_run(start, now)
            self.runs.setdefault(job.number, {})[run.key.task] = self.effects.runs[run.key] = run
            self.effects.launches += [(run, place) for place in range(len(run.shares))]
            if job.started is None or not job.is_array:
                job.started, job.passage, job.parts = now, start.passage, start.parts
            if job.promised:
                job.promised, self.backlog.promised = False, None
            if job.number in self.dependents:
                self._tell(JobId(job.number), Standing.of_job(job), job.is_array)
                if job.is_array:
                    self._tell(run.key.job, Standing.of_task(State.RUNNING, begun=True))
        for start in {start.job.number: start for start in starts}.values():
            self.refile(start.job, now)
            self.backlog.note_start(start.line, self.pool.cores, now)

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
