"""Subcommands that steer the scheduler: reservations, queues, pauses, and jobs out of turn."""

import time
from collections.abc import Callable
from types import SimpleNamespace

from qdeck_console.cli.acting import ALL_MINE, TASKS, act_on_jobs
from qdeck_console.cli.completion import (
    complete_active_jobs,
    complete_nodes,
    complete_queues,
    complete_reservations,
)
from qdeck_console.cli.hostlists import expand_hosts
from qdeck_console.cli.options import (
    AS_JSON,
    JOBS,
    NOTE,
    argument,
    text_option,
)
from qdeck_console.cli.output import Column, print_json, print_table, warn
from qdeck_console.cli.session import ask, report
from qdeck_protocol.calls import ActOnQueues, QueueVerb, Verb
from qdeck_protocol.policy import ListReservations, Reserve, Reserved, StartNow, Unreserve
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.units import clock_words

_QUEUE_VERBS = {
    QueueVerb.STOP: "Start no more of their jobs. Running ones go on, and new ones are taken.",
    QueueVerb.START: "Start the jobs of stopped queues again.",
    QueueVerb.CLOSE: "Refuse new jobs. Those already queued still run.",
    QueueVerb.OPEN: "Take new jobs in closed queues again.",
}


@JOBS
@ALL_MINE
def suspend(jobs: list[str], everything: bool) -> None:
    """Freeze running jobs. Their cores stay booked and their walltime goes on."""
    act_on_jobs(Verb.SUSPEND, jobs, everything)


@JOBS
@ALL_MINE
def resume(jobs: list[str], everything: bool) -> None:
    """Let suspended jobs go on. With no ids: end a pause of the cluster."""
    if jobs or everything:
        act_on_jobs(Verb.RESUME, jobs, everything)
    else:
        report(ask(ActOnQueues(QueueVerb.START, None)))


@JOBS
@ALL_MINE
@TASKS
@NOTE
def requeue(jobs: list[str], everything: bool, tasks: str, note: str) -> None:
    """Stop running jobs, to run again from their start under the same ids."""
    act_on_jobs(Verb.REQUEUE, jobs, everything, tasks, note)


@argument("jobs", "ID...", complete_active_jobs)
def start(jobs: list[str]) -> None:
    """Start waiting jobs now, out of turn. For administrators."""
    report(ask(StartNow(jobs)))


@NOTE
def pause(note: str) -> None:
    """Start no job anywhere until qdeck resume. Running jobs go on."""
    report(ask(ActOnQueues(QueueVerb.STOP, None, note)))


def _queue_command(verb: QueueVerb) -> Callable[..., None]:
    @argument("queues", "QUEUE...", complete_queues)
    @NOTE
    def command(queues: list[str], note: str) -> None:
        report(ask(ActOnQueues(verb, queues, note)))

    command.__doc__ = _QUEUE_VERBS[verb]
    return command


queue_commands = SimpleNamespace({verb.value: _queue_command(verb) for verb in QueueVerb})


@text_option(
    "--at", "WHEN", "Its start: now (the default), +2h, 14:30, 2030-01-31T08:00.", default="now"
)
@text_option("--for", "TIME", "How long it lasts: 4h, 90m.", default="", into="duration")
@text_option("--until", "WHEN", "Its end, instead of --for.", default="")
@text_option("--nodes", "NODES", "Which: n1,n[3-5]. By default, all.", complete_nodes, many=True)
@text_option("--users", "NAMES", "Who may use them: ann,@lab. By default, nobody.", many=True)
@text_option("--name", "TEXT", "What to call it.", default="")
@NOTE
def reserve(
    at: str, duration: str, until: str, nodes: list[str], users: list[str], name: str, note: str
) -> None:
    """Set nodes apart for maintenance, or for named users.

    No other job starts there unless it will have ended in time. Running jobs are never stopped.

    \b
    qdeck reserve --at 2030-01-31T08:00 --for 4h --note 'new kernel'
    qdeck reserve --nodes 'n[1-4]' --users @course --at 14:00 --until 16:00
    """
    if duration and until:
        raise Refusal(Fault.USAGE, "Give either --for or --until, not both.")
    names = [name for given in users for name in given.replace(",", " ").split()]
    if users and not names:
        raise Refusal(Fault.USAGE, "--users names nobody. For maintenance, leave it out.")
    hosts = expand_hosts(nodes) if nodes else []
    report([ask(Reserve(at, until, duration, hosts, names, name, note))])


@argument("names", "NAME...", complete_reservations)
def unreserve(names: list[str]) -> None:
    """Remove reservations."""
    report(ask(Unreserve(names)))


@AS_JSON
def reservations(as_json: bool) -> None:
    """List the reservations that have not ended."""
    rows = ask(ListReservations())
    if as_json:
        print_json(rows)
    elif rows:
        columns = [Column("NAME", least=12), Column("FROM"), Column("UNTIL")]
        columns += [Column("FOR", least=11), Column("NODES", least=10)]
        columns += [Column("BY", spare=1), Column("NOTE", least=10)]
        print_table(columns, (_cells(row, time.time()) for row in rows))
    else:
        warn("Nothing is reserved. An administrator sets nodes apart with: qdeck reserve")


def _cells(row: Reserved, now: float) -> list[str]:
    return [
        row.name,
        "now" if row.start <= now else clock_words(row.start, now),
        "removed" if row.end is None else clock_words(row.end, now),
        ",".join(row.users) or "maintenance",
        ",".join(row.nodes) or "all",
        row.by,
        row.note,
    ]
