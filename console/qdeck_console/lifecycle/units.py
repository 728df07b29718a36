"""systemd units for the processes of this machine, so that they start at boot."""

import os
import pwd
import re
import subprocess
from pathlib import Path

from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.systemd import is_booted, removes_shared_memory

UNIT_FOLDER = Path("/etc/systemd/system")
_LOGIND_SETTINGS = Path("/etc/systemd/logind.conf.d/qdeck.conf")
_UNIT = """\
[Unit]
Description={description}
Wants=network-online.target
After=network-online.target remote-fs.target nss-user-lookup.target
StartLimitIntervalSec=0

[Service]
Type=exec
User={user}
ExecStart={command}
Restart=on-failure
RestartSec=2
# 2: it was refused, and has said why. 3: another is already running.
RestartPreventExitStatus=2 3
{particulars}
[Install]
WantedBy=multi-user.target
"""
_SERVER = """\
ExecReload=/bin/kill -HUP $MAINPID
LimitNOFILE=524288
"""
_AGENT = """\
# Jobs outlive the agent, and may run out of memory.
KillMode=process
OOMPolicy=continue
TasksMax=infinity
LimitMEMLOCK=infinity
"""


def unit_text(description: str, command: list[str], *, is_agent: bool) -> str:
    return _UNIT.format(
        description=description,
        user=pwd.getpwuid(os.geteuid()).pw_name,
        command=_command_line(command),
        particulars=_AGENT if is_agent else _SERVER,
    )


def is_in_charge(unit: str, command: list[str]) -> bool:
    """Whether systemd runs this machine, and has this very command as that unit."""
    path = UNIT_FOLDER / unit
    return is_booted() and path.exists() and _command_line(command) in path.read_text()


def install(units: dict[str, str]) -> None:
    for name, text in units.items():
        (path := UNIT_FOLDER / name).write_text(text)
        path.chmod(0o644)
    systemctl("enable", *units)


def spare_shared_memory() -> Path | None:
    """The file that had to be written for that, if any."""
    if not removes_shared_memory():
        return None
    _LOGIND_SETTINGS.parent.mkdir(mode=0o755, exist_ok=True)
    _LOGIND_SETTINGS.write_text("# Jobs outlive their owner's login.\n[Login]\nRemoveIPC=no\n")
    systemctl("kill", "--signal=HUP", "systemd-logind")  # Older ones cannot "reload".
    return _LOGIND_SETTINGS


def has_failed(unit: str) -> bool:
    return subprocess.run(["systemctl", "--quiet", "is-failed", unit]).returncode == 0


def systemctl(*words: str) -> None:
    done = subprocess.run(["systemctl", *words], capture_output=True, text=True)
    if done.returncode:
        raise Refusal(Fault.SERVER_TROUBLE, f"systemctl {words[0]} failed: {done.stderr.strip()}")


def _command_line(command: list[str]) -> str:
    return " ".join(map(_quoted, command))


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w./-]+", word, re.ASCII):
        return word
    plain = os.fsencode(word.replace("%", "%%").replace("$", "$$"))
    spelled = re.sub(rb'[^ -~]|["\\]', lambda odd: b"\\x%02x" % odd[0][0], plain)
    return f'"{spelled.decode()}"'
