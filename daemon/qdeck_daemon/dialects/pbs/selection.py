"""From PBS Pro's `select=` and `place=` to settings, once both have been read."""

from msgspec.structs import replace

from qdeck_daemon.dialects.options import Option
from qdeck_daemon.dialects.pbs.chunks import Chunk, may_share_nodes, parse_select
from qdeck_daemon.dialects.pbs.draft import PbsDraft
from qdeck_daemon.reading.precedence import SHAPE
from qdeck_daemon.reading.values import spelled_procs
from qdeck_protocol.refusal import Fault
from qdeck_protocol.request import Key, Submission
from qdeck_protocol.spelling import Misspelling, quoted
from qdeck_protocol.text import closest
from qdeck_protocol.units import size_setting, size_words

_ARRANGEMENTS = ("free", "pack", "scatter", "vscatter")
_SHARING = {"shared": "no", "excl": "yes", "exclhost": "yes"}


def add_place(value: str, option: Option, draft: PbsDraft) -> None:
    draft.check_value(value, option, "-l place=")
    draft.arrangement, draft.extras["place"] = None, value
    for word in filter(None, value.lower().split(":")):
        if word in _ARRANGEMENTS:
            draft.arrangement = word, option
        elif word in _SHARING:
            draft.set(Key.EXCLUSIVE, _SHARING[word], option, "-l place=")
        elif word.startswith("group="):
            draft.pass_over(f"place={word}", option)
        else:
            meant = closest(word, [*_ARRANGEMENTS, *_SHARING])
            raise option.origin.refusal(
                Fault.BAD_VALUE,
                f"place does not take {quoted(word)}. It takes free (any nodes), pack (one node) "
                "or scatter (a node for each chunk), and :excl for whole nodes.",
                option.origin.replacing(word, meant) if meant else "",
            )


def settle_selection(draft: PbsDraft) -> None:
    """The last `select=` counts as a whole, unless nodes or cores are asked for after it."""
    how = draft.arrangement[0] if draft.arrangement else "free"
    if draft.selection and any(each.key in SHAPE for each in draft.settings[draft.selection[0] :]):
        draft.note("select is replaced by a later nodes, procs or ncpus.", draft.selection[2])
        draft.selection = None
    if not draft.selection:
        if draft.arrangement and how != "free":
            draft.note(
                f"place={how} has an effect only together with select.", draft.arrangement[1]
            )
        return
    place, text, option = draft.selection
    try:
        chunks = parse_select(text)
        values = _values(chunks, how, option, draft)
    except Misspelling as trouble:
        corrected = option.origin.replacing(text, trouble.meant) if trouble.meant else ""
        raise option.origin.refusal(trouble.fault, trouble.text, corrected) from None
    if draft.altering and any(chunk.ranks != 1 or chunk.threads for chunk in chunks):
        raise option.origin.refusal(
            Fault.USAGE,
            "mpiprocs and ompthreads cannot be changed after submission. Submit the job again.",
        )
    for hint in dict.fromkeys(hint for chunk in chunks for hint in chunk.hints[:5]):
        draft.pass_over(hint, option)
    typed = draft.setting(Key.NODES, text, option, "-l select=")
    draft.settings[place:place] = (replace(typed, key=k, value=v) for k, v in values.items())
    draft.extras |= {"select": text, "shape": next(iter(values.values())), "arrangement": how}


def selected(submission: Submission) -> str:
    """The job's `select=`, unless it had none or its cores were altered since."""
    if "select" not in submission.extras:
        return ""
    shape = next((each for each in reversed(submission.settings) if each.key in SHAPE), None)
    return (
        submission.extras["select"] if shape and shape.value == submission.extras["shape"] else ""
    )


def _values(chunks: list[Chunk], how: str, option: Option, draft: PbsDraft) -> dict[Key, str]:
    """The shape comes first."""
    cores = sum(chunk.count * chunk.cores for chunk in chunks)
    memory = sum(chunk.count * chunk.memory for chunk in chunks)
    gpus = sum(chunk.count * chunk.gpus for chunk in chunks)
    hosts = {chunk.host for chunk in chunks}
    features = sorted({feature for chunk in chunks for feature in chunk.features})
    if how == "pack" or sum(c.count for c in chunks) == 1 or (len(hosts) == 1 and "" not in hosts):
        if len(hosts - {""}) > 1:
            raise Misspelling("place=pack means one node, but the chunks name different ones.")
        values = {Key.NODES: _part(max(hosts) or "1", cores, features)}
        if hosts == {""} and not features:
            values = {Key.CORES: str(cores)}
    else:
        if how == "free" and may_share_nodes(chunks):
            values = {Key.PROCS: spelled_procs(cores, chunks[0].cores)}
            values |= {Key.FEATURE: ":".join(features)} if features else {}
        else:
            values = {Key.NODES: "+".join(map(_apart, chunks))}
            if how == "free" and "" in hosts:
                reason = "they have GPUs" if gpus else "they differ"
                text = (
                    f"Each chunk gets a node of its own, because {reason}; place=pack shares one."
                )
                draft.note(text, option)
        gpus = _gpus_on_each(chunks)
        if (enough := max(-(-each.memory * cores // each.cores) for each in chunks)) > memory:
            memory = -(-enough // 2**20) * 2**20
            draft.note(
                f"Memory is divided over a job's nodes by cores, so {size_words(memory)} is "
                "booked in all for every chunk to get its own.",
                option,
            )
    if memory:
        values[Key.MEM] = size_setting(memory)
    if gpus:
        values[Key.GPUS] = str(gpus)
    return values


def _gpus_on_each(chunks: list[Chunk]) -> int:
    amounts = {chunk.gpus * (chunk.count if chunk.host else 1) for chunk in chunks}
    if len(amounts) > 1:
        raise Misspelling(
            "A job has the same number of GPUs on each of its nodes. Give every chunk the same "
            "ngpus, or put them all on one node with -l place=pack."
        )
    return amounts.pop()


def _apart(chunk: Chunk) -> str:
    if chunk.host:
        return _part(chunk.host, chunk.count * chunk.cores, chunk.features)
    return _part(str(chunk.count), chunk.cores, chunk.features)


def _part(head: str, cores: int, features: list[str]) -> str:
    return ":".join([head, f"ppn={cores}", *features])
