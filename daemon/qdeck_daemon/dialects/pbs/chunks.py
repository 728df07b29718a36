"""PBS Pro's `select=2:ncpus=4:mem=8gb`: reading its chunks, and finding each one's node."""

import re
from collections import Counter

from qdeck_daemon.reading.values import parse_whole
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault
from qdeck_protocol.runs import Share
from qdeck_protocol.spelling import Misspelling, parse_size, quoted
from qdeck_protocol.text import closest

MAX_PARTS = 10_000
MAX_RANKS = 1_000_000
_EXAMPLE = "Write select=2:ncpus=4:mem=8gb for 2 chunks, each with 4 cores and 8gb on one node."
_NAMES = ("ncpus", "mem", "mpiprocs", "ompthreads", "ngpus", "host")
_OTHER_NAMES = {
    "ppn": "ncpus", "cores": "ncpus", "cpus": "ncpus", "gpus": "ngpus", "gpu": "ngpus",
    "memory": "mem", "nodes": "host",
}  # fmt: skip
_HINTS = ("arch", "vmem", "scratch", "scratch_local")


class Chunk(Record):
    """`count` times the same resources, each time on one node."""

    count: int = 1
    cores: int = 1
    memory: int = 0
    ranks: int = 1
    threads: int = 0
    gpus: int = 0
    host: str = ""
    features: list[str] = []
    hints: list[str] = []


def parse_select(text: str) -> list[Chunk]:
    if text.count("+") >= MAX_PARTS:
        raise Misspelling(f"select may have at most {MAX_PARTS:,} parts. {_EXAMPLE}")
    chunks = [_chunk(item, text) for item in text.split("+")]
    if sum(chunk.count * max(chunk.ranks, 1) for chunk in chunks) > MAX_RANKS:
        raise Misspelling(f"A job may have at most {MAX_RANKS:,} chunks and MPI processes.")
    return chunks


def _chunk(item: str, whole: str) -> Chunk:
    chunk = Chunk()
    for place, word in enumerate(item.split(":")):
        typed, equals, value = word.partition("=")
        name = typed.lower()
        if name in ("walltime", "cput", "place"):
            raise Misspelling(
                f"{name} is for the whole job, so a comma goes before it, not a colon.",
                whole.replace(f":{typed}=", f",{typed}="),
            )
        if not equals and place == 0 and re.fullmatch(r"[\d.-]+", word):
            chunk.count = parse_whole(word, "number of chunks")
        elif not value:
            raise Misspelling(f"Something is missing in {quoted(whole)}. {_EXAMPLE}")
        elif name == "ncpus":
            chunk.cores = parse_whole(value, "number of cores (ncpus)")
        elif name == "mem":
            chunk.memory = _size(value, word, whole)
        elif name == "mpiprocs":
            chunk.ranks = parse_whole(value, "number of MPI processes (mpiprocs)", least=0)
        elif name == "ompthreads":
            chunk.threads = parse_whole(value, "number of threads (ompthreads)")
        elif name == "ngpus":
            chunk.gpus = parse_whole(value, "number of GPUs (ngpus)", least=0)
        elif name in ("host", "vnode"):
            chunk.host = value
        elif name in _HINTS:
            chunk.hints.append(word)
        elif value.lower() == "true":
            chunk.features.append(typed)
        else:
            meant = _OTHER_NAMES.get(name) or closest(name, _NAMES)
            raise Misspelling(
                f"{quoted(typed)} is not something to ask of a chunk. There are "
                f"{', '.join(_NAMES)}, and NAME=true for a node's feature.",
                meant and whole.replace(f"{typed}=", f"{meant}="),
                Fault.UNKNOWN_RESOURCE,
            )
    return chunk


def _size(value: str, word: str, whole: str) -> int:
    try:
        return parse_size(value)
    except Misspelling as trouble:
        trouble.meant = trouble.meant and whole.replace(word, f"mem={trouble.meant}")
        raise


def may_share_nodes(chunks: list[Chunk]) -> bool:
    """Whether the scheduler can treat them as equal groups of cores, to be put anywhere."""
    first = chunks[0]
    return all(
        (chunk.cores, chunk.features, chunk.host, chunk.gpus)
        == (first.cores, first.features, "", 0)
        for chunk in chunks
    )


def ranks_by_node(chunks: list[Chunk], shares: tuple[Share, ...], apart: bool) -> Counter[str]:
    """How many MPI processes each node has. With `apart`, each chunk has a node of its own."""
    single = [chunk for chunk in chunks for _ in range(chunk.count)]
    ranks = Counter[str]()
    if len(shares) == 1:
        ranks[shares[0].node] = sum(chunk.ranks for chunk in single)
    elif apart or not may_share_nodes(chunks):
        by_name = {share.node.lower(): share.node for share in shares}
        for chunk in single:
            if host := chunk.host.lower():
                ranks[by_name.get(host) or by_name.get(host.partition(".")[0], "")] += chunk.ranks
        free = sorted(
            (each for each in shares if each.node not in ranks), key=lambda s: len(s.slots)
        )
        unnamed = sorted((each for each in single if not each.host), key=lambda chunk: chunk.cores)
        for share, chunk in zip(free, unnamed, strict=False):
            ranks[share.node] = chunk.ranks
    else:
        cores = single[0].cores
        places = [share.node for share in shares for _ in range(len(share.slots) // cores)]
        for node, chunk in zip(places, single, strict=False):
            ranks[node] += chunk.ranks
    return ranks
