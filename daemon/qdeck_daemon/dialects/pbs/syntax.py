"""qsub's options as words: which exist, which belong to other systems, and stray spaces."""

import re
from collections import deque
from itertools import islice

from qdeck_daemon.dialects.foreign import TO_GRID_ENGINE
from qdeck_daemon.dialects.options import Option, Syntax, read_options
from qdeck_daemon.dialects.pbs.resources import is_resource
from qdeck_daemon.dialects.words import Origin, Word
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import closest

_VALUED = {
    "a": "1830", "A": "genomics", "b": "60", "c": "none", "C": "'#PBS'", "d": ".", "D": "/",
    "e": "run.err", "F": "'first second'", "i": "10", "j": "oe", "J": "1-10", "k": "oe", "K": "10",
    "l": "walltime=1:00:00", "L": "tasks=1", "m": "ae", "M": "ann@example.org", "N": "align",
    "o": "run.out", "p": "10", "P": "genomics", "q": "batch", "r": "n", "R": "oe",
    "S": "/bin/bash", "t": "1-10", "T": "name", "u": "ann", "v": "NAME=value", "w": ".",
    "W": "depend=afterok:12",
}  # fmt: skip

# Each with how many words follow it, and the same request in PBS, if there is one.
_GRID_ENGINE: dict[str, tuple[int, str | None]] = {
    "-cwd": (0, "-d ."), "-wd": (1, "-d {0}"), "-pe": (2, "-l nodes=1:ppn={1}"),
    "-hold_jid": (1, "-W depend=afterany:{0}"), "-terse": (0, ""), "-notify": (0, ""),
    "-hard": (0, ""), "-R": (1, ""), "-binding": (1, ""), "-hold_jid_ad": (1, None),
    "-tc": (1, None), "-sync": (1, "-W block={0}"), "-shell": (1, None), "-now": (1, None),
    "-soft": (0, None), "-verify": (0, None), "-clear": (0, None), "-ckpt": (1, None),
    "-masterq": (1, None), "-ar": (1, None), "-ac": (1, None), "-js": (1, None), "-dl": (1, None),
}  # fmt: skip

# Words that people expect to be options. Read as letters, -mem would be -m em.
_SPELLED_OUT = {
    "name": "-N ", "job-name": "-N ", "queue": "-q ", "partition": "-q ", "output": "-o ",
    "error": "-e ", "array": "-t ", "account": "-A ", "priority": "-p ", "export": "-v ",
    "depend": "-W depend=", "dependency": "-W depend=", "hold": "-h", "mail-user": "-M ",
    "walltime": "-l walltime=", "time": "-l walltime=", "mem": "-l mem=", "memory": "-l mem=",
    "pmem": "-l pmem=", "mem-per-cpu": "-l pmem=", "nodes": "-l nodes=", "procs": "-l procs=",
    "ntasks": "-l procs=", "ncpus": "-l ncpus=", "cores": "-l ncpus=", "ppn": "-l nodes=1:ppn=",
    "cpus-per-task": "-l ncpus=", "chdir": "-d ",
}  # fmt: skip
_NAMED_VALUE = re.compile(r"([A-Za-z_]\w*)(=|$)")
_UNIT = re.compile(r"[kmgtp]i?b?|b|h|hours?|min(ute)?s?|sec(ond)?s?|days?", re.I)


def _inspect(text: str, rest: deque[Word], origin: Origin) -> None:
    of_pbs_pro = text == "-R" and rest and rest[0].text in ("e", "o", "eo", "oe")
    if text in _GRID_ENGINE and not of_pbs_pro:
        raise _grid_engine_refusal(text, rest, origin)
    if text in ("-I", "-L") and rest and is_resource(rest[0].text.partition("=")[0]):
        raise origin.refusal(
            Fault.USAGE, "Resources follow -l, a lower-case L.", origin.replacing(text, "-l")
        )
    name, equals, _ = text.lstrip("-").partition("=")
    meant = closest(name, _SPELLED_OUT) if text.startswith("--") else name
    if meant in _SPELLED_OUT:
        option = text.partition("=")[0]
        right = _SPELLED_OUT[meant]
        raise origin.refusal(
            Fault.USAGE,
            f"There is no option {shortened(option)}. Did you mean {right.strip()}?",
            origin.replacing(option + (equals or " " * (meant != "hold")), right),
        )


