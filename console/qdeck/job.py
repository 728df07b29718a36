"""A job as a Python program describes it."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, SupportsIndex

from qdeck.values import (
    Id,
    Path,
    Seconds,
    Word,
    any_text,
    id_texts,
    is_collection,
    path_text,
    setting_text,
    word_text,
    wrong_type,
)
from qdeck_console.commands import Surroundings, command_submission
from qdeck_console.settings import dependency_settings, output_settings, settings_from
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Setting, Submission

SOURCE = "Python client"


@dataclass(frozen=True)
class Job:
    """A command, as a list of words or one shell line. Values mean what they do in `qdeck run`."""

    command: Path | Sequence[Word]
    _: KW_ONLY
    name: str | None = None
    cores: int | None = None
    nodes: int | str | None = None
    memory: float | str | None = None
    gpus: float | None = None
    walltime: Seconds | str | None = None
    queue: str | None = None
    priority: int | None = None
    array: str | Iterable[SupportsIndex] | None = None
    each: Iterable[object] | None = None
    throttle: int | None = None
    after: Id | Iterable[Id] | None = ()
    hold: bool = False
    folder: Path | None = None
    output: Path | None = None
    error: Path | None = None
    environment: Mapping[str, Word] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Copy, since a generator can be read only once and a loop may go on to change a list."""
        for name in "command", "array", "each", "after":
            if is_collection(value := getattr(self, name)) and not isinstance(value, range):
                object.__setattr__(self, name, list(value))
        if isinstance(self.environment, Mapping):
            object.__setattr__(self, "environment", dict(self.environment))

    def submission(
        self, here: Surroundings, outputs: Callable[..., list[Setting]] = output_settings
    ) -> Submission:
        if self.folder is not None:
            here = here.in_folder(_existing_folder(here.submitter.folder, self.folder))
        if self.environment:
            here = here._replace(variables=here.variables | self._variables())
        words, parameters = self._words(here.submitter.folder), self._parameters()
        settings = _settings(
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
        settings += outputs(here.submitter.folder, *_output_paths(self.output, self.error), SOURCE)
        settings += dependency_settings(
            None if self.after is None else id_texts(self.after), SOURCE
        )
        return command_submission(words, settings, parameters, here)

    def _words(self, folder: str) -> list[str]:
        command = self.command
        given = [command] if isinstance(command, str | bytes | os.PathLike) else command
        if not is_collection(given):
            raise wrong_type("The command", command, "Give a list of words, or one shell line.")
        words = [word_text("A word of the command", word) for word in given]
        if not words or not words[0].strip():
            raise Refusal(Fault.USAGE, "The job's command is empty. Give it something to run.")
        # Path("./run") has lost its dot, and would be looked for along PATH.
        program = os.path.join(folder, words[0])
        if isinstance(given[0], os.PathLike) and shutil.which(program):
            words[0] = program
        return words

    def _parameters(self) -> list[str] | None:
        if self.each is None:
            return None
        if not is_collection(self.each):
            raise Refusal(Fault.USAGE, '`each` takes a list of items, as in each=["a", "b"].')
        if not self.each or self.array:
            raise Refusal(Fault.USAGE, "`each` needs at least one item, and takes no `array`.")
        return [any_text("An item of `each`", item) for item in self.each]

    def _variables(self) -> dict[str, str]:
        if not isinstance(self.environment, Mapping):
            raise wrong_type("`environment`", self.environment, 'Give a dict, such as {"N": 3}.')
        return {
            word_text("A variable's name", name): word_text(f"The variable {name!r}", value)
            for name, value in self.environment.items()
        }


def changed_settings(changes: Mapping[str, Any], folder: str) -> list[Setting]:
    """Changes by the names that `Job` uses, to a job that runs in `folder`."""
    given = {name: value for name, value in changes.items() if value is not None}
    if fixed := next((name for name in ("command", "each", "environment") if name in given), ""):
        raise Refusal(Fault.USAGE, f"`{fixed}` is fixed at submission. Submit a new Job.")
    settings = []
    if "after" in given:
        after = dependency_settings(id_texts(given.pop("after")), SOURCE)
        settings += after or [Setting(Key.DEPEND, "", SOURCE)]
    here = Surroundings.current().submitter.folder
    if given.get("folder"):
        given["folder"] = folder = _existing_folder(here, given["folder"])
    output, error = (given.pop(name) if given.get(name) else None for name in ("output", "error"))
    if error:  # It may have gone with the output until now.
        settings.append(Setting(Key.JOIN, "n", SOURCE))
    if output or error:
        settings += output_settings(folder or here, *_output_paths(output, error), SOURCE)
    return settings + _settings(**given)


def _settings(**values: object) -> list[Setting]:
    texts = {name: setting_text(name, value) for name, value in values.items() if value is not None}
    return settings_from(SOURCE, **texts)


def _output_paths(output: Path | None, error: Path | None) -> tuple[str | None, str | None]:
    return (
        path_text("`output`", output) if output else None,
        path_text("`error`", error) if error else None,
    )


def _existing_folder(base: str, path: Path) -> str:
    folder = os.path.abspath(os.path.join(base, os.path.expanduser(path_text("`folder`", path))))
    if not os.path.isdir(folder):
        raise Refusal(Fault.BAD_PATH, f"There is no folder {folder!r}. Make it first.")
    return folder
