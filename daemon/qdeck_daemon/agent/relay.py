"""The agent: keeps a launcher alive and connected to the server.

It holds no state of its own. Whenever either connection is lost it drops both and joins again
with the launcher's inventory, so there is one way to recover, whichever process died.
"""

import asyncio
import logging
import os
import resource
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial

from msgspec.structs import replace

from qdeck_daemon.agent.checkup import serve_checkup
from qdeck_daemon.agent.door import Door
from qdeck_daemon.agent.errands import serve_errand
from qdeck_daemon.agent.link import Frames, Inventory, Poll
from qdeck_daemon.agent.machine import measure_load
from qdeck_daemon.agent.racing import first_of
from qdeck_daemon.agent.scope import scope_words
from qdeck_daemon.agent.spool import WATCH_SECONDS, Lock
from qdeck_protocol.agents import HEARTBEAT_SECONDS, Join, Leave
from qdeck_protocol.client import open_channel
from qdeck_protocol.codec import decode
from qdeck_protocol.home import ALREADY_RUNNING, attach
from qdeck_protocol.joining import Membership, call_server, was_removed
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.tunnel import CallBack
from qdeck_protocol.units import MIB
from qdeck_protocol.wire import Channel, Disconnected, Role, Tagged

log = logging.getLogger(__name__)
_STEADY_SECONDS = 1.0  # A connection that lasted this long is retried at once.


