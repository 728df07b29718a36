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
from pathlib import Path
from typing import Any

from qdeck_daemon.agent.site_scripts import PARALLEL, danger_in, defect_in
from qdeck_protocol.administration import Examination, Probe, Vitals
from qdeck_protocol.systemd import removes_shared_memory
from qdeck_protocol.wire import Channel

PATIENCE_SECONDS = 5
_RUNNING = version("qdeck")
_ENTER = 'cd "$1" && { ls -d . || exit 5; } || { test -e "$1" && exit 3; exit 4; }'
_ABSENT = 4
_RUNNABLE = f'test -e "$1" || test -L "$1" || exit {_ABSENT}; test -f "$1" && test -x "$1"'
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
    probe = await _probe(asked.user, asked.paths)
    scripts = [(setting, path, True) for setting, path in asked.scripts.items()]
    scripts += [(s, path + PARALLEL, False) for s, path, _ in scripts if s != "health_script"]
    troubles = await asyncio.gather(*(_script_trouble(*each[1:]) for each in scripts))
    for (setting, path, _), trouble in zip(scripts, troubles, strict=True):
        if trouble:
            probe.path_troubles[path] = f"is the {setting}, but {trouble}."
    probe.removes_shared_memory = await asyncio.to_thread(removes_shared_memory)
    channel.send(probe)
    await channel.drain()


async def _script_trouble(path: str, is_required: bool) -> str:
    if (code := await _exit_code(_RUNNABLE, path, {})) != 0:
        return "is missing or cannot be run" if is_required or code not in (_ABSENT, None) else ""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            return await asyncio.to_thread(
                lambda: danger_in(path, Path(path).resolve()) or defect_in(path)
            )
    except OSError:  # Which a time-out is too.
        return "it or its interpreter cannot be read"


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
    identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
    identity = identity if os.geteuid() == 0 else {}
    codes = await asyncio.gather(*(_exit_code(_ENTER, path, identity) for path in paths))
    texts = (_TROUBLES.get(code, _TROUBLES[5]).format(user=user) for code in codes)
    troubles = {path: text for path, text in zip(paths, texts, strict=True) if text}
    return Probe(uid=account.pw_uid, path_troubles=troubles)


def _account(user: str) -> tuple[pwd.struct_passwd, list[int]]:
    account = pwd.getpwnam(user)
    return account, os.getgrouplist(user, account.pw_gid)


async def _exit_code(check: str, path: str, identity: dict[str, Any]) -> int | None:
    """In a process of its own, which alone is stuck if the mount hangs."""
    process = subprocess.Popen(
        ["/bin/sh", "-c", check, "sh", path.replace("\0", "")],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": os.defpath},
        start_new_session=True,
        **identity,
    )
    deadline = time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    if process.returncode is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    return process.returncode
