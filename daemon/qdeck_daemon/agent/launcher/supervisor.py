"""Takes each run from its launch order to its ending.

All methods run on the launcher's loop, except those that say they run in a lane.
"""

import math
import os
import signal
import time
from functools import partial

from msgspec.structs import replace

from qdeck_daemon.agent.launcher import endings, processes
from qdeck_daemon.agent.launcher.accounts import find_account
from qdeck_daemon.agent.launcher.endings import LaunchError
from qdeck_daemon.agent.launcher.family import Family
from qdeck_daemon.agent.launcher.files import JobFiles
from qdeck_daemon.agent.launcher.job import FIRST_LOOK_SECONDS, Job, Phase
from qdeck_daemon.agent.launcher.lanes import Lane, Mailbox
from qdeck_daemon.agent.launcher.ledger import Booked, Born, Entry, Ledger
from qdeck_daemon.agent.launcher.recipe import (
    Recipe,
    discard_handover,
    prepare,
    setup_after_profile,
)
from qdeck_daemon.agent.launcher.spawn import Spawner
from qdeck_protocol.agents import Ended, Heartbeat, Kill, Launch, SendSignal, SetWalltime, Started
from qdeck_protocol.cluster import Load
from qdeck_protocol.reasons import End
from qdeck_protocol.runs import Ending, RunKey, Usage

_LEFTOVER_GRACE = 0.25  # Lets the likes of `exec > >(tee log)` finish writing.
_KILL_AGAIN = 0.1
_ERROR_FILE_PATIENCE = 2.0


