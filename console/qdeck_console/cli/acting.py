"""Subcommands that change jobs and nodes."""

from qdeck_console.cli import options
from qdeck_console.cli.completion import complete_nodes
from qdeck_console.cli.hostlists import expand_hosts
from qdeck_console.cli.options import JOB, JOBS, NOTE, argument, flag, text_option
from qdeck_console.cli.output import say
from qdeck_console.cli.session import ask, report
from qdeck_console.settings import dependency_settings, settings_from
from qdeck_protocol.calls import Act, ActOnNodes, Alter, NodeVerb, Verb
from qdeck_protocol.refusal import Fault, Refusal

ALL_MINE = flag("--all", "everything", help_text="All my jobs that have not ended.")
TASKS = text_option("--tasks", "RANGE", "Only these tasks of an array: 1-5,9.", default="")
NODE_NAMES = argument("nodes", "NODE...", complete_nodes)


@JOBS
@ALL_MINE
@NOTE
def hold(jobs: list[str], everything: bool, note: str) -> None:
    """Keep jobs from starting. What is running goes on."""
    act_on_jobs(Verb.HOLD, jobs, everything, note=note)


@JOBS
@ALL_MINE
def release(jobs: list[str], everything: bool) -> None:
    """Let held jobs start."""
    act_on_jobs(Verb.RELEASE, jobs, everything)


@JOBS
@ALL_MINE
@TASKS
@NOTE
def cancel(jobs: list[str], everything: bool, tasks: str, note: str) -> None:
    """End jobs, whether they wait or run."""
    act_on_jobs(Verb.CANCEL, jobs, everything, tasks, note)


def act_on_jobs(
    verb: Verb, jobs: list[str], everything: bool, tasks: str = "", note: str = ""
) -> None:
    if bool(jobs) == everything:
        raise Refusal(
            Fault.USAGE, f"Give either job ids or --all: qdeck {verb} 12 13, or qdeck {verb} --all"
        )
    outcomes = ask(Act(verb, jobs or None, tasks, note))
    report(outcomes)
    if not outcomes:
        say(f"You have no jobs to {verb}.")


@JOB
@options.ALTERABLE
def alter(job: str, after: list[str], **asked: str | None) -> None:
    """Change what a job asks for, or an array's throttle."""
    settings = settings_from(**asked) + dependency_settings(after)
    if not settings:
        raise Refusal(Fault.USAGE, "Say what to change, as in: qdeck alter 12 --memory 4gb")
    report([ask(Alter(job, settings))])


@NODE_NAMES
@NOTE
@text_option("--then", "COMMAND", "Run this on each once it is idle: reboot.", default="")
def drain(nodes: list[str], note: str, then: str) -> None:
    """Let nodes finish their jobs, but start no new ones."""
    report(ask(ActOnNodes(NodeVerb.DRAIN, expand_hosts(nodes), note, then)))


@NODE_NAMES
@NOTE
def resume(nodes: list[str], note: str) -> None:
    """Let drained nodes take jobs again."""
    report(ask(ActOnNodes(NodeVerb.RESUME, expand_hosts(nodes), note)))
