"""The settings file, as the server reads it at its start and on every reload."""

import socket
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from qdeck_daemon.core.scheduler import Scheduler
from qdeck_daemon.core.site import Site
from qdeck_daemon.reading.site_file import read_site
from qdeck_protocol.home import SETTINGS_FILE, is_shared
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import count

_AS_IN_THE_FILE = {
    **dict.fromkeys(("features", "gpus", "node_queues"), "nodes"),
    "terms": "limits, shares or access lists",
}


def read_settings(home: str) -> Site:
    path, shared = Path(home, SETTINGS_FILE), is_shared(home)
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        if path.is_symlink():  # Going on with none would lift limits and delete old history.
            raise Refusal(
                Fault.BAD_SETTINGS,
                f"{path} is a link to {path.readlink()}, which is missing. Put that back, or "
                "delete the link to do without settings.",
            ) from None
        data = b""
    except OSError as error:
        fix = f" Let it with: chmod 644 {path}" * isinstance(error, PermissionError)
        raise Refusal(
            Fault.BAD_SETTINGS, f"The server cannot read {path}: {error.strerror}.{fix}"
        ) from None
    return replace(read_site(data, str(path), socket.gethostname()), shared=shared)


def differences(old: Site, new: Site) -> list[str]:
    changed = (name for name in Site.__struct_fields__ if getattr(old, name) != getattr(new, name))
    return list(dict.fromkeys(_AS_IN_THE_FILE.get(name, name) for name in changed))


def stranded_words(core: Scheduler) -> list[str]:
    """For each queue that has left the settings while jobs wait in it."""
    waiting = Counter[str]()
    for (queue, _), tasks in core.backlog.census.items():
        waiting[queue] += tasks
    return [
        f"queue {queue} is gone, so {count(tasks, 'job')} in it cannot start"
        for queue, tasks in waiting.items()
        if tasks and queue not in core.site.queues
    ]
