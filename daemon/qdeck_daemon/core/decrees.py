"""What administrators have ordered while the cluster runs: stops, closures and reservations."""

from math import inf

from qdeck_protocol.jobs import Hold
from qdeck_protocol.policy import Reserved
from qdeck_protocol.record import Record

CLUSTER = ""  # In place of a queue's name.


class Decrees(Record):
    stopped: dict[str, Hold] = {}
    closed: dict[str, Hold] = {}
    reservations: list[Reserved] = []  # The earliest first.

    def in_the_way(
        self, owner: str, groups: frozenset[str], start: float, end: float
    ) -> tuple[Reserved, ...]:
        """The reservations that keep their nodes from a job that would run over this time."""
        return tuple(
            each
            for each in self.reservations
            if each.start < end and start < end_of(each) and not is_among(owner, groups, each.users)
        )

    def next_end(self, now: float) -> float:
        """Only an end can let a job start: a job is kept off from before the beginning."""
        return min((end_of(each) for each in self.reservations if end_of(each) > now), default=inf)


def end_of(reserved: Reserved) -> float:
    return inf if reserved.end is None else reserved.end


def is_among(user: str, groups: frozenset[str], names: tuple[str, ...]) -> bool:
    return user in names or any(name[:1] == "@" and name[1:] in groups for name in names)
