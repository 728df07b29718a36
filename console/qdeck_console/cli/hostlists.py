"""The hosts named on a command line, each perhaps with a user: root@n[01-20],gpu1."""

from collections.abc import Iterable

from qdeck_protocol.administration import MOST_INVITED
from qdeck_protocol.hostlists import check_count, expand, patterns_in
from qdeck_protocol.refusal import Fault, Refusal


def expand_hosts(patterns: Iterable[str]) -> list[str]:
    """In order, and each only once. A user in front of a list with commas is for all of it."""
    hosts: dict[str, None] = {}
    for given in patterns:
        user = ""
        for pattern in patterns_in(given):
            named, at, rest = pattern.rpartition("@")
            user = named + at or user
            hosts |= dict.fromkeys(user + host for host in expand(rest, MOST_INVITED))
            check_count(len(hosts), MOST_INVITED)
    if not hosts:
        raise Refusal(Fault.USAGE, "Name at least one host, as in: 'n[01-20]'")
    return list(hosts)
