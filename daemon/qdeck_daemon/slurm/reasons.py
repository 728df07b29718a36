"""Slurm's reasons for a wait, in plain words. One that is not known here is shown as it is."""

import re
from functools import lru_cache
from typing import NamedTuple

from qdeck_daemon.slurm.limits import limit_named
from qdeck_protocol.reasons import Wait
from qdeck_protocol.text import printable

YOU, ADMINISTRATOR = "you", "an administrator"


class Meaning(NamedTuple):
    code: str  # A `Wait`, or else Slurm's own word.
    brief: str
    sentence: str
    cleared_by: str = ""


_NOT_TRIED = Meaning(Wait.STARTING, "not yet considered", "Slurm has yet to try to start it.")
_CLEANING = Meaning(
    Wait.STARTING, "its last run is being cleared", "Slurm is clearing its last run away."
)
_UNAVAILABLE = Meaning(
    Wait.NODES_UNAVAILABLE,
    "nodes unavailable",
    "Nodes that it needs are down, drained, or kept for a partition of higher priority.",
)
_RESERVED = Meaning(
    Wait.SET_APART, "nodes reserved", "Nodes that it needs are reserved, or kept for another job."
)
_LAUNCH_FAILED = Meaning(
    Wait.HELD, "held after a failed launch", "A node failed to launch it, so Slurm held it.", YOU
)


def _unfit(brief: str, sentence: str) -> Meaning:
    return Meaning(Wait.NEVER_FITS, brief, sentence, YOU)


def _barred(what: str, why: str) -> Meaning:
    return Meaning(Wait.LIMIT, f"its {what} {why}", f"Its {what} {why}.", YOU)


def _stopped(word: str) -> Meaning:
    sentence = f"Its partition is {word}, and starts no jobs."
    return Meaning(Wait.QUEUE_STOPPED, f"partition {word}", sentence, ADMINISTRATOR)


def _held(brief: str, sentence: str, by: str = YOU) -> Meaning:
    return Meaning(Wait.HELD, brief, sentence, by)


_MEANINGS = {
    "": _NOT_TRIED,
    "SchedDefer": _NOT_TRIED,
    "Cleaning": _CLEANING,
    "Prolog": Meaning(Wait.STARTING, "about to start", "The site's prologue is running."),
    "Priority": Meaning(
        Wait.BEHIND, "behind other jobs", "Jobs of higher priority come first, and then older ones."
    ),
    "Resources": Meaning(Wait.CORES, "no free room", "It is next, once there is room for it."),
    "Dependency": Meaning(Wait.DEPENDENCY, "after other jobs", "It waits for other jobs."),
    "DependencyNeverSatisfied": Meaning(
        Wait.DEPENDENCY,
        "dependency can no longer come true",
        "Its dependency can no longer come true, so it will wait until it is cancelled or altered.",
        YOU,
    ),
    "BeginTime": Meaning(Wait.START_TIME, "start time ahead", "Its start time has not come."),
    "JobArrayTaskLimit": Meaning(
        Wait.THROTTLE, "array limit", "As many of its tasks are running as it allows."
    ),
    "JobHeldUser": _held("held by its owner", "It is held, and its owner can release it."),
    "JobHeldAdmin": _held(
        "held by an administrator", "It is held, and its owner cannot release it.", ADMINISTRATOR
    ),
    "JobHoldMaxRequeue": _held(
        "held after too many requeues", "It went back to wait too often, so Slurm held it."
    ),
    "job requeued in held state": _held("held after a run", "It ran, and was put back on hold."),
    "launch failed requeued held": _LAUNCH_FAILED,
    "user env retrieval failed requeued held": _held(
        "held after a failed login", "Slurm could not read its owner's login profile, and held it."
    ),
    "ReservationDeleted": _held("its reservation is gone", "Its reservation was deleted."),
    "Reservation": Meaning(
        Wait.SET_APART, "its reservation is not open", "It waits for its reservation."
    ),
    "ReqNodeNotAvail": _UNAVAILABLE,
    "NodeDown": _UNAVAILABLE,
    "Nodes required for job are DOWN": _UNAVAILABLE,
    "Licenses": Meaning(Wait.LIMIT, "no free licence", "A licence that it asks for is in use."),
    "PartitionDown": _stopped("down"),
    "PartitionInactive": _stopped("inactive"),
    "PartitionTimeLimit": _unfit(
        "walltime too long for its partition", "Its walltime is over its partition's limit."
    ),
    "PartitionNodeLimit": _unfit(
        "node count outside its partition's limits",
        "It asks for more nodes than its partition has or allows, or for fewer than it requires.",
    ),
    "PartitionConfig": _unfit(
        "too big for its partition", "It asks for more than its partition has or allows."
    ),
    "BadConstraints": _unfit("no node suits it", "No set of nodes has what it asks for."),
    "MaxMemPerLimit": _unfit(
        "memory over its partition's limit",
        "It asks for more memory for each core or node than its partition allows.",
    ),
    "InvalidAccount": _barred("account", "is not valid"),
    "InvalidQOS": _barred("quality of service", "is not valid"),
    "AccountNotAllowed": _barred("account", "may not use this partition"),
    "QOSNotAllowed": _barred("quality of service", "may not be used here"),
    "QOSUsageThreshold": Meaning(
        Wait.LIMIT, "too much recent use", "Recent use is past what its quality of service allows."
    ),
}


@lru_cache(maxsize=1024)
def meaning_of(reason: str) -> Meaning:
    word = re.sub(r"[_\s]", " ", reason).partition(",")[0]
    if word == "ReqNodeNotAvail" and "reserved for" in reason.lower():
        return _RESERVED
    if known := _MEANINGS.get(word):
        return known
    if limit := limit_named(word):
        return Meaning(Wait.LIMIT, limit.brief, limit.sentence, YOU * limit.of_one_job)
    shown = printable(reason)
    return Meaning(shown, shown, f'Slurm gives the reason as "{shown}".')
