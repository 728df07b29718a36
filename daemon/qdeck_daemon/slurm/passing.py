"""A script with #SBATCH lines goes to Slurm as it is. What qsub was told goes with it."""

import re
from collections.abc import Collection

from qdeck_daemon.dialects.pbs import naming
from qdeck_daemon.reading.precedence import SHAPE
from qdeck_daemon.slurm.wrapper import stand_in_id, with_patterns
from qdeck_protocol.request import Key, Request
from qdeck_protocol.text import listed


def stream_options(request: Request, server: str) -> list[str]:
    """Named as for any PBS job, but Slurm's own patterns, such as %j, keep their meaning."""

    def path(asked: str, stream: str) -> str:
        as_task = bool(request.array) and not re.search(r"%\d*[aj]", asked)
        job = stand_in_id(as_task)
        variables = naming.identity(job, server, "%x", request.queue)
        filled = naming.output_path(asked, stream, "", job, "%x", variables)
        return with_patterns(filled, bool(request.array))

    asked = {"o": request.output, "e": request.error}
    paths = {stream: path(text, stream) for stream, text in asked.items() if text}
    if joined := paths.get(request.join[0]):
        paths = {"o": joined, "e": joined}
    return [f"--{name}={paths[name[0]]}" for name in ("output", "error") if name[0] in paths]


def notes_on(request: Request, keys: Collection[Key]) -> list[str]:
    """Where an option cannot mean what it means for a PBS script."""
    lacks_file = {"oe": not request.output, "eo": not request.error}.get(request.join)
    idle = {"-S": request.shell, "cput": request.cpu_time, "-j without a file's name": lacks_file}
    notes = []
    if names := [name for name, given in idle.items() if given]:
        notes.append(f"For a script with #SBATCH lines, Slurm is not told of {listed(names)}.")
    if Key.MEM in keys and SHAPE.isdisjoint(keys):
        notes.append("The script's #SBATCH lines choose its nodes, so mem is for each of them.")
    return notes
