"""Hosts made of namespaces, each with its own name, address, /etc, /var/lib, /run and sshd.

They are joined by a switch in one more namespace, so this machine's own network is not touched and
cannot be reached. Everything else is shared, as home folders are in a real cluster. A host copies
/etc when it is made: make its users first.
"""

import os
import shlex
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import psutil

from tests.support.cluster import is_alive, wait_until
from tests.support.needs import need
from tests.support.public_install import public_folder, public_install
from tests.support.users import Commands, Login, etc_held_still, root

SSHD = "/usr/sbin/sshd"


class _Namespaces:
    """They last as long as a `cat` that reads from this process."""

    def __init__(self, *kinds):
        self._holder = subprocess.Popen(
            ["unshare", *kinds, "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        need(self._holder.stdout.readline(), "the right to make namespaces")
        self.pid = self._holder.pid
        self.entering = ["nsenter", f"--target={self.pid}", *kinds]
        self._network = os.readlink(f"/proc/{self.pid}/ns/net")
        assert self._network != os.readlink("/proc/self/ns/net")

    def sh(self, lines):
        done = subprocess.run([*self.entering, "sh", "-ec", lines], capture_output=True, text=True)
        assert done.returncode == 0, f"{lines}: {done.stderr}"

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(OSError):
                if os.readlink(f"/proc/{process.pid}/ns/net") == self._network:
                    found.append(process)
        return [each for each in found if each.pid != self.pid and is_alive(each.pid)]

    def running(self, *modules):
        """Any process may exit while it is looked at."""
        found = []
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                found += [process] if set(modules) & set(process.cmdline()) else []
        return found

    def empty(self):
        def is_empty():
            for process in (left := self.processes()):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            return not left

        wait_until(is_empty)

    def close(self):
        self.empty()
        self._holder.communicate()


class Host(Commands):
    """`run`, `ok` and `refused` are root's; `login` gives another user's."""

    def __init__(self, rack, name, number):
        self.name, self.address = name, f"10.77.0.{number}"
        self._rack, self._port, self._folder = rack, f"port{number}", rack.folder / name
        self._space = _Namespaces("--net", "--uts", "--mount")
        self.processes, self.running = self._space.processes, self._space.running

    def set_up(self):
        folder = self._folder
        (folder / "var-lib").mkdir(parents=True)
        self._rack.switch.sh(
            f"ip link add {self._port} type veth peer name eth0 netns {self._space.pid}\n"
            f"ip link set {self._port} master switch up"
        )
        with etc_held_still():
            self._space.sh(f"cp -a /etc {folder}/etc")
        self._space.sh(
            f"""mount --bind {folder}/etc /etc
            mount --bind {folder}/var-lib /var/lib; mount -t tmpfs tmpfs /run; mkdir /run/sshd
            mount --bind {self._rack.root.home} ~root
            hostname {self.name}; cp {self._rack.folder}/hosts /etc/hosts; : >/etc/resolv.conf
            echo {shlex.quote(f"PATH={public_install()}:$PATH")} >>/etc/profile
            ip link set lo up; ip address add {self.address}/24 dev eth0; ip link set eth0 up"""
        )
        self._start_sshd()

    def _start_sshd(self):
        settings = self._folder / "sshd_config"
        settings.write_text(
            f"HostKey {self._rack.folder}/host_key\nPidFile none\nStrictModes no\nUsePAM no\n"
            f"AuthorizedKeysFile {self._rack.folder}/user_key.pub\nPasswordAuthentication no\n"
            f"SetEnv PATH={self._rack.root.environment()['PATH']}\nSubsystem sftp internal-sftp\n"
        )
        self._space.sh(f"{SSHD} -f {settings} -E {self._folder}/sshd.log")
        wait_until(lambda: 22 in self.listening_ports())

    def login(self, user=None, env=None):
        return Login(user or self._rack.root, env, self._space.entering)

    def run(self, *words, **options):
        return self.login().run(*words, **options)

    def path(self, path):
        """Where this process finds one of the host's own files."""
        return type(self._folder)(f"/proc/{self._space.pid}/root{path}")

    def listening_ports(self):
        lines = self.ok("ss", "--no-header", "--listening", "--tcp", "--numeric").splitlines()
        return {int(line.split()[3].rpartition(":")[2]) for line in lines}

    def unplug(self):
        """Packets vanish, and neither end is told."""
        self._rack.switch.sh(f"ip link set {self._port} nomaster")

    def plug_in(self):
        self._rack.switch.sh(f"ip link set {self._port} master switch")

    def power_cycle(self):
        """Kill every process; only sshd comes back. The kernel's boot id stays the same."""
        self._space.empty()
        self._start_sshd()

    def close(self):
        self._space.close()


class Rack:
    """Hosts by name: `rack["n1"]`."""

    def __init__(self, names, stack):
        self.root, self.folder = root(), public_folder()
        self.switch = _Namespaces("--net")
        stack.callback(self.switch.close)
        self.switch.sh("ip link add switch type bridge; ip link set switch up")
        for key in "host_key", "user_key":
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key]
            subprocess.run(keygen, check=True)
        self.hosts = {}
        for number, name in enumerate(names, 1):
            self.hosts[name] = Host(self, name, number)
            stack.callback(self.hosts[name].close)
        lines = [f"{host.address} {name}\n" for name, host in self.hosts.items()]
        (self.folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        self.give_keys(self.root)
        for host in self.hosts.values():
            host.set_up()

    def __getitem__(self, name):
        return self.hosts[name]

    def give_keys(self, user):
        """Let a user log in to every host by SSH, and know the hosts' key."""
        folder = user.home / ".ssh"
        folder.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(self.folder / "user_key", folder / "id_ed25519")
        host_key = (self.folder / "host_key.pub").read_text()
        (folder / "known_hosts").write_text(f"{','.join(self.hosts)} {host_key}")
        for path in folder, *folder.iterdir():
            os.chown(path, user.uid, user.gid)


@contextmanager
def rack_of(*names):
    """Every process on the hosts is killed at the end."""
    need(os.path.exists(SSHD), "openssh-server")
    need(shutil.which("ip"), "iproute2")
    with ExitStack() as stack:
        yield Rack(names, stack)
