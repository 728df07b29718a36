"""The installed console on a real pty, with the bytes it sends and the screen they make."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import time

import pyte

from tests.support.cluster import BIN


class PtyConsole:
    def __init__(self, home, size=(80, 24), **environment):
        width, height = size
        self.sent = b""
        self.screen = pyte.Screen(width, height)
        self._stream = pyte.ByteStream(self.screen)
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", height, width, 0, 0))
        usual = {
            "QDECK_HOME": str(home),
            "HOME": str(home),
            "PATH": f"{BIN}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
        }
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", BIN / "qdeck"],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=usual | environment,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def press(self, keys):
        os.write(self._master, keys.encode())

    def read(self, timeout):
        """What arrives within `timeout`, not yet put on the screen."""
        if not select.select([self._master], [], [], timeout)[0]:
            return b""
        try:
            data = os.read(self._master, 1 << 16)
        except OSError:  # The console has exited.
            time.sleep(timeout)
            return b""
        self.sent += data
        return data

    def show(self, data):
        self._stream.feed(data)

    def text(self):
        return "\n".join(self.screen.display)

    def sees(self, text, timeout=60):
        """Wait for `text`; return the time at which its last byte arrived."""
        deadline, arrived = time.monotonic() + timeout, time.perf_counter()
        while text not in self.text():
            assert time.monotonic() < deadline, f"'{text}' never showed on:\n{self.text()}"
            data = self.read(0.2)
            while more := self.read(0):
                data += more
            arrived = time.perf_counter()
            self.show(data)
        return arrived
