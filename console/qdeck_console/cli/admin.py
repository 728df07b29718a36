"""Subcommands that keep a cluster running: reload, restart, backup, audit, doctor and units."""

import asyncio
import os
import time
from pathlib import Path
from typing import BinaryIO
lazy import tarfile

from qdeck_console.cli.cluster import installation_trouble
from qdeck_console.cli.options import AS_JSON, argument, flag, number_option, text_option
from qdeck_console.cli.output import Column, print_facts, print_json, print_table, say
from qdeck_console.cli.session import ask, with_cluster
from qdeck_console.exit_status import ExitStatus
from qdeck_console.steady import SteadyClient
from qdeck_console.workplace import workplace
from qdeck_protocol import administration as admin
from qdeck_protocol import home as homes
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.saving import replacing
from qdeck_protocol.systemd import is_booted
from qdeck_protocol.text import count, listed
from qdeck_protocol.units import clock_words, size_words
lazy from qdeck_console.lifecycle import starting, stopping

_PUBLIC_FILES = homes.SETTINGS_FILE, homes.SHARED_FILE, homes.LAYOUT_FILE


def reload() -> None:
    """Put a changed qdeck.toml in force. A file with a mistake changes nothing."""
    changed = ask(admin.Reload())
    say(f"Reloaded. Changed: {listed(changed, most=20)}." if changed else "Nothing has changed.")


def restart() -> None:
    """Restart this machine's server and agents, as after an upgrade. No job is stopped."""
    started = asyncio.run(stopping.restart_all(Path(homes.find_home())))
    say(f"Restarted {listed(started, most=6)}. No job was stopped.")


@argument("file", "FILE", type=Path)
def backup(file: Path) -> None:
    """Save the store, settings and keys as a tar file, while the cluster runs."""
    real = Path(os.path.realpath(file))  # Or else the link itself would be replaced.
    if str(file) == "-" or (file.exists() and not file.is_file()):
        raise Refusal(Fault.BAD_PATH, f"A backup needs an ordinary file, and {file} is none.")
    if not real.parent.is_dir() or not os.access(real.parent, os.W_OK):
        raise Refusal(
            Fault.BAD_PATH,
            f"{file} cannot be written. Name a file in a folder that you can write to.",
        )

    async def saving(client: SteadyClient) -> None:
        with replacing(real) as archive:
            for name, size in (await client.call(admin.StartBackup())).items():
                await _archive(client, archive, name, size)
            archive.write(bytes(1024))

    with_cluster(saving)
    say(f"Saved {size_words(real.stat().st_size)} in {file}. It holds keys and users' scripts.")


async def _archive(client: SteadyClient, archive: BinaryIO, name: str, size: int) -> None:
    """Written here, because tarfile cannot wait for a file that arrives in parts."""
    entry, offset = tarfile.TarInfo(name), 0
    entry.size, entry.mtime = size, int(time.time())
    entry.mode = 0o644 if name in _PUBLIC_FILES else 0o600
    archive.write(entry.tobuf())
    while part := await client.call(admin.ReadBackup(name, offset)):
        offset += archive.write(part)
    archive.write(bytes(-size % tarfile.BLOCKSIZE))


@number_option("--limit", "How many; 50 by default.", 1, 10000, default=50)
@AS_JSON
def audit(limit: int, as_json: bool) -> None:
    """List what administrators have done."""
    deeds, now = ask(admin.ReadAudit(limit)), time.time()
    if as_json:
        print_json(deeds)
    elif deeds:
        print_table(
            [Column("WHEN"), Column("WHO"), Column("WHAT", least=20), Column("OUTCOME", least=20)],
            (
                [clock_words(each.at, now), each.by, each.action, " ".join(each.outcome.split())]
                for each in deeds
            ),
        )
    else:
        say("Nothing has been recorded yet.")


@argument("folders", "[FOLDER]...")
@text_option("--user", "NAME", "Check for this user; administrators only.", default="")
@AS_JSON
def doctor(folders: list[str], user: str, as_json: bool) -> None:
    """Check the server, settings and disk, and each node's version, clock, user and mounts.

    Every node must know you, and let you into your home folder and each FOLDER. The exit status is
    1 if anything is wrong.
    """
    if len(folders) > admin.MOST_EXAMINED_PATHS:
        raise Refusal(Fault.USAGE, f"Name at most {admin.MOST_EXAMINED_PATHS} folders at once.")
    findings = ask(admin.Examine([workplace().absolute(each) for each in folders], user))
    if trouble := installation_trouble(Path(homes.find_home())):
        findings.append(admin.Finding("installation", trouble))
    if as_json:
        print_json(findings)
    else:
        _print_findings(findings)
    if not all(finding.well for finding in findings):
        raise SystemExit(ExitStatus.JOB_FAILED)


def _print_findings(findings: list[admin.Finding]) -> None:
    """Nodes of which the same is said share a line."""
    alike: dict[tuple[bool, str], list[str]] = {}
    for finding in sorted(findings, key=lambda finding: not finding.well):
        alike.setdefault((finding.well, finding.text), []).append(finding.subject)
    print_facts(
        [
            ("ok" if well else "PROBLEM", f"{listed(subjects, most=6)}: {' '.join(text.split())}")
            for (well, text), subjects in alike.items()
        ],
        indent="",
    )
    problems = sum(not well for well, _ in alike)
    say(f"Found {count(problems, 'problem')}." if problems else "All is well.")


@flag("--install", help_text="Write them to /etc/systemd/system, and enable them.")
def units(install: bool) -> None:
    """Print the systemd units that start this machine's server and agents at boot."""
    home = Path(homes.find_home())
    if not homes.is_set_up(str(home)):
        raise Refusal(Fault.UNREACHABLE, homes.why_unreachable(str(home), FileNotFoundError()))
    if not install:
        print("\n".join(f"# {name}\n{text}" for name, text in starting.unit_texts(home).items()))
        return
    said = starting.install_units(home)
    if is_booted():  # So that systemd takes over the processes that run.
        asyncio.run(stopping.restart_all(home))
    say(*said)
