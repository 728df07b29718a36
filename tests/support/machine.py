"""An emulated machine that boots Debian, for what namespaces cannot show.

It has systemd, login sessions, version 2 cgroups with every controller, swap, and little enough
memory to run out of. qdeck is installed as the manual says. Its network leads nowhere: the only way
in is SSH from this machine's loopback address.
"""

import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.cluster import wait_until
from tests.support.needs import need, need_root
from tests.support.public_install import CHECKOUT, PYTHON, kept_folder, run_tool
from tests.support.users import Commands

QEMU = "qemu-system-x86_64"
PATIENCE_SECONDS = 300  # Emulation is some twenty times as slow as the host.
_PACKAGES = (
    "nfs-kernel-server,"
    "systemd-sysv,dbus,libpam-systemd,udev,openssh-server,procps,python3,linux-image-cloud-amd64"
)
_SET_UP = """
echo box >/etc/hostname; echo '127.0.0.1 localhost box' >/etc/hosts
printf '[Match]\\nType=ether\\n[Network]\\nAddress=10.0.2.15/24\\n' >/etc/systemd/network/a.network
systemctl --quiet enable systemd-networkd
echo 'AuthorizedKeysFile /etc/ssh/key.pub' >/etc/ssh/sshd_config.d/key.conf
useradd --create-home --shell /bin/bash --password '*' ann
useradd --home-dir /nfs/bob --shell /bin/bash --password '*' bob
head -c 512M /dev/urandom >/swap; chmod 600 /swap; mkswap --quiet /swap
echo '/swap none swap' >/etc/fstab
"$0" -m venv /opt/qdeck && /opt/qdeck/bin/pip install --quiet --no-index /wheels/*
echo 'PATH=/opt/qdeck/bin:$PATH' >/etc/profile.d/qdeck.sh
"""


class Session(Commands):
    """Each command has a login session of its own."""

    def __init__(self, ssh, variables=()):
        self._ssh, self._variables = ssh, variables

    def with_variables(self, **variables):
        return Session(self._ssh, [f"{name}={value}" for name, value in variables.items()])

    def run(self, *words, stdin=""):
        line = shlex.join(["env", *self._variables, *map(str, words)])
        return subprocess.run(
            [*self._ssh, f". /etc/profile; {line}"],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    def sh(self, lines):
        return self.ok("bash", "-ec", lines)


class Machine:
    """`root`, `ann` and `bob` run commands on it. Bob's home folder is left to be mounted."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        ssh = ["ssh", "-F", "none", "-i", folder / "key", "-p", str(self._port)]
        ssh += ["-oStrictHostKeyChecking=no", f"-oUserKnownHostsFile={folder}/known_hosts"]
        ssh += ["-oLogLevel=error", "-oBatchMode=yes", "-oConnectTimeout=30"]
        users = "root", "ann", "bob"
        self.root, self.ann, self.bob = (Session([*ssh, f"{user}@127.0.0.1"]) for user in users)
        self._folder, self._emulator = folder, None

    def switch_on(self):
        root = self._folder / "root"
        self._emulator = subprocess.Popen(
            [
                *(QEMU, "-nodefaults", "-display", "none", "-no-reboot", "-smp", "2", "-m", "1536"),
                *("-kernel", root / "vmlinuz", "-initrd", root / "initrd.img"),
                *("-append", "root=/dev/vda rw console=ttyS0 mitigations=off"),
                *("-serial", f"file:{self._folder}/console.log"),
                *("-drive", f"file={self._folder}/disk,format=raw,if=virtio"),
                "-nic",
                f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{self._port}-:22",
            ]
        )

        def has_booted():
            assert self._emulator.poll() is None, f"See {self._folder}/console.log"
            return self.root.run("systemctl", "is-system-running", "--wait").stdout

        wait_until(has_booted, PATIENCE_SECONDS)

    def shut_down(self):
        self.root.run("systemctl", "poweroff")
        self._emulator.wait(PATIENCE_SECONDS)

    def cut_power(self):
        if self._emulator:
            self._emulator.kill()
            self._emulator.wait()


@contextmanager
def booted_machine(folder):
    need_root("build a machine's disk")
    need(shutil.which(QEMU), "qemu-system-x86")
    need(shutil.which("mmdebstrap"), "mmdebstrap")
    _make_disk(folder)
    machine = Machine(folder)
    try:
        machine.switch_on()
        yield machine
    finally:
        machine.cut_power()
        (folder / "disk").unlink()
        shutil.rmtree(folder / "root")


def _make_disk(folder):
    root = folder / "root"
    run_tool("cp", "-a", kept_folder("debian", _PACKAGES, _bootstrap) / "root", root)
    python = Path(PYTHON).parents[1]
    shutil.copytree(python, root / python.relative_to("/"), symlinks=True)
    run_tool(sys.executable, "-m", "pip", "wheel", "--wheel-dir", root / "wheels", CHECKOUT)
    run_tool("ssh-keygen", "-t", "ed25519", "-N", "", "-f", folder / "key")
    run_tool("install", "--mode=644", folder / "key.pub", root / "etc/ssh")
    run_tool("chroot", root, "sh", "-ec", _SET_UP, PYTHON)
    run_tool("mkfs.ext4", "-d", root, folder / "disk", "3G")


def _bootstrap(folder):
    run_tool("mmdebstrap", "--variant=minbase", f"--include={_PACKAGES}", "trixie", folder / "root")
