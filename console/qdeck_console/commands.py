"""A command line as a job: what `qdeck run` and the console's form submit."""

import os
import re
import shlex
from typing import NamedTuple, Self

from msgspec.structs import replace

from qdeck_console.workplace import workplace
from qdeck_protocol.request import Key, Setting, Submission, Submitter

PLACEHOLDER = "{}"
PARAMETER = "QDECK_PARAMETER"
_SOURCE = "qdeck run"
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh"}
_INTERPRETER = re.compile(r"(python|pypy|perl|ruby)[\d.]*|Rscript|julia|node|(ba|da|k|z)?sh")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)
_SHELL_SYNTAX = re.compile(r"[\s;&|<>$`*]")
_SHELL_TOKEN = re.compile(r"\{\}|\$\(\(|\$\(|\)\)|.", re.DOTALL)


class Surroundings(NamedTuple):
    """The folder and environment that a command is to run in."""

    submitter: Submitter
    variables: dict[str, str]

    @classmethod
    def current(cls) -> Self:
        variables = workplace().environment()
        variables.pop(PARAMETER, None)
        return cls(workplace().submitter(), variables)

    def in_folder(self, folder: str) -> Self:
        return self._replace(submitter=replace(self.submitter, folder=folder))


def command_submission(
    words: list[str],
    settings: list[Setting],
    parameters: list[str] | None = None,
    here: Surroundings | None = None,
) -> Submission:
    """Run `words` in the current folder and environment; with `parameters`, once for each.

    A lone word that holds shell syntax and names no file is a line for the shell.
    """
    notes = []
    if len(words) == 1 and _SHELL_SYNTAX.search(words[0]) and not os.path.isfile(words[0]):
        words = ["bash", "-c", words[0]]
    elif _ASSIGNMENT.match(words[0]):
        words = ["env", *words]
    origin, variables = here or Surroundings.current()
    implied = {Key.NAME: job_name(words), Key.FOLDER: origin.folder, Key.LOGIN_SHELL: "no"}
    if parameters:
        implied[Key.ARRAY] = f"1-{len(parameters)}"
        if not any(PLACEHOLDER in word or PARAMETER in word for word in words):
            words = _with_placeholder(words)
            notes.append("The command has no {}, so each line is added as its last argument.")
    line = _sweep_line(words) if parameters else shlex.join(words)
    return Submission(
        [*(Setting(key, value, _SOURCE) for key, value in implied.items()), *settings],
        # Unlike sh, bash hands exported functions such as `module` on to the command.
        os.fsencode(f"#!/bin/bash\nexec -- {line}\n"),
        origin,
        variables=variables,
        parameters=parameters or [],
        notes=notes,
        command_line=shlex.join(["qdeck", "run", "--", *words]),
    )


def job_name(words: list[str]) -> str:
    """What a person would call the command: `train.py` for `python train.py --fast`."""
    if (place := _shell_code_place(words)) is not None:
        words = words[place].split() or words
    program, *rest = [
        word for word in words if word != "env" and not _ASSIGNMENT.match(word)
    ] or words
    if _INTERPRETER.fullmatch(os.path.basename(program)) and "-c" not in rest:
        program = next((word for word in rest if re.fullmatch(r"[\w./][\w./+-]*", word)), program)
    return re.sub(r"[^\w.+-]", "", os.path.basename(program))[:60].lstrip(".-") or "command"


def _shell_code_place(words: list[str]) -> int | None:
    """Which word is the code of a `sh -c CODE`, wherever that comes in the command."""
    in_shell = has_code = False
    for place, word in enumerate(words):
        if not in_shell:
            in_shell, has_code = os.path.basename(word) in _SHELLS, False
        elif word.startswith(("-", "+")):
            has_code |= bool(re.fullmatch(r"-[A-Za-z]*c[A-Za-z]*", word))
        elif re.fullmatch(r"[-+][A-Za-z]*[oO]", words[place - 1]):
            continue  # The value of `-o pipefail`.
        elif has_code:
            return place
        else:
            in_shell = False
    return None


def _with_placeholder(words: list[str]) -> list[str]:
    if _shell_code_place(words) == len(words) - 1:
        return [*words[:-1], f"{words[-1].rstrip()} {PLACEHOLDER}"]
    return [*words, PLACEHOLDER]


def _sweep_line(words: list[str]) -> str:
    """The parameter reaches the command through a variable, so no shell ever reads it as code."""
    code = _shell_code_place(words)
    return " ".join(
        shlex.quote(_referring_to_parameter(word)) if place == code else _spliced(word)
        for place, word in enumerate(words)
    )


def _spliced(word: str) -> str:
    pieces = (piece and shlex.quote(piece) for piece in word.split(PLACEHOLDER))
    return f'"${PARAMETER}"'.join(pieces) or "''"


def _referring_to_parameter(code: str) -> str:
    """Shell code with each `{}` made a reference that is one word within the quotes around it."""
    bare = f"${{{PARAMETER}}}"
    references = {"'": f"'\"{bare}\"'", '"': bare, "$((": bare}
    written: list[str] = []
    opened, escaped = [""], False
    for token in _SHELL_TOKEN.findall(code):
        inside = opened[-1]
        if escaped:
            escaped = False
        elif inside == "#":
            opened = opened[:-1] if token == "\n" else opened
        elif token == PLACEHOLDER:
            token = references.get(inside, f'"{bare}"')
        elif inside == token and token in "'\"`":
            opened.pop()
        elif inside == "'":
            pass
        elif token == "#" and inside != '"' and (not written or written[-1].isspace()):
            opened.append(token)
        elif token == "\\":
            escaped = True
        elif token in ("$(", "`") or (inside != '"' and token in ("'", '"')):
            opened.append(token)
        elif token == "$((" or (token == "(" and inside != '"'):
            opened += ["$((" if "$((" in (token, inside) else "("] * token.count("(")
        elif token in (")", "))"):
            for _ in token:
                if opened[-1].endswith("("):
                    opened.pop()
        written.append(token)
    return "".join(written)
