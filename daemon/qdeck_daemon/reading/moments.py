"""Reading a start time: Torque's `[[[[CC]YY]MM]DD]hhmm[.SS]`, or ISO 8601."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone

from qdeck_protocol.spelling import Misspelling, quoted

_TORQUE = re.compile(r"((?:\d\d){0,4})(\d\d)(\d\d)(?:\.(\d\d))?", re.ASCII)
_TIME_OF_DAY = re.compile(r"()(\d\d?):(\d\d)(?::(\d\d))?", re.ASCII)
_YEARS = range(1971, 3000)
_FIRST_YEAR_OF_1900S = 69  # POSIX's rule for a year of two digits.
_LONGEST_LEAP_GAP = 8


def parse_moment(text: str, now: float, utc_offset: int | None = None) -> float:
    """Seconds since the epoch. With the date left out, it is the next such time after `now`."""
    typed, zone = text.strip(), _zone(utc_offset, now)
    with suppress(ValueError, OverflowError):
        if match := _TORQUE.fullmatch(typed) or _TIME_OF_DAY.fullmatch(typed):
            date, hour, minute, second = match[1], int(match[2]), int(match[3]), int(match[4] or 0)
            for day in _days(date, datetime.fromtimestamp(now, zone)):
                moment = day.replace(hour=hour, minute=minute, second=second, microsecond=0)
                # The minute that is under way counts, or "-a $(date +%H%M)" would wait a day.
                latest = moment.timestamp() + (1 if match[4] else 60)
                if moment.year in _YEARS and (len(date) > 4 or latest > now):
                    return moment.timestamp()
        elif (moment := datetime.fromisoformat(typed.upper())).year in _YEARS:
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    raise Misspelling(
        f"{quoted(text)} is not a start time. Write 1830 for the next 18:30, 12241830 for that "
        "time on 24 December, or a date and time such as 2030-12-24T18:30."
    )


def moment_setting(moment: float) -> str:
    """A spelling that means the same whenever and wherever it is read again."""
    return datetime.fromtimestamp(moment).astimezone().isoformat()


def _zone(utc_offset: int | None, now: float) -> timezone | None:
    """None for a clock that agrees with ours, since our own zone knows about summer time."""
    ours = datetime.fromtimestamp(now).astimezone().utcoffset()
    if utc_offset is None or timedelta(seconds=utc_offset) == ours:
        return None
    return timezone(timedelta(seconds=utc_offset))


def _days(date: str, today: datetime) -> Iterator[datetime]:
    """The days that `[[[CC]YY]MM]DD` may mean, the earliest first."""
    if not date:
        yield from (today, today + timedelta(days=1))
        return
    if len(date) == 2:
        this_month = today.year * 12 + today.month - 1
        months = [(month // 12, month % 12 + 1) for month in range(this_month, this_month + 3)]
    elif len(date) == 4:
        months = [(today.year + ahead, int(date[:2])) for ahead in range(_LONGEST_LEAP_GAP + 1)]
    else:
        year = int(date[:-4])
        if len(date) == 6:
            year += 1900 if year >= _FIRST_YEAR_OF_1900S else 2000
        months = [(year, int(date[-4:-2]))]
    for year, month in months:
        try:
            day = datetime(year, month, int(date[-2:]), tzinfo=today.tzinfo)
        except ValueError:
            continue
        yield day
