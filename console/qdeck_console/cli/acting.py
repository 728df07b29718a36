"""Subcommands that change jobs and nodes."""

from typing import Annotated

import typer

from qdeck_console.cli import options
from qdeck_console.cli.hostlists import expand_hosts
from qdeck_console.cli.options import Job, Jobs, Note, argument, complete_nodes, text_option
from qdeck_console.cli.output import say
from qdeck_console.cli.session import ask, report
from qdeck_console.settings import dependency_settings, settings_from
from qdeck_protocol.calls import Act, ActOnNodes, Alter, NodeVerb, Verb
from qdeck_protocol.refusal import Fault, Refusal

AllMine = Annotated[bool, typer.Option("--all", help="All my jobs that have not ended.")]
Tasks = Annotated[str, text_option("RANGE", "Only these tasks of an array: 1-5,9.")]
NodeNames = Annotated[list[str], argument("NODE...", complete_nodes)]


def hold(jobs: Jobs = None, everything: AllMine = False, note: Note = "") -> None:
    """Keep jobs from starting. What is running goes on."""
    act_on_jobs(Verb.HOLD, jobs, everything, note=note)


def release(jobs: Jobs = None, everything: AllMine = False) -> None:
    """Let held jobs start."""
    act_on_jobs(Verb.RELEASE, jobs, everything)


def cancel(
    jobs: Jobs = None, everything: AllMine = False, tasks: Tasks = "", note: Note = ""
) -> None:
    """End jobs, whether they wait or run."""
    act_on_jobs(Verb.CANCEL, jobs, everything, tasks, note)


def act_on_jobs(
    verb: Verb, jobs: list[str] | None, everything: bool, tasks: str = "", note: str = ""
) -> None:
    if bool(jobs) == everything:
        raise Refusal(
            Fault.USAGE, f"Give either job ids or --all: qdeck {verb} 12 13, or qdeck {verb} --all"
        )
    outcomes = ask(Act(verb, jobs or None, tasks, note))
    report(outcomes)
    if not outcomes:
        say(f"You have no jobs to {verb}.")


def alter(
    job: Job,
    cores: options.Cores = None,
    memory: options.Memory = None,
    walltime: options.Walltime = None,
    queue: options.Queue = None,
    name: options.Name = None,
    nodes: options.Nodes = None,
    gpus: options.Gpus = None,
    priority: options.Priority = None,
    throttle: options.Throttle = None,
    start: options.Start = None,
    after: options.After = None,
) -> None:
    """Change what a job asks for, or an array's throttle."""
    settings = settings_from(
        cores=cores,
        memory=memory,
        walltime=walltime,
        queue=queue,
        name=name,
        nodes=nodes,
        gpus=gpus,
        priority=priority,
        throttle=throttle,
        start=start,
    ) + dependency_settings(after)
    if not settings:
        raise Refusal(Fault.USAGE, "Say what to change, as in: qdeck alter 12 --memory 4gb")
    report([ask(Alter(job, settings))])


def drain(
    nodes: NodeNames,
    note: Note = "",
    then: Annotated[str, text_option("COMMAND", "Run this on each once it is idle: reboot.")] = "",
) -> None:
    """Let nodes finish their jobs, but start no new ones."""
    report(ask(ActOnNodes(NodeVerb.DRAIN, expand_hosts(nodes), note, then)))


def resume(nodes: NodeNames, note: Note = "") -> None:
    """Let drained nodes take jobs again."""
    report(ask(ActOnNodes(NodeVerb.RESUME, expand_hosts(nodes), note)))
