"""The Unix user that a job runs as."""

import ctypes
import grp
import os
import pwd
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from qdeck_daemon.agent.launcher.endings import LaunchError, NodeFault
from qdeck_daemon.agent.launcher.lanes import Mailbox

PATH = "/usr/local/bin:/usr/bin:/bin"
_FRESH_SECONDS = 60.0
_PR_SET_DUMPABLE = 4
_libc = ctypes.CDLL(None)
_prctl = _libc.prctl


class Account(NamedTuple):
    uid: int
    gid: int
    group: str
    groups: list[int]
    foreign: bool  # Not the agent's own user.
    home: str
    shell: str
    variables: dict[str, str]  # What every job of this user starts from.

    @property
    def owner(self) -> int:
        """For `chown`, to which -1 means no change."""
        return self.uid if self.foreign else -1

    def calls_to_become(self) -> list[tuple[str, Sequence[object]]]:
        calls = [("setresgid", [self.gid] * 3), ("setresuid", [self.uid] * 3)]
        return [("setgroups", [self.groups]), *calls] if self.foreign else []

    def become(self) -> None:
        """For good, so only in a forked child."""
        for name, values in self.calls_to_become():
            getattr(os, name)(*values)
        if self.foreign:
            _prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # Our memory holds other people's jobs.


Found = Callable[[Account | LaunchError], object]


class Accounts:
    """The user database may be remote, so each user is looked up on a thread of their own."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._known: dict[str, tuple[float, Account]] = {}
        self._waiting: dict[str, list[Found]] = {}

    def find(self, user: str, then: Found) -> None:
        known = self._known.get(user)
        if known and time.monotonic() < known[0]:
            then(known[1])
        elif user in self._waiting:
            self._waiting[user].append(then)
        else:
            self._waiting[user] = [then]
            self._mailbox.aside(partial(_look_up, user), partial(self._found, user))

    def _found(self, user: str, answer: Account | Exception) -> None:
        if isinstance(answer, Account):
            self._known[user] = time.monotonic() + _FRESH_SECONDS, answer
        elif not isinstance(answer, LaunchError):
            answer = NodeFault(f"could not look up the user {user}: {answer}")
        for then in self._waiting.pop(user):
            then(answer)


def _look_up(user: str) -> Account:
    own = os.geteuid()
    try:
        entry = pwd.getpwnam(user)
        uid, gid, home, shell = entry.pw_uid, entry.pw_gid, entry.pw_dir, entry.pw_shell
    except KeyError:
        if user != str(own):
            raise NodeFault(f"there is no user {user} on this node") from None
        uid, gid, home, shell = own, os.getegid(), "/", ""  # Common in containers.
    if own not in (0, uid):
        raise NodeFault(f"this node's agent is not root, so it cannot run the jobs of {user}")
    foreign, shell, group = uid != own, shell or "/bin/sh", str(gid)
    with suppress(KeyError):
        group = grp.getgrgid(gid).gr_name
    if not foreign:
        home = os.environ.get("HOME") or home
    variables = {"HOME": home, "USER": user, "LOGNAME": user, "SHELL": shell, "PATH": PATH}
    groups = _groups_of(user, gid) if foreign else []
    return Account(uid, gid, group, groups, foreign, home, shell, variables)


def _groups_of(user: str, gid: int) -> list[int]:
    """`os.getgrouplist` would hold the interpreter's lock while the name service is slow."""
    room = ctypes.c_int(os.sysconf("SC_NGROUPS_MAX"))
    groups = (ctypes.c_uint32 * room.value)()
    _libc.getgrouplist(os.fsencode(user), ctypes.c_uint32(gid), groups, ctypes.byref(room))
    return list(groups[: room.value])
