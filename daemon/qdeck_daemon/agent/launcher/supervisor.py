"""Takes each run from its launch order to its ending.

All methods run on the launcher's loop, except those that say they run in a lane.
"""

import math
import select
import signal
import time
from functools import partial

from msgspec.structs import replace

from qdeck_daemon.agent.gpus import Gpus, share_of
from qdeck_daemon.agent.launcher import closing, endings, processes
from qdeck_daemon.agent.launcher.accounts import Account
from qdeck_daemon.agent.launcher.desk import Desk
from qdeck_daemon.agent.launcher.endings import LaunchError, NodeFault
from qdeck_daemon.agent.launcher.family import Family
from qdeck_daemon.agent.launcher.job import FIRST_LOOK_SECONDS, Job, Phase
from qdeck_daemon.agent.launcher.lanes import Lane, Mailbox
from qdeck_daemon.agent.launcher.ledger import Booked, Born, Entry, Ledger
from qdeck_daemon.agent.launcher.premises import Premises, book
from qdeck_daemon.agent.launcher.scratch import remove_scratch
from qdeck_daemon.agent.launcher.starting import Starter, read_start
from qdeck_daemon.agent.launcher.vitals import Vitals
from qdeck_protocol.agents import Ended, Heartbeat, Kill, Launch, SendSignal, SetWalltime, Started
from qdeck_protocol.cluster import Load
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, RunKey, Usage

_LEFTOVER_GRACE = 0.25  # Lets the likes of `exec > >(tee log)` finish writing.
_KILL_AGAIN = 0.1
_LAST_GRACE = 2.0


def _cut_grace_short(job: Job) -> None:
    """A job whose grace outlasts a launcher that is leaving would never be killed."""
    job.booked = replace(job.booked, kill_delay=min(job.booked.kill_delay, _LAST_GRACE))
    if job.kill_at < math.inf:
        job.kill_at = min(job.kill_at, time.monotonic() + _LAST_GRACE)


