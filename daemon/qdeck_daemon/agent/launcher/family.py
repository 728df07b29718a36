"""The launcher's children: which job each belongs to, and how each ended.

The launcher is a subreaper, so a process that loses its parent becomes its child too.
"""

import os
from collections.abc import Iterator

from qdeck_daemon.agent.launcher import processes
from qdeck_daemon.agent.launcher.job import Job, Phase
from qdeck_protocol.units import KIB, MIB

_COUNTER_SLACK = 4 * MIB  # The kernel's counts of resident pages are approximate.


class Family:
    def __init__(self) -> None:
        self._pid = os.getpid()
        # Orphans go to the main thread, and jobs are started by others: this list is mostly empty.
        self._orphans = os.open(f"/proc/self/task/{self._pid}/children", os.O_RDONLY)
        self.by_mark: dict[int, Job] = {}
        self.by_pid: dict[int, Job] = {}  # Scripts that have not been waited for.
        self._own_peak = 0
        self._serves_others = os.geteuid() == 0

    def roots(self, job: Job) -> list[int]:
        """Every process of the job is one of these, or descends from one."""
        tracked = self._tracked(job)
        return list({*tracked, *job.group.pids()}) if job.group else tracked

    def _tracked(self, job: Job) -> list[int]:
        if job.adopted:
            script = [job.pid] if job.birth and job.birth == processes.birth_of(job.pid) else []
            return list({*script, *processes.marked_anywhere(job.booked.mark, job.uid)})
        script = [job.pid] if job.phase is Phase.RUNNING and job.pid else []
        script += job.commands
        if job.phase is not Phase.STARTING and not os.pread(self._orphans, 1, 0):
            return script
        others = (pid for pid in processes.children(self._pid) if pid not in self.by_pid)
        return script + [pid for pid in others if self._owner(pid) is job]

    def reap(self) -> Iterator[tuple[Job, int, int]]:
        """Yield job, process id and wait status for each child that has ended."""
        while True:
            try:
                # Only a look at first, because its mark goes with it.
                ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return
            if not ended:
                return
            job = self.by_pid.pop(ended.si_pid, None) or self._owner(ended.si_pid)
            try:
                pid, status, used = os.wait4(ended.si_pid, 0)
            except ChildProcessError:
                continue  # A failed `posix_spawn` waits for its own child.
            if job:
                job.count_exit(used.ru_utime + used.ru_stime, self._true_peak(used.ru_maxrss * KIB))
                yield job, pid, status
            else:
                # Perhaps a script that changed its mark and ended before we knew its id.
                for job in list(self.by_mark.values()):
                    if job.phase is Phase.STARTING or job.forking or pid in job.commands:
                        yield job, pid, status

    def _owner(self, pid: int) -> Job | None:
        job = self.by_mark.get(processes.mark_of(pid))
        if job and (not self._serves_others or processes.may_be_of(pid, job.uid)):
            return job
        session = processes.session_of(pid)
        return next((job for job in self.by_mark.values() if job.pid == session != 0), None)

    def _true_peak(self, peak: int) -> int:
        """A child's peak may start at the launcher's own size; up to there it says nothing."""
        if peak > self._own_peak:
            self._own_peak = processes.own_peak() + _COUNTER_SLACK
        return peak if peak > self._own_peak else 0
