"""Figures against their targets, and the race's table."""

import math
from typing import NamedTuple

TITLES = {
    "qdeck": "qdeck",
    "contained": "shared",
    "slurm": "Slurm",
    "gridengine": "Grid Engine",
    "xargs": "xargs",
}
LABELS = {
    "submit_ms": "one submit command, ms",
    "python_ms": "python -c pass, ms",
    "status_ms": "one status command, ms",
    "start_ms": "submit to start, ms",
    "client_start_ms": "submit to start by the Python client, ms",
    "array_rate": "array, tasks/s",
    "login_rate": "array with a login shell, tasks/s",
    "separate_rate": "submitted one by one, jobs/s",
    "link_ms": "a link in a chain, ms",
    "one_ms": "submit and delete one job, ms",
    "huge_ms": "submit and delete a huge array, ms",
    "accept_rate": "backlog: accepted, jobs/s",
    "list_ms": "backlog: list all, ms",
    "show_ms": "backlog: show one, ms",
    "memory_mib": "backlog: the controller's memory, MiB",
    "delete_ms": "backlog: delete all, ms",
}


class Figure(NamedTuple):
    label: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None


def percentile(values, share):
    return sorted(values)[math.ceil(share * len(values)) - 1]


def print_figures(figures):
    """Return how many missed their targets."""
    missed = 0
    for label, value, unit, at_most, at_least in figures:
        goal, met = "", True
        if at_most is not None:
            goal, met = f"at most {at_most:.4g}", value <= at_most
        if at_least is not None:
            goal, met = f"at least {at_least:.4g}", value >= at_least
        verdict = goal and f"{goal}: {'met' if met else 'MISSED'}"
        print(f"  {label:<48}{value:9.2f} {unit:<5} {verdict}".rstrip(), flush=True)
        missed += not met
    return missed


class Target(NamedTuple):
    """qdeck's `figure`, divided by the lowest `yardstick` among `systems` if any are named."""

    label: str
    figure: str
    systems: tuple[str, ...] = ()
    yardstick: str = ""  # The same figure, unless another is named.
    at_most: float | None = None
    at_least: float | None = None
    subject: str = "qdeck"


QDECK, XARGS, SLURM, GRID_ENGINE = ("qdeck",), ("xargs",), ("slurm",), ("gridengine",)
TARGETS = [
    Target("qsub / python -c pass", "submit_ms", QDECK, "python_ms", at_most=1.7),
    Target("submit to start / Grid Engine", "start_ms", GRID_ENGINE, at_most=1),
    Target(
        "client's submit to start / Grid Engine",
        "client_start_ms", GRID_ENGINE, "start_ms", at_most=0.5,
    ),
    Target("array rate / xargs", "array_rate", XARGS, at_least=0.7),
    Target("array rate / Slurm", "array_rate", SLURM, at_least=10),
    Target("array rate, shared / Slurm", "array_rate", SLURM, at_least=5, subject="contained"),
    Target("array rate with a login shell / Slurm without", "login_rate", SLURM, "array_rate"),
    Target("one-by-one rate / Slurm", "separate_rate", SLURM),
    Target("a link in a chain / Slurm", "link_ms", SLURM, at_most=0.1),
    # "As fast as", allowing for the noise in timing two commands.
    Target("a huge array / one job", "huge_ms", QDECK, "one_ms", at_most=1.1),
    Target("client's accept rate / sbatch", "accept_rate", SLURM, at_least=10),
    Target("list all / the faster peer", "list_ms", SLURM + GRID_ENGINE, at_most=0.5),
    Target("delete all / the faster peer", "delete_ms", SLURM + GRID_ENGINE, at_most=0.5),
    Target("memory / Slurm", "memory_mib", SLURM, at_most=1),
]  # fmt: skip


def print_heading(systems):
    print(f"\n{'':<44}{''.join(f'{TITLES[system]:>12}' for system in systems)}")


def print_rows(figures, names):
    """`figures` maps each system to its figures by name."""
    for name in names:
        cells = (f"{own[name]:,.1f}" if name in own else "-" for own in figures.values())
        print(f"  {LABELS[name]:<42}{''.join(f'{cell:>12}' for cell in cells)}", flush=True)


def print_targets(figures):
    """Judge the targets whose workloads were run, and return how many were missed."""
    print("\nqdeck against its targets")
    missed = 0
    for target in TARGETS:
        if target.figure not in figures["qdeck"]:
            continue
        value = figures.get(target.subject, {}).get(target.figure)
        name = target.yardstick or target.figure
        yardsticks = [figures.get(system, {}).get(name) for system in target.systems]
        if value is None or None in yardsticks:
            print(f"  {target.label:<48}not measured")
            continue
        value /= min(yardsticks, default=1)
        missed += print_figures([Figure(target.label, value, "", target.at_most, target.at_least)])
    return missed
