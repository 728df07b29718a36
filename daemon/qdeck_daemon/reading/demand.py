"""From the winning settings to a queue and a `Demand` that the queue allows."""

from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from qdeck_daemon.core.site import Queue, Site
from qdeck_daemon.reading.blame import blamed, parsed, real_ones
from qdeck_daemon.reading.hosts import parse_hosts
from qdeck_daemon.reading.precedence import DEFAULT, QUEUE_MAXIMUM, Contests
from qdeck_daemon.reading.shape import (
    Vocabulary,
    in_order,
    parse_features,
    parse_nodes,
    spelled_nodes,
)
from qdeck_daemon.reading.values import PARSERS, parse_cores, parse_gpus, parse_procs
from qdeck_protocol.policy import Party
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Demand, Key, Part, Setting
from qdeck_protocol.spelling import MAX_SIZE, Misspelling, quoted, shortened
from qdeck_protocol.text import closest, count, listed
from qdeck_protocol.units import MIB, duration_setting, duration_words, size_pair, size_setting


def settle(contests: Contests, site: Site, nodes: Collection[str]) -> tuple[Queue, Demand]:
    """Also enters in `contests` what the queue supplies."""
    queue = _queue(contests, site)
    contests.add_defaults(queue)
    parts, loose, grain = _shape(contests, known := Vocabulary(site, nodes))
    hosts = ""
    if chosen := contests.winner(Key.HOSTS):
        hosts = parsed(chosen, partial(parse_hosts, known=known, stored=chosen.stored))
    walltime = _amount(contests, Key.WALLTIME)
    if not walltime and (walltime := queue.maxima.get("walltime", 0)):
        contests.overrule(Setting(Key.WALLTIME, duration_setting(walltime), QUEUE_MAXIMUM))
    cores = sum(part.count * part.cores for part in parts)
    memory = max(_amount(contests, Key.MEM), min(_amount(contests, Key.PMEM) * cores, MAX_SIZE))
    if setting := contests.winner(Key.GPUS):
        gpus = parsed(setting, parse_gpus)
        parts = tuple(replace(part, gpus=gpus) for part in parts)
    exclusive = bool(_amount(contests, Key.EXCLUSIVE))
    demand = Demand(parts, loose, memory, walltime, grain, exclusive=exclusive, hosts=hosts)
    if excess := first_excess(demand, queue):
        raise _over_maximum(excess, contests, demand, queue, site)
    return queue, demand


def first_excess(demand: Demand, queue: Queue) -> str | None:
    """The name of a maximum of the queue that the demand is over."""
    for name, most in queue.maxima.items():
        if getattr(demand, "memory" if name == "mem" else name) > most:
            return name
    return None


def _amount(contests: Contests, key: Key) -> int:
    setting = contests.winner(key)
    return parsed(setting, PARSERS[key]) if setting else 0


def _queue(contests: Contests, site: Site) -> Queue:
    setting = contests.winner(Key.QUEUE)
    if not setting:
        # Recorded, so that the job stays in its queue if the default changes.
        setting = contests.overrule(Setting(Key.QUEUE, site.default_queue, DEFAULT))
    return site.queues.get(setting.value) or parsed(setting, lambda text: _queue_named(text, site))


def _queue_named(text: str, site: Site) -> Queue:
    """`long`, `long@server` or `@server`. There is one server, whatever old scripts call it."""
    name, at, server = text.strip().partition("@")
    for queue in site.queues.values():
        if queue.name.lower() == (name or site.default_queue).lower():
            return queue
    guess = closest(name, site.queues)
    raise Misspelling(
        f"There is no queue {quoted(name)}. {real_ones('queue', site.queues)}",
        guess and f"{guess}{at}{server}",
        Fault.UNKNOWN_QUEUE,
    )


def _shape(contests: Contests, known: Vocabulary) -> tuple[tuple[Part, ...], bool, int]:
    parts, loose, grain = Demand().parts, False, 1
    if setting := contests.winner(Key.NODES):
        if setting.key is Key.NODES:
            parts = parsed(setting, lambda text: parse_nodes(text, known))
        elif setting.key is Key.PROCS:
            cores, grain = parsed(setting, parse_procs)
            parts, loose, grain = (Part(cores=cores),), cores > grain, grain if cores > grain else 1
        else:
            parts = (Part(cores=parsed(setting, parse_cores)),)
    if setting := contests.winner(Key.FEATURE):
        wanted = parsed(setting, lambda text: parse_features(text, known))
        parts = tuple(replace(part, features=in_order(part.features + wanted)) for part in parts)
    return parts, loose, grain


def _over_maximum(
    name: str, contests: Contests, demand: Demand, queue: Queue, site: Site
) -> Refusal:
    most = queue.maxima[name]
    if name == "walltime":
        key, fits = Key.WALLTIME, duration_setting(most)
        asked, allowed = duration_words(demand.walltime), duration_words(most)
        if asked == allowed:
            asked, allowed = duration_setting(demand.walltime), fits
        asked = f"a walltime of {asked}"
    elif name == "mem":
        key, fits = Key.MEM, size_setting(most)
        if _amount(contests, Key.MEM) < demand.memory:
            each = most // demand.cores
            key, fits = Key.PMEM, size_setting(each - each % MIB or each)
        asked, allowed = size_pair(demand.memory, most)
        asked = f"{asked} of memory"
    else:
        key, fits = Key.NODES, ""
        asked, allowed = count(getattr(demand, name), name.removesuffix("s")), f"{most:,}"
    setting = contests.winner(key)
    assert setting, "only a value that was set can be over a maximum"
    fits = fits or _smaller_shape(setting.key, demand, queue)
    text = f"The job asks for {asked}, but queue {queue.name} allows at most {allowed}. "
    text += f"Ask for {setting.key}={shortened(fits)} or less"
    for_all = (q for q in site.queues.values() if not site.terms_for(Party.QUEUE, q.name).users)
    roomy = [other.name for other in for_all if not first_excess(demand, other)]
    text += f", or use queue {listed(roomy, joiner='or')}." if roomy else "."
    return blamed(setting, Refusal(Fault.TOO_BIG, text), fits)


def _smaller_shape(key: Key, demand: Demand, queue: Queue) -> str:
    """As much of the shape as the queue's maxima of cores and nodes allow."""
    cores, nodes = queue.maxima.get("cores", demand.cores), queue.maxima.get("nodes", demand.nodes)
    if key is not Key.NODES:
        return str(cores)
    parts = []
    for part in demand.parts:
        if not (cores and nodes):
            break
        each = min(part.cores, cores)
        number = min(part.count, nodes, cores // each)
        parts.append(replace(part, count=number, cores=each))
        cores, nodes = cores - number * each, nodes - number
    return spelled_nodes(parts)
