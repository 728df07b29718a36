"""The commands that a job uses to start work on its other nodes: qdeck-rsh and pbsdsh."""

import asyncio
import getopt
import os
import shutil
import sys
from pathlib import Path

from qdeck_console.reach.errand import Remote, exit_status
from qdeck_console.steady import new_token
from qdeck_protocol.errands import Errand
from qdeck_protocol.home import find_home
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import count, listed, printable

_RSH_USAGE = "Usage, inside a job: qdeck-rsh [-n] NODE COMMAND..."
_RSH_OPTIONS_WITH_VALUES = {"-l", "-o", "-p", "-i", "-F"}
_PBSDSH_USAGE = """Usage, inside a job: pbsdsh [OPTIONS] PROGRAM [ARGUMENTS]
Runs PROGRAM once for each line of $PBS_NODEFILE.
  -u        once on each node        -s        one after another
  -c N      for the first N lines    -n I      for line I, counted from 0
  -h NODE   once, on this node       -v        report every exit status
  -E        pass on all variables    -e A,B=1  pass on these variables"""


def rsh(arguments: list[str]) -> int:
    return exit_status("qdeck-rsh", _rsh(arguments))


def pbsdsh(arguments: list[str]) -> int:
    return exit_status("pbsdsh", _pbsdsh(arguments), refused=1)


async def _rsh(words: list[str]) -> int:
    """As rsh does, it gives the words to a shell, and its callers quote them for that."""
    options: list[str] = []
    node = ""
    while words and (words[0].startswith("-") or not node):
        word, *words = words
        if word in _RSH_OPTIONS_WITH_VALUES:
            words = words[1:]
        elif word.startswith("-"):
            options.append(word)
        else:
            node = word
    if not words:
        raise Refusal(Fault.USAGE, _RSH_USAGE)
    errand = Errand(new_token(), ["/bin/sh", "-c", " ".join(words)], dict(os.environ), ".")
    remote = Remote(find_home(), _own_job(), node, errand)
    return await remote.run_attached(read_input=not {"-n", "-nostdin"} & set(options))


async def _pbsdsh(arguments: list[str]) -> int:
    try:
        pairs, command = getopt.getopt(arguments, "usovEc:n:h:e:")
    except getopt.GetoptError as error:
        raise Refusal(Fault.USAGE, f"{printable(error.msg)}.\n{_PBSDSH_USAGE}") from None
    if not command:
        raise Refusal(Fault.USAGE, _PBSDSH_USAGE)
    options, job, lines = dict(pairs), _own_job(), _node_file()
    nodes = list(dict.fromkeys(lines))
    variables = dict(os.environ) if "-E" in options else {}
    for name, given, text in (item.partition("=") for item in options.get("-e", "").split(",")):
        if given or name in os.environ:
            variables[name] = text if given else os.environ[name]
    if program := shutil.which(command[0]):
        command[0] = os.path.abspath(program)

    async def run(task: int, line: int) -> bool:
        numbers = {"PBS_VNODENUM": line, "PBS_NODENUM": nodes.index(lines[line])}
        numbers["PBS_TASKNUM"] = task + 2  # The script is the first.
        own = variables | {name: str(number) for name, number in numbers.items()}
        try:
            errand = Errand(new_token(), command, own, ".")
            status = await Remote(find_home(), job, lines[line], errand).run()
        except Refusal as refusal:
            print(f"pbsdsh: Task {task} did not run. {refusal.text}", file=sys.stderr)
            return False
        if status or "-v" in options:
            print(f"pbsdsh(): task {task} exit status {status}", file=sys.stderr)
        return True

    tasks = list(enumerate(_chosen_lines(options, lines)))
    if "-s" in options:
        ran = [await run(*task) for task in tasks]
    else:
        ran = await asyncio.gather(*(run(*task) for task in tasks))
    return 0 if all(ran) else 1  # As in Torque, a task's own failure is only reported.


def _chosen_lines(options: dict[str, str], lines: list[str]) -> list[int]:
    firsts = {node: line for line, node in reversed(list(enumerate(lines)))}
    if (node := options.get("-h")) is not None:
        if node not in firsts:
            nodes = listed(list(dict.fromkeys(lines)))
            text = f"This job has no node {printable(node)}. It has {nodes}."
            raise Refusal(Fault.UNKNOWN_NODE, text)
        return [firsts[node]]
    chosen = sorted(firsts.values()) if "-u" in options else list(range(len(lines)))
    if "-n" in options:
        return [chosen[_number(options, "-n", 0, len(chosen))]]
    return chosen[: _number(options, "-c", 1, len(chosen))] if "-c" in options else chosen


def _number(options: dict[str, str], name: str, lowest: int, places: int) -> int:
    text, highest = options[name].strip(), lowest + places - 1
    if not (text.isdecimal() and len(text) < 10 and lowest <= int(text) <= highest):
        raise Refusal(
            Fault.BAD_VALUE,
            f"{name} needs a number from {lowest} to {highest}, "
            f"as this job has {count(places, 'place')} to run in.",
        )
    return int(text)


def _own_job() -> str:
    if not (job := os.environ.get("QDECK_JOB_ID")):
        raise Refusal(
            Fault.USAGE, "This works only inside a job. From outside one, use: qdeck shell JOB"
        )
    return job


def _node_file() -> list[str]:
    try:
        return os.fsdecode(Path(os.environ["PBS_NODEFILE"]).read_bytes()).split()
    except KeyError, OSError:
        raise Refusal(Fault.BAD_PATH, "PBS_NODEFILE does not name the job's node file.") from None
