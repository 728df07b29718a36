"""What a run is given on this node before it begins, and what is taken back after it."""

import os
import time
from collections.abc import Collection

from qdeck_daemon.agent.launcher import hooks, processes, surroundings
from qdeck_daemon.agent.launcher.accounts import PATH, Account
from qdeck_daemon.agent.launcher.after_profile import job_path
from qdeck_daemon.agent.launcher.cgroups import Cgroups
from qdeck_daemon.agent.launcher.files import SCRATCH_PREFIX, JobFiles
from qdeck_daemon.agent.launcher.job import Job
from qdeck_daemon.agent.launcher.ledger import Booked
from qdeck_daemon.agent.launcher.pinning import Processors
from qdeck_daemon.agent.launcher.recipe import Context
from qdeck_daemon.agent.launcher.scratch import Scratch
from qdeck_protocol.agents import Configure, Launch
from qdeck_protocol.errands import INTERACTIVE_SCRIPT


def book(launch: Launch, settings: Configure) -> Booked:
    key, mark = launch.key, processes.new_mark()
    task = "" if key.task is None else f"-{key.task}"
    return Booked(
        key,
        mark,
        time.monotonic(),
        launch.error,
        launch.memory,
        launch.walltime,
        launch.cpu_time,
        launch.kill_delay,
        launch.stop_signal,
        launch.standby,
        interactive=not launch.standby and launch.script == INTERACTIVE_SCRIPT,
        user=launch.user,
        scratch=f"{surroundings.TEMPORARY}/{SCRATCH_PREFIX}{key.number}{task}.{mark % 16**10:x}",
        labels=hooks.labels_of(launch) if settings.prologue or settings.epilogue else (),
    )


class Premises:
    def __init__(self, spool: str, found_gpus: bool) -> None:
        self.files = JobFiles(spool)
        self.scratch = Scratch()
        self.settings = Configure(cgroups=False)
        self._home = os.path.dirname(os.path.dirname(spool))
        self._found_gpus = found_gpus
        self._cgroups = Cgroups(spool)
        self._processors = Processors()

    def configure(self, settings: Configure) -> None:
        self.settings = settings
        if settings.cgroups:
            self._cgroups.settle()

    def furnish(self, job: Job, launch: Launch, account: Account) -> Context:
        """Raises `OSError`."""
        scratch, settings = job.booked.scratch, self.settings
        self.scratch.make(scratch, account)
        # With nothing to enforce, the agent's own user is spared the cost of a fork.
        if settings.cgroups and (account.foreign or launch.memory):
            job.group = self._cgroups.create(job.name, launch.memory, len(launch.slots))

        def provide(text: str) -> str:
            content = os.fsencode(text)
            return self.files.provide(launch.key.number, account.owner, content, "txt", 0o400)

        alone = len(launch.nodes) < 2 or self._processors.are_ours_alone()
        fixed = surroundings.fixed(launch, self._home, self._found_gpus or settings.gpus > 0)
        defaults = surroundings.defaults(launch, account, scratch, alone, provide)
        variables = surroundings.without_inherited(launch.variables)
        commands = surroundings.commands_folder(launch, account)
        if launch.path_first or commands:
            words = launch.path_first, variables.get("PATH", PATH), commands
            path = defaults["PATH"] = os.fsdecode(job_path(*map(os.fsencode, words)))
            if "PATH" in variables:
                variables = variables | {"PATH": path}
        return Context(
            launch,
            account,
            os.path.join(account.home, launch.folder) if launch.folder else account.home,
            defaults,
            variables,
            fixed | {name: provide(text) for name, text in launch.files.items()},
            self._processors.of(launch.slots, settings.cores),
            job.group.doors if job.group else [],
            commands,
        )

    def recover(self, job: Job) -> None:
        job.group = self._cgroups.find(job.name)

    def sweep(self, jobs: Collection[Job]) -> None:
        self.files.sweep({job.key.number for job in jobs}, any(job.adopted for job in jobs))
        self.scratch.sweep()
        self._cgroups.sweep({job.name for job in jobs})
