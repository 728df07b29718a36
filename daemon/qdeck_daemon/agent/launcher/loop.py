"""The launcher's event loop and its connection to the agent."""

import os
import select
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from qdeck_daemon.agent.complaints import complain
from qdeck_daemon.agent.launcher.endings import NodeFault
from qdeck_daemon.agent.launcher.lanes import Mailbox
from qdeck_daemon.agent.launcher.ledger import Ledger
from qdeck_daemon.agent.launcher.supervisor import Supervisor
from qdeck_daemon.agent.link import ERRANDS, SHUTDOWN_SIGNAL, Frames, Poll
from qdeck_daemon.agent.spool import WATCH_SECONDS, Lock
from qdeck_protocol.agents import (
    Configure,
    Forget,
    Heartbeat,
    Kill,
    Launch,
    Leave,
    Order,
    RunCommand,
    SendSignal,
    SetWalltime,
)
from qdeck_protocol.cluster import Load
from qdeck_protocol.codec import decode
from qdeck_protocol.home import SOCKET_FILE, attach
from qdeck_protocol.reasons import End
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.runs import Ending, RunKey
from qdeck_protocol.units import KIB

_Message = Order | Poll
_LONELY_SECONDS = 5.0  # With no job and no agent for this long it exits; the journal has it all.
_LEAVE_SECONDS = 30.0  # A process in a hung system call cannot be killed; do not wait for ever.


class _Heading(Record):
    type: str
    key: RunKey


