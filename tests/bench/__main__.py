"""Time qdeck beside xargs, Slurm and Grid Engine. Exits 1 if a target is missed or a part fails."""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.bench import contenders, report
from tests.bench.workloads import WORKLOADS
from tests.support.installing import ROOT, install

TOOLS = "matplotlib", "pip", "pyte", "pytest"
# Parts that are programs of their own, with their arguments.
PROGRAMS = {
    "core": ("the scheduler and its explanations at scale, with no I/O", []),
    "console": ("the console on a real terminal", ["--seconds", "5", "--rounds", "1"]),
    "everyday": ("every kind of command, on a small and a large cluster", []),
    "slurm": ("qdeck serving a Slurm cluster", []),
    "replay": ("the default policy against EASY backfill, on workload logs", []),
    "scale": ("a real server with up to 5,000 synthetic nodes", ["--plot", "docs/scale.svg"]),
    "soak": ("the server's memory through 600,000 jobs", []),
}


def part(text):
    name, _, size = text.partition("=")
    if name in WORKLOADS and (not size or (size.isdecimal() and int(size) > 1)):
        return name, int(size or WORKLOADS[name].size)
    if text in PROGRAMS:
        return name, 0
    raise argparse.ArgumentTypeError(
        f"'{text}' is not one of {', '.join([*WORKLOADS, *PROGRAMS])}, or its size is not 2 or more"
    )


def read_options():
    parts = [(f"{name}={each.size}", each.run.__doc__) for name, each in WORKLOADS.items()]
    parts += [(name, about) for name, (about, _) in PROGRAMS.items()]
    parser = argparse.ArgumentParser(
        "python -m tests.bench",
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:<15}{about}" for name, about in parts),
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", type=part, help="as in: chain array=200 (default: all)")
    parser.add_argument("--no-peers", action="store_true", help="leave out Slurm and Grid Engine")
    return parser.parse_intermixed_args()


def start_contenders(stack, folder, commands, peers):
    started = [stack.enter_context(contenders.qdeck(folder / "qdeck", commands))]
    if os.geteuid():
        print("The shared qdeck cluster is left out: it needs root")
    elif shared := stack.enter_context(contenders.shared_qdeck()):
        started.append(shared)
    else:
        print("The shared qdeck cluster is left out: its jobs get no cgroups here")
    for name in peers:
        if obstacle := contenders.obstacle(name):
            print(f"{report.TITLES[name]} is left out: {obstacle}")
        else:
            started.append(stack.enter_context(contenders.peer(name, folder / name)))
    return [*started, contenders.xargs()]


def run_workload(contender, python, name, size):
    """Its figures, or None after printing why it failed."""
    words = [*contender.enter, python, "-m", "tests.bench.workloads", contender.name, name, size]
    done = subprocess.run(
        list(map(str, words)), env=contender.variables, cwd=ROOT, stdout=subprocess.PIPE
    )
    if done.returncode:
        print(f"  {name} FAILED on {report.TITLES[contender.name]}")
        return None
    return json.loads(done.stdout)


def race(field, python, sizes):
    """Return the number of failures and missed targets."""
    print("Racing", ", ".join(contender.version for contender in field))
    figures, failures = {contender.name: {} for contender in field}, 0
    report.print_heading(figures)
    for name, size in sizes.items():
        workload, found = WORKLOADS[name], {}
        runners = [contender for contender in field if contender.name in workload.systems]
        caps = {c.name: min(size, workload.caps.get(c.name, size)) for c in runners}
        fewer = [f"; {report.TITLES[system]} {cap:,}" for system, cap in caps.items() if cap < size]
        print(f"{name} ({size:,}{''.join(fewer)})", flush=True)
        for contender in runners:
            own = run_workload(contender, python, name, caps[contender.name])
            failures += own is None
            figures[contender.name] |= own or {}
            found |= own or {}
        report.print_rows(figures, found)
    return failures + report.print_targets(figures)


def main():
    options = read_options()
    chosen = dict(options.parts or map(part, [*WORKLOADS, *PROGRAMS]))
    sizes = {name: chosen[name] for name in WORKLOADS if name in chosen}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # Stops the clusters.
    cores = len(os.sched_getaffinity(0))
    print(f"{cores} cores, Python {platform.python_version()}. Installing qdeck...", flush=True)
    troubles = 0
    with tempfile.TemporaryDirectory(prefix="qdeck-bench-") as name:
        folder = Path(name)
        # The hook of an editable install would slow every start of Python, the bare one included.
        commands = install(ROOT, folder / "venv", also=TOOLS)
        if sizes:
            with ExitStack() as stack:
                peers = () if options.no_peers else contenders.PEER_PACKAGES
                field = start_contenders(stack, folder, commands, peers)
                troubles += race(field, commands / "python", sizes)
        for program, (_, arguments) in PROGRAMS.items():
            if program in chosen:
                print(flush=True)
                words = [commands / "python", "-m", f"tests.bench.{program}", *arguments]
                troubles += subprocess.run(words, cwd=ROOT).returncode != 0
    return int(troubles > 0)


if __name__ == "__main__":
    sys.exit(main())
