"""From settings as they were typed to a `Request`, with the story of each value."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from qdeck_daemon.core.site import Site
from qdeck_daemon.reading.blame import parsed
from qdeck_daemon.reading.demand import settle
from qdeck_daemon.reading.depend import parse_depend
from qdeck_daemon.reading.meaning import meaning
from qdeck_daemon.reading.moments import moment_setting, parse_moment
from qdeck_daemon.reading.notes import notes_on
from qdeck_daemon.reading.precedence import DEFAULT, FROM_QUEUE, Contests
from qdeck_daemon.reading.values import PARSERS, tidy_name
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Choice, Demand, Key, Reading, Request, Setting

MAX_SETTINGS = 10_000
MAX_CHARACTERS = 1_000_000

# The field of `Request` for each key that is read on its own.
_FIELDS = {
    **{key: key.value for key in PARSERS if key.value in Request.__struct_fields__},
    Key.CPU_TIME: "cpu_time",
}
_PLACES = {key: place for place, key in enumerate(Key)}


def read_request(
    settings: Sequence[Setting],
    site: Site,
    nodes: Collection[str],
    now: float,
    default_name: str,
    *,
    worded: bool = True,
) -> Reading:
    """Whether the job fits any node, and whether its dependencies exist, is the core's to say.

    Unless `worded`, the choices have no meanings, which only a preview needs.
    """
    contests = _contests(settings)
    if not contests.winner(Key.NAME):
        contests.overrule(Setting(Key.NAME, tidy_name(default_name), DEFAULT))
    queue, demand = settle(contests, site, nodes)
    fields: dict[str, Any] = {"login_shell": queue.login_shell}
    for key in contests.by_key:
        if key in _FIELDS and (setting := contests.winner(key)):
            fields[_FIELDS[key]] = parsed(setting, PARSERS[key])
    if setting := contests.winner(Key.DEPEND):
        fields |= parsed(setting, parse_depend)._asdict()
    if setting := contests.winner(Key.START_AFTER):
        offset = setting.utc_offset
        fields["start_after"] = parsed(setting, lambda text: parse_moment(text, now, offset))
    request = Request(queue=queue.name, demand=demand, **fields)
    choices = _choices(contests, request if worded else None)
    return Reading(request, choices, notes_on(contests, request, now))


def read_demand(
    settings: Sequence[Setting], site: Site, nodes: Collection[str]
) -> tuple[str, Demand]:
    """Only the queue's name and what placement needs, for trying out changes."""
    queue, demand = settle(_contests(settings), site, nodes)
    return queue.name, demand


def choices_for(settings: Sequence[Setting], request: Request) -> list[Choice]:
    """The story of a stored job's values, from its `applied_settings`."""
    return _choices(Contests(settings), request)


def applied_settings(reading: Reading) -> list[Setting]:
    """What to store. Read again, with or without alterations after them, they mean the same."""
    settings: list[Setting] = []
    for choice in reading.choices:
        winner = choice.winner
        if winner.key is Key.START_AFTER and reading.request.start_after:
            winner = replace(winner, value=moment_setting(reading.request.start_after))
        settings += (replace(each, stored=True) for each in (*reversed(choice.beaten), winner))
    return settings


def _contests(settings: Sequence[Setting]) -> Contests:
    if len(settings) > MAX_SETTINGS or sum(len(each.value) for each in settings) > MAX_CHARACTERS:
        raise Refusal(
            Fault.BAD_VALUE,
            f"A job may have at most {MAX_SETTINGS:,} settings with {MAX_CHARACTERS:,} characters "
            "in all, alterations included. Remove repeats, and write long lists as ranges.",
        )
    return Contests(setting for setting in settings if setting.source not in FROM_QUEUE)


def _choices(contests: Contests, request: Request | None) -> list[Choice]:
    ordered = (contests.by_key[key] for key in sorted(contests.by_key, key=_PLACES.__getitem__))
    return [
        Choice(rivals[-1], meaning(rivals[-1], request) if request else "", rivals[-2::-1])
        for rivals in ordered
    ]
