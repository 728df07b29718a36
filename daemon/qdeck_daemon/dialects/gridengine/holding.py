"""-hold_jid and -hold_jid_ad: wait until other jobs have ended, however they end."""

from collections.abc import Mapping

from qdeck_daemon.dialects.draft import Draft
from qdeck_daemon.dialects.gridengine.references import id_of, numbered, rows_for
from qdeck_daemon.dialects.gridengine.syntax import split_list
from qdeck_daemon.dialects.options import Option
from qdeck_daemon.dialects.session import Session
from qdeck_daemon.reading.depend import MAX_CONDITIONS
from qdeck_protocol.calls import GetStatus
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import After, Key
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import listed

KINDS = {"hold_jid": After.ANY, "hold_jid_ad": After.TASK}
_MOST_NAMES = 1000


async def look_up_holds(
    session: Session, options: list[Option], itself: int = 0
) -> dict[str, list[str]]:
    """For each reference, the ids of the jobs that it stands for and that have not ended."""
    references = dict.fromkeys(each for option in _holds(options) for each in _references(option))
    names = sum(not numbered(reference) for reference in references)
    if len(references) > MAX_CONDITIONS or names > _MOST_NAMES:
        raise Refusal(
            Fault.BAD_DEPENDENCY,
            f"A job may wait for {MAX_CONDITIONS:,} ids and {_MOST_NAMES:,} names. Use a pattern, "
            "or make the earlier jobs one array.",
        )
    users = [(await session.service.call(GetStatus())).user] if references else []
    found = {}
    for reference in references:
        ids = [id_of(row).number async for row in rows_for(session.service, reference, users)]
        by_number = numbered(reference)
        found[reference] = (
            [_as_id(reference)]
            if by_number and ids == [by_number.number]
            else [str(number) for number in ids if number != itself]
        )
        await session.pace()
    return found


def add_holds(options: list[Option], found: Mapping[str, list[str]] | None, draft: Draft) -> None:
    """Without `found`, nothing could be looked up, and only ids will do."""
    conditions, holds = [], _holds(options)
    for option in holds:
        references = _references(option)
        draft.check_value("".join(split_list(option.value)), option)
        known = {each: [_typed_id(each, option)] for each in references} if found is None else found
        if ids := [job for reference in references for job in known[reference]]:
            conditions.append(":".join([KINDS[option.letter], *dict.fromkeys(ids)]))
        if gone := [shortened(reference) for reference in references if not known[reference]]:
            draft.note(
                f"It does not wait for {listed(gone)}: no such job is waiting or running.", option
            )
    if conditions or (holds and draft.altering):
        draft.set(Key.DEPEND, ",".join(conditions), holds[-1])


def _holds(options: list[Option]) -> list[Option]:
    """They add up, wherever they were typed."""
    return [option for option in options if option.letter in KINDS]


def _references(option: Option) -> list[str]:
    return [each for each in split_list(option.value) if each.upper() != "NONE"]


def _typed_id(reference: str, option: Option) -> str:
    if not numbered(reference):
        raise option.origin.refusal(
            Fault.BAD_DEPENDENCY,
            f"Only qsub itself looks up a name such as '{shortened(reference)}'. Give its id.",
        )
    return _as_id(reference)


def _as_id(reference: str) -> str:
    """A range, as qsub -terse prints it, stands for its whole array."""
    number, tasks = numbered(reference) or (0, "")
    return f"{number}[{tasks}]" if tasks.isdigit() else str(number)