class Launcher:
    def __init__(self, spool: str, lock: Lock) -> None:
        self._lock = lock
        self._mailbox = Mailbox()
        # Jobs would inherit an ignored signal, but no handler.
        for number in signal.valid_signals():
            if number == signal.SIGCHLD or signal.getsignal(number) is signal.SIG_IGN:
                signal.signal(number, lambda *_: None)
        signal.signal(SHUTDOWN_SIGNAL, lambda *_: self._mailbox.post(self._shut_down))
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        signal.set_wakeup_fd(self._mailbox.bell, warn_on_full_buffer=False)
        self._ledger = Ledger(spool)
        self._events = select.poll()
        self._supervisor = Supervisor(spool, self._ledger, self._mailbox, self._events)
        os.makedirs(os.path.join(spool, ERRANDS), 0o700, exist_ok=True)
        self._side_door = _listen(os.path.join(spool, ERRANDS))
        self._listener = _listen(spool)
        self._listeners = self._listener.fileno(), self._side_door.fileno()
        self._supervisor.spawner.sockets = self._listeners
        self._agent: socket.socket | None = None
        self._frames = Frames()
        for source in *self._listeners, self._mailbox.fileno():
            self._events.register(source, select.POLLIN)
        self._needed_at = self._next_round = time.monotonic()
        self._health: tuple[str, bool] | None = None  # As the server was last told.
        self._unsent = 0
        self._leave_by: float | None = None
        self._code, self._outdated = _code_on_disk(), False

    def run(self) -> None:
        supervisor = self._supervisor
        while self._leave_by is None or (supervisor.jobs and time.monotonic() < self._leave_by):
            wait = min(supervisor.due, self._next_round) - time.monotonic()
            ready = dict(self._events.poll(max(wait, 0) * 1000))
            if self._listener.fileno() in ready:
                self._accept()
            elif self._agent and ready.get(self._agent.fileno(), 0) & ~select.POLLOUT:
                self._receive(self._agent)
            if self._mailbox.fileno() in ready:
                self._mailbox.silence()
            for descriptor in ready.keys() & supervisor.desk.visitors.keys():
                if visitor := supervisor.desk.visitors.get(descriptor):
                    supervisor.desk.hear(visitor)
            if self._side_door.fileno() in ready:
                supervisor.desk.admit(self._side_door)
            supervisor.advance()
            if time.monotonic() >= self._next_round:
                self._do_round()
            self._ledger.flush()
            self._send()
        supervisor.sweep()

    def _do_round(self) -> None:
        now = time.monotonic()
        self._next_round = now + WATCH_SECONDS
        self._supervisor.sweep()
        self._supervisor.check_vitals()
        if self._agent or self._supervisor.jobs:
            self._needed_at = now
        if self._lock.was_deleted():
            self._leave("the node's folder was deleted")
        elif now - self._needed_at > _LONELY_SECONDS:
            self._leave("no agent is running")
        elif self._outdated and not self._supervisor.jobs and not self._ledger.flush():
            self._leave("qdeck was upgraded")  # The agent starts the new one.

    @property
    def _takes_launches(self) -> bool:
        """At shutdown they are turned down, so that they go to another node."""
        return self._leave_by is None or self._supervisor.vitals.is_shutting_down

    def _shut_down(self) -> None:
        # Told first, the server gives this node no more work as its cores come free.
        self._supervisor.vitals.is_shutting_down = True
        self._beat(self._supervisor.heartbeat(Load()))
        self._leave("The node was shut down, or systemd stopped its jobs.", End.NODE_LOST)

    def _leave(self, why: str, cause: End = End.CANCELLED) -> None:
        if self._leave_by is None:
            self._leave_by = time.monotonic() + _LEAVE_SECONDS
            # The next agent must wait for the next launcher.
            self._events.unregister(self._listener)
            self._supervisor.stop_all(Ending(cause, time.time(), note=why))

    def _accept(self) -> None:
        """The newest connection wins; the server repeats whatever the old one did not deliver."""
        self._hang_up()
        self._agent, _ = self._listener.accept()
        self._agent.setblocking(False)
        self._supervisor.spawner.sockets = (*self._listeners, self._agent.fileno())
        self._frames = Frames()
        self._ledger.retell()
        self._health = None
        self._outdated = self._code != _code_on_disk()

    def _hang_up(self) -> None:
        if self._agent:
            self._events.unregister(self._agent)
            self._agent.close()
            self._agent = None

    def _receive(self, agent: socket.socket) -> None:
        try:
            data = agent.recv(64 * KIB)
        except OSError:
            data = b""
        if not data:
            self._hang_up()
        for frame in self._frames.feed(data):
            try:
                message = decode(frame[4:], _Message)
            except Refusal as refusal:
                complain(f"An order was left out. {refusal.text}")
                self._turn_down(frame[4:], refusal)
                continue
            match message:
                case Launch() as launch if self._takes_launches:
                    self._supervisor.launch(launch)
                case Forget(keys):
                    self._ledger.forget(keys)
                case Kill() as kill:
                    self._supervisor.kill(kill)
                case SetWalltime() as change:
                    self._supervisor.set_walltime(change)
                case SendSignal() as order:
                    self._supervisor.send_signal(order)
                case RunCommand(command):
                    complain(f"Running an administrator's command: {command}")
                    self._supervisor.vitals.run_command(command)
                case Configure() as settings:
                    self._supervisor.premises.configure(settings)
                    self._supervisor.check_vitals()
                case Poll(machine):
                    self._beat(self._supervisor.heartbeat(machine))
                case Leave(why):
                    self._leave(why)

    def _beat(self, beat: Heartbeat) -> None:
        health, self._unsent = (beat.load.unhealthy, beat.load.out_of_memory), self._unsent + 1
        every = self._supervisor.premises.settings.heartbeat_every
        if self._unsent >= every or health != self._health:
            self._health, self._unsent = health, 0
            self._ledger.tell(beat)

    def _turn_down(self, order: bytes, refusal: Refusal) -> None:
        """Or a launch that cannot be read would seem to run for ever."""
        with suppress(Refusal):
            if (heading := decode(order, _Heading)).type == Launch.__name__:
                error = NodeFault(f"could not read the order to start it: {refusal.text}")
                if not self._ledger.knows(heading.key):
                    self._supervisor.kill(Kill(heading.key, error.ending()))

    def _send(self) -> None:
        outbox = self._ledger.outbox
        if not self._agent:
            outbox.clear()
            return
        if outbox:
            with suppress(OSError):  # Either it is slow, or the next read shows that it is gone.
                del outbox[: self._agent.send(outbox)]
        self._events.register(self._agent, select.POLLIN | (select.POLLOUT if outbox else 0))


def _code_on_disk() -> set[float]:
    with suppress(OSError):
        return {path.stat().st_mtime for path in Path(__file__).parent.glob("*.py")}
    return set()


def _listen(spool: str) -> socket.socket:
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(spool, SOCKET_FILE))
    listener = socket.socket(socket.AF_UNIX)
    attach(listener, spool, listen=True)
    listener.listen()
    return listener