def _grid_engine_refusal(text: str, rest: deque[Word], origin: Origin) -> Refusal:
    count, template = _GRID_ENGINE[text]
    values = [word.text for word in islice(rest, count)]
    problem = f"{text} is an option of Grid Engine, and this qsub reads those of PBS."
    if template is None or len(values) < count:
        return Refusal(
            Fault.USAGE, f"{origin.refusal(Fault.USAGE, problem).text}\n{TO_GRID_ENGINE}"
        )
    right = template.format(*(v.replace(",", ":") if text == "-hold_jid" else v for v in values))
    typed = r"\s+" + r"\s+".join(map(re.escape, [text, *values])) + r"(?!\S)"
    corrected = re.sub(typed, lambda _: f" {right}".rstrip(), origin.line, count=1)
    refusal = origin.refusal(Fault.USAGE, problem + " It is not needed." * (not right), corrected)
    return Refusal(Fault.USAGE, f"{refusal.text}\n{TO_GRID_ENGINE}")


def _extend(letter: str, word: Word, rest: deque[Word], in_script: bool) -> Word:
    """Take in what a space cut off: `-l mem = 1gb, walltime=5`."""
    pieces = [word]
    while rest and (glue := _glue(letter, pieces[-1].text, rest, in_script)) is not None:
        pieces += [Word.plain(glue), rest.popleft()]
    return Word(
        "".join(piece.text for piece in pieces),
        "".join(piece.guarded for piece in pieces),
        tuple(name for piece in pieces for name in piece.unset),
    )


def _glue(letter: str, before: str, rest: deque[Word], in_script: bool) -> str | None:
    """What joins the next word to the value, or None if that word is something else."""
    after = rest[0].text
    if not after or after.startswith("-") or letter not in ("lWvMtmN" if in_script else "lW"):
        return None
    if letter == "N":
        return " "
    named = _NAMED_VALUE.match(after)
    if named and (named[2] or (len(rest) > 1 and rest[1].text.startswith("="))):
        if before.endswith((",", ":")):
            return ""
        if (in_script and letter in "lWv") or (letter == "l" and is_resource(named[1])):
            return ","
    if after.startswith(("=", ",", ":")) or (before.endswith("=") and (in_script or before == "=")):
        return ""
    if in_script and before.endswith((",", ":")):
        return ""
    is_unit = letter == "l" and before[-1:].isdigit() and _UNIT.fullmatch(after.partition(",")[0])
    if is_unit and (in_script or len(rest) > 1):  # The last word may be the script.
        return ""
    return None


def syntax_of(command: str) -> Syntax:
    return Syntax(command, "EfhInVxXz", _VALUED, _inspect, _extend)


def directive_options(words: list[Word], origin: Origin, notes: list[str]) -> list[Option]:
    options, strays = read_options(syntax_of("qsub"), words, origin)
    if not strays:
        return options
    first = strays[0]
    if not options:
        if first == "-" and len(strays) > 1:
            corrected = re.sub(r"-\s+", "-", origin.line, count=1)
        elif first in _VALUED and len(strays) == 2:
            corrected = re.sub(rf"(?<=\s){first}(?=\s)", f"-{first}", origin.line, count=1)
        elif "=" in "".join(strays[:2]) and is_resource(first.partition("=")[0]):
            corrected = origin.line.replace(first, f"-l {first}", 1)
        else:
            notes.append(origin.note("This names no option, and was taken for a comment."))
            return []
        raise origin.refusal(Fault.USAGE, "An option is a dash and a letter, as in -l.", corrected)
    raise _stray_refusal(options[-1], strays, origin)


def _stray_refusal(last: Option, strays: list[str], origin: Origin) -> Refusal:
    cut = [last.value, *strays]
    whole = re.compile(r"\s+".join(map(re.escape, cut[:20])))
    if last.letter == "l" and is_resource(last.value):
        advice, right = "A resource is written name=value.", f"{last.value}={' '.join(strays)}"
    elif last.letter in "oedwFv":
        advice, right = "A value with spaces needs quotes.", f'"{" ".join(cut)}"'
    elif last.letter == "n":
        problem = "-n asks for whole nodes, and takes no value. A job's name follows -N."
        return origin.refusal(Fault.USAGE, problem, origin.replacing("-n ", "-N "))
    elif last.letter in "Mt":
        advice, right = "A list is joined by commas.", ",".join(cut)
    else:
        advice, right = "If it is a comment, put # before it.", ""
    corrected = whole.sub(lambda _: right, origin.line, count=1) if right else origin.line
    if corrected == origin.line:
        corrected = re.sub(
            rf"(?<=\s){re.escape(strays[0])}(?!\S)", lambda m: f"# {m[0]}", origin.line, count=1
        )
    problem = f"'{shortened(' '.join(strays))}' belongs to no option. {advice}"
    return origin.refusal(Fault.USAGE, problem, corrected)
