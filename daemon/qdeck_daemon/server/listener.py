"""The cluster's socket: who is let in, and as what."""

import asyncio
import os
import pwd
import socket
from collections import deque
from contextlib import suppress

from qdeck_daemon.core.control import Actor
from qdeck_daemon.dialects.serve import serve_command
from qdeck_daemon.server.agent_link import serve_agent
from qdeck_daemon.server.desk import Desk
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.overview import HISTORY_LENGTH, record_history
from qdeck_daemon.server.user_link import UserLink, refusal_of
from qdeck_protocol import home as homes
from qdeck_protocol.cluster import Totals
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.wire import VERSION, Channel, Disconnected, Hello, Reply

_HELLO_SECONDS = 30
_FAREWELL_SECONDS = 2


class Listener:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.history: deque[Totals] = deque(maxlen=HISTORY_LENGTH)
        self.owner = Actor(_user_name(os.geteuid()), administrator=True)
        self._channels: set[Channel] = set()

    async def serve(self) -> None:
        """Until the engine is stopped."""
        home = self.engine.home
        path = os.path.join(home, homes.SOCKET_FILE)
        with suppress(FileNotFoundError):
            os.unlink(path)  # Left by a server that was killed; we hold the lock.
        listening = socket.socket(socket.AF_UNIX)
        homes.attach(listening, home, listen=True)
        server = await asyncio.start_unix_server(self._connected, sock=listening, backlog=4096)
        recording = asyncio.create_task(record_history(self.engine, self.history))
        await self.engine.stopped.wait()
        recording.cancel()
        server.close()
        with suppress(FileNotFoundError):
            os.unlink(path)
        self.engine.catch_up()
        self.engine.agents.clear()
        await asyncio.sleep(0)  # Lets the answer to a shutdown be sent.
        for channel in self._channels:
            channel.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                closing = [channel.writer.wait_closed() for channel in self._channels]
                await asyncio.gather(*closing, return_exceptions=True)

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._channels.add(channel := Channel(reader, writer))
        try:
            await self._talk(channel, homes.peer_uid(writer.get_extra_info("socket")))
        except (Disconnected, TimeoutError, asyncio.CancelledError):
            pass
        except Exception as error:
            channel.send(Reply(0, refusal=refusal_of(error)))
        finally:
            self._channels.discard(channel)
            channel.close()

    async def _talk(self, channel: Channel, uid: int) -> None:
        if uid != os.geteuid():
            raise Refusal(
                Fault.NOT_ALLOWED,
                f"This is {self.owner.user}'s personal cluster. Start your own with: qdeck up",
            )
        async with asyncio.timeout(_HELLO_SECONDS):
            hello: Hello = await channel.receive(Hello)
        if hello.version != VERSION:
            raise Refusal(
                Fault.BAD_MESSAGE,
                f"This command speaks protocol version {hello.version} and the server version "
                f"{VERSION}. Use the same qdeck for both; after an upgrade, restart the server.",
            )
        channel.send(Reply(0))
        desk = Desk(self.engine, self.history, self.owner)
        match hello.role:
            case "relay":
                await serve_command(channel, desk)
            case "user":
                await UserLink(desk, channel).serve()
            case "agent":
                await serve_agent(self.engine, channel)


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:  # Containers often run under a number with no account.
        return str(uid)
