"""Sizes and times as qdeck writes them."""

from datetime import datetime

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40
MINUTE, HOUR, DAY = 60, 3600, 86400


def size_words(size: int) -> str:
    """`3.1 GiB`. Rounds down, so that an amount shown as free can really be asked for."""
    for unit, name in ((TIB, "TiB"), (GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            whole, tenth = divmod(size * 10 // unit, 10)
            return f"{whole}.{tenth} {name}" if tenth and whole < 100 else f"{whole} {name}"
    return f"{size} bytes"


def size_pair(asked: int, offered: int) -> tuple[str, str]:
    """Two sizes in words, in a finer unit if rounding would make different sizes look equal."""
    words = size_words(asked), size_words(offered)
    for unit, name in ((MIB, "MiB"), (1, "bytes")):
        if words[0] == words[1] and asked != offered:
            words = f"{asked // unit:,} {name}", f"{offered // unit:,} {name}"
    return words


def size_setting(size: int) -> str:
    """`3gb`: the exact size as a request spells it."""
    for unit, name in ((TIB, "tb"), (GIB, "gb"), (MIB, "mb"), (KIB, "kb")):
        if size and size % unit == 0:
            return f"{size // unit}{name}"
    return f"{size}b"


def duration_words(seconds: float) -> str:
    """`38 minutes`, `1 hour 5 minutes`: the two largest units."""
    left, words = round(seconds), list[str]()
    for unit, name in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (1, "second")):
        number, left = divmod(left, unit)
        if number or words:
            words.append(f"{number} {name}{'s' * (number != 1)}" if number else "")
    return " ".join(filter(None, words[:2])) or "0 seconds"


def duration_setting(seconds: float) -> str:
    """`01:30:00`, with hours unbounded."""
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"


def clock_words(moment: float, now: float) -> str:
    """`14:20`, with seconds if it is near and the day if it is not today."""
    then, today = datetime.fromtimestamp(moment), datetime.fromtimestamp(now)
    if then.date() == today.date():
        return f"{then:%H:%M:%S}" if abs(moment - now) < 5 * MINUTE else f"{then:%H:%M}"
    if 0 < moment - now < 6 * DAY:
        return f"{then:%A %H:%M}"
    return f"{then:%Y-%m-%d %H:%M}"


def zone_name(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment).astimezone():%Z}"
