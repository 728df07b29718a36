"""Takes a booked run to its first process: user, premises, prologue and spawn."""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from qdeck_daemon.agent.launcher import endings, hooks, processes
from qdeck_daemon.agent.launcher.accounts import Account, Accounts
from qdeck_daemon.agent.launcher.endings import LaunchError, NodeFault
from qdeck_daemon.agent.launcher.forked import Progress
from qdeck_daemon.agent.launcher.job import Job, Phase
from qdeck_daemon.agent.launcher.lanes import Lane, Mailbox
from qdeck_daemon.agent.launcher.ledger import Ledger
from qdeck_daemon.agent.launcher.login import discard_handover, put_login_first, setup_after_profile
from qdeck_daemon.agent.launcher.premises import Premises
from qdeck_daemon.agent.launcher.recipe import (
    Recipe,
    Step,
    describe_setup,
    for_script,
    usable_shell,
)
from qdeck_daemon.agent.launcher.spawn import Spawner
from qdeck_protocol.agents import Launch
from qdeck_protocol.units import duration_words

_UNINTERRUPTIBLE = b"D"


class Starter:
    """Calls `started` with the first process's id (0 if there is to be none), or `failed`."""

    def __init__(
        self,
        ledger: Ledger,
        mailbox: Mailbox,
        premises: Premises,
        started: Callable[[Job, int], None],
        failed: Callable[[Job, LaunchError | None], None],
    ) -> None:
        self._ledger, self._mailbox, self._premises = ledger, mailbox, premises
        self._started, self._failed = started, failed
        self.accounts = Accounts(mailbox)
        self.spawner = Spawner()
        self.lane = Lane()

    def start(self, job: Job, launch: Launch) -> None:
        self.accounts.find(launch.user, partial(self._prepare, job, launch))

    def overdue(self, job: Job, roots: list[int], now: float) -> LaunchError | None:
        """For a run whose script has not begun: why, once it has taken too long."""
        patience = self._premises.settings.start_seconds
        if now - job.booked.began < patience:
            return None
        waited = f"no answer within {duration_words(patience)}"
        if not job.account:
            return NodeFault(f"could not look up the user {job.booked.user}: {waited}")
        if not job.recipe:
            return LaunchError(f"no terminal was attached within {duration_words(patience)}")
        # The kernel shows a wait for a file server as uninterruptible, and one for a pipe not.
        hung = not roots or _UNINTERRUPTIBLE in map(processes.state_of, roots)
        if job.phase is Phase.RUNNING and not job.progress:
            home = job.recipe.account.home
            step = f"read the login profile in {home}"
            return NodeFault(f"could not {step}: {waited}; a mount may be hung") if hung else None
        step = job.recipe.describe(job.progress.step if job.progress else job.step)
        if hung:
            return NodeFault(f"could not {step}: {waited}; its mount may be hung")
        return LaunchError(f"could not {step}: {waited}; it may be a pipe that nobody else opens")

    def _prepare(self, job: Job, launch: Launch, account: Account | LaunchError) -> None:
        if job.phase is not Phase.STARTING:
            return
        try:
            if isinstance(account, LaunchError):
                raise account
            job.account = account
            self._furnish(job, launch, account)
        except LaunchError as error:
            self._failed(job, error)
        except OSError as error:
            self._failed(job, NodeFault.of_write(error))
        except ValueError as error:
            self._failed(job, LaunchError(error))
        else:
            settings = self._premises.settings
            if (path := settings.prologue) and job.booked.labels:
                job.phase, fork = Phase.PROLOGUE, self.spawner.fork
                work = partial(hooks.run_prologue, fork, path, settings.script_seconds, job)
                self._mailbox.aside(work, partial(self._after_prologue, job))
            else:
                self._begin(job)

    def _furnish(self, job: Job, launch: Launch, account: Account) -> None:
        files = self._premises.files
        context = job.context = self._premises.furnish(job, launch, account)
        if launch.standby:
            return
        if job.booked.interactive:
            job.setup = describe_setup(context, usable_shell(account.shell), "an interactive job")
            return
        job.script = files.provide(launch.key.number, account.owner, launch.script, "SC", 0o500)
        job.recipe, job.setup = for_script(context, job.script)
        if launch.login_shell:
            put_login_first(job.recipe, context, files)
            job.setup = replace(job.setup, login_shell=job.recipe.login_shell)

    def _after_prologue(self, job: Job, trouble: Exception | None) -> None:
        job.phase = Phase.STARTING
        job.booked = replace(job.booked, began=time.monotonic())  # Its time is not the job's.
        self._ledger.note(job.booked)
        if isinstance(trouble, LaunchError):
            self._failed(job, trouble)
        elif trouble:
            self._failed(job, NodeFault(f"could not run the prologue: {trouble}"))
        elif job.cause:
            self._failed(job, None)
        else:
            self._begin(job)

    def _begin(self, job: Job) -> None:
        if job.recipe:
            self.lane.add(partial(self._spawn, job, job.recipe))
        else:
            self._started(job, 0)

    def _spawn(self, job: Job, recipe: Recipe) -> None:
        """Runs in the lane."""
        try:
            pid, progress = self.spawner.start_script(recipe, job)
        except LaunchError as error:
            self._mailbox.post(partial(self._failed, job, error))
        except (OSError, ValueError, OverflowError) as error:
            self._mailbox.post(partial(self._failed, job, LaunchError(error)))
        else:
            if pid:
                self._mailbox.post(partial(self._spawned, job, recipe, pid, progress))
            if not job.early_exits:
                return  # Its exit or its first look will wake the loop.
        self._mailbox.ring()

    def _spawned(self, job: Job, recipe: Recipe, pid: int, progress: Progress | None) -> None:
        job.handover, job.progress = recipe.handover, progress
        self._started(job, pid)


def read_start(job: Job, last: bool = False) -> bool:
    """Learn how the first process has fared. False while the script itself has yet to begin."""
    if progress := job.progress:
        if not progress.is_over() and not last:
            return False
        failure = progress.failure()
        job.progress, job.stillborn = None, bool(failure) or progress.step is not Step.PROGRAM
        progress.close()
        job.cause = job.cause or (failure.ending() if failure else None)
    if job.handover and job.setup and job.context and (last or not job.profile_read):
        try:
            if setup := setup_after_profile(job.handover, job.setup, job.context.launch.variables):
                job.setup, job.profile_read = setup, True
            elif last and not job.profile_read:
                raise LaunchError(endings.PROFILE_ENDED)
        except LaunchError as error:
            job.cause = job.cause or error.ending()
        if last:
            discard_handover(job.handover)
        return job.profile_read
    return not job.booked.interactive or job.pid != 0 or job.adopted
