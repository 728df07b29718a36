"""Shell completion: what is offered, and the scripts that ask for it."""

import asyncio
import os
from pathlib import Path
from typing import NamedTuple

import click
lazy import psutil
lazy from click.shell_completion import add_completion_class

from qdeck_console.cli.output import say
from qdeck_console.presenting import shell_id
from qdeck_protocol.calls import ListJobs, ListNodes, ListQueues, Order, Query
from qdeck_protocol.client import Client
from qdeck_protocol.policy import ListReservations
from qdeck_protocol.refusal import Fault, Refusal
lazy from qdeck_console.cli.shells import SHELLS

type Offers = list[tuple[str, str]]  # Each word with its help.
_ASKING = "_QDECK_COMPLETE"  # The variable by which a shell asks.
_SECONDS = 2


class _Place(NamedTuple):
    """In the home folder."""

    script: str
    profile: str = ""
    line: str = ""  # Which has the profile read the script.
    sign: str = ""  # Of such a line, however its path is spelled.


_FOR_BASH = ".bash_completions/qdeck.sh"
_PLACES = {
    "bash": _Place(_FOR_BASH, ".bashrc", f"source ~/{_FOR_BASH}", _FOR_BASH),
    "zsh": _Place(
        ".zfunc/_qdeck", ".zshrc", "fpath+=~/.zfunc; autoload -Uz compinit; compinit", ".zfunc"
    ),
    "fish": _Place(".config/fish/completions/qdeck.fish"),
}


def _ask_quietly[Answer](query: Query[Answer]) -> Answer | None:
    """Completion must neither hang the shell nor print into it."""

    async def asking() -> Answer:
        async with asyncio.timeout(_SECONDS), await Client.connect() as client:
            return await client.call(query)

    try:
        return asyncio.run(asking())
    except Refusal, TimeoutError:
        return None


def complete_jobs(typed: str, search: str = "") -> Offers:
    """The newest jobs, or after `12-` its tasks. Names stay out of the help: zsh evaluates it."""
    number, dash, task = typed.partition("-")
    if dash:
        page = _ask_quietly(ListJobs(f"{task} {search}", array=number, explain=False))
    else:
        words = f"{typed.partition('[')[0]} {search}"
        page = _ask_quietly(ListJobs(words, Order.ID, descending=True, explain=False))
    return [(shell_id(row.id), str(row.state)) for row in page.rows] if page else []


def complete_active_jobs(typed: str) -> Offers:
    return complete_jobs(typed, "state:active")


def complete_nodes(_: str) -> Offers:
    page = _ask_quietly(ListNodes())
    return [(node.name, "node") for node in page.rows] if page else []


def complete_jobs_and_nodes(typed: str) -> Offers:
    return complete_jobs(typed) + complete_nodes(typed)


def complete_queues(_: str) -> Offers:
    return [(queue.name, "queue") for queue in _ask_quietly(ListQueues()) or ()]


def complete_reservations(_: str) -> Offers:
    return [(reserved.name, "reservation") for reserved in _ask_quietly(ListReservations()) or ()]


def calling_shell() -> str:
    """The parent process, if it is a shell: a bash script may be run by someone with tcsh."""
    names = psutil.Process(os.getppid()).name(), os.path.basename(os.environ.get("SHELL", ""))
    return next((name for name in names if name.endswith("sh")), "sh")


def prepare_completion() -> None:
    """If a shell is asking. Click then answers it in place of running a command."""
    for kind in SHELLS.values() if _ASKING in os.environ else ():
        add_completion_class(kind)


def completion_script(command: click.Command) -> str:
    if (shell := calling_shell()) not in SHELLS:
        raise Refusal(Fault.USAGE, f"There is no completion for {shell}. Use bash, zsh or fish.")
    return SHELLS[shell](command, {}, "qdeck", _ASKING).source()


def install_completion(command: click.Command) -> None:
    text, place = completion_script(command), _PLACES[calling_shell()]
    (script := Path.home() / place.script).parent.mkdir(parents=True, exist_ok=True)
    script.write_text(text)
    if place.profile:
        with open(Path.home() / place.profile, "a+b") as profile:
            profile.seek(0)
            if place.sign.encode() not in profile.read():
                profile.write(f"\n{place.line}\n".encode())
    say(f"Completion is installed in {script}. It works in shells started from now on.")
