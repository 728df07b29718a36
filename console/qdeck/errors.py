"""The client's own refusals."""

from collections.abc import Sequence

from qdeck_protocol.refusal import Refusal
from qdeck_protocol.text import count

CLOSED = "This connection to the cluster is closed. Use it inside its `with` block."


class PartlySubmitted(Refusal):
    """One of several jobs was refused. `jobs` has the id of each that was queued, else None.

    `unknown` has the indexes of those that got no answer, and so may be queued all the same.
    """

    def __init__(
        self, place: int, refusal: Refusal, jobs: list[str | None], unknown: Sequence[int] = ()
    ) -> None:
        text = f"The job at index {place}: {refusal} ({queued_words(jobs, len(unknown))}.)"
        super().__init__(refusal.fault, text)
        self.jobs, self.unknown = jobs, list(unknown)


def queued_words(jobs: list[str | None], unknown: int) -> str:
    queued = count(sum(job is not None for job in jobs), "job")
    return f"{queued} got queued" + f", and {unknown:,} more may have" * bool(unknown)
