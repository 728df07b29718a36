"""What is worth telling about a request that is accepted: each way it may surprise."""

import re
from collections.abc import Iterator

from qdeck_daemon.reading.blame import located
from qdeck_daemon.reading.meaning import moment_words
from qdeck_daemon.reading.precedence import DEFAULT, FROM_QUEUE, QUEUE_MAXIMUM, Contests
from qdeck_daemon.reading.shape import GPU_MODES
from qdeck_daemon.reading.values import PARSERS
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Key, Request, Setting
from qdeck_protocol.spelling import parse_duration, parse_size, quoted, shortened
from qdeck_protocol.units import duration_setting, duration_words, size_words

# Telling of a misspelt loser is cheap for these; a lost array might have to be expanded.
_CHECKED_WHEN_BEATEN = PARSERS.keys() - {Key.ARRAY, Key.DEPEND}


def notes_on(contests: Contests, request: Request, now: float) -> list[str]:
    """Only about what was just typed: a stored setting has had its note."""
    notes = []
    for rivals in contests.by_key.values():
        *beaten, winner = rivals
        if _just_typed(winner):
            notes += [located(winner, text) for text in _on_winner(winner, request, now)]
        for loser in filter(_just_typed, beaten):
            notes += [located(loser, text) for text in _on_loser(loser, winner)]
    gpus, nodes = contests.winner(Key.GPUS), contests.winner(Key.NODES)
    if gpus and nodes and _just_typed(nodes) and not _just_typed(gpus) and "gpus=" in nodes.value:
        notes.append(located(nodes, f"The job's gpus={gpus.value} counts; alter that instead."))
    elif gpus and nodes and _just_typed(gpus) and _just_typed(nodes) and "gpus=" in nodes.value:
        notes.append(located(gpus, f"gpus={gpus.value} replaces the GPUs in nodes=."))
    return notes


def _just_typed(setting: Setting) -> bool:
    supplied = setting.source == DEFAULT or setting.source in FROM_QUEUE
    return bool(setting.value.strip()) and not (setting.stored or supplied)


def _on_winner(setting: Setting, request: Request, now: float) -> Iterator[str]:
    key, value = setting.key, setting.value.strip()
    if key is Key.WALLTIME:
        yield from _on_duration(key, value, request.demand.walltime)
    elif key is Key.CPU_TIME:
        yield from _on_duration(key, value, request.cpu_time)
    elif key in (Key.MEM, Key.PMEM):
        yield from _on_memory(key, value, request)
    elif key is Key.NODES and (mode := _gpu_mode(value, request)):
        yield f"The GPU mode {mode} is not set. A whole GPU is given to this job alone."
    elif key is Key.NAME and value != request.name:
        yield f"A name is one word of printable characters, so the job is named {request.name}."
    elif key is Key.START_AFTER and request.start_after < now - 60:
        yield f"The start time, {moment_words(request.start_after)}, has already passed."
    elif key is Key.UMASK and not value.startswith("0"):
        yield f"Without a leading 0, umask={value} is decimal: it means {request.umask:04o}."
    elif key is Key.THROTTLE and request.throttle and request.array is None:
        yield "The limit on running tasks does nothing, because the job is not an array."
    elif key is Key.ARRAY and re.fullmatch(r"(?:[2-9]|[1-9]\d+)(?:%.*)?", value):
        task = request.array
        yield f"The array is the single task {task}. For {task} tasks write 1-{task}."


def _gpu_mode(value: str, request: Request) -> str | None:
    features = {feature.lower() for part in request.demand.parts for feature in part.features}
    words = re.split(r"[:+\s]", value.lower()) if request.demand.gpus else []
    return next((word for word in words if word in GPU_MODES and word not in features), None)


def _on_duration(key: Key, value: str, seconds: int) -> Iterator[str]:
    words = duration_words(seconds)  # It keeps only two units.
    exact = words if parse_duration(words) == seconds else duration_setting(seconds)
    read_as = f"{key}={value} means {exact}"
    if not seconds:
        yield f"{key}={value} means no limit."
    elif value.isdigit() and seconds < 1000:
        yield f"{read_as}. If you meant minutes write {value}:00, and if hours, {value}:00:00."
    elif re.fullmatch(r"\d+:\d+", value):
        yield f"{read_as}. For {duration_words(seconds * 60)} write {value}:00."
    elif value.isdigit() or value.count(":") == 3 or re.fullmatch(r"[\d:]*[.-][\d:.]*", value):
        yield f"{read_as}."


def _on_memory(key: Key, value: str, request: Request) -> Iterator[str]:
    size, booked = parse_size(value), request.demand.memory
    if not booked:
        yield f"{key}={value} means no memory limit."
    elif size * (request.demand.cores if key is Key.PMEM else 1) < booked:
        yield f"Both mem and pmem are set; the larger counts, so the job gets {size_words(booked)}."
    elif value.isdigit():
        yield f"{key}={value} has no unit, so it means bytes: {size_words(size)}."


def _on_loser(loser: Setting, winner: Setting) -> Iterator[str]:
    """A misspelt value that lost refuses nothing: scripts hold placeholders to be overridden."""
    if winner.source == QUEUE_MAXIMUM:
        longest = duration_words(parse_duration(winner.value))
        yield f"The queue allows no job to run for ever, so the walltime is its maximum, {longest}."
    elif loser.key is not winner.key:
        yield (
            f"{loser.key}={shortened(loser.value)} is replaced by "
            f"{winner.key}={shortened(winner.value)} ({shortened(winner.source)})."
        )
    elif loser.key in _CHECKED_WHEN_BEATEN:
        try:
            PARSERS[loser.key](loser.value)
        except Refusal as trouble:
            yield f"{quoted(loser.value)} is overridden, but would be refused. {trouble.text}"
