"""Where a job starts and where its output goes: `-d`, `-w`, `-o`, `-e` and `-k`."""

import posixpath
import re

from qdeck_daemon.dialects import paths
from qdeck_daemon.dialects.asking import need
from qdeck_daemon.dialects.options import Option, last
from qdeck_daemon.dialects.pbs.draft import PbsDraft
from qdeck_daemon.dialects.pbs.naming import PATH_VARIABLES, PRO_INDEX
from qdeck_daemon.dialects.words import expand, variable_names
from qdeck_protocol.commands import Handed
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Submitter
from qdeck_protocol.spelling import shortened

_STREAMS = {"o": Key.OUTPUT, "e": Key.ERROR}
_FILLED_IN_LATER = (
    "In the name of an output file, $PBS_JOBID, $PBS_JOBNAME and $PBS_ARRAYID work too."
)
_ON_HOST = re.compile(r"([A-Za-z0-9][\w.-]*):(.*)", re.ASCII | re.DOTALL)


def known_variables(submitter: Submitter, folder: str) -> dict[str, str]:
    """The job's own variables that are already settled at submission."""
    home = submitter.variables.get("HOME", "/")
    return {"PBS_O_WORKDIR": folder, "PBS_O_HOME": home, "HOME": home, "PBS_O_HOST": submitter.host}


def add_places(
    options: list[Option],
    submitter: Submitter,
    values: dict[str, str],
    handed: Handed,
    draft: PbsDraft,
) -> str:
    """Add the settings, and return the job's PBS_O_WORKDIR. Only paths that count must exist."""
    folders = {
        each.letter: (each, _resolve(each, submitter.folder, submitter, values, draft))
        for each in options
        if each.letter in "dw" and each.value
    }
    moved = folders.get("w") or folders.get("d")
    base = (moved[1].rstrip("/") or "/") if moved else submitter.folder
    asked = [
        (each, _resolve(each, base, submitter, values, draft) if each.value else "")
        for each in options
        if each.letter in _STREAMS
    ]
    outputs = {each.letter: (each, path) for each, path in asked}
    kept = _kept_at_home(options, outputs, submitter, draft)
    streams = set() if draft.interactive else _written_streams(outputs, draft)
    checked = {s: pair for s, pair in (kept | outputs).items() if s in streams and pair[1]}
    need(
        handed,
        paths=[
            base,
            *(path for _, path in folders.values()),
            *(path for _, asked in checked.values() for path in paths.to_look_at(_fixed(asked))),
        ],
    )
    for letter, (option, path) in folders.items():
        purpose = "that the job starts in" if letter == "d" else "given to -w"
        paths.check_folder(path, handed.paths[path], purpose, option.origin)
    for option in options:
        if option.letter == "d" or (option.letter == "w" and not option.value):
            path = _resolve(option, submitter.folder, submitter, values, PbsDraft())
            draft.set(Key.FOLDER, option.value and (path.rstrip("/") or "/"), option)
    for stream, (option, path) in [*kept.items(), *((o.letter, (o, path)) for o, path in asked)]:
        if checked.get(stream) == (option, path):
            found = paths.checked_output(_fixed(path), handed.paths, option.origin)
            path = found if _fixed(path) == path else path
        draft.set(_STREAMS[stream], path, option)
    if not draft.altering and streams - checked.keys() and not handed.paths[base].writable:
        raise Refusal(
            Fault.BAD_PATH,
            f"The job's output would go to {shortened(base)}, where you may not write. Submit from "
            "another folder, or send it elsewhere: -o ~/ -e ~/",
        )
    return base


def _resolve(
    option: Option, base: str, submitter: Submitter, values: dict[str, str], draft: PbsDraft
) -> str:
    origin, text = option.origin, option.value
    known = known_variables(submitter, base)
    for_output = option.letter in _STREAMS
    for name in variable_names(text):
        if name not in known and name not in values and not (for_output and name in PATH_VARIABLES):
            raise paths.unset_variable(name, _FILLED_IN_LATER, origin)
    if re.search(r"\$[({\d]|`", expand(text, dict.fromkeys(variable_names(text), ""))):
        raise origin.refusal(
            Fault.BAD_PATH,
            "Commands and arguments are not filled in here. Give the option on the command line, "
            "where your shell does that.",
        )
    slurm_s = re.search(r"%[jAax](?![A-Za-z])", text)
    if for_output and slurm_s and "sbatch" not in draft.extras:
        draft.note(
            f"{slurm_s[0]} stays as it is in the file's name. Here $PBS_JOBID, $PBS_JOBNAME and "
            "$PBS_ARRAYID are filled in.",
            option,
        )
    text = expand(text, values | known)
    if for_output and (on_host := _ON_HOST.fullmatch(text)):
        host, path = on_host.groups()
        ours = host.partition(".")[0] in ("localhost", submitter.host.partition(".")[0])
        if ours or not path or path.startswith(("/", "~/")):
            if not ours:
                draft.note(
                    f"The job's node writes the file itself; it is not sent to {host}.", option
                )
            text, base = (path, known["HOME"]) if path else ("./", base)
    path = paths.absolute(text, base, known["HOME"], origin)
    if "PBS_JOBID" in variable_names(posixpath.dirname(path)):
        raise origin.refusal(
            Fault.BAD_PATH,
            "A folder named after $PBS_JOBID cannot exist before the job does. "
            "Use the id in the file's name instead.",
            re.sub(r"(\$\{?PBS_JOBID\}?[^/\s]*)/", r"\1.", origin.line),
        )
    return path


def _fixed(path: str) -> str:
    """The path, or if a folder in it depends on the job, the folder above that one."""
    folder = posixpath.dirname(path).replace(PRO_INDEX, "${PBS_ARRAYID}")
    if set(variable_names(folder)).isdisjoint(PATH_VARIABLES):
        return path
    return posixpath.dirname(re.split(r"\$\{?PBS_", folder)[0]) + "/"


def _kept_at_home(
    options: list[Option],
    outputs: dict[str, tuple[Option, str]],
    submitter: Submitter,
    draft: PbsDraft,
) -> dict[str, tuple[Option, str]]:
    keep = last(options, "k")
    if keep is None:
        return {}
    if not re.fullmatch(r"n|[oed]+", letters := keep.value.lower()):
        raise keep.origin.refusal(Fault.USAGE, "-k takes o, e, oe or n.")
    # PBS Pro's d means "write straight to the final path", which is always done.
    streams = [] if "d" in letters else [stream for stream in _STREAMS if stream in letters]
    for stream in streams:
        if stream in outputs:
            draft.note(f"-k {stream} has no effect, because -{stream} names the file.", keep)
    home = posixpath.join(known_variables(submitter, "")["HOME"], "")
    return {stream: (keep, home) for stream in streams if stream not in outputs}


def _written_streams(outputs: dict[str, tuple[Option, str]], draft: PbsDraft) -> set[str]:
    join = draft.last(Key.JOIN)
    joined = join.value.strip().lower() if join else "n"
    if joined in ("n", "no", ""):
        return {"o", "e"}
    used, unused = "eo" if joined == "eo" else "oe"
    if unused in outputs and (used in outputs or "sbatch" not in draft.extras):
        text = f"-{unused} has no effect, because -j sends both streams to the file of -{used}."
        draft.note(text, outputs[unused][0])
    return {used}
