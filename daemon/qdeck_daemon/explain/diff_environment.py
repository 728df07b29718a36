"""How two runs' variables differ, leaving out what differs between any two jobs."""

import re
from collections.abc import Iterator, Mapping

from qdeck_daemon.explain.ending_surroundings import path_entries
from qdeck_protocol.jobs import Difference
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import count, listed

NOT_SET = "not set"
_LONGEST_VALUE = 400

# Besides per-job values: those that only repeat the request, or describe a terminal.
_NOISE = re.compile(
    r"_|SHLVL|TMPDIR|PWD|OLDPWD|HOSTNAME|HOST|LINES|COLUMNS|WINDOWID|STY|TMUX\w*|GPG_TTY|PS1"
    r"|SSH_\w+|XDG_SESSION_\w+|DBUS_SESSION_BUS_ADDRESS|INVOCATION_ID|JOURNAL_STREAM"
    r"|PBS_(?!O_WORKDIR$)\w+|QDECK_(?:JOB_ID|TASK|PARAMETER)"
    r"|HYDRA_HOST_FILE|\w+_default_hostfile|PE_HOSTFILE|JOB_ID|JOB_SCRIPT|SGE_STD\w+_PATH"
    r"|__MODULES_\w+|__LMOD_\w+|_ModuleTable\w+|_LMFILES_|_OLD_VIRTUAL_\w+"
)
_LIST = re.compile(r"\w*PATH|LOADEDMODULES|LD_PRELOAD|PERL5LIB|R_LIBS\w*|XDG_\w+_DIRS")
_LIKELY_CAUSES = [
    (re.compile(pattern), remark)
    for pattern, remark in (
        ("VIRTUAL_ENV", "It decides which Python and which packages are used."),
        ("CONDA_PREFIX", "It decides which conda programs and packages are used."),
        ("LOADEDMODULES", "The modules decide which software is at hand."),
        ("PATH", "It decides which program a command's name means."),
        ("LD_LIBRARY_PATH|LD_PRELOAD", "It decides which shared libraries programs load."),
        ("PYTHONPATH|PYTHONHOME", "It decides where Python finds its modules."),
        (r"PERL5LIB|R_LIBS\w*|CLASSPATH|JAVA_HOME", "It decides where libraries are found."),
        ("MODULEPATH", "It decides which modules can be loaded."),
        ("BASH_FUNC_module%%", "Without it, bash has no module command."),
        (r"LANG|LC_\w+", "The locale changes sorting, decimal marks and text encoding."),
        (r"\w+_NUM_THREADS", "It sets how many threads numerical libraries start."),
        ("CUDA_VISIBLE_DEVICES", "It decides which GPUs a program sees."),
        ("HOME", "Programs look there for their settings."),
        ("PBS_O_WORKDIR", "The jobs were submitted in different folders."),
    )
]


def environment_differences(
    left: Mapping[str, str], right: Mapping[str, str], labels: tuple[str, str]
) -> Iterator[Difference]:
    """The likelier a variable is to matter, the earlier it comes."""
    names = [
        name
        for name in left.keys() | right.keys()
        if left.get(name) != right.get(name) and not _NOISE.fullmatch(name)
    ]
    for (rank, remark), name in sorted((_standing(name), name) for name in names):
        if _LIST.fullmatch(name):
            entries = path_entries(left.get(name, "")), path_entries(right.get(name, ""))
            if entries[0] == entries[1]:
                continue
            remark = f"{_entry_words(*entries, labels)} {remark}".strip()
        one, other = _shown(left.get(name)), _shown(right.get(name))
        likely = rank < len(_LIKELY_CAUSES)
        yield Difference("environment", shortened(name), one, other, remark, likely)


def _shown(value: str | None) -> str:
    if value is None:
        return NOT_SET
    if value.startswith("() {"):
        return f"a shell function of {count(len(value), 'character')}"
    return shortened(value, _LONGEST_VALUE) or "empty"


def _standing(name: str) -> tuple[int, str]:
    for rank, (pattern, remark) in enumerate(_LIKELY_CAUSES):
        if pattern.fullmatch(name):
            return rank, remark
    return len(_LIKELY_CAUSES), ""


def _entry_words(left: list[str], right: list[str], labels: tuple[str, str]) -> str:
    sentences = []
    for label, own, other in ((labels[0], left, set(right)), (labels[1], right, set(left))):
        if only := [shortened(entry) for entry in own if entry not in other]:
            sentences.append(f"Only {label} has {listed(only)}.")
    return " ".join(sentences) or "The entries are the same, in another order; the first one wins."
