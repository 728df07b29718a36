"""Values as Slurm prints them. Whatever stands for "none" reads as zero or empty."""

import re
from collections.abc import Iterable
from functools import lru_cache

from qdeck_protocol.hostlists import expand, patterns_in
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.units import DAY, GIB, KIB, MIB, TIB

FOR_EVER = 365 * DAY  # What Slurm makes of a job without a time limit, once it starts.
_MOST_HOSTS = 200_000
_NOTHING = frozenset({"(null)", "N/A", "n/a", "None", "none", "Unknown", "None assigned", "NULL"})
_UNITS = {"": MIB, "K": KIB, "M": MIB, "G": GIB, "T": TIB, "P": 1024 * TIB}
_GPUS = re.compile(r"(?:^|,)(?:gres[:/])?gpu(?::(\d*[^\d:=,(][^:=,(]*))?(?:[:=](\d+))?(?=$|[,(])")


def text(value: str) -> str:
    return "" if value in _NOTHING else value


def whole(value: str) -> int:
    return int(value) if value.isdecimal() else 0


@lru_cache(maxsize=1024)
def seconds(value: str) -> float:
    """`[days-][hours:]minutes:seconds`."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):([\d.]+)", value)):
        return 0
    days, hours, minutes, rest = (float(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def time_limit(value: str) -> int:
    limit = int(seconds(value))
    return 0 if limit == FOR_EVER else limit


def size(value: str) -> int:
    """`1.50G`; a bare number is in MiB."""
    match = re.fullmatch(r"([\d.]+)([KMGTP]?)", value)
    return round(float(match[1]) * _UNITS[match[2]]) if match else 0


@lru_cache(maxsize=1024)
def resources(value: str) -> tuple[int, int]:
    """The memory and the GPUs in `cpu=2,mem=4G,gres/gpu=1,gres/gpu:a100=1`."""
    amounts = dict(item.partition("=")[::2] for item in value.split(","))
    return size(amounts.get("mem", "")), whole(amounts.get("gres/gpu", "")) or gpus(value)[0]


@lru_cache(maxsize=1024)
def gpus(value: str) -> tuple[int, str]:
    """The number and the model in `gpu:a100:4(S:0-1)`, `gres:gpu:2` or `gres/gpu=2`."""
    found = _GPUS.findall(value)
    models = dict.fromkeys(model for model, _ in found if model)
    return sum(int(number or 1) for _, number in found), ", ".join(models)


def indexes(value: str) -> Indexes:
    """`1-9:2,12`."""
    spans = re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", value)
    return Indexes.of_ranges(range(int(a), int(b or a) + 1, int(step or 1)) for a, b, step in spans)


@lru_cache(maxsize=16384)
def hosts(value: str) -> tuple[str, ...]:
    """`n[01-03,7],gpu1`. A list that is garbled, or longer than any cluster, reads as empty."""
    names: list[str] = []
    try:
        for pattern in patterns_in(text(value)):
            names += expand(pattern, _MOST_HOSTS - len(names))
    except Refusal:
        return ()
    return tuple(names)


def host_list(names: Iterable[str]) -> str:
    """In ranges, since one argument of a command may have only 128 KiB."""
    words, numbers = [], dict[tuple[str, int], list[int]]()
    for name in names:
        if match := re.fullmatch(r"(.*?)([0-9]{1,9})", name):
            numbers.setdefault((match[1], len(match[2])), []).append(int(match[2]))
        else:
            words.append(name)
    for (stem, width), some in numbers.items():
        spans = (sorted({first, last}) for first, last, _ in Indexes.of_numbers(some).spans)
        ranges = ",".join("-".join(f"{end:0{width}}" for end in span) for span in spans)
        words.append(f"{stem}[{ranges}]" if len(some) > 1 else stem + ranges)
    return ",".join(words)


def pairs(line: str) -> dict[str, str]:
    """One record from `scontrol --oneliner`, for records that hold no text of a user's."""
    return {name: text(value) for name, value in re.findall(r"(?<!\S)(\w+)=(\S*)", line)}
