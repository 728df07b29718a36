"""The Unix user that a job runs as."""

import os
import pwd
import time
from functools import lru_cache
from typing import NamedTuple

from qdeck_daemon.agent.launcher.endings import LaunchError

_PATH = "/usr/local/bin:/usr/bin:/bin"


class Account(NamedTuple):
    home: str
    shell: str
    variables: dict[str, str]  # What every job of this user starts from.


def find_account(user: str) -> Account:
    """Answers are kept for up to a minute, because the user database may be remote."""
    return _look_up(user, time.monotonic() // 60)


@lru_cache(maxsize=256)
def _look_up(user: str, _minute: float) -> Account:
    try:
        entry = pwd.getpwnam(user)
        uid, home, shell = entry.pw_uid, entry.pw_dir, entry.pw_shell or "/bin/sh"
    except KeyError:
        if not user.isdecimal():
            raise LaunchError(f"there is no user {user} on this node") from None
        uid, home, shell = int(user), "/", "/bin/sh"  # Common in containers.
    if uid != os.geteuid():
        raise LaunchError(f"this node's agent runs only its own user's jobs, not those of {user}")
    home = os.environ.get("HOME") or home
    variables = {"HOME": home, "USER": user, "LOGNAME": user, "SHELL": shell, "PATH": _PATH}
    return Account(home, shell, variables | {"HOSTNAME": os.uname().nodename})
