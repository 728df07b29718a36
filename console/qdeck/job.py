"""A job as a Python program describes it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from math import ceil

from qdeck_console.commands import Surroundings, command_submission
from qdeck_console.settings import dependency_settings, output_settings, settings_from
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Setting, Submission

Path = str | os.PathLike[str]
Id = str | int
SOURCE = "Python client"


@dataclass(frozen=True)
class Job:
    """A command, as a list of words or one shell line. Values mean what they do in `qdeck run`."""

    command: str | Sequence[Path]
    _: KW_ONLY
    name: str | None = None
    cores: int | None = None
    nodes: int | str | None = None
    memory: int | str | None = None
    gpus: float | None = None
    walltime: float | str | timedelta | None = None
    queue: str | None = None
    priority: int | None = None
    array: str | None = None
    each: Iterable[object] | None = None
    throttle: int | None = None
    after: Id | Iterable[Id] = ()
    hold: bool = False
    folder: Path | None = None
    output: Path | None = None
    error: Path | None = None
    environment: Mapping[str, Path | float] = field(default_factory=dict)

    def submission(
        self, here: Surroundings, outputs: Callable[..., list[Setting]] = output_settings
    ) -> Submission:
        command = self.command
        words = [command] if isinstance(command, str) else [os.fspath(word) for word in command]
        if isinstance(self.each, str):
            raise Refusal(Fault.USAGE, '`each` takes a list of items, as in each=["a", "b"].')
        parameters = None if self.each is None else [str(item) for item in self.each]
        if not words or not words[0].strip():
            raise Refusal(Fault.USAGE, "The job's command is empty. Give it something to run.")
        if parameters == [] or (parameters and self.array):
            raise Refusal(Fault.USAGE, "`each` needs at least one item, and takes no `array`.")
        if self.folder is not None:
            here = here.in_folder(_existing_folder(here.submitter.folder, self.folder))
        if self.environment:
            added = {name: _variable(name, value) for name, value in self.environment.items()}
            here = here._replace(variables=here.variables | added)
        settings = python_settings(
            name=self.name,
            cores=self.cores,
            nodes=self.nodes,
            memory=self.memory,
            gpus=self.gpus,
            walltime=self.walltime,
            queue=self.queue,
            priority=self.priority,
            array=self.array,
            throttle=self.throttle,
            hold=self.hold or None,
        )
        output, error = (os.fspath(path) if path else None for path in (self.output, self.error))
        settings += outputs(here.submitter.folder, output, error, SOURCE)
        settings += dependency_settings(id_texts(self.after), SOURCE)
        return command_submission(words, settings, parameters, here)


def id_text(job: Id) -> str:
    if not isinstance(job, Id):
        raise Refusal(
            Fault.BAD_JOB_ID,
            f'A job is named by its id, such as "12", and not by a {type(job).__name__}. '
            "Give a row as row.id, and several jobs as in cancel(*ids).",
        )
    return str(job)


def id_texts(jobs: Id | Iterable[Id]) -> list[str]:
    """One id is not a list of its digits."""
    return [id_text(job) for job in ([jobs] if isinstance(jobs, Id) else jobs)]


def python_settings(**values: object) -> list[Setting]:
    spelled = {name: _spelled(name, value) for name, value in values.items() if value is not None}
    return settings_from(SOURCE, **spelled)


def _spelled(name: str, value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if name == "walltime" and isinstance(value, int | float):
        return f"{ceil(value)}s"
    return str(value)


def _variable(name: str, value: object) -> str:
    """`None`, as from a variable that is not set, must not reach the job as a word."""
    if not isinstance(value, str | int | float | os.PathLike):
        text = f"The variable {name!r} is a {type(value).__name__}. Give text, a number or a path."
        raise Refusal(Fault.BAD_VALUE, text)
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def _existing_folder(base: str, path: Path) -> str:
    folder = os.path.abspath(os.path.join(base, os.path.expanduser(path)))
    if not os.path.isdir(folder):
        raise Refusal(Fault.BAD_PATH, f"There is no folder {folder!r}. Make it first.")
    return folder
