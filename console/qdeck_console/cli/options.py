"""Arguments and options that several subcommands share, with their shell completion."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

import typer

from qdeck_console.presenting import shell_id
from qdeck_protocol.calls import ListJobs, ListNodes, ListQueues, Order, Query
from qdeck_protocol.client import Client
from qdeck_protocol.policy import ListReservations
from qdeck_protocol.refusal import Refusal

_COMPLETION_SECONDS = 2


def _ask_quietly[Answer](query: Query[Answer]) -> Answer | None:
    """Completion must neither hang the shell nor print into it."""

    async def asking() -> Answer:
        async with asyncio.timeout(_COMPLETION_SECONDS), await Client.connect() as client:
            return await client.call(query)

    try:
        return asyncio.run(asking())
    except Refusal, TimeoutError:
        return None


def complete_jobs(incomplete: str) -> list[tuple[str, str]]:
    """The newest jobs. Names stay out of the help: zsh's completion evaluates it."""
    query = ListJobs(incomplete.partition("[")[0], Order.ID, descending=True, explain=False)
    page = _ask_quietly(query)
    return [(shell_id(row.id), str(row.state)) for row in page.rows] if page else []


def complete_nodes() -> list[str]:
    page = _ask_quietly(ListNodes())
    return [node.name for node in page.rows] if page else []


def complete_jobs_and_nodes(incomplete: str) -> list[tuple[str, str]]:
    return [*complete_jobs(incomplete), *((name, "node") for name in complete_nodes())]


def complete_queues() -> list[str]:
    return [queue.name for queue in _ask_quietly(ListQueues()) or ()]


def complete_reservations() -> list[str]:
    return [reserved.name for reserved in _ask_quietly(ListReservations()) or ()]


def argument(metavar: str, completion: Callable[..., Any] | None = None) -> Any:
    """The usage line and the subcommand's own description say what it is."""
    return typer.Argument(metavar=metavar, hidden=True, autocompletion=completion)


def text_option(metavar: str, help_text: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help_text, show_default=False, **more)


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Job = Annotated[str, argument("ID", complete_jobs)]
Jobs = Annotated[list[str] | None, argument("[ID]...", complete_jobs)]
Note = Annotated[str, text_option("TEXT", "Why; shown to whoever asks.")]

# The server reads these values, so that they mean the same here as in qsub.
Cores = Annotated[str | None, text_option("N", "Cores, on each node.")]
Nodes = Annotated[
    str | None, text_option("N|NAME", "How many nodes, or which.", autocompletion=complete_nodes)
]
Memory = Annotated[str | None, text_option("SIZE", "Memory for the whole job: 8gb, 500mb.")]
Walltime = Annotated[str | None, text_option("TIME", "The longest it may run: 1:30:00, 90m.")]
Queue = Annotated[str | None, text_option("NAME", "The queue.", autocompletion=complete_queues)]
Name = Annotated[str | None, text_option("TEXT", "What the job is called in listings.")]
Priority = Annotated[str | None, text_option("N", "Higher goes first; the default is 0.")]
Throttle = Annotated[str | None, text_option("N", "The most tasks of an array to run at once.")]
Start = Annotated[str | None, text_option("TIME", "Not before this: 1830, 2030-01-31T18:30.")]
After = Annotated[
    list[str] | None,
    text_option(
        "ID",
        "Start once this job has succeeded; or afterany:ID, afternotok:ID. May be repeated.",
        autocompletion=complete_jobs,
    ),
]
Gpus = Annotated[str | None, text_option("N", "GPUs on each node; 0.5 is half of one.")]
