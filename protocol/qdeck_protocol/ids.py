"""Job ids, in every spelling that people and tools use."""

import re
from typing import Self

from qdeck_protocol.record import Value
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import printable

_SPELLING = re.compile(
    r"(\d{1,15})(?:\[(\d{1,15})?\]|-(\d{1,15}))?(?:\.[A-Za-z0-9_][\w.-]*)?(?:@[\w.-]+)?", re.ASCII
)


class JobId(Value, array_like=True, frozen=True):
    """A job, a whole array (no task), or one task of an array."""

    number: int
    task: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `12`, `12.srv`, `12[]`, `12[3]` or `12-3`."""
        match = _SPELLING.fullmatch(text.strip())
        if not match:
            raise Refusal(
                Fault.BAD_JOB_ID,
                f"'{printable(text[:80])}' is not a job id. Write 12 for a job or a whole array, "
                "and 12[3] or 12-3 for one task.",
            )
        task = match[2] or match[3]
        return cls(int(match[1]), int(task) if task else None)

    def __str__(self) -> str:
        return str(self.number) if self.task is None else f"{self.number}[{self.task}]"

    @property
    def shell_word(self) -> str:
        """A spelling that needs no quotes in any shell."""
        return str(self.number) if self.task is None else f"{self.number}-{self.task}"
