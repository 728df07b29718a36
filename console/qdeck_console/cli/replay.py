"""`qdeck replay`: what a policy would do with a log, or with the cluster's own history."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from statistics import fmean

import msgspec
lazy from rich.console import Console
lazy from rich.progress import Progress

from qdeck_console.cli.options import argument, flag, number_option, text_option
from qdeck_console.cli.output import Column, heading, line_width, print_table, say, styled
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.replaying import (
    MOST_CORES,
    MOST_NODES,
    Failed,
    Measures,
    News,
    Replayed,
    ReplayOrder,
)
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import duration_words
lazy from qdeck_console.tui.terminal import ascii_only

_ROWS: dict[str, tuple[str, Callable[[float], str]]] = {
    "slowdown": ("Mean slowdown", "{:.1f}".format),
    "mean_wait": ("Mean wait", duration_words),
    "median_wait": ("Median wait", duration_words),
    "longest_wait": ("Longest wait", duration_words),
    "wide_wait": ("Widest tenth's wait", duration_words),
    "utilisation": ("Cores in use", "{:.1%}".format),
}
_PLOT_HEIGHT, _PLOT_WIDTH = 4, 120


@argument("log", "[LOG]", default="")
@text_option("--settings", "FILE", "A qdeck.toml to try.", default="")
@number_option("--nodes", "How many nodes.", 1, MOST_NODES)
@number_option("--cores", "On each node.", 1, MOST_CORES)
@flag("--no-walltimes", help_text="As if no job had asked for a walltime.")
@flag("--json", "as_json", help_text="Print each job's start.")
@flag("--compare", help_text="With --json, give fifo's measures too.")
def replay(
    log: str,
    settings: str,
    nodes: int | None,
    cores: int | None,
    no_walltimes: bool,
    as_json: bool,
    compare: bool,
) -> None:
    """Run past jobs through the scheduler, to see what a change of settings would do.

    LOG is a Standard Workload Format file, or .gz. Without it, this cluster's history is used.
    """
    order = ReplayOrder(
        log, settings, nodes or 0, cores or 0, not no_walltimes, compare or not as_json
    )
    result = _run(order)
    if as_json:
        plain = msgspec.to_builtins(result)
        print(json.dumps({key: value for key, value in plain.items() if key != "type"}))
    else:
        _print_result(result)


def _run(order: ReplayOrder) -> Replayed:
    """In a process of its own, because the scheduler is the daemon's."""
    command = [
        sys.executable,
        "-P",
        "-m",
        "qdeck_daemon.replay",
        json.dumps(msgspec.to_builtins(order)),
    ]
    bar = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    with subprocess.Popen(command, stdout=subprocess.PIPE, close_fds=False) as worker, bar:
        assert worker.stdout
        task = bar.add_task("Replaying", total=None)
        for line in worker.stdout:
            news = msgspec.convert(json.loads(line), News)
            if isinstance(news, Replayed):
                return news
            if isinstance(news, Failed):
                raise Refusal(news.fault, news.text)
            bar.update(task, completed=news.done, total=news.total)
    raise Refusal(
        Fault.SERVER_TROUBLE,
        f"The replay stopped early, with status {worker.returncode}. If it ran out of memory, "
        "replay a part of the log.",
    )


def _print_result(result: Replayed) -> None:
    own, fifo = result.measures, result.fifo
    assert fifo
    machine = count(result.cores, "core") + f" in {result.nodes:,} nodes" * (result.nodes > 1)
    heading(
        f"{count(own.jobs, 'job')} over {duration_words(result.seconds)}, on {machine}", first=True
    )
    if result.left_out:
        say(f"Left out: {listed([f'{n:,} {why}' for why, n in result.left_out.items()])}.")
    rows = []
    for field, (label, words) in _ROWS.items():
        ours, theirs = getattr(own, field), getattr(fifo, field)
        rows.append([label, words(ours), words(theirs), f"{ours / theirs:.2f}" if theirs else ""])
    titles = result.policy, "plain fifo", "ratio"
    print()
    print_table([Column(""), *(Column(title, right=True) for title in titles)], rows)
    say("Slowdown is (wait + run) / run. Plain fifo is first come, first served with backfill.")
    width = max(10, min(line_width() - 10, _PLOT_WIDTH if sys.stdout.isatty() else 60))
    curves = [_resampled(each, width) for each in (own, fifo)]
    if top := max(map(max, curves)):
        for title, curve, colour in zip(titles, curves, ("green", "yellow"), strict=False):
            heading(f"Jobs waiting over time: {title}")
            _plot(curve, top, colour)


def _resampled(measures: Measures, width: int) -> list[float]:
    values, size = measures.waiting, len(measures.waiting)
    return [fmean(values[size * n // width : size * (n + 1) // width]) for n in range(width)]


def _plot(values: list[float], top: float, colour: str) -> None:
    steps = " ..::||##" if ascii_only(os.environ) else " ▁▂▃▄▅▆▇█"
    full = len(steps) - 1
    heights = [round(value / top * _PLOT_HEIGHT * full) for value in values]
    labels = {0: "0", _PLOT_HEIGHT - 1: f"{top:,.{int(top < 10)}f}"}
    for row in reversed(range(_PLOT_HEIGHT)):
        cells = "".join(steps[max(0, min(full, height - row * full))] for height in heights)
        print(f"{labels.get(row, ''):>7} |{styled(cells.rstrip(), colour)}")
