"""Debian's real Slurm with several nodes, in a network namespace that leads nowhere."""

import os
import shutil
import subprocess
from contextlib import suppress

import psutil

from tests.support.cluster import Cluster, is_alive, wait_until
from tests.support.needs import need, need_root
from tests.support.public_install import public_folder

NODES = 5
SYSTEM_PATH = "/usr/sbin:/usr/bin:/bin"
_CLIENTS = ("squeue", "sinfo", "scontrol", "sbatch", "scancel", "sacct")
_SETTINGS = """\
ClusterName=hpc
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=2
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
MessageTimeout=3
KillWait=2
MaxArraySize=100001
MaxJobCount=200000
ReturnToService=2
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=DEFAULT CPUs=8 RealMemory=7300
NodeName=n1 NodeHostname=localhost Port=17001 Features=fast Gres=gpu:2
NodeName=n[2-5] NodeHostname=localhost Port=[17002-17005]
PartitionName=batch Nodes=n[1-5] Default=YES
PartitionName=medium Nodes=n[1-5] MaxTime=2:00:00
PartitionName=small Nodes=n5 MaxTime=10
"""
_ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=localhost
AccountingStoragePass={folder}/munge.socket
AccountingStorageEnforce=limits,qos
JobAcctGatherType=jobacct_gather/linux
"""
_DATABASE = """\
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
DbdHost=localhost
SlurmUser=root
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""


