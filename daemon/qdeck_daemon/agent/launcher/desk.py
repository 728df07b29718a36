"""Starts commands inside running jobs, for the agent, which relays their streams.

The launcher keeps a copy of each stream, so a command goes on while no agent is attached.
"""

import os
import resource
import select
import signal
import socket
import termios
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from qdeck_daemon.agent.launcher.endings import LaunchError
from qdeck_daemon.agent.launcher.files import JobFiles
from qdeck_daemon.agent.launcher.forked import Progress
from qdeck_daemon.agent.launcher.job import Job, Phase
from qdeck_daemon.agent.launcher.lanes import Mailbox
from qdeck_daemon.agent.launcher.login import put_login_first
from qdeck_daemon.agent.launcher.recipe import Context, Recipe, for_command, usable_shell
from qdeck_daemon.agent.launcher.starting import Starter
from qdeck_daemon.agent.launcher.surroundings import without_inherited
from qdeck_daemon.agent.link import NOT_YET, STREAMS, UNHEARD_OF, Delivered, Frames, Visit
from qdeck_protocol.codec import decode
from qdeck_protocol.errands import Errand, Exit, Failed, Input, Signal
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.runs import RunKey
from qdeck_protocol.units import KIB
from qdeck_protocol.wire import frame

_Message = Visit | Input | Signal | Delivered
_HANG_UP_BEATS = 3  # They come only while the server can be reached, so its restart is survived.
_COMMANDS, _COMMANDS_PER_CORE = 16, 4
_SPARE_DESCRIPTORS = 128  # Kept for launches.
_IUTF8 = 0o40000


class Command:
    def __init__(self, job: Job, errand: Errand) -> None:
        self.job, self.token, self.main = job, errand.token, errand.main
        self.terminal = errand.window is not None
        self.ends: list[int] = []  # A terminal's master; or output, errors and, while open, input.
        self.pid = 0
        self.progress: Progress | None = None
        self.result: Exit | Failed | None = None
        self.visitor: Visitor | None = None
        self.lonely_beats = 0


