"""Reading dependencies: `afterok:12:13,afteranyarray:14[][2]`."""

import re
from typing import NamedTuple

from qdeck_protocol.ids import JobId
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import After, Condition
from qdeck_protocol.spelling import Misspelling, quoted
from qdeck_protocol.text import closest

MAX_CONDITIONS = 50_000

_TYPES = {
    **{kind.value: kind for kind in After},
    "before": After.START,
    "beforeok": After.OK,
    "beforenotok": After.NOT_OK,
    "beforeany": After.ANY,
    "afterstartarray": After.START,
    "afterokarray": After.OK,
    "afternotokarray": After.NOT_OK,
    "afteranyarray": After.ANY,
}
# The count follows the array's brackets or its whole id: 7[][2].head, 7[].head[2].
_COUNTED = re.compile(r"(\d+(?:\[\]|(?:\[\])?\.[\w.-]+))\[(\d{1,9})\]([^\[]*)", re.ASCII)
_EXAMPLE = "Write a type and job ids, such as afterok:12:13."


class Dependencies(NamedTuple):
    conditions: tuple[Condition, ...]
    precedes: tuple[Condition, ...]
    awaits: int


def parse_depend(text: str) -> Dependencies:
    if len(re.findall(r"[:,\s]+", text)) > 2 * MAX_CONDITIONS:
        raise _too_many()
    conditions: dict[Condition, None] = {}
    precedes: dict[Condition, None] = {}
    kind, awaits = "", 0
    for item in text.strip().split(","):
        head, _, rest = item.strip().partition(":")
        if head.strip().lower() == "on":
            if not re.fullmatch(r"[0-9]{1,4}", rest.strip()):
                raise _bad(f"{quoted(item)} needs the number of jobs to wait for, such as on:2.")
            kind, awaits = "", int(rest)
            continue
        if head[:1].isalpha():
            kind, ids = _type_named(head, text), rest
        elif kind:
            ids = item
        else:
            meant = f"afterok:{text.strip()}" if head[:1].isdigit() else None
            raise _bad(f"{quoted(text)} does not say what to wait for. {_EXAMPLE}", meant)
        for field in ids.split(":"):
            if not field.strip():
                raise _bad(
                    f"A job id is missing in {quoted(text)}. If a shell variable stands there, "
                    "it is empty or not set: check that the earlier submission worked."
                )
            found = precedes if kind.startswith("before") else conditions
            found.update((_condition(kind, word), None) for word in field.split())
    if len(conditions) + len(precedes) > MAX_CONDITIONS:
        raise _too_many()
    return Dependencies(tuple(conditions), tuple(precedes), awaits)


def _type_named(word: str, whole: str) -> str:
    kind = word.strip().lower()
    if kind in _TYPES:
        return kind
    if kind.startswith("sync") or (kind.startswith("before") and kind.endswith("array")):
        raise _bad(
            f"Dependencies of the type {quoted(word)} are not supported. Submit the earlier "
            "job first, then give the later one afterok: and the earlier one's id."
        )
    if joined := re.fullmatch(r"([a-z]+)[ =]?(\d.*)", kind):
        guess = closest(joined[1], _TYPES)
        meant = guess and whole.replace(word, f"{guess}:{joined[2]}")
    else:
        guess = closest(kind, _TYPES)
        meant = guess and whole.replace(word, guess)
    raise _bad(
        f"{quoted(word)} is not a type of dependency. The types are after (it has started), "
        "afterok (it succeeded), afternotok (it failed) and afterany (it ended).",
        meant,
    )


def _condition(kind: str, word: str) -> Condition:
    at_least = 0
    if counted := _COUNTED.fullmatch(word):
        word, at_least = counted[1] + counted[3], int(counted[2])
        if not at_least:
            raise _bad(f"The count in {quoted(counted[0])} must be 1 or more.")
    try:
        parent = JobId.parse(word)
    except Refusal as trouble:
        raise _bad(trouble.text) from None
    if kind.endswith("array") and parent.task is not None:
        number, task = parent.number, parent.task
        raise _bad(
            f"{kind} is about a whole array, but {quoted(word)} is one task. Write "
            f"{kind}:{number}[][{task}] to wait for that many tasks, or "
            f"{_TYPES[kind]}:{parent} to wait for that one."
        )
    return Condition(_TYPES[kind], parent, at_least, kind == "afternotokarray" and not at_least)


def _too_many() -> Misspelling:
    return _bad(f"A job may depend on at most {MAX_CONDITIONS:,} others. Make them one array.")


def _bad(text: str, meant: str | None = None) -> Misspelling:
    return Misspelling(text, meant, Fault.BAD_DEPENDENCY)
