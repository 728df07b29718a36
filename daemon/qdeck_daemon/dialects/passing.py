"""The variables that `-v` and `-V` pass to a job."""

import re
from collections.abc import Iterator, Mapping

from qdeck_daemon.dialects.draft import Draft
from qdeck_daemon.dialects.options import Option
from qdeck_protocol.commands import Handed
from qdeck_protocol.refusal import Fault
from qdeck_protocol.spelling import shortened

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ITEM = re.compile(
    r"""\s*+(?:(?P<name>[A-Za-z_][\w.%-]*+)="""
    r"""(?:'(?P<single>[^']*+)'|"(?P<double>[^"]*+)"|(?P<plain>(?:\\,|[^,])*))"""
    r"""|(?P<other>(?:\\,|[^,])*))(?:,|\Z)""",
    re.ASCII,
)
# These describe the shell that ran qsub, and would be untrue in the job.
_OF_THIS_SHELL = ("HOSTNAME", "PWD", "OLDPWD", "SHLVL", "_")


def copied_names(options: list[Option]) -> list[str]:
    """The bare names, whose values come from the submitter's environment."""
    return [
        text
        for option in options
        if option.letter == "v"
        for name, text in _items(option)
        if not name and _NAME.fullmatch(text)
    ]


def assigned(options: list[Option]) -> dict[str, str]:
    """The variables that are given a value."""
    return {
        name: text for each in options if each.letter == "v" for name, text in _items(each) if name
    }


def passed_variables(
    options: list[Option], inherited: Mapping[str, str], handed: Handed, draft: Draft
) -> dict[str, str]:
    """Repeated options add up, and `-v` beats what is `inherited` through `-V`."""
    variables = {name: value for name, value in inherited.items() if name not in _OF_THIS_SHELL}
    for option in options:
        if option.letter == "v":
            variables |= _listed(option, handed.variables, draft)
    return variables


def _items(option: Option) -> Iterator[tuple[str, str]]:
    """Name and value; or no name, and whatever stood between two commas."""
    for match in _ITEM.finditer(option.word.guarded):
        if match[0]:
            text = match["single"] or match["double"] or match["plain"] or match["other"] or ""
            yield match["name"] or "", text.replace("\\,", ",")


def _listed(option: Option, environment: Mapping[str, str | None], draft: Draft) -> dict[str, str]:
    if "\0" in option.value:
        raise option.origin.refusal(Fault.USAGE, "A variable cannot hold a zero byte.")
    values: dict[str, list[str]] = {}
    open_name = ""  # The variable whose value a comma may have cut.
    for name, text in _items(option):
        if name:
            values[name], open_name = [text], name
        elif not text:
            continue
        elif (value := environment.get(text)) is not None and _NAME.fullmatch(text):
            values[text], open_name = [value], ""
        elif open_name and not _NAME.fullmatch(text):
            values[open_name].append(text)
        elif open_name:
            raise _ambiguous(option, open_name, text)
        elif _NAME.fullmatch(text):
            draft.note(
                f"-v {shortened(text)} passes nothing, because it is not exported here.", option
            )
        else:
            raise option.origin.refusal(
                Fault.USAGE,
                f"'{shortened(text)}' is not a variable. Write -v NAME=value,OTHER=value with "
                "no spaces around =, or -v NAME to pass on a variable that is set here.",
            )
    for name, pieces in values.items():
        if len(pieces) > 1:
            draft.note(f"The commas after {shortened(name)}= were kept in its value.", option)
    return {name: ",".join(pieces) for name, pieces in values.items()}


def _ambiguous(option: Option, name: str, piece: str) -> Exception:
    origin = option.origin
    cut = re.search(rf"(?<!\w){re.escape(name)}=(.*?)(?=,\w+=|$)", option.value, re.DOTALL)
    quoted = option.value.replace(cut[0], f"{name}='{cut[1]}'") if cut else option.value
    return origin.refusal(
        Fault.USAGE,
        f"'{shortened(piece)}' may be a variable to pass on, but none of that name is exported; "
        f"or it may be part of {shortened(name)}, and then that value needs quotes of its own.",
        origin.replacing(option.value, quoted if origin.in_script else f'"{quoted}"'),
    )