class Visitor:
    """One connection from the agent."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.frames = Frames()
        self.command: Command | None = None

    def tell(self, message: Record) -> None:
        with suppress(OSError):
            self.connection.send(frame(message))


class Desk:
    """`main_began` gets the shell of an interactive job; `main_left`, the loss of its owner."""

    def __init__(
        self,
        jobs: Mapping[RunKey, Job],
        starter: Starter,
        files: JobFiles,
        mailbox: Mailbox,
        events: select.poll,
        main_began: Callable[[Job, int], None],
        main_left: Callable[[Job], None],
    ) -> None:
        self._jobs, self._starter, self._files = jobs, starter, files
        self._mailbox, self._events = mailbox, events
        self._main_began, self._main_left = main_began, main_left
        self.visitors: dict[int, Visitor] = {}
        self._commands: dict[RunKey, dict[str, Command]] = {}

    def admit(self, listener: socket.socket) -> None:
        with suppress(OSError):
            connection, _ = listener.accept()
            connection.setblocking(False)
            self.visitors[connection.fileno()] = Visitor(connection)
            self._events.register(connection, select.POLLIN)

    def hear(self, visitor: Visitor) -> None:
        try:
            data = visitor.connection.recv(64 * KIB)
            for message in visitor.frames.feed(data):
                self._obey(visitor, decode(message[4:], _Message))
        except BlockingIOError:
            return
        except OSError, Refusal:
            data = b""
        if not data:
            self._dismiss(visitor)

    def exited(self, job: Job, pid: int, status: int) -> None:
        job.commands.discard(pid)
        for command in self._commands.get(job.key, {}).values():
            if command.pid == pid and not command.result:
                code = os.waitstatus_to_exitcode(status)
                failure = command.progress and command.progress.failure()
                done = Exit(code if code >= 0 else 128 - code)
                self._conclude(command, _failed(failure) if failure else done)

    def beat(self) -> None:
        """Hang up on terminals whose client has not come back."""
        for commands in self._commands.values():
            for command in [one for one in commands.values() if not one.visitor]:
                command.lonely_beats += 1
                if command.lonely_beats >= _HANG_UP_BEATS and (command.terminal or command.main):
                    self._drop(command)

    def release(self, job: Job) -> None:
        for command in list(self._commands.get(job.key, {}).values()):
            self._drop(command)
        self._commands.pop(job.key, None)

    def _obey(self, visitor: Visitor, message: _Message) -> None:
        command = visitor.command
        match message:
            case Visit(key, errand) if not command:
                try:
                    self._visit(visitor, self._jobs.get(key), errand)
                except LaunchError as error:
                    visitor.connection.send(STREAMS + frame(_failed(error)))
            case Input() if command and command.ends[2:]:
                os.close(command.ends.pop())
            case Signal(signal.SIGHUP) if command and command.main:
                self._main_left(command.job)
            case Signal(number) if command and command.pid in command.job.commands:
                with suppress(OSError):
                    os.killpg(command.pid, number)
            case Delivered() if command:
                self._drop(command)

    def _visit(self, visitor: Visitor, job: Job | None, errand: Errand) -> None:
        command = self._commands.get(job.key, {}).get(errand.token) if job else None
        if not command:
            if errand.again:
                raise LaunchError("the command ended while the connection was down")
            if not job or job.phase in (Phase.STARTING, Phase.PROLOGUE):
                visitor.connection.send(NOT_YET if job else UNHEARD_OF)
                return
            command = self._begin(job, errand)
        if command.visitor:
            self._dismiss(command.visitor)
        command.visitor, command.lonely_beats, visitor.command = visitor, 0, command
        socket.send_fds(visitor.connection, [STREAMS], command.ends)
        if command.result:
            visitor.tell(command.result)

    def _begin(self, job: Job, errand: Errand) -> Command:
        if not job.context:
            raise LaunchError("this node's launcher was restarted after the job began")
        if job.phase is not Phase.RUNNING or job.cause:
            raise LaunchError("the job is ending")
        if errand.main and (not job.booked.interactive or not job.claim()):
            raise LaunchError("the job is not waiting for a terminal")
        commands = self._commands.setdefault(job.key, {})
        most = _COMMANDS + _COMMANDS_PER_CORE * len(job.context.launch.slots)
        if len(commands) >= most:
            for unclaimed in [one for one in commands.values() if one.result and not one.visitor]:
                self._drop(unclaimed)
        if len(commands) >= most:
            raise LaunchError(f"the job already runs {most} such commands on this node")
        command = Command(job, errand)
        try:
            recipe = self._recipe(job.context, errand)
            command.ends, recipe.streams = _open_streams(errand, job.context.account.owner)
        except OSError as error:
            raise LaunchError.of("prepare the command", error.errno) from None
        commands[errand.token] = command
        job.forking += 1
        self._starter.lane.add(partial(self._fork, command, recipe))
        return command

    def _recipe(self, context: Context, errand: Errand) -> Recipe:
        recipe = for_command(context, errand.command or [usable_shell(context.account.shell)])
        own = without_inherited(errand.variables)
        recipe.environment |= own | context.fixed
        recipe.terminal = errand.window is not None
        if errand.folder:
            recipe.folder = os.path.join(context.account.home, errand.folder)
        if not errand.command and context.launch.login_shell:
            put_login_first(
                recipe, replace(context, variables=context.variables | own), self._files
            )
        return recipe

    def _fork(self, command: Command, recipe: Recipe) -> None:
        """Runs in the lane."""
        outcome: tuple[int, Progress] | LaunchError
        try:
            outcome = self._starter.spawner.start_forked(recipe, command.job.booked.mark)
        except LaunchError as error:
            outcome = error
        for descriptor in set(recipe.streams):
            os.close(descriptor)
        self._mailbox.post(partial(self._forked, command, outcome))
        self._mailbox.ring()

    def _forked(self, command: Command, outcome: tuple[int, Progress] | LaunchError) -> None:
        job = command.job
        job.forking -= 1
        if isinstance(outcome, LaunchError):
            self._conclude(command, _failed(outcome))
            return
        command.pid, command.progress = outcome
        job.commands.add(command.pid)
        if command.pid in job.early_exits:
            self.exited(job, command.pid, job.early_exits[command.pid])
        if command.main:
            self._main_began(job, command.pid)
        if not job.forking:
            job.early_exits.clear()

    def _conclude(self, command: Command, result: Exit | Failed) -> None:
        command.result = result
        if command.visitor:
            command.visitor.tell(result)

    def _drop(self, command: Command) -> None:
        """Closing a terminal's master sends its shell SIGHUP."""
        self._commands[command.job.key].pop(command.token, None)
        while command.ends:
            os.close(command.ends.pop())
        if command.progress:
            command.progress.close()
        if command.visitor:
            self._dismiss(command.visitor)
        if command.main and not isinstance(command.result, Exit):
            self._main_left(command.job)
            if command.pid in command.job.commands:
                os.kill(command.pid, signal.SIGHUP)

    def _dismiss(self, visitor: Visitor) -> None:
        if self.visitors.pop(visitor.connection.fileno(), None):
            self._events.unregister(visitor.connection)
            visitor.connection.close()
        if visitor.command:
            visitor.command.visitor, visitor.command = None, None


def _failed(error: LaunchError) -> Failed:
    return Failed(str(error)[:1000])


def _open_streams(errand: Errand, owner: int) -> tuple[list[int], tuple[int, ...]]:
    """Our ends, and the command's three."""
    probe = os.open("/", os.O_PATH)
    os.close(probe)
    if probe > resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS:
        raise LaunchError("this node's agent is near its limit of open files")
    if errand.window:
        master, slave = os.openpty()
        os.fchown(slave, owner, -1)
        modes = termios.tcgetattr(slave)
        modes[0] |= _IUTF8
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        termios.tcsetwinsize(slave, (errand.window.rows, errand.window.columns))
        return [master], (slave, slave, slave)
    (source, feed), (output, sink), (errors, error_sink) = os.pipe(), os.pipe(), os.pipe()
    for end in source, sink, error_sink:
        os.fchown(end, owner, -1)  # Or the command could not open /dev/stdout.
    return [output, errors, feed], (source, sink, error_sink)
