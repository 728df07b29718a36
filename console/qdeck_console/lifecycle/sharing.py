"""The folder and the account of a cluster for all users of a machine."""

import os
import pwd
import stat
import subprocess
import sys
from pathlib import Path

from qdeck_protocol import home as homes
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import quoted

DEFAULT_ACCOUNT = "qdeck"
_STATE = (f"{homes.STORE_FILE}*", "members.json", "identity.pem", "audit.log", "server.log*")


def shared_home() -> Path:
    return Path(homes.find_home() if os.environ.get("QDECK_HOME") else homes.SHARED_HOME)


def require_root(deed: str) -> None:
    if os.geteuid() != 0:
        raise Refusal(Fault.NOT_ALLOWED, f"Only root can {deed}. Run this with sudo.")


def check_path(home: Path) -> None:
    """All users must reach the folder, and none may be able to put another in its place."""
    for folder in filter(Path.exists, home.resolve().parents):
        found = folder.stat()
        if found.st_uid != 0 or (found.st_mode & 0o022 and not found.st_mode & stat.S_ISVTX):
            trouble = f"others than root can change {folder}"
        elif not found.st_mode & stat.S_IXOTH:
            trouble = f"other users cannot enter {folder}"
        else:
            continue
        raise Refusal(
            Fault.BAD_PATH,
            f"{home} cannot hold a shared cluster, because {trouble}. Unset QDECK_HOME to use "
            f"{homes.SHARED_HOME}.",
        )


def mark_shared(home: Path, account: str = "") -> None:
    """A personal cluster's jobs and keys come along. Its server must not be running."""
    if account:
        (state := home / "server").mkdir(mode=0o700, exist_ok=True)
        for path in (path for pattern in _STATE for path in list(home.glob(pattern))):
            path.rename(state / path.name)
    marker = home / homes.SHARED_FILE
    marker.write_text(f"{account}\n")
    for path in filter(Path.exists, (marker, home / homes.SETTINGS_FILE)):
        path.chmod(0o644)
    home.chmod(0o755)


def ensure_account(name: str) -> bool:
    """Whether it had to be made."""
    try:
        if pwd.getpwnam(name).pw_uid == 0:
            raise Refusal(Fault.BAD_VALUE, "The server gives up root, so name another --account.")
        return False
    except KeyError:
        words = ["--system", "--no-create-home", "--home-dir", "/", "--shell", "/usr/sbin/nologin"]
    done = subprocess.run(
        ["/usr/sbin/useradd", *words, "--comment", "qdeck server", "--", name],
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Refusal(
            Fault.SERVER_TROUBLE,
            f"The server's account {quoted(name)} cannot be made: {done.stderr.strip()}\n"
            "Make it yourself, or name an existing one with --account.",
        )
    return True


def closed_folder() -> Path | None:
    """A folder that keeps other users from running this installation, if there is one."""
    links = [Path(sys.executable)]
    while links[-1].is_symlink():
        links.append(links[-1].parent / links[-1].readlink())
    needed = *links, links[-1].resolve(), Path(__file__)
    folders = (folder for path in needed for folder in reversed(path.parents))
    return next((each for each in folders if not each.stat().st_mode & stat.S_IXOTH), None)
