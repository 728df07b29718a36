"""A real agent and launcher, driven by a small server that speaks the real protocol."""

import asyncio
import os
import pwd
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import count

import psutil
import pytest

from qdeck_protocol.agents import Ended, Join, Launch, Leave, Report, Started
from qdeck_protocol.home import attach
from qdeck_protocol.runs import RunKey
from qdeck_protocol.wire import Channel, Disconnected, Hello, Reply
from tests.support.cluster import is_alive, kill_and_wait, wait_until

USER = pwd.getpwuid(os.geteuid()).pw_name


def _has_threads(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).num_threads() > 1


class Node:
    def __init__(self, folder):
        self.home = folder / ("long" * 30)  # Too long for a socket's address.
        self.work, self.user_home = folder / "work", folder / "home"
        for path in self.home, self.work, self.user_home:
            path.mkdir()
        self.spool = self.home / "nodes" / "n1"
        self.command = [sys.executable, "-m", "qdeck_daemon.agent", "--home", self.home]
        self.command += ["--name", "n1"]
        self.reports = []  # Those of the present connection.
        self.before, self.environment = (), {}
        self._numbers = count(1)
        self._news = asyncio.Event()
        self._server = self._channel = self.agent = None

    async def start_server(self):
        listener = socket.socket(socket.AF_UNIX)
        (self.home / "socket").unlink(missing_ok=True)
        attach(listener, str(self.home), listen=True)
        self._server = await asyncio.start_unix_server(self._serve, sock=listener)

    def stop_server(self):
        self._server.close()
        if self._channel:
            self._channel.close()
        self.reports = []

    async def _serve(self, reader, writer):
        channel = self._channel = Channel(reader, writer)
        reports = self.reports = []
        try:
            assert (await channel.receive(Hello)).role == "agent"
            channel.send(Reply(0))
            while True:
                reports.append(await channel.receive(Report))
                self._news.set()
        except Disconnected:
            channel.close()

    def start_agent(self):
        self.reports = []
        environment = {"HOME": str(self.user_home), "AGENT_SECRET": "1"} | self.environment
        self.agent = subprocess.Popen([*self.before, *self.command], env=environment)

    async def restart(self, before=(), **environment):
        """A new agent and launcher, started through the command `before`."""
        self.before, self.environment = before, environment
        self.kill_agent()
        await asyncio.to_thread(kill_and_wait, *self.launcher_pids())
        self.start_agent()
        await self.joined()

    def kill_agent(self):
        self.agent.kill()
        self.agent.wait()

    def launcher_pids(self):
        wanted = ["qdeck_daemon.agent.launcher", str(self.spool)]
        everyone = [one.info for one in psutil.process_iter(["cmdline", "pid"])]
        alike = [one["pid"] for one in everyone if (one["cmdline"] or [])[-2:] == wanted]
        return [pid for pid in alike if _has_threads(pid)]  # Its forks look the same.

    def send(self, *orders):
        self._channel.send(*orders)

    def order(self, script, shebang="#!/bin/sh\n", key=None, **changes):
        key = key or RunKey(next(self._numbers), None)
        fields = {
            "user": USER,
            "arguments": [],
            "variables": {},
            "files": {},
            "folder": str(self.work),
            "shell": "",
            "login_shell": False,
            "output": str(self.work / "out"),
            "error": str(self.work / "err"),
            "umask": 0o077,
            "slots": (0,),
        }
        return Launch(key, script=os.fsencode(shebang + script), **fields | changes)

    def launch(self, *script, **changes):
        order = self.order(*script, **changes)
        self.send(order)
        return order.key

    async def run(self, *script, **changes):
        return await self.ended(self.launch(*script, **changes))

    async def report(self, kind, wanted=lambda report: True):
        async with asyncio.timeout(60):
            while True:
                for report in self.reports:
                    if isinstance(report, kind) and wanted(report):
                        return report
                self._news.clear()
                await self._news.wait()

    async def joined(self):
        return await self.report(Join)

    async def started(self, key):
        return await self.report(Started, lambda report: report.key == key)

    async def ended(self, key):
        return await self.report(Ended, lambda report: report.key == key)

    def read(self, name="out"):
        return os.fsdecode((self.work / name).read_bytes())

    async def written(self, name):
        """Wait for a job to write a line to this file."""
        await self.until(lambda: (self.work / name).exists() and self.read(name).endswith("\n"))
        return self.read(name)

    async def until(self, condition):
        return await asyncio.to_thread(wait_until, condition)

    async def close(self):
        pids = [self.agent.pid, *self.launcher_pids()]
        if self._channel:
            self.send(Leave("the test is over"))
        shutil.rmtree(self.home, ignore_errors=True)  # Reaches a launcher that has no agent.
        await self.until(lambda: not any(map(is_alive, pids)))
        self.agent.wait()
        self.stop_server()


@pytest.fixture
async def node(tmp_path):
    node = Node(tmp_path)
    await node.start_server()
    node.start_agent()
    try:
        await node.joined()
        yield node
    finally:
        await node.close()
