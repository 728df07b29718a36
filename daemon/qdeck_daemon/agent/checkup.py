"""A node's part of `qdeck doctor`. It needs no free core, so a full node is checked too."""

import asyncio
import os
import pwd
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from importlib.metadata import version

from qdeck_protocol.administration import Examination, Probe, Vitals
from qdeck_protocol.wire import Channel

PATIENCE_SECONDS = 5
_RUNNING = version("qdeck")
_ENTER = 'cd "$1" && { ls -d . || exit 5; } || { test -e "$1" && exit 3; exit 4; }'
_TROUBLES = {
    0: "",
    3: "cannot be entered by {user}.",
    4: "is missing, or hidden from {user}. Is its file system mounted?",
    5: "cannot be read. Is its mount stale?",
    None: f"did not answer in {PATIENCE_SECONDS} seconds. Is its mount hung?",
}


async def serve_checkup(channel: Channel, spool: str) -> None:
    asked: Examination = await channel.receive(Examination)
    channel.send(Vitals(_RUNNING, time.time(), shutil.disk_usage(spool).free))
    channel.send(await _probe(asked.user, asked.paths))
    await channel.drain()


async def _probe(user: str, paths: list[str]) -> Probe:
    try:
        finding = asyncio.to_thread(_account, user)
        account, groups = await asyncio.wait_for(finding, PATIENCE_SECONDS)
    except KeyError:
        return Probe(f"It has no user {user}, so their jobs cannot run there.")
    except TimeoutError:
        return Probe(f"Its user database did not answer in {PATIENCE_SECONDS} seconds.")
    if os.geteuid() not in (0, account.pw_uid):
        return Probe(f"Its agent is not root, and so cannot run {user}'s jobs.")
    paths = list(dict.fromkeys([account.pw_dir, *paths]))
    codes = await asyncio.gather(*(_enter(path, account, groups) for path in paths))
    texts = (_TROUBLES.get(code, _TROUBLES[5]).format(user=user) for code in codes)
    troubles = {path: text for path, text in zip(paths, texts, strict=True) if text}
    return Probe(uid=account.pw_uid, path_troubles=troubles)


def _account(user: str) -> tuple[pwd.struct_passwd, list[int]]:
    account = pwd.getpwnam(user)
    return account, os.getgrouplist(user, account.pw_gid)


async def _enter(path: str, account: pwd.struct_passwd, groups: list[int]) -> int | None:
    """In a process of the user's own, which alone is stuck if the mount hangs."""
    as_root = os.geteuid() == 0
    process = subprocess.Popen(
        ["/bin/sh", "-c", _ENTER, "sh", path.replace("\0", "")],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": os.defpath},
        start_new_session=True,
        user=account.pw_uid if as_root else None,
        group=account.pw_gid if as_root else None,
        extra_groups=groups if as_root else None,
    )
    deadline = time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    if process.returncode is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    return process.returncode
