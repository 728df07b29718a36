"""The kinds of argument and option, and those that several subcommands share."""

import os
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import click
lazy from click.shell_completion import CompletionItem

from qdeck_console.cli.completion import (
    Offers,
    complete_active_jobs,
    complete_jobs,
    complete_nodes,
    complete_queues,
)

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]
type Completer = Callable[[str], Offers]


def argument(name: str, metavar: str, complete: Completer | None = None, **more: Any) -> Decorator:
    """As its usage line spells it: optional in brackets, and repeated with dots."""
    if metavar.endswith("..."):
        more |= {"nargs": -1, "callback": _as_list}
    if not isinstance(more.get("type"), click.Choice):
        more["shell_complete"] = _completing(complete)
    is_optional = metavar.removesuffix("...").endswith("]")
    return click.argument(name, metavar=metavar, required=not is_optional, **more)


def text_option(
    name: str,
    metavar: str,
    help_text: str,
    complete: Completer | None = None,
    *,
    into: str = "",
    many: bool = False,
    **more: Any,
) -> Decorator:
    more |= {"multiple": many, "callback": _checked, "shell_complete": _completing(complete)}
    return click.option(name, *filter(None, [into]), metavar=metavar, help=help_text, **more)


def number_option(name: str, help_text: str, least: int, most: int, **more: Any) -> Decorator:
    return click.option(name, metavar="N", help=help_text, type=_Number(least, most), **more)


def flag(*names: str, help_text: str) -> Decorator:
    return click.option(*names, is_flag=True, help=help_text)


class _Number(click.IntRange):
    name = "whole number"  # For errors.


def _as_list(_context: object, _parameter: object, values: tuple[str, ...]) -> list[str]:
    return list(values)


def _checked(context: click.Context, option: click.Parameter, given: Any) -> Any:
    """An empty variable in a script would else have an option swallow the next."""
    values = list(given) if option.multiple else [given]
    names = {"--", *(name for other in context.command.params for name in other.opts)}
    if any(str(value).startswith("--") and value in names for value in values):
        raise click.UsageError(f"Option '{option.opts[0]}' needs a value.")
    return values if option.multiple else given


def _completing(complete: Completer | None) -> Callable[[object, object, str], list[Any]]:
    def offer(_context: object, _parameter: object, typed: str) -> list[Any]:
        if not complete:
            return [CompletionItem(typed, type="file")]
        # zsh and fish replace the whole of --queue=b, though click hands over only its value.
        option = "".join(re.findall(r"--[\w-]+=(?=\S*$)", os.environ.get("COMP_WORDS", "")))
        offers = [(word, text) for word, text in complete(typed) if word.startswith(typed)]
        return [CompletionItem(option + word, help=text) for word, text in offers]

    return offer


AS_JSON = flag("--json", "as_json", help_text="Print JSON, for programs.")
JOB = argument("job", "ID", complete_jobs)
JOBS = argument("jobs", "[ID]...", complete_active_jobs)
NOTE = text_option("--note", "TEXT", "Why; shown to whoever asks.", default="")


def _together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


# The server reads these values, so that they mean the same here as in qsub.
RESOURCES = _together(
    text_option("--cores", "N", "Cores, on each node."),
    text_option("--memory", "SIZE", "Memory for the whole job: 8gb, 500mb."),
    text_option("--walltime", "TIME", "The longest it may run: 1:30:00, 90m."),
    text_option("--queue", "NAME", "The queue.", complete_queues),
    text_option("--nodes", "N|NAME", "How many nodes, or which.", complete_nodes),
    text_option("--gpus", "N", "GPUs on each node; 0.5 is half of one."),
    text_option("--throttle", "N", "The most tasks of an array to run at once."),
)
ALTERABLE = _together(
    RESOURCES,
    text_option("--name", "TEXT", "What the job is called in listings."),
    text_option("--priority", "N", "Higher goes first; the default is 0."),
    text_option("--start", "TIME", "Not before this: 1830, 2030-01-31T18:30."),
    text_option(
        "--after",
        "ID",
        "Start once this job has succeeded; or afterany:ID, afternotok:ID. May be repeated.",
        complete_jobs,
        many=True,
    ),
)
