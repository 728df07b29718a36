"""One-letter options, read as getopt does, with operands allowed among them."""

import shlex
from collections import deque
from collections.abc import Callable, Iterable, Mapping

from qdeck_daemon.dialects.words import (
    COMMAND_LINE,
    DASHES,
    QUOTES,
    Origin,
    Word,
    refuse_typography,
)
from qdeck_protocol.record import Value
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened

MAX_OPTIONS = 1000


class Option(Value, frozen=True):
    letter: str
    word: Word
    origin: Origin

    @property
    def value(self) -> str:
        return self.word.text


class Syntax(Value, frozen=True):
    command: str
    flags: str
    valued: Mapping[str, str]  # Each letter that takes a value, with an example of one.
    # May refuse a word, given those after it, before it is read as letters.
    inspect: Callable[[str, deque[Word], Origin], None] | None = None
    # May take further words into an option's value, where a stray space has cut it.
    extend: Callable[[str, Word, deque[Word], bool], Word] | None = None


def split_command(arguments: list[str]) -> tuple[list[str], list[str]]:
    """What stands before `--`, and what after it."""
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    return arguments[:cut], arguments[cut + 1 :]


def read_arguments(syntax: Syntax, arguments: list[str]) -> tuple[list[Option], list[str]]:
    return read_options(syntax, map(Word.plain, arguments), typed_origin(syntax.command, arguments))


def typed_origin(command: str, arguments: list[str]) -> Origin:
    return Origin.of(COMMAND_LINE, " ".join([command, *map(_as_typed, arguments)]))


def only_options(syntax: Syntax, arguments: list[str]) -> list[Option]:
    """For a command that takes no operands."""
    options, operands = read_arguments(syntax, arguments)
    if operands:
        raise Refusal(
            Fault.USAGE,
            f"'{shortened(operands[0])}' belongs to no option. For help: {syntax.command} --help",
        )
    return options


def read_options(
    syntax: Syntax, words: Iterable[Word], origin: Origin
) -> tuple[list[Option], list[str]]:
    """The options in order, and the operands."""
    rest, options, operands = deque(words), list[Option](), list[str]()
    while rest:
        word = rest.popleft()
        if word.text == "--":
            operands += [operand.text for operand in rest]
            break
        if word.text.startswith(tuple(DASHES)):
            refuse_typography(word.text, origin)
        if word.text == "-" or not word.text.startswith("-"):
            operands.append(word.text)
            continue
        if syntax.inspect:
            syntax.inspect(word.text, rest, origin)
        for place, letter in enumerate(word.text[1:], 2):
            check_count(len(options) + 1)
            if letter in syntax.valued:
                attached = Word(word.text[place:], word.guarded[place:], word.unset)
                options.append(
                    Option(letter, _value(syntax, letter, attached, rest, origin), origin)
                )
                break
            if letter not in syntax.flags:
                raise _unknown(syntax, word.text, origin)
            options.append(Option(letter, Word.plain(""), origin))
    return options, operands


def last(options: list[Option], *letters: str) -> Option | None:
    return next((option for option in reversed(options) if option.letter in letters), None)


def check_count(options: int) -> None:
    if options > MAX_OPTIONS:
        raise Refusal(Fault.USAGE, f"One command may carry {MAX_OPTIONS:,} options and resources.")


def _value(syntax: Syntax, letter: str, word: Word, rest: deque[Word], origin: Origin) -> Word:
    if not word.text:
        if not rest or (letter != "F" and _is_option(syntax, rest[0].text)):
            example = f"-{letter} {syntax.valued[letter]}"
            raise origin.refusal(Fault.USAGE, f"-{letter} needs a value, as in {example}")
        word = rest.popleft()
    if word.text.startswith(tuple(QUOTES)) and not origin.in_script:
        refuse_typography(word.text, origin)
    return syntax.extend(letter, word, rest, origin.in_script) if syntax.extend else word


def _is_option(syntax: Syntax, text: str) -> bool:
    return len(text) == 2 and text[0] == "-" and text[1].isalpha() and _knows(syntax, text[1])


def _knows(syntax: Syntax, letter: str) -> bool:
    return letter in syntax.valued or letter in syntax.flags


def _unknown(syntax: Syntax, text: str, origin: Origin) -> Refusal:
    problem = f"{syntax.command} has no option {shortened(text)}."
    bare = text.lstrip("-")
    # A one and a capital i are what a lower-case L looks like in many fonts.
    for letter in (bare, bare.swapcase(), "l" * (bare in ("1", "|"))):
        if len(letter) == 1 and _knows(syntax, letter):
            return origin.refusal(
                Fault.USAGE,
                f"{problem} Did you mean -{letter}?",
                origin.replacing(text, f"-{letter}"),
            )
    return origin.refusal(Fault.USAGE, f"{problem} To see its options: {syntax.command} --help")


def _as_typed(argument: str) -> str:
    """Quote only what a person would have had to."""
    return (
        shlex.quote(argument)
        if set(argument) & set(" \t\n'\"$;&|<>()\\`#") or not argument
        else argument
    )
