"""Grid Engine's options: whole words that are never bundled. `Option.letter` holds the word."""

import re
from collections import deque
from collections.abc import Iterable, Mapping

from qdeck_daemon.dialects.options import Option, check_count, typed_origin
from qdeck_daemon.dialects.words import (
    DASHES,
    QUOTES,
    Origin,
    Word,
    refuse_typography,
)
from qdeck_protocol.record import Value
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened
from qdeck_protocol.text import closest

_LISTS = ("l", "v", "q", "m", "M", "u", "hold_jid", "hold_jid_ad", "ac")
_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


class Syntax(Value, frozen=True):
    command: str
    # Each option with an example of its value: empty for none, in brackets if it may be left out.
    options: Mapping[str, str]
    operands_end_options: bool = False
    advice: Mapping[str, str] = {}  # For options that are refused by name.


def read_arguments(syntax: Syntax, arguments: list[str]) -> tuple[list[Option], list[str]]:
    origin = typed_origin(syntax.command, arguments)
    return read_options(syntax, map(Word.plain, arguments), origin)


def read_options(
    syntax: Syntax, words: Iterable[Word], origin: Origin
) -> tuple[list[Option], list[str]]:
    """The options in order, and the operands."""
    rest, options, operands = deque(words), list[Option](), list[str]()
    while rest:
        text = rest.popleft().text
        if text.startswith(tuple(DASHES)):
            refuse_typography(text, origin)
        if text.startswith("-") and text not in ("-", "--"):
            if text[1:] not in syntax.options:
                raise _unknown(syntax, text, origin)
            check_count(len(options) + 1)
            options.append(Option(text[1:], _value(syntax, text[1:], rest, origin), origin))
            continue
        operands += [text] * (text != "--")
        if text == "--" or syntax.operands_end_options:
            return options, operands + [word.text for word in rest]
    return options, operands


def is_yes(option: Option | None) -> bool:
    if option is None:
        return False
    if (answer := _ANSWERS.get(option.value.strip().lower())) is None:
        joined = option.letter == "j" and option.value in ("oe", "eo")
        raise option.origin.refusal(
            Fault.USAGE,
            f"-{option.letter} takes y or n, not '{shortened(option.value)}'.",
            option.origin.replacing(option.value, "y") if joined else "",
        )
    return answer


def items(options: list[Option], *names: str) -> list[str]:
    """What these options list, between commas or spaces."""
    return [item for each in options if each.letter in names for item in split_list(each.value)]


def split_list(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


def _value(syntax: Syntax, name: str, rest: deque[Word], origin: Origin) -> Word:
    example = syntax.options[name]

    def follows() -> bool:
        return bool(rest) and not (rest[0].text[:1] == "-" and rest[0].text[1:] in syntax.options)

    def take() -> Word:
        if not follows():
            raise origin.refusal(Fault.USAGE, f"-{name} needs a value, as in -{name} {example}")
        if rest[0].text.startswith(tuple(QUOTES)):
            refuse_typography(rest[0].text, origin)
        return rest.popleft()

    if not example or (example.startswith("[") and not follows()):
        return Word.plain("")
    words = [take()]
    if " " in example or (name == "binding" and words[0].text in ("env", "pe", "set")):
        words += Word.plain(" "), take()
    while name in _LISTS and follows() and (glue := _glue(name, words[-1], rest[0], origin)):
        if syntax.command == "qalter" and len(rest) == 1:
            break  # That is the job, and `-l name=` takes a setting back.
        words += glue, rest.popleft()
    return Word("".join(word.text for word in words), "".join(word.guarded for word in words))


def _glue(name: str, before: Word, after: Word, origin: Origin) -> Word | None:
    """What joins two words that a stray space has cut out of one list."""
    if after.text.startswith("-") or not (before.text and after.text):
        return None
    marks = (",", "=") if name == "l" else (",",)
    if before.text.endswith(marks) or after.text.startswith(marks):
        return Word.plain("")
    if origin.in_script and (name.startswith("hold_jid") or name == "l"):
        return Word.plain(",")
    return None


def _unknown(syntax: Syntax, text: str, origin: Origin) -> Refusal:
    if advice := syntax.advice.get(text[1:]):
        return origin.refusal(Fault.USAGE, f"{text} cannot be honoured. {advice}")
    problem, bare = f"{syntax.command} has no option {shortened(text)}.", text.lstrip("-")
    # A one is what a lower-case L looks like in many fonts.
    spellings = bare, bare.lower(), bare.upper(), bare.replace("-", "_"), "l" * (bare == "1")
    meant = next((each for each in spellings if each in syntax.options), None)
    if not meant and len(bare) > 2:
        meant = closest(bare, [name for name in syntax.options if len(name) > 1])
    if not meant and len(bare) > 1 and syntax.options.get(bare[0]):
        meant = f"{bare[0]} {bare[1:]}"
    if not meant:
        return origin.refusal(Fault.USAGE, f"{problem} To see its options: {syntax.command} -help")
    return origin.refusal(
        Fault.USAGE,
        f"{problem} Did you mean -{shortened(meant)}?",
        origin.replacing(text, f"-{meant}"),
    )
