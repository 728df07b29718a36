"""The limits of Slurm's accounts and qualities of service, with their numbers."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qdeck_protocol.text import count
from qdeck_protocol.units import MIB, MINUTE, duration_words, size_words

_REASON = re.compile(
    r"(?P<kind>QOS|Association|Assoc)?(?P<bound>Grp|Max|Min)?(?P<what>[A-Za-z]+?)"
    r"(?P<time>RunMin(?:ute)?s|Min(?:ute)?s)?(?:Per(?P<per>User|Account|Job|Node))?"
    r"(?:Limit|NotSatisfied)?"
)
# In the reason: the words for it, and its name among Slurm's resources.
_SUBJECTS = {
    "job": ("running jobs", ""),
    "jobs": ("running jobs", ""),
    "submitjob": ("queued jobs", ""),
    "submitjobs": ("queued jobs", ""),
    "wall": ("walltime", ""),
    "wallduration": ("walltime", ""),
    "time": ("time", ""),
    "resource": ("resources", ""),
    "cpu": ("cores", "cpu"),
    "mem": ("memory", "mem"),
    "memory": ("memory", "mem"),
    "node": ("nodes", "node"),
    "gres": ("GPUs or other devices", "gres/[^=,]+"),
    "billing": ("billing units", "billing"),
    "license": ("licences", "license/[^=,]+"),
    "energy": ("energy", "energy"),
    "bb": ("burst buffer space", "bb/[^=,]+"),
}


class Limit(NamedTuple):
    of_qos: bool  # Or else of the association: the user in an account.
    bound: str
    what: str
    resource: str
    time: str
    per: str

    @property
    def of_one_job(self) -> bool:
        return self.per in ("Job", "Node") or self.bound == "Min"

    @property
    def brief(self) -> str:
        side = "under the minimum of" if self.bound == "Min" else "limit on"
        return f"{side} {self._subject}" + f" per {self.per.lower()}" * bool(self.per)

    @property
    def sentence(self) -> str:
        whose = "its quality of service (QOS)" if self.of_qos else "its owner's account"
        if self.bound == "Min":
            return f"It asks for less than the minimum of {self._subject} that {whose} sets."
        verb = "It is over" if self.of_one_job else "Starting it would pass"
        return f"{verb} the {self.brief} that {whose} sets."

    @property
    def _subject(self) -> str:
        return f"minutes of {self.what}" if self.time else self.what

    @property
    def field(self) -> str:
        """Its name in `scontrol show assoc_mgr`."""
        names = {"running jobs": "Jobs", "queued jobs": "SubmitJobs", "walltime": "Wall"}
        middle = f"TRES{self.time}" if self.resource else names.get(self.what, self.what)
        per = "Job" if self.bound == "Min" else self.per
        return f"{self.bound}{middle}" + f"P{per[:1]}" * bool(per)

    def amount(self, number: int) -> str:
        if self.time:
            return count(number, "minute")
        if self.what == "walltime":
            return duration_words(number * MINUTE)
        return size_words(number * MIB) if self.resource == "mem" else f"{number:,}"


def limit_named(reason: str) -> Limit | None:
    match = _REASON.fullmatch(reason)
    if not match or not (match["kind"] or match["per"]) or match["what"].lower() not in _SUBJECTS:
        return None
    time = (match["time"] or "").replace("Minutes", "Mins")
    what, resource = _SUBJECTS[match["what"].lower()]
    of_qos = not (match["kind"] or "").startswith("Assoc")
    return Limit(of_qos, match["bound"] or "Max", what, resource, time, match["per"] or "")


def limit_numbers(
    limit: Limit, listing: str, account: str, qualities: Sequence[str], user: str
) -> tuple[str, int, int | None] | None:
    """Who sets it, the limit and the present use, for the user who ran the listing."""
    for holder, record in _records(limit, listing, account, qualities, user):
        if not (field := re.search(rf"(?<!\w){limit.field}=([^\s}}]*)", record)):
            continue
        name = rf"(?:^|,){limit.resource}=" if limit.resource else "^"
        if numbers := re.search(rf"{name}(\d+)(?:\((\d+)[.\d]*\))?", field[1]):
            return holder, int(numbers[1]), int(numbers[2]) if numbers[2] else None
    return None


def _records(
    limit: Limit, listing: str, account: str, qualities: Sequence[str], user: str
) -> Iterator[tuple[str, str]]:
    if not limit.of_qos:
        for name in rf"{re.escape(user)}\(\d+\)", "":
            start = rf"^ClusterName=\S+ Account={re.escape(account)} UserName={name} .*"
            yield from ((f"account {account}", line) for line in re.findall(start, listing, re.M))
        return
    members = {"User": rf"(?:{os.getuid()}|\S+\({os.getuid()}\))", "Account": re.escape(account)}
    for quality in filter(None, qualities):
        for line in re.findall(rf"^QOS={re.escape(quality)}\(.*", listing, re.M):
            member = members.get(limit.per)
            parts = re.findall(rf"[ =]{member}=\{{[^}}]*", line) if member else [line]
            yield from ((f"QOS {quality}", part) for part in parts)