class Agent:
    """With a `member`ship it reaches the server over the network, and else by its socket."""

    def __init__(
        self, home: str, spool: str, lock: Lock, offer: Join, member: Membership | None = None
    ) -> None:
        self._member = member
        self._scope = scope_words(offer.node)
        self._file_limits = resource.getrlimit(resource.RLIMIT_NOFILE)  # Jobs still get these.
        self._errands: set[asyncio.Task[None]] = set()
        self._home = home
        self._spool = spool
        self._lock = lock
        self._offer = offer
        self._launcher: subprocess.Popen[bytes] | None = None
        self._leaving = False
        self._last_trouble = ""

    async def run(self) -> None:
        """Return when told to leave, on SIGTERM or SIGINT, or once the spool is deleted."""
        most_files = self._file_limits[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        stop = asyncio.Event()
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        duties = [self._until_deleted(), stop.wait()]
        if self._member:
            duties.append(Door(self._home, self._member, most_files).serve())
        if not (self._member and self._member.login):
            duties.append(self._serve())
        await first_of(*duties)

    async def _until_deleted(self) -> None:
        while not self._lock.was_deleted():
            await asyncio.sleep(WATCH_SECONDS)
        log.warning("Stopping, because %s was deleted.", self._spool)

    async def _serve(self) -> None:
        clock, pauses = asyncio.get_running_loop().time, _pauses()
        while not self._lock.was_deleted():
            began = clock()
            with closing(await self._reach_launcher()) as launcher:
                try:
                    await self._join_and_relay(launcher)
                except Refusal as refusal:
                    if await self._means_removal(refusal):
                        await _dismiss(launcher)
                    self._report(refusal)
            # A member waits for a stopped cluster to come back, for as long as it is a member.
            if self._leaving and not self._member:
                return
            self._leaving = False
            if clock() - began > _STEADY_SECONDS:
                pauses = _pauses()
            await asyncio.sleep(next(pauses))

    async def _means_removal(self, trouble: Refusal) -> bool:
        member = self._member
        return bool(member and trouble.fault is Fault.NOT_ALLOWED and await was_removed(member))

    def _report(self, trouble: Refusal) -> None:
        if self._member and trouble.fault is Fault.NOT_ALLOWED:
            raise trouble
        if trouble.text != self._last_trouble:
            log.warning("%s Trying again.", trouble.text)
        self._last_trouble = trouble.text

    async def _call_server(self, role: Role) -> Channel:
        if self._member:
            return await call_server(self._member, role)
        return await open_channel(self._home, role)

    async def _call_back(self, order: CallBack) -> None:
        try:
            with closing(await self._call_server("errand")) as channel:
                channel.send(order.ticket)
                if order.key:
                    await serve_errand(channel, order.key, self._spool)
                else:
                    await serve_checkup(channel, self._spool)
        except Disconnected:
            pass
        except Exception:
            log.exception("An errand failed.")

    async def _reach_launcher(self) -> Channel:
        pauses = _pauses()
        while True:
            connection = socket.socket(socket.AF_UNIX)
            try:
                attach(connection, self._spool)
            except OSError:
                connection.close()
            else:
                return Channel(*await asyncio.open_unix_connection(sock=connection))
            if not self._launcher or self._launcher.poll() is not None:
                self._start_launcher()
            await asyncio.sleep(next(pauses))

    def _start_launcher(self) -> None:
        path = os.path.join(self._spool, "launcher.log")
        if self._launcher and self._launcher.returncode == 2:
            raise Refusal(Fault.SERVER_TROUBLE, f"The launcher cannot start. See why in {path}")
        if self._scope and self._launcher and self._launcher.returncode == 1:
            log.warning("systemd gave the launcher no scope of its own. See why in %s", path)
            self._scope = ()
        elif self._launcher and self._launcher.returncode not in (0, ALREADY_RUNNING):
            log.warning("The launcher has gone. Starting another.")
        try:
            with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as output:
                self._launcher = subprocess.Popen(
                    [
                        *self._scope,
                        sys.executable,
                        "-m",
                        "qdeck_daemon.agent.launcher",
                        self._spool,
                    ],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd="/",
                    start_new_session=True,
                    preexec_fn=partial(
                        resource.setrlimit, resource.RLIMIT_NOFILE, self._file_limits
                    ),
                )
        except OSError as error:
            raise Refusal(Fault.SERVER_TROUBLE, f"The launcher cannot start: {error}") from None

    async def _join_and_relay(self, launcher: Channel) -> None:
        inventory = await launcher.receive(Inventory)
        with closing(await self._reach_server(launcher)) as server:
            server.send(replace(self._offer, spool=inventory.spool, runs=inventory.runs))
            log.info("Joining as %s.", self._offer.node)
            self._last_trouble = ""
            await first_of(
                self._pass_orders(server, launcher),
                _pass_reports(launcher, server),
                _poll(launcher),
            )

    async def _reach_server(self, launcher: Channel) -> Channel:
        """Reports wait in the launcher's connection meanwhile, and its death is still noticed."""
        pauses = _pauses()
        while not _has_hung_up(launcher):
            try:
                return await self._call_server("agent")
            except Refusal as refusal:
                self._report(refusal)
            await asyncio.sleep(next(pauses))
        raise Disconnected("The connection to the launcher was lost.")

    async def _pass_orders(self, server: Channel, launcher: Channel) -> None:
        frames = Frames()
        while data := await _read(server):
            batch = [(_kind_of(frame), frame) for frame in frames.feed(data)]
            if launcher.writer.is_closing():
                return
            launcher.writer.write(b"".join(frame for kind, frame in batch if kind != "CallBack"))
            for kind, frame in batch:
                if kind == "CallBack":
                    errand = asyncio.create_task(self._call_back(decode(frame[4:], CallBack)))
                    self._errands.add(errand)
                    errand.add_done_callback(self._errands.discard)
                elif kind == "Leave":
                    log.info("Leaving: %s", decode(frame[4:], Leave).why)
                    self._leaving = True
                    await asyncio.Future()  # The launcher hangs up once its jobs are gone.
        raise Disconnected


def _kind_of(frame: bytes) -> str:
    """Only two orders concern the agent; decoding the rest here too would slow launches."""
    if b"Leave" in frame or b"CallBack" in frame:
        tagged: Tagged = decode(frame[4:], Tagged)
        return tagged.type
    return ""


async def _pass_reports(launcher: Channel, server: Channel) -> None:
    while data := await _read(launcher):
        if not server.writer.is_closing():
            server.writer.write(data)
            with suppress(Disconnected):
                await server.drain()


async def _dismiss(launcher: Channel) -> None:
    """Its jobs were written off, and may be running elsewhere. It hangs up once they are gone."""
    launcher.send(Leave("The node was removed."))
    while await _read(launcher):
        pass


async def _poll(launcher: Channel) -> None:
    while True:
        launcher.send(Poll(measure_load()))
        await asyncio.sleep(HEARTBEAT_SECONDS)


async def _read(channel: Channel) -> bytes:
    try:
        return await channel.reader.read(MIB)
    except OSError:
        return b""


def _has_hung_up(channel: Channel) -> bool:
    """True even while earlier data is still unread."""
    if channel.writer.is_closing():
        return True
    watch = select.poll()
    watch.register(channel.writer.get_extra_info("socket"), select.POLLHUP)
    return bool(watch.poll(0))


def _pauses() -> Iterator[float]:
    pause = 0.01
    while True:
        yield pause
        pause = min(pause * 1.25, 1.0)