class Slurm:
    """Nodes n1 to n5 have 8 cores and 7300 MiB each; n1 also has 2 GPUs and the feature `fast`."""

    def __init__(self, accounting=False, settings=""):
        need_root("start Slurm")
        for program in "slurmctld", "slurmd", "munged", "squeue", *["slurmdbd"] * accounting:
            need(shutil.which(program, path=SYSTEM_PATH), program)
        self.folder, self.daemons = public_folder(), {}
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf"), "PATH": SYSTEM_PATH}
        self.accounting, self._settings = accounting, settings

    def __enter__(self):
        # The C library resolves no name at all while 127.0.0.1 is the only address.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo"
        ready = f"{network} && hostname localhost && echo && exec cat"
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "sh", "-c", ready],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.env,
        )
        need(self._holder.stdout.readline(), "the right to make namespaces")
        self.entering = ["nsenter", f"--target={self._holder.pid}", "--net", "--uts"]
        try:
            self._start_all()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        """End everything in the namespace, jobs included."""
        network = os.readlink(f"/proc/{self._holder.pid}/ns/net")
        assert network != os.readlink("/proc/self/ns/net")

        def is_empty():
            left = []
            for process in psutil.process_iter():
                with suppress(OSError, psutil.NoSuchProcess):
                    if os.readlink(f"/proc/{process.pid}/ns/net") == network:
                        left += [process] * is_alive(process.pid)
                        process.kill()
            return not left

        wait_until(is_empty)
        self._holder.communicate()
        for daemon in self.daemons.values():
            daemon.wait()

    def _start_all(self):
        folder = self.folder
        (folder / "state").mkdir()
        (folder / "spool").mkdir()
        text = (_SETTINGS + _ACCOUNTING * self.accounting).format(folder=folder)
        (folder / "slurm.conf").write_text(text + self._settings)
        # No cgroups are used, but slurmd loads a plugin regardless, and the v2 one needs systemd.
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n")
        # Slurm counts only GPUs that have a device file, and any device will do.
        (folder / "gres.conf").write_text(
            "NodeName=n1 Name=gpu File=/dev/zero\nNodeName=n1 Name=gpu File=/dev/full\n"
        )
        self.ok("mungekey", "--create", "--keyfile", folder / "munge.key")
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{end}" for option, end in files.items()]
        self._start("munged", "munged", "--foreground", "--force", "--origin=127.0.0.1", *options)
        wait_until((folder / "munge.socket").exists)
        if self.accounting:
            self._start_accounting()
        self.start_controller()
        for node in range(1, NODES + 1):
            self._start(f"n{node}", "slurmd", "-D", "-N", f"n{node}")
        wait_until(lambda: self.ok("sinfo", "-h", "-o", "%t").split() == ["idle"])

    def _start_accounting(self):
        need(shutil.which("mariadbd", path=SYSTEM_PATH), "mariadb-server-core")
        folder = self.folder
        options = "--no-defaults", f"--datadir={folder}/database", "--innodb-log-file-size=8M"
        options += "--user=root", "--innodb-flush-log-at-trx-commit=0"
        self.ok("mariadb-install-db", *options, "--skip-test-db", "--skip-name-resolve")
        socket = f"--socket={folder}/database.socket"
        self._start("mariadbd", "mariadbd", *options, socket, "--skip-grant-tables")
        wait_until((folder / "database.socket").exists)
        (folder / "slurmdbd.conf").touch(0o600)
        (folder / "slurmdbd.conf").write_text(_DATABASE.format(folder=folder))
        self._start("slurmdbd", "slurmdbd", "-D")
        wait_until(lambda: not self.run("sacctmgr", "-i", "add", "cluster", "hpc").returncode)

    def _start(self, name, *words):
        with open(self.folder / f"{name}.log", "a") as log:
            self.daemons[name] = subprocess.Popen(
                [*self.entering, *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                # Every job would otherwise load hwloc's GPU and XML plugins.
                env=self.env | {"HWLOC_PLUGINS_PATH": "/nonexistent"},
                start_new_session=True,
            )

    def start_controller(self):
        self._start("slurmctld", "slurmctld", "-D")
        wait_until(lambda: "UP" in self.run("scontrol", "ping").stdout)

    def stop_controller(self):
        self.daemons["slurmctld"].terminate()
        self.daemons["slurmctld"].wait()

    def run(self, *words, stdin=""):
        return subprocess.run(
            [*self.entering, *map(str, words)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            cwd=self.folder,
            env=self.env,
        )

    def ok(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, f"{words}: {done.stdout}{done.stderr}"
        return done.stdout

    def sbatch(self, *options, script="true"):
        """Submit behind qdeck's back, and return the job's number."""
        return self.ok("sbatch", "--parsable", *options, stdin=f"#!/bin/sh\n{script}\n").strip()

    def field(self, job, name):
        return self.ok("squeue", "-h", "-t", "all", "-j", job, "-O", f"{name}:0").strip()

    def clear(self):
        if jobs := set(self.ok("squeue", "-h", "-o", "%F").split()):
            self.ok("scancel", "--quiet", *jobs)
            wait_until(lambda: not self.ok("squeue", "-h"))


class SlurmLogin(Cluster):
    """A user's shell on the login node. Every Slurm command run from it is noted in `calls`."""

    def __init__(self, slurm, folder, refresh_seconds=0.3):
        super().__init__(folder, settings=None)
        self.slurm, self.shims, self._calls = slurm, folder / "bin", folder / "calls"
        self.shims.mkdir()
        self.refresh_seconds = refresh_seconds
        self._undo_shims()
        self.env |= {
            "SLURM_CONF": slurm.env["SLURM_CONF"],
            "PATH": f"{self.shims}:{self.env['PATH']}",
            "QDECK_SLURM_REFRESH": str(refresh_seconds),
        }

    def reset(self):
        self.slurm.clear()
        (self.work / "gate").unlink(missing_ok=True)
        self._undo_shims()

    def _undo_shims(self):
        for name in _CLIENTS:
            self.shim(name)
        self._calls.write_text("")

    def shim(self, name, lines='exec "$real" "$@"'):
        """Stand between qdeck and one of Slurm's commands."""
        path = self.shims / name
        path.write_text(f"#!/bin/sh\necho {name} >>{self._calls}\nreal=/usr/bin/{name}\n{lines}\n")
        path.chmod(0o755)

    def calls(self):
        return self._calls.read_text().split()

    def run(self, *words, **options):
        return super().run(*self.slurm.entering, *words, **options)

    def up(self):
        self.ok("qdeck", "up", "--slurm")
        return self
