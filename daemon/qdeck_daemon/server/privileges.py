"""How a shared cluster's server gives up root."""

import importlib
import os
import pwd
from pathlib import Path

from qdeck_protocol.home import SHARED_FILE, state_folder
from qdeck_protocol.refusal import Fault, Refusal

# Otherwise imported on first use, when the installation may no longer be readable.
_NEEDED_LATER = (
    "qdeck_daemon.server.certificate", "cryptography.hazmat.backends.openssl.backend",
    "concurrent.futures.thread", "email.generator", "email.policy", "encodings.idna",
    "encodings.unicode_escape", "encodings.utf_8_sig", "unicodedata", "_strptime",
)  # fmt: skip


def server_account(home: Path) -> pwd.struct_passwd:
    if os.geteuid() != 0:
        raise Refusal(
            Fault.NOT_ALLOWED, f"The cluster in {home} is shared; only root can start it."
        )
    name = (home / SHARED_FILE).read_text().strip()
    try:
        if (account := pwd.getpwnam(name)).pw_uid != 0:
            return account
    except KeyError:
        pass
    raise Refusal(
        Fault.BAD_SETTINGS,
        f"{home / SHARED_FILE} must name the server's account, which cannot be root, and holds "
        f"'{name}'. Put that right with: qdeck up --shared --account qdeck",
    )


def give_up_root(home: Path, account: pwd.struct_passwd) -> None:
    """The state folder becomes the account's, with whatever root has moved or unpacked there."""
    for module in _NEEDED_LATER:
        importlib.import_module(module)
    folder = Path(state_folder(str(home)))
    folder.mkdir(mode=0o700, exist_ok=True)
    folder.chmod(0o700)
    for path in *folder.iterdir(), folder:
        if path.lstat().st_nlink == 1 or path == folder:
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    os.environ.update(HOME=account.pw_dir, USER=account.pw_name, LOGNAME=account.pw_name)
