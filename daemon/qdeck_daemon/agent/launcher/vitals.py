"""What heartbeats tell that may block to learn: health, GPUs and an administrator's command."""

import math
import time
from functools import partial

from msgspec.structs import replace

from qdeck_daemon.agent.gpus import Gpus, GpuUse
from qdeck_daemon.agent.launcher import hooks
from qdeck_daemon.agent.launcher.forking import Fork
from qdeck_daemon.agent.launcher.lanes import Mailbox
from qdeck_protocol.agents import Configure
from qdeck_protocol.cluster import Load

_HEALTH_SECONDS = 60.0


class Vitals:
    def __init__(self, mailbox: Mailbox, fork: Fork, gpus: Gpus) -> None:
        self._mailbox, self._fork, self._gpus = mailbox, fork, gpus
        self.cards: list[GpuUse] = []
        self._measuring = False
        self.awaits_first_check = False
        self.is_shutting_down = False
        self._script = self._complaint = self._command_outcome = ""
        self._checked_at = -math.inf  # Infinite while a check runs.

    @property
    def unhealthy(self) -> str:
        return "it is shutting down" if self.is_shutting_down else self._complaint

    def refresh(self, settings: Configure) -> None:
        if self._gpus.models and not self._measuring:
            self._measuring = True
            self._mailbox.aside(self._gpus.measure, self._measured)
        if self._checked_at == math.inf:
            return
        changed, self._script = self._script != settings.health_script, settings.health_script
        if not self._script:
            self._complaint = ""
        elif changed or time.monotonic() >= self._checked_at + settings.health_seconds:
            self._checked_at, seconds = math.inf, min(_HEALTH_SECONDS, settings.script_seconds)
            self.awaits_first_check = changed
            check = partial(hooks.check_health, self._fork, self._script, seconds)
            self._mailbox.aside(check, self._checked)

    def run_command(self, line: str) -> None:
        self._command_outcome = ""
        self._mailbox.aside(partial(hooks.run_command, self._fork, line), self._commanded)

    def added_to(self, load: Load) -> Load:
        return replace(
            load,
            unhealthy=self.unhealthy,
            command_outcome=self._command_outcome,
            gpus_busy=tuple(card.busy for card in self.cards),
            gpus_memory=tuple(card.memory for card in self.cards),
        )

    def _measured(self, cards: list[GpuUse] | Exception) -> None:
        self._measuring, self.cards = False, [] if isinstance(cards, Exception) else cards

    def _commanded(self, trouble: str | Exception) -> None:
        self._command_outcome = str(trouble)

    def _checked(self, trouble: str | Exception) -> None:
        self.awaits_first_check = False
        self._checked_at, self._complaint = time.monotonic(), str(trouble)
