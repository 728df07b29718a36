"""The scheduler spells its suggestions in its own names for settings: -l walltime=1:00:00."""

import re

from qdeck_daemon.dialects.draft import Draft
from qdeck_daemon.dialects.gridengine.syntax import split_list
from qdeck_daemon.dialects.options import Option
from qdeck_protocol.request import Key

_SUGGESTED = (
    Key.NODES, Key.PROCS, Key.CORES, Key.MEM, Key.PMEM, Key.WALLTIME, Key.CPU_TIME, Key.FEATURE,
    Key.GPUS, Key.EXCLUSIVE, Key.HOSTS,
)  # fmt: skip
_SPELLINGS = {
    r"walltime=(.+)": r"-l h_rt=\1",
    r"pmem=(.+)": r"-l h_vmem=\1",
    r"gpus=(.+)": r"-l gpu=\1",
    r"exclusive=(.+)": r"-l exclusive=\1",
    r"hosts=": r"-l 'hostname=*'",
    r"procs=(\d+)": r"-pe mpi \1",
    r"procs=(\d+)/(\d+)": r"-pe mpi-\2 \1",
    r"(?:cores|nodes=1:ppn)=(\d+)": r"-pe smp \1",
}
_SUGGESTION = re.compile(r"^(It would fit .*):  (-q \S+ )?-l (\S+)$", re.M)


def take_suggested(options: list[Option], draft: Draft) -> list[Option]:
    """So that a line from `qdeck why` can be pasted into either flavour. Returns the others."""
    others = []
    for option in options:
        pairs = [item.partition("=") for item in split_list(option.value)]
        suggested = pairs and all(equals and name in _SUGGESTED for name, equals, _ in pairs)
        if option.letter != "l" or not suggested:
            others.append(option)
            continue
        for name, _, value in pairs:
            draft.set(Key(name), value, option, f"-l {name}=")
            if name == Key.MEM:
                draft.note("mem is for the whole job; h_vmem is for each slot.", option)
    return others


def respelled(refusal: str, hosts_in_queue: bool) -> str:
    """Its suggestions as options of this qsub; in words alone where there are none for them."""
    beyond = "hosts=" if hosts_in_queue else None  # No -l takes back the hosts in -q.

    def line(match: re.Match[str]) -> str:
        options = ["" if item == beyond else _option(item) for item in match[3].split(",")]
        return (
            f"{match[1]}:  {match[2] or ''}{' '.join(options)}" if all(options) else f"{match[1]}."
        )

    return _SUGGESTION.sub(line, refusal)


def _option(item: str) -> str:
    matches = ((re.fullmatch(pattern, item), option) for pattern, option in _SPELLINGS.items())
    return next((match.expand(option) for match, option in matches if match), "")
