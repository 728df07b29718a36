"""Where a job starts, and the files of its streams: -cwd, -wd, -o, -e and -i."""

import posixpath
import re

from qdeck_daemon.dialects import paths
from qdeck_daemon.dialects.asking import exported, need
from qdeck_daemon.dialects.draft import Draft, require_value
from qdeck_daemon.dialects.gridengine.launching import PATH_VARIABLES
from qdeck_daemon.dialects.gridengine.syntax import is_yes
from qdeck_daemon.dialects.options import Option, last
from qdeck_daemon.dialects.words import VARIABLE, expand, variable_names
from qdeck_protocol.commands import Handed
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Submitter
from qdeck_protocol.spelling import shortened

_STREAMS = {"o": Key.OUTPUT, "e": Key.ERROR}
_ON_HOST = re.compile(r"([A-Za-z0-9][\w.-]*)?:(.+)", re.ASCII | re.DOTALL)
_FILLED_IN_LATER = "In -o, -e and -i, $JOB_ID, $JOB_NAME, $TASK_ID, $USER and $HOSTNAME work too."
_DELAYS = ("hold_jid", "hold_jid_ad", "h", "a")


def add_places(
    options: list[Option], submitter: Submitter, handed: Handed, draft: Draft, folder: str = ""
) -> str:
    """Add the settings, and return the input file. `folder` is that of a job being altered."""
    home = submitter.variables.get("HOME", "/")
    used = [each for each in options if each.letter in ("cwd", "wd", "i", *_STREAMS)]
    values = {"HOME": home, "SGE_O_HOME": home, "SGE_O_WORKDIR": submitter.folder}
    names = {name for each in used for name in variable_names(each.value)}
    values |= exported(handed, names - {*values, *PATH_VARIABLES})

    def resolved(option: Option, base: str) -> str:
        return paths.absolute(_filled_in(option, values, draft), base, home, option.origin)

    for option in (each for each in used if each.letter in ("cwd", "wd")):
        folder = resolved(option, submitter.folder).rstrip("/") or "/"
        draft.set(Key.FOLDER, folder, option)
    folder, start = folder or home, last(used, "cwd", "wd")
    files = [(each, resolved(each, folder)) for each in used if each.letter not in ("cwd", "wd")]
    final = {option.letter: (option, path) for option, path in files}
    written = "o" if is_yes(last(options, "j")) else "oe"
    if "e" in final and "e" not in written:
        draft.note("-e has no effect, because -j y sends both streams to one file.", final["e"][0])
    looked_at = [each for _, path in files for each in paths.to_look_at(_fixed(path))]
    need(handed, paths=[folder, *looked_at])

    troubles = []
    try:
        if start:
            paths.check_folder(folder, handed.paths[folder], "that the job starts in", start.origin)
        if not draft.altering and set(written) - final.keys() and not handed.paths[folder].writable:
            raise Refusal(
                Fault.BAD_PATH,
                f"The job's output would go to {shortened(folder)}, where you may not write. "
                "Start it in another folder (-wd), or send the output elsewhere: -o ~/ -e ~/",
            )
    except Refusal as refusal:
        troubles.append(refusal)
    for option, path in files:
        try:
            if final[option.letter][0] is option and option.letter in f"i{written}":
                path = _checked(option, path, handed)
        except Refusal as refusal:
            troubles.append(refusal)
        if option.letter in _STREAMS:
            draft.set(_STREAMS[option.letter], path, option)
    if troubles and not last(options, *_DELAYS):
        raise troubles[0]
    # What the job waits for may yet create them.
    draft.notes += [
        f"{trouble.text.splitlines()[0]} The job fails if that is still so when it starts."
        for trouble in troubles
    ]
    return final["i"][1] if "i" in final else ""


def _checked(option: Option, path: str, handed: Handed) -> str:
    fixed = _fixed(path)
    if option.letter in _STREAMS:
        found = paths.checked_output(fixed, handed.paths, option.origin)
        return found if fixed == path else path
    if not variable_names(path) and handed.paths[paths.to_look_at(path)[0]].kind != "file":
        raise option.origin.refusal(Fault.BAD_PATH, f"There is no file {shortened(path, 400)}.")
    return path


def _filled_in(option: Option, values: dict[str, str], draft: Draft) -> str:
    if option.letter == "cwd":
        return "."
    require_value(text := option.value, option)
    later = () if option.letter == "wd" else PATH_VARIABLES
    for name in variable_names(text):
        if name not in values and name not in later:
            raise paths.unset_variable(name, _FILLED_IN_LATER, option.origin)
    if option.letter != "wd" and (on_host := _ON_HOST.fullmatch(text)):
        host, path = on_host.groups()
        if not host or path.startswith(("/", "~/", "$HOME")):
            text = path
            if host:
                draft.note(f"The path is used on every node, not only on {host}.", option)
    return expand(text, values)


def _fixed(path: str) -> str:
    """The path, or if a folder in it depends on the job, the folder above that one."""
    varying = VARIABLE.search(posixpath.dirname(path))
    return posixpath.join(posixpath.dirname(path[: varying.start()]), "") if varying else path
