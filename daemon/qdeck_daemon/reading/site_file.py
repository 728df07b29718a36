"""Reading qdeck.toml."""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from qdeck_daemon.core.site import FIFO, SHORT_FIRST, Queue, Site, Terms
from qdeck_daemon.reading.blame import real_ones
from qdeck_daemon.reading.demand import first_excess, settle
from qdeck_daemon.reading.precedence import SHAPE, Contests
from qdeck_daemon.reading.shape import Vocabulary, in_order, parse_nodes
from qdeck_daemon.reading.site_terms import (
    KEYS,
    SECTIONS,
    misplaced_limits,
    read_names,
    read_section,
    read_terms,
)
from qdeck_daemon.reading.toml_tables import Table, load
from qdeck_daemon.reading.values import (
    MAX_GPUS,
    PARSERS,
    parse_cores,
    parse_path,
    parse_priority,
    parse_whole,
    parse_yes_no,
)
from qdeck_protocol.hostlists import check_count, expand, patterns_in
from qdeck_protocol.policy import Party
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Key
from qdeck_protocol.spelling import Misspelling, parse_duration, parse_size, quoted
from qdeck_protocol.text import closest
from qdeck_protocol.units import DAY, HOUR, duration_words

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_MOST_NODES = 100_000
_POLICIES = (SHORT_FIRST, FIFO)
_DEFAULTS = (Key.WALLTIME, Key.CPU_TIME, Key.MEM, Key.PMEM, Key.NODES, Key.PROCS, Key.CORES)
_MAXIMA: dict[str, Callable[[str], int]] = {
    "walltime": parse_duration,
    "mem": parse_size,
    "cores": parse_cores,
    "nodes": partial(parse_whole, what="number of nodes"),
}
_parse_gpu_count = partial(parse_whole, what="number of GPUs", least=0, most=MAX_GPUS)
_QUEUE_KEYS: dict[str, Callable[[str], Any]] = {
    "priority": parse_priority,
    "login_shell": parse_yes_no,
    "preemptible": parse_yes_no,
}


def read_site(data: bytes, path: str, host: str) -> Site:
    """`data` is the file's content, or empty if there is no file; `path` is only for messages."""
    top = load(data, path)
    top.allow_only(
        [*_TOP_KEYS, "kill_delay", "administrators", "queues", "nodes", *SECTIONS.values()],
        dict.fromkeys((*_QUEUE_KEYS, "default", "max"), "Put it below a line [queues.NAME]."),
    )
    fields = {key: top.parsed(key, parse) for key, parse in _TOP_KEYS.items() if key in top}
    if "kill_delay" in top:
        seconds = Annotated[float, Meta(ge=0, le=HOUR)]
        fields["kill_delay"] = top.typed("kill_delay", seconds, f"0 to {HOUR} seconds, unquoted")
    names = top.typed("administrators", list[str], 'a list, such as ["ann", "@wheel"]', [])
    fields["administrators"] = tuple(name.strip() for name in names)
    fields.setdefault("name", re.sub(r"[^\w-]", "", host.split(".")[0], flags=re.ASCII) or "qdeck")
    site = Site(queues={}, features=_features(top.table("nodes")), **fields)
    tables = top.table("queues")
    queues = {key: _queue(tables, key, site) for key in tables}
    default = site.default_queue.lower()
    if default == "batch":
        queues = {default: Queue(default)} | queues
    elif default not in queues:
        names = [queue.name for queue in queues.values()] or ["batch"]
        guess = closest(default, names)
        raise top.refusal(
            "default_queue",
            f"There is no queue {quoted(site.default_queue)}. {real_ones('queue', names)} "
            + (f"Did you mean {guess}?" if guess else f"Add a line [queues.{site.default_queue}]."),
        )
    by_name = {queue.name: queue for queue in queues.values()}
    terms = {party: read_section(top, party, _BELONGS_ON_TOP) for party in SECTIONS}
    terms[Party.QUEUE] = {
        queues[key].name: own
        for key in tables
        if (own := read_terms(tables.table(key), Party.QUEUE, Terms())) != Terms()
    }
    nodes = top.table("nodes")
    return replace(
        site,
        queues=by_name,
        default_queue=queues[default].name,
        terms={party: named for party, named in terms.items() if named},
        gpus={
            nodes.spelling(key): nodes.table(key).parsed("gpus", _parse_gpu_count)
            for key in nodes
            if "gpus" in nodes.table(key)
        },
        node_queues={
            nodes.spelling(key): _node_queues(nodes.table(key), queues)
            for key in nodes
            if "queues" in nodes.table(key)
        },
    )


def _node_queues(node: Table, queues: dict[str, Queue]) -> tuple[str, ...]:
    names = read_names(node, "queues", '["gpu"]')
    for name in names:
        if name.lower() not in queues:
            real = real_ones("queue", [queue.name for queue in queues.values()])
            raise node.refusal("queues", f"There is no queue {quoted(name)}. {real}")
    return tuple(queues[name.lower()].name for name in names)


def _parse_long_time(text: str, least_bare: int) -> int:
    """Whoever writes a small number with no unit for one of these is thinking of days."""
    seconds = parse_duration(text)
    if re.fullmatch(r"[\d.]+", text) and 0 < seconds < least_bare:
        raise Misspelling(
            f"{quoted(text)} has no unit, so it means {duration_words(seconds)}. "
            f'Write "{text}d" for days, or "{text}s" for seconds.'
        )
    return seconds


