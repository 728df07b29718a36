"""Turns a launch order into a command: the interpreter, the login shell and the environment."""

import errno
import os
from codecs import BOM_UTF8
from collections.abc import Callable
from enum import IntEnum, auto
from pathlib import Path

from msgspec import Struct

from qdeck_daemon.agent.launcher.accounts import Account
from qdeck_daemon.agent.launcher.endings import LaunchError, NodeFault
from qdeck_daemon.agent.launcher.processes import read_limits
from qdeck_protocol.agents import Launch
from qdeck_protocol.runs import Setup

_WRITE = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOCTTY
_NO_LOGIN = {"nologin", "false"}
_OWN_LIMITS = read_limits(Path("/proc/self/limits").read_text())
# A broken mount or an exhausted machine, whatever the job asked for.
_NODE_ERRORS = {
    errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.EHOSTDOWN, errno.ETIMEDOUT, errno.EMFILE,
    errno.ENFILE,
}  # fmt: skip


class Step(IntEnum):
    PROCESS = auto()
    CGROUP = auto()
    HOME = auto()
    USER = auto()  # Up to here, a failure is the node's.
    FOLDER = auto()
    INPUT = auto()
    OUTPUT = auto()
    ERROR = auto()
    PROGRAM = auto()


class Context(Struct, gc=False):
    """What all of a run's commands on this node have in common."""

    launch: Launch
    account: Account
    folder: str
    defaults: dict[str, str]  # The profile may override these,
    variables: dict[str, str]  # but not these,
    fixed: dict[str, str]  # and nothing overrides these.
    processors: tuple[int, ...]
    doors: list[str]  # Into its cgroup.
    commands: str  # The folder of qdeck's own, if it goes on PATH.


class Recipe(Struct, gc=False):
    command: list[str]
    environment: dict[str, str]
    folder: str
    account: Account
    umask: int
    processors: tuple[int, ...]
    doors: list[str]
    first_to_go: bool  # If the machine runs out of memory.
    input: str = ""
    output: str = ""
    error: str = ""
    append: bool = False
    streams: tuple[int, ...] = ()  # Three descriptors, in place of the files.
    terminal: bool = False
    login_shell: str = ""
    handover: str = ""  # With a login shell: the file that `after_profile` reads.

    @property
    def joins_error(self) -> bool:
        return not self.streams and self.error == self.output

    def files(self) -> list[tuple[Step, int, str, int]]:
        """Those to open: the step, descriptor, path and flags. Input is else /dev/null."""
        if self.streams:
            return []
        flags = _WRITE if self.append else _WRITE | os.O_TRUNC
        source = [(Step.INPUT, 0, self.input, os.O_NOCTTY)] if self.input else []
        error = [] if self.joins_error else [(Step.ERROR, 2, self.error, flags)]
        return [*source, (Step.OUTPUT, 1, self.output, flags), *error]

    def describe(self, step: Step) -> str:
        program = (
            "login shell" if self.login_shell else "command" if self.streams else "interpreter"
        )
        return {
            Step.PROCESS: "make a process",
            Step.CGROUP: "enter the job's cgroup",
            Step.USER: f"become the user {self.account.variables['USER']}",
            Step.HOME: f"find the home folder {self.account.home}",
            Step.FOLDER: f"enter the working folder {self.folder}",
            Step.INPUT: f"open the input file {self.input}",
            Step.OUTPUT: f"open the output file {self.output}",
            Step.ERROR: f"open the error file {self.error}",
            Step.PROGRAM: f"start the {program} {self.command[0]}",
        }[step]

    def root_cause(self, step: Step, number: int | None, exists: Callable[[str], bool]) -> Step:
        """A path in the home folder is missing because that is: a mount has not come up."""
        paths = {Step.FOLDER: "", Step.INPUT: self.input, Step.OUTPUT: self.output}
        path, home = (paths | {Step.ERROR: self.error}).get(step), self.account.home
        inside = path is not None and Path(self.folder, path).is_relative_to(home)
        return Step.HOME if number == errno.ENOENT and inside and not exists(home) else step

    def failure(self, step: Step, number: int | None) -> LaunchError:
        if number == errno.E2BIG:
            return LaunchError.of("pass on the job's variables and arguments", number)
        kind = NodeFault if step <= Step.USER or number in _NODE_ERRORS else LaunchError
        return kind.of(self.describe(step), number)


def encoded(texts: list[str]) -> list[bytes]:
    items = os.fsencode("\0".join(texts)).split(b"\0")
    if len(items) != len(texts):
        raise LaunchError("an argument, a variable or a path holds a NUL character")
    return items


def usable_shell(own_shell: str) -> str:
    return "/bin/sh" if os.path.basename(own_shell) in _NO_LOGIN else own_shell


def choose_interpreter(
    script: bytes, asked_shell: str, own_shell: str, shell_wins: bool = False
) -> tuple[list[str], str]:
    """The words that go before the script's path, and why.

    A `#!` line is split as the kernel does it, into a program and at most one argument. It is
    not left to the kernel, because the spool may be on a mount that forbids execution.
    """
    if shell_wins and asked_shell:
        return [asked_shell], "the shell asked for, which wins over a #! line"
    first_line = script[:4096].removeprefix(BOM_UTF8).partition(b"\n")[0]
    if first_line.startswith(b"#!") and (words := first_line[2:].strip().split(None, 1)):
        return [os.fsdecode(word) for word in words], "the script's #! line"
    if asked_shell:
        return [asked_shell], "the shell asked for, as the script has no #! line"
    if usable_shell(own_shell) != own_shell:
        return ["/bin/sh"], "the script has no #! line and the user has no shell on this node"
    return [own_shell], "the user's own shell, as the script has no #! line"


def for_command(context: Context, command: list[str]) -> Recipe:
    launch = context.launch
    return Recipe(
        command,
        context.defaults | context.variables | context.fixed,
        context.folder,
        context.account,
        launch.umask,
        context.processors,
        context.doors,
        first_to_go=not launch.memory,
    )


def for_script(context: Context, script: str) -> tuple[Recipe, Setup]:
    launch, shell = context.launch, context.account.shell
    words, reason = choose_interpreter(launch.script, launch.shell, shell, launch.shell_wins)
    recipe = for_command(context, [*words, script, *launch.arguments])
    recipe.input, recipe.output, recipe.error = launch.input, launch.output, launch.error
    recipe.append = launch.append or launch.key.attempt > 1
    return recipe, describe_setup(context, " ".join(words), reason)


def describe_setup(context: Context, interpreter: str, reason: str) -> Setup:
    asked = context.launch.variables
    added = {name: text for name, text in context.defaults.items() if name not in context.variables}
    unset = () if asked is context.variables else tuple(asked.keys() - {*context.variables, *added})
    return Setup(
        interpreter, reason, "", context.folder, 0, _OWN_LIMITS, added | context.fixed, unset
    )