class Supervisor:
    def __init__(self, spool: str, ledger: Ledger, mailbox: Mailbox, events: select.poll) -> None:
        self._ledger = ledger
        self._mailbox = mailbox
        self._family = Family()
        self.jobs: dict[RunKey, Job] = {}
        gpus = Gpus()
        self.premises = Premises(spool, bool(gpus.models))
        self._starter = Starter(ledger, mailbox, self.premises, self._started, self._not_started)
        self.spawner = self._starter.spawner
        self.vitals = Vitals(mailbox, self.spawner.fork, gpus)
        left = partial(self._cancel, why="its terminal went away")
        files = self.premises.files
        self.desk = Desk(self.jobs, self._starter, files, mailbox, events, self._started, left)
        self._sampling = Lane()
        self._unstarted: list[tuple[Job, Launch]] = []
        self.due = math.inf  # No job needs attention before this, unless something happens.
        for entries in list(ledger.unfinished.values()):
            self._adopt(list(entries.values()))
        for booked in ledger.abandoned.values():
            self._starter.accounts.find(booked.user, partial(self._clear_up, booked.scratch))

    def launch(self, launch: Launch) -> None:
        if not self._ledger.knows(launch.key):
            booked = book(launch, self.premises.settings)
            self._ledger.note(booked)
            self._unstarted.append((self._add(Job(booked)), launch))

    def kill(self, kill: Kill) -> None:
        if job := self.jobs.get(kill.key):
            self._stop(job, kill.ending)
        elif not self._ledger.knows(kill.key):
            self._ledger.end(Ended(kill.key, kill.ending, Usage()))

    def send_signal(self, order: SendSignal) -> None:
        if (job := self.jobs.get(order.key)) and 0 < order.signal < signal.NSIG:
            processes.send_signals(self._family.roots(job), order.signal)

    def stop_all(self, cause: Ending) -> None:
        for job in list(self.jobs.values()):
            if not self.vitals.is_shutting_down:  # In which case systemd kills what is left.
                _cut_grace_short(job)
            self._stop(job, cause)
            self._schedule(job)

    def set_walltime(self, change: SetWalltime) -> None:
        if job := self.jobs.get(change.key):
            job.walltime = change.walltime
            self._ledger.note(change)
            self._schedule(job)

    def heartbeat(self, machine: Load) -> Heartbeat:
        now, jobs = time.monotonic(), self.jobs.values()
        cores, memory = sum(job.busy_cores for job in jobs), sum(job.memory for job in jobs)
        load = replace(machine, job_cores=round(cores, 2), job_memory=memory)
        load = self.vitals.added_to(load)
        for job in jobs:
            job.count_gpus(*share_of(job.pids, self.vitals.cards))
        self.desk.beat()
        return Heartbeat(load, [(job.key, job.usage(now)) for job in jobs])

    def sweep(self) -> None:
        self.premises.sweep(self.jobs.values())

    def check_vitals(self) -> None:
        self.vitals.refresh(self.premises.settings)

    def advance(self) -> None:
        """Do whatever orders, exits, lanes and the clock have made necessary."""
        if self._unstarted and not self.vitals.awaits_first_check:
            self._start_booked()
        self._mailbox.deliver()
        for job, pid, status in self._family.reap():
            if job.phase is Phase.STARTING or job.forking:
                job.early_exits[pid] = status
            if pid in job.commands:
                self.desk.exited(job, pid, status)
            if job.phase is Phase.RUNNING and pid == job.pid:
                self._script_ended(job, status)
            elif job.phase is Phase.CLEARING:
                self._close_if_clear(job)
        self._mailbox.deliver()
        if (now := time.monotonic()) >= self.due:
            for lane in self._starter.lane, self._sampling:
                lane.overtake_if_stuck(now)
            for job in [job for job in self.jobs.values() if job.due <= now]:
                self._attend(job, now)
            self.due = min((job.due for job in self.jobs.values()), default=math.inf)

    def _add(self, job: Job) -> Job:
        self.jobs[job.key] = self._family.by_mark[job.booked.mark] = job
        self._schedule(job)
        return job

    def _schedule(self, job: Job) -> None:
        self.due = min(self.due, job.due)

    def _adopt(self, entries: list[Entry]) -> None:
        booked = next(entry for entry in entries if isinstance(entry, Booked))
        job = self._add(Job(booked))
        job.adopted, job.phase = True, Phase.RUNNING
        self.premises.recover(job)

        def identify(account: Account | LaunchError) -> None:
            job.account = account if isinstance(account, Account) else None
            job.look_at = time.monotonic()
            self._schedule(job)

        job.look_at = time.monotonic() + self.premises.settings.start_seconds
        self._starter.accounts.find(booked.user, identify)
        for entry in entries:
            match entry:
                case Started(setup=setup):
                    job.setup = job.announced = setup
                case Born(pid=pid, birth=birth):
                    job.pid, job.birth = pid, birth
                case SetWalltime(walltime=walltime):
                    job.walltime = walltime
                case Kill(ending=ending):
                    self._stop(job, ending)

    def _clear_up(self, scratch: str, account: Account | LaunchError) -> None:
        if isinstance(account, Account):
            work = partial(remove_scratch, self.spawner.fork, scratch, account)
            self._mailbox.aside(work, lambda _: None)

    def _start_booked(self) -> None:
        trouble = self._ledger.flush()
        for job, launch in self._unstarted:
            if trouble:
                self._not_started(job, NodeFault.of_write(trouble))
            elif self.vitals.unhealthy:  # The server hears of it only with the next heartbeat.
                self._not_started(job, NodeFault(self.vitals.unhealthy))
            else:
                self._starter.start(job, launch)
        self._unstarted.clear()

    def _not_started(self, job: Job, error: LaunchError | None) -> None:
        if job.phase is Phase.STARTING:
            job.ended_at = time.monotonic()
            cause = job.cause or (error.ending() if error else None)
            self._close(job, endings.conclude(None, cause))

    def _started(self, job: Job, pid: int) -> None:
        if job.phase not in (Phase.STARTING, Phase.RUNNING):
            return
        job.phase, job.pid = Phase.RUNNING, pid
        if job.setup:
            job.setup = replace(job.setup, pid=pid)
        if pid in job.early_exits:
            self._script_ended(job, job.early_exits[pid])
        elif pid:
            self._family.by_pid[pid] = job

    def _attend(self, job: Job, now: float) -> None:
        if now >= job.look_at:
            self._look(job, now)
        if job.phase in (Phase.CLOSING, Phase.DONE):
            return
        if cause := job.passed_limit(now):
            self._stop(job, cause)
        if now >= job.terminate_at:
            job.terminate_at, job.kill_at = math.inf, now + job.booked.kill_delay
            # An interactive shell ignores SIGTERM.
            hang_up = [signal.SIGHUP] if job.booked.interactive else []
            roots = self._family.roots(job)
            processes.send_signals(roots, job.booked.stop_signal, *hang_up, signal.SIGCONT)
        elif now >= job.kill_at:
            job.kill_at = now + _KILL_AGAIN
            if job.group:
                job.group.kill()
            processes.send_signals(self._family.roots(job), signal.SIGKILL)

    def _look(self, job: Job, now: float) -> None:
        job.look_at = now + FIRST_LOOK_SECONDS
        roots = [] if job.awaits_turn else self._family.roots(job)
        if job.phase is Phase.STARTING:
            if roots:
                self.spawner.open_gate(job.booked.mark)
            elif job.cause and job.claim():
                self._not_started(job, None)
            self._mind_start(job, roots, now)
        elif job.phase is Phase.CLEARING:
            self._close_if_clear(job)
        elif job.phase is Phase.RUNNING and job.is_over(roots):
            self._script_ended(job, None)
        elif job.phase is Phase.RUNNING:
            self._watch(job, roots, now)

    def _mind_start(self, job: Job, roots: list[int], now: float) -> None:
        if error := self._starter.overdue(job, roots, now):
            self._stop(job, error.ending())

    def _watch(self, job: Job, roots: list[int], now: float) -> None:
        # Young jobs change fastest, and a profile is soon over.
        job.look_at = now + min(job.sample_pause, now - job.booked.began)
        if not read_start(job):
            self._mind_start(job, roots, now)
        if job.progress:
            return  # Until its exec, the process is a copy of the forker.
        if job.setup and job.setup is not job.announced:
            job.announced = job.setup
            self._ledger.note(Born(job.key, job.pid, processes.birth_of(job.pid)))
            self._ledger.note(Started(job.key, job.setup))
            self._ledger.tell(Started(job.key, job.setup))
        if not job.sampling and now >= job.sample_at:
            job.sampling = True
            self._sampling.add(partial(self._sample, job, roots, job.cpu_collected))

    def _sample(self, job: Job, roots: list[int], collected: float) -> None:
        """Runs in a lane."""
        before = time.thread_time()
        sample = job.group and job.group.measure()
        if sample:
            collected = 0
        else:
            sample = processes.measure(roots, job.booked.memory)
        cost = time.thread_time() - before
        self._mailbox.post(partial(self._sampled, job, sample, collected, cost))
        self._mailbox.ring()

    def _sampled(self, job: Job, sample: processes.Measure, collected: float, cost: float) -> None:
        now = time.monotonic()
        job.count_sample(sample, collected, cost, now)
        if cause := job.passed_limit(now):
            self._stop(job, cause)

    def _cancel(self, job: Job, why: str) -> None:
        self._stop(job, Ending(End.CANCELLED, time.time(), note=why))

    def _stop(self, job: Job, cause: Ending) -> None:
        """The first cause stands, and a script that is already over keeps its own."""
        if not job.cause and job.phase in (Phase.STARTING, Phase.PROLOGUE, Phase.RUNNING):
            # A kill at the memory limit may be why the job's first node has given up.
            cause = job.cause = (job.passed_memory_limit() if job.booked.standby else None) or cause
            self._ledger.note(Kill(job.key, cause))
            job.terminate_at = job.look_at = time.monotonic()
            self._schedule(job)

    def _script_ended(self, job: Job, status: int | None) -> None:
        job.phase, job.status, job.ended_at = Phase.CLEARING, status, time.monotonic()
        job.cause = job.cause or job.passed_memory_limit()
        read_start(job, last=True)
        self._close_if_clear(job)
        if job.phase is Phase.CLEARING:
            job.look_at = job.ended_at + FIRST_LOOK_SECONDS
            if job.kill_at == math.inf:
                job.terminate_at = min(job.terminate_at, job.ended_at + _LEFTOVER_GRACE)
            self._schedule(job)

    def _close_if_clear(self, job: Job) -> None:
        if not job.forking and not self._family.roots(job):
            ending = endings.conclude(job.status, job.cause)
            failed = ending.cause in (End.SIGNAL, End.EXIT_CODE)
            if failed and job.group and job.group.was_killed_for_memory():
                ending = replace(ending, cause=End.NODE_OUT_OF_MEMORY)
            self._close(job, ending)

    def _close(self, job: Job, ending: Ending) -> None:
        job.phase = Phase.CLOSING
        job.look_at = job.terminate_at = job.kill_at = math.inf
        job.give_up_group()
        settings = self.premises.settings
        if closing.close_at_once(job, ending, settings, self.premises.scratch):
            self._finish(job, ending, ending)
        else:
            usage = job.usage(time.monotonic())
            work = partial(closing.close, self.spawner.fork, job, ending, usage, settings)
            self._mailbox.aside(work, partial(self._finish, job, ending))

    def _finish(self, job: Job, plain: Ending, ending: Ending | Exception) -> None:
        if isinstance(ending, Exception):
            ending = replace(plain, warning=f"The node could not clear up after it: {ending}.")
        job.phase = Phase.DONE
        del self.jobs[job.key], self._family.by_mark[job.booked.mark]
        self.desk.release(job)
        self._ledger.end(Ended(job.key, ending, job.usage(time.monotonic()), job.setup))
