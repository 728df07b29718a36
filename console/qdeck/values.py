"""Python's values as the text that the server reads. What has no plain meaning is refused."""

import os
from collections.abc import Iterable
from datetime import timedelta
from math import ceil, inf, isfinite, isnan
from numbers import Number, Real
from operator import index
from typing import SupportsIndex

from qdeck_protocol.indexes import Indexes
from qdeck_protocol.refusal import Fault, Refusal

Path = str | os.PathLike[str]
Word = Path | float
Id = str | SupportsIndex  # Also NumPy's integers.
Seconds = float | timedelta


def wrong_type(what: str, value: object, advice: str) -> Refusal:
    return Refusal(Fault.BAD_VALUE, f"{what} is of type {type(value).__name__}. {advice}")


def is_collection(value: object) -> bool:
    """Text is not a list of its letters."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | os.PathLike)


def any_text(what: str, value: object) -> str:
    text = os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)
    try:
        os.fsencode(text)
    except UnicodeEncodeError as error:
        words = f"{what} holds {text[error.start]!r}, which no program can be given. Remove it."
        raise Refusal(Fault.BAD_VALUE, words) from None
    return text


def word_text(what: str, value: object) -> str:
    """`None`, as from a variable that is not set, must not reach the job as a word."""
    if not isinstance(value, str | bytes | Number | os.PathLike):
        raise wrong_type(what, value, "Give text, a number or a path.")
    return any_text(what, value)


def path_text(what: str, value: object) -> str:
    if not isinstance(value, str | bytes | os.PathLike):
        raise wrong_type(what, value, "Give text or a path.")
    return any_text(what, value)


def id_text(job: Id) -> str:
    if isinstance(job, str):
        return job
    if isinstance(job, bool) or not isinstance(job, SupportsIndex) or is_collection(job):
        raise Refusal(
            Fault.BAD_JOB_ID,
            f'A job is named by its id, such as "12", and not by a {type(job).__name__}. '
            "Give a row as row.id, and several jobs as in cancel(*ids).",
        )
    return str(index(job))


def id_texts(jobs: Id | Iterable[Id]) -> list[str]:
    if isinstance(jobs, Iterable) and is_collection(jobs):
        return [id_text(job) for job in jobs]
    return [id_text(jobs)]  # type: ignore[arg-type]


def timeout_seconds(timeout: object) -> float:
    if isinstance(timeout, timedelta):
        return timeout.total_seconds()
    if timeout is not None and (not isinstance(timeout, Real) or isnan(timeout)):
        raise wrong_type("`timeout`", timeout, "Give a number of seconds or a timedelta.")
    return inf if timeout is None else float(timeout)


def setting_text(name: str, value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if name == "walltime" and isinstance(value, int | float):
        return f"{ceil(value)}s" if isfinite(value) else "unlimited" if value > 0 else str(value)
    if name == "array" and not isinstance(value, str):
        return _array_text(value)
    return any_text(f"`{name}`", value)


def _array_text(tasks: object) -> str:
    """A lone number is refused, since it may be a count or an index."""
    if isinstance(tasks, range) and tasks:
        return str(Indexes.of_ranges([tasks if tasks.step > 0 else tasks[::-1]]))
    numbers = list(tasks) if isinstance(tasks, Iterable) and is_collection(tasks) else []
    if not numbers or not all(isinstance(each, SupportsIndex) for each in numbers):
        text = '`array` takes one or more task indexes, as in "1-100", range(100) or [2, 7].'
        raise Refusal(Fault.BAD_ARRAY, text)
    return str(Indexes.of_numbers(map(index, numbers)))