def _parse_period(text: str) -> int:
    if not (seconds := _parse_long_time(text, least_bare=HOUR)):
        raise Misspelling('This time cannot be zero. Write one such as "3d".')
    return seconds


def _parse_history(text: str) -> int:
    """The strictest, because what is too old by it is deleted at once."""
    if match := re.fullmatch(r"([1-9]\d?) *m", text, re.IGNORECASE):
        raise Misspelling(
            f"{quoted(text)} means minutes, and all older jobs would be deleted. "
            f'Write "{int(match[1]) * 30}d" for months, or "{match[1]}min" for minutes.'
        )
    return _parse_long_time(text, least_bare=DAY)


def parse_name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise Misspelling(
            f"{quoted(text)} cannot be a name. Use up to 63 letters, digits, dots, hyphens and "
            "underscores, beginning with a letter or a digit."
        )
    return text


def _parse_program(text: str) -> str:
    if not text.startswith("/"):
        raise Misspelling(f"{quoted(text)} is not a full path. Begin it with a slash.")
    return parse_path(text)


def _parse_policy(text: str) -> str:
    if text.lower() not in _POLICIES:
        raise Misspelling(f"There is no policy {quoted(text)}. Use {' or '.join(_POLICIES)}.")
    return text.lower()


_TOP_KEYS: dict[str, Callable[[str], Any]] = {
    "name": parse_name,
    "default_queue": parse_name,
    "keep_completed": parse_duration,
    "cgroups": parse_yes_no,
    "policy": _parse_policy,
    "fair_share": parse_yes_no,
    "half_life": _parse_period,
    "promise_after": _parse_period,
    "first_job_number": partial(parse_whole, what="first job number", most=10**12),
    "keep_history": _parse_history,
    "health_interval": parse_duration,
    **dict.fromkeys(("prologue", "epilogue", "health_script", "sendmail"), _parse_program),
}
_BELONGS_ON_TOP = dict.fromkeys(
    (*_TOP_KEYS, "kill_delay", "administrators"),
    "Move it to the top of the file, above the first [table].",
)


def _checked_name(table: Table, key: str, name: str) -> str:
    try:
        return parse_name(name)
    except Misspelling as trouble:
        raise table.refusal(key, trouble.text) from None


def _features(nodes: Table) -> dict[str, tuple[str, ...]]:
    features = {}
    spellings: dict[str, str] = {}  # One for each feature, however its letter case varies.
    for key in nodes:
        node = nodes.table(key)
        node.allow_only(["features", "gpus", "queues"], _BELONGS_ON_TOP)
        words = node.typed("features", list[str], 'a list of words, such as ["fast", "big"]', [])
        names = [_checked_name(node, "features", word.strip()) for word in words]
        features[_checked_name(nodes, key, nodes.spelling(key))] = in_order(
            spellings.setdefault(name.lower(), name) for name in names
        )
    return features


def _queue(tables: Table, key: str, site: Site) -> Queue:
    table = tables.table(key)
    misplaced = {
        name: f"Write default = {{ {name} = ... }} or max = {{ {name} = ... }}." for name in _MAXIMA
    }
    keys = [*_QUEUE_KEYS, "default", "max", "nodes", *KEYS[Party.QUEUE]]
    table.allow_only(keys, _BELONGS_ON_TOP | misplaced_limits() | misplaced)
    limits = table.table("max")
    limits.allow_only(_MAXIMA)
    queue = Queue(
        _checked_name(tables, key, tables.spelling(key)),
        nodes=_queue_nodes(table, site),
        defaults=_defaults(table.table("default"), site),
        maxima={name: most for name in limits if (most := limits.parsed(name, _MAXIMA[name]))},
        **{name: table.parsed(name, parse) for name, parse in _QUEUE_KEYS.items() if name in table},
    )
    unlimited = replace(site, queues={site.default_queue: replace(queue, maxima={})})
    _, demand = settle(Contests([]), unlimited, ())
    if excess := first_excess(demand, queue):
        raise limits.refusal(
            excess,
            f"The default of queue {queue.name} is over its maximum {excess}, so a job that asks "
            "for nothing would be refused. Lower the default or raise the maximum.",
        )
    return queue


def _queue_nodes(table: Table, site: Site) -> tuple[str, ...]:
    known = Vocabulary(site, ())
    given = read_names(table, "nodes", '["n1", "bigmem"], or max = { nodes = ... }')
    try:
        # A blank name stays: with none at all, the queue would have every node.
        patterns = [pattern for each in given for pattern in patterns_in(each) or [each]]
        words: list[str] = []
        for pattern in patterns:
            words += expand(pattern, _MOST_NODES)
            check_count(len(words), _MOST_NODES)
    except Refusal as trouble:
        raise table.refusal("nodes", trouble.text) from None
    return tuple(known.feature(word) or word for word in words)


def _defaults(table: Table, site: Site) -> dict[Key, str]:
    table.allow_only(_DEFAULTS)
    shapes = [key for key in table if key in SHAPE]
    if len(shapes) > 1:
        raise table.refusal(shapes[1], f"{shapes[0]} and {shapes[1]} replace each other. Keep one.")
    parsers = PARSERS | {Key.NODES: partial(parse_nodes, known=Vocabulary(site, ()))}
    for key in table:
        table.parsed(key, parsers[Key(key)])
    return {Key(key): table.text(key) for key in table}