class Supervisor:
    def __init__(self, spool: str, ledger: Ledger, mailbox: Mailbox) -> None:
        self._ledger = ledger
        self._mailbox = mailbox
        self._files = JobFiles(spool)
        self._family = Family()
        self.spawner = Spawner()
        self._lanes = self._starting, self._sampling, self._closing = Lane(), Lane(), Lane()
        self._unstarted: list[tuple[Job, Launch]] = []
        self.jobs: dict[RunKey, Job] = {}
        self.due = math.inf  # No job needs attention before this, unless something happens.
        for entries in list(ledger.unfinished.values()):
            self._adopt(list(entries.values()))

    def launch(self, launch: Launch) -> None:
        if self._ledger.knows(launch.key):
            return
        limits = launch.memory, launch.walltime, launch.cpu_time, launch.kill_delay
        booked = Booked(
            launch.key,
            processes.new_mark(),
            time.monotonic(),
            launch.error,
            *limits,
            launch.stop_signal,
            launch.standby,
        )
        self._ledger.note(booked)
        self._unstarted.append((self._add(Job(booked, launch.variables)), launch))

    def kill(self, kill: Kill) -> None:
        if job := self.jobs.get(kill.key):
            self._stop(job, kill.ending)
        elif not self._ledger.knows(kill.key):
            self._ledger.end(Ended(kill.key, kill.ending, Usage()))

    def send_signal(self, order: SendSignal) -> None:
        if (job := self.jobs.get(order.key)) and 0 < order.signal < signal.NSIG:
            processes.send_signals(self._family.roots(job), order.signal)

    def stop_all(self, why: str) -> None:
        for job in list(self.jobs.values()):
            self._stop(job, Ending(End.CANCELLED, time.time(), note=why))

    def set_walltime(self, change: SetWalltime) -> None:
        if job := self.jobs.get(change.key):
            job.walltime = change.walltime
            self._ledger.note(change)
            self._schedule(job)

    def heartbeat(self, machine: Load) -> Heartbeat:
        now, jobs = time.monotonic(), self.jobs.values()
        cores, memory = sum(job.busy_cores for job in jobs), sum(job.memory for job in jobs)
        load = replace(machine, job_cores=round(cores, 2), job_memory=memory)
        return Heartbeat(load, [(job.key, job.usage(now)) for job in jobs])

    def sweep(self) -> None:
        self._files.sweep({key.number for key in self.jobs})

    def advance(self) -> None:
        """Do whatever orders, exits, lanes and the clock have made necessary."""
        if self._unstarted:
            self._start_booked()
        self._mailbox.deliver()
        for job, pid, status in self._family.reap():
            if job.phase is Phase.STARTING:
                job.early_exits[pid] = status
            elif job.phase is Phase.RUNNING and pid == job.pid:
                self._script_ended(job, status)
            elif job.phase is Phase.CLEARING:
                self._close_if_clear(job)
        self._mailbox.deliver()
        if (now := time.monotonic()) >= self.due:
            for lane in self._lanes:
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
        job = self._add(Job(booked, {}))
        job.adopted, job.phase = True, Phase.RUNNING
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

    def _start_booked(self) -> None:
        trouble = self._ledger.flush()
        for job, launch in self._unstarted:
            if trouble:
                self._not_started(job, LaunchError.of_spool(trouble))
            elif launch.standby:
                job.phase = Phase.RUNNING
            else:
                self._starting.add(partial(self._start, job, launch))
        self._unstarted.clear()

    def _start(self, job: Job, launch: Launch) -> None:
        """Runs in a lane."""
        try:
            recipe = prepare(launch, find_account(launch.user), self._files)
            job.setup = recipe.setup
            pid = self.spawner.spawn(recipe, job.booked.mark, job.claim)
        except LaunchError as error:
            self._mailbox.post(partial(self._not_started, job, error))
        except OSError as error:
            self._mailbox.post(partial(self._not_started, job, LaunchError.of_spool(error)))
        except (ValueError, OverflowError) as error:
            self._mailbox.post(partial(self._not_started, job, LaunchError(error)))
        else:
            self._mailbox.post(partial(self._started, job, recipe, pid))
            if not job.early_exits:
                return  # Its exit or its first look will wake the loop.
        self._mailbox.ring()

    def _not_started(self, job: Job, error: LaunchError | None) -> None:
        if job.phase is Phase.STARTING:
            cause = job.cause or (error.ending() if error else None)
            self._finish(job, endings.conclude(None, cause))

    def _started(self, job: Job, recipe: Recipe, pid: int) -> None:
        if not pid:
            return
        job.phase, job.pid, job.handover = Phase.RUNNING, pid, recipe.handover
        job.setup = replace(recipe.setup, pid=pid)
        if pid in job.early_exits:
            self._script_ended(job, job.early_exits[pid])
        else:
            self._family.by_pid[pid] = job

    def _attend(self, job: Job, now: float) -> None:
        if job.phase is Phase.CLOSING:
            job.look_at = now + _KILL_AGAIN  # Keeps the lanes watched.
            if job.ending and now >= job.give_up_at:
                self._closed(job, job.ending)
            return
        if now >= job.look_at:
            self._look(job, now)
        if job.phase in (Phase.CLOSING, Phase.DONE):
            return
        if cause := job.passed_limit(now):
            self._stop(job, cause)
        if now >= job.terminate_at:
            job.terminate_at, job.kill_at = math.inf, now + job.booked.kill_delay
            processes.send_signals(self._family.roots(job), job.booked.stop_signal, signal.SIGCONT)
        elif now >= job.kill_at:
            job.kill_at = now + _KILL_AGAIN
            processes.send_signals(self._family.roots(job), signal.SIGKILL)

    def _look(self, job: Job, now: float) -> None:
        job.look_at = now + FIRST_LOOK_SECONDS
        roots = self._family.roots(job)
        if job.phase is Phase.STARTING:
            if roots:
                self.spawner.open_gate(job.booked.mark)
            elif job.cause and job.claim():
                self._not_started(job, None)
        elif job.phase is Phase.CLEARING:
            self._close_if_clear(job)
        elif job.booked.standby and job.cause:
            self._script_ended(job, None)
        elif (
            job.adopted
            and not job.booked.standby
            and (not roots or (job.pid and job.pid not in roots))
        ):
            self._script_ended(job, None)
        else:
            self._read_handover(job)
            if job.setup and job.setup is not job.announced:
                job.announced = job.setup
                self._ledger.note(Born(job.key, job.pid, processes.birth_of(job.pid)))
                self._ledger.note(Started(job.key, job.setup))
                self._ledger.tell(Started(job.key, job.setup))
            if not job.sampling and now >= job.sample_at:
                job.sampling = True
                self._sampling.add(partial(self._sample, job, roots, job.cpu_collected))
            # Young jobs change fastest, and a profile is soon over.
            job.look_at = now + min(job.sample_pause, now - job.booked.began)

    def _sample(self, job: Job, roots: list[int], collected: float) -> None:
        """Runs in a lane."""
        before = time.thread_time()
        sample = processes.measure(roots, job.booked.memory)
        cost = time.thread_time() - before
        self._mailbox.post(partial(self._sampled, job, sample, collected, cost))
        self._mailbox.ring()

    def _sampled(self, job: Job, sample: processes.Measure, collected: float, cost: float) -> None:
        now = time.monotonic()
        job.count_sample(sample, collected, cost, now)
        if cause := job.passed_limit(now):
            self._stop(job, cause)

    def _read_handover(self, job: Job) -> None:
        """Learn what the script got from the profile, once that has been read."""
        if job.handover and job.setup and not job.profile_read:
            try:
                if setup := setup_after_profile(job.handover, job.setup, job.variables):
                    job.setup, job.profile_read = setup, True
            except LaunchError as error:
                job.cause = job.cause or error.ending()

    def _stop(self, job: Job, cause: Ending) -> None:
        """The first cause stands, and a script that is already over keeps its own."""
        if not job.cause and job.phase in (Phase.STARTING, Phase.RUNNING):
            job.cause = cause
            self._ledger.note(Kill(job.key, cause))
            job.terminate_at = job.look_at = time.monotonic()
            self._schedule(job)

    def _script_ended(self, job: Job, status: int | None) -> None:
        job.phase, job.status, job.ended_at = Phase.CLEARING, status, time.monotonic()
        job.cause = job.cause or job.passed_memory_limit()
        if job.handover:
            job.profile_read = False  # The exec may have failed since the last look.
            self._read_handover(job)
            discard_handover(job.handover)
            if not job.profile_read and not job.cause:
                job.cause = LaunchError(endings.PROFILE_ENDED).ending()
        self._close_if_clear(job)
        if job.phase is Phase.CLEARING:
            job.look_at = job.ended_at + FIRST_LOOK_SECONDS
            if job.kill_at == math.inf:
                job.terminate_at = min(job.terminate_at, job.ended_at + _LEFTOVER_GRACE)
            self._schedule(job)

    def _close_if_clear(self, job: Job) -> None:
        if self._family.roots(job):
            return
        job.ending = endings.conclude(job.status, job.cause)
        if job.ending.cause is End.SUCCESS or job.booked.standby:
            self._finish(job, job.ending)
            return
        now = time.monotonic()
        job.phase, job.terminate_at, job.kill_at = Phase.CLOSING, math.inf, math.inf
        job.look_at, job.give_up_at = now + _KILL_AGAIN, now + _ERROR_FILE_PATIENCE
        self._schedule(job)
        self._closing.add(partial(self._investigate, job, job.ending))

    def _investigate(self, job: Job, ending: Ending) -> None:
        """Runs in a lane."""
        error_file = os.path.join(job.setup.folder if job.setup else "/", job.booked.error)
        ending = endings.investigate(ending, error_file, {job.pid, *job.pids}, job.booked.began)
        self._mailbox.post(partial(self._closed, job, ending))
        self._mailbox.ring()

    def _closed(self, job: Job, ending: Ending) -> None:
        if job.phase is Phase.CLOSING:
            self._finish(job, ending)

    def _finish(self, job: Job, ending: Ending) -> None:
        job.phase = Phase.DONE
        del self.jobs[job.key], self._family.by_mark[job.booked.mark]
        self._ledger.end(Ended(job.key, ending, job.usage(time.monotonic()), job.setup))
