"""Real Unix users, made for a test and removed after it."""

import fcntl
import os
import pwd
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.needs import need
from tests.support.public_install import public_folder, public_install


class Commands:
    """For whatever has a `run` that returns a finished process."""

    def ok(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, f"{words}: exit {done.returncode}: {done.stderr}"
        return done.stdout

    def refused(self, *words, **options):
        """What a command that must fail says."""
        done = self.run(*words, **options)
        assert done.returncode != 0, f"{words} succeeded: {done.stdout}"
        assert "Traceback" not in done.stderr, done.stderr
        return done.stderr + done.stdout


class User(NamedTuple):
    name: str
    uid: int
    gid: int
    home: Path

    def becoming(self):
        """The words that go before a command to run it as this user, in their home folder."""
        identity = [f"--reuid={self.uid}", f"--regid={self.gid}", "--init-groups"]
        return ["setpriv", *identity, "env", "-C", str(self.home)]

    def environment(self):
        path = f"{public_install()}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
        names = {"USER": self.name, "LOGNAME": self.name}
        return {"HOME": str(self.home), "PATH": path, "LANG": "C.UTF-8"} | names


class Login(Commands):
    """Runs the public install's commands as one user; `entering` leads to another host."""

    def __init__(self, user, env=None, entering=()):
        self.user, self.env = user, user.environment() | (env or {})
        self._before = [*entering, *user.becoming()]

    def words(self, *words):
        return [*self._before, *map(str, words)]

    def run(self, *words, stdin="", env=None):
        return subprocess.run(
            self.words(*words),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            env=self.env | (env or {}),
            timeout=90,
        )


def need_root():
    need(os.geteuid() == 0, "a root account to run the tests")


def root():
    """Root, with an empty home folder in place of the real one."""
    need_root()
    return User("root", 0, 0, public_folder())


def unique_name(stem):
    return f"qd{stem}{secrets.token_hex(3)}"


@contextmanager
def unix_group(stem):
    need_root()
    _administer("groupadd", name := unique_name(stem))
    try:
        yield name
    finally:
        _administer("groupdel", "--force", name)


@contextmanager
def unix_user(stem, groups=(), shell="/bin/bash"):
    """The name holds `stem`. The home folder is private, and the same on every test host."""
    need_root()
    name = unique_name(stem)
    home = public_folder() / name
    # The password * matches nothing, but unlike ! lets sshd admit the user's keys.
    options = ["--password", "*", "--shell", shell, "--groups", ",".join(groups)]
    # Numbers are drawn by lot, so that a user never inherits what an earlier one left behind.
    lowest = f"UID_MIN={20000 + secrets.randbelow(39000)}"
    _administer("useradd", "--no-log-init", "-M", "-d", home, "-K", lowest, *options, name)
    try:
        entry = pwd.getpwnam(name)
        home.mkdir(mode=0o700)
        os.chown(home, entry.pw_uid, entry.pw_gid)
        yield User(name, entry.pw_uid, entry.pw_gid, home)
    finally:
        _administer("userdel", "--force", name)


@contextmanager
def unix_users(*stems):
    with ExitStack() as stack:
        yield [stack.enter_context(unix_user(stem)) for stem in stems]


@contextmanager
def etc_held_still():
    """Tests run side by side, and the files that `useradd` has in /etc come and go."""
    folder = os.open("/etc", os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _administer(program, *words):
    with etc_held_still():
        done = subprocess.run([f"/usr/sbin/{program}", *words], capture_output=True, text=True)
    assert done.returncode == 0, f"{program}: {done.stderr}"
