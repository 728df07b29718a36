"""A job's parallel environment and project: names that no setting holds.

They are in the extras, unless an alteration's line names others: not every back end alters extras.
"""

import shlex
from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise

from qdeck_daemon.dialects.gridengine.placing import environment_named
from qdeck_daemon.reading.blame import ALTERED
from qdeck_daemon.reading.precedence import SHAPE
from qdeck_protocol.request import Demand, Key, Submission


def named_environment(submission: Submission | None) -> str:
    """The last that `-pe` named."""
    if not submission:
        return ""
    altered = environment_named(_altered(submission, SHAPE, "-pe"))
    return altered.name if altered else submission.extras.get("pe", "")


def environment_of(demand: Demand, submission: Submission | None) -> str:
    """The one that was named, unless the cores have since been laid out in another way."""
    if submission and (named := environment_named(named_environment(submission))):
        shapes = [each for each in submission.settings if each.key in SHAPE]
        if shapes and (shapes[-1].key, shapes[-1].value.partition("/")[2]) == named.layout:
            return named.name
    return "mpi" if demand.loose or demand.nodes > 1 else "smp" * (demand.cores > 1)


def project_of(submission: Submission | None) -> str:
    if not submission:
        return ""
    return _altered(submission, [Key.ACCOUNT], "-P") or submission.extras.get("project", "")


def _altered(submission: Submission, keys: Collection[Key], option: str) -> str:
    """The word after the option, in the last alteration of these keys that had it."""
    found = [""]
    for setting in submission.settings:
        if setting.key in keys and ALTERED in setting.source:
            with suppress(ValueError):  # Other clients' lines are not quoted for a shell.
                words = shlex.split(setting.line)
                found += (word for before, word in pairwise(words) if before == option)
    return found[-1]
