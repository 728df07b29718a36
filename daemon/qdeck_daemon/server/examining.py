"""The checks behind `qdeck doctor`."""

import asyncio
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from itertools import chain

from qdeck_daemon.core.decrees import CLUSTER
from qdeck_daemon.core.governing import switch_words
from qdeck_daemon.core.site import EVERYBODY, Site
from qdeck_daemon.server.callbacks import Callbacks
from qdeck_daemon.server.engine import Engine
from qdeck_daemon.server.gate import Gate
from qdeck_daemon.server.mail import find_sendmail
from qdeck_daemon.server.people import Person, doubt_about, look_up
from qdeck_daemon.server.settings import read_settings, stranded_words
from qdeck_protocol.administration import Examination, Finding, Probe, Vitals
from qdeck_protocol.home import SETTINGS_FILE, state_folder
from qdeck_protocol.policy import Party
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.spelling import quoted
from qdeck_protocol.text import listed
from qdeck_protocol.units import MIB, duration_words, size_words

_LEAST_FREE = 256 * MIB
_MOST_SKEW_SECONDS = 5
_NODE_SECONDS = 15
_NODES_AT_ONCE = 128
_SCRIPTS = "prologue", "epilogue", "health_script"
_RUNNING = version("qdeck")


def examine_server(engine: Engine, gate: Gate) -> list[Finding]:
    age = duration_words(time.time() - engine.started)
    found = [Finding("server", f"qdeck {_RUNNING} has been up for {age}.", well=True)]
    if gate.members.expects_callers and not gate.is_open:
        text = f"TCP port {gate.members.port} is taken, so other machines cannot connect."
        found.append(Finding("server", text))
    if not engine.core.pool.nodes:
        found.append(Finding("server", "It has no nodes. Add some with: qdeck node add"))
    if engine.site.sendmail and not find_sendmail(engine.site.sendmail):
        found.append(Finding("settings", f"sendmail = {engine.site.sendmail} cannot be run."))
    folder = state_folder(engine.home)
    free = shutil.disk_usage(folder).free
    advice = " Free some: on a full disk, no job is taken or started." * (free < _LEAST_FREE)
    disk = Finding("disk", f"{size_words(free)} is free in {folder}.{advice}", well=not advice)
    found += (Finding("queues", text) for text in _queue_troubles(engine))
    return [*found, _examine_settings(engine), disk]


def _queue_troubles(engine: Engine) -> Iterator[str]:
    for words in stranded_words(engine.core):
        yield (
            f"The {words}. Put it back in the settings, or move each job with: "
            "qdeck alter ID --queue NAME"
        )
    for name, order in engine.core.decrees.stopped.items():
        when = switch_words(order, time.time())
        if name == CLUSTER:
            yield f"The cluster was paused {when}. Undo that with: qdeck resume"
        elif name in engine.site.queues:
            yield f"Queue {name} was stopped {when}. Undo that with: qdeck queue start {name}"


def _examine_settings(engine: Engine) -> Finding:
    try:
        if read_settings(engine.home) == engine.site:
            return Finding("settings", "They are valid, and in force.", well=True)
    except Refusal as refusal:
        return Finding("settings", f"The server would not start again. {refusal.text}")
    return Finding("settings", "The file has changed. Put it in force with: qdeck reload")


async def _doubts_about_settings(engine: Engine) -> list[Finding]:
    """None of these refuses the file: a user or a node may be added after its settings."""
    site, doubts = engine.site, []
    if doubt := await doubt_about(_people_named(site)):
        doubts.append(f"{doubt} Check the spelling in {SETTINGS_FILE}.")
    nodes = engine.core.pool.nodes.keys()
    if absent := [quoted(name) for name in site.features if name not in nodes]:
        doubts.append(f"There is no node {listed(absent, 8, 'or')}. List them with: qdeck nodes")
    known = {*nodes, *site.features, *chain.from_iterable(site.features.values())}
    for queue in site.queues.values():
        if absent := [quoted(word) for word in queue.nodes if word not in known]:
            doubts.append(f"Queue {queue.name} names what is no node or feature: {listed(absent)}.")
    if site.shared:
        doubts += await _other_writers(os.path.join(engine.home, SETTINGS_FILE), site)
    return [Finding("settings", text) for text in doubts]


def _people_named(site: Site) -> Iterator[str]:
    yield from site.administrators
    for party, named in site.terms.items():
        for name, terms in named.items():
            yield from terms.users
            if name != EVERYBODY and party in (Party.USER, Party.GROUP):
                yield f"@{name}" if party is Party.GROUP else name


async def _other_writers(path: str, site: Site) -> list[str]:
    with suppress(OSError):
        found = os.stat(path)
        owner = await asyncio.to_thread(look_up, found.st_uid)
        is_trusted = found.st_uid == 0 or (owner and owner.is_among(site.administrators))
        if found.st_mode & stat.S_IWOTH or not is_trusted:
            return [
                f"Somebody who is no administrator can change {path}, and so become one. Run: "
                f"chown root {path} && chmod 644 {path}"
            ]
    return []


async def examine_nodes(
    engine: Engine, callbacks: Callbacks, person: Person, paths: list[str]
) -> list[Finding]:
    """With the settings' names for nodes and people, which take waiting too."""
    room = asyncio.Semaphore(_NODES_AT_ONCE)
    scripts = {name: path for name in _SCRIPTS if (path := getattr(engine.site, name))}
    asked = Examination(person.name, paths, scripts)
    well = f"Version, clock, disk, and {person.name}'s account and folders are in order."

    async def examine(name: str) -> list[Finding]:
        if (
            name not in engine.agents
            and asyncio.get_running_loop().time() < engine.paused_until + 5
        ):
            return [Finding(name, "It is kept waiting until the server can write its store.")]
        if name not in engine.agents:
            return [Finding(name, "It is out of contact. On that machine, run: qdeck up")]
        troubles = []
        try:
            async with room, asyncio.timeout(_NODE_SECONDS):
                troubles += await _troubles(callbacks, name, person, asked, engine.site.shared)
        except Refusal as refusal:
            troubles.append(refusal.text)
        except TimeoutError:
            troubles.append(f"Its agent did not answer in {_NODE_SECONDS} seconds.")
        if (node := engine.core.pool.nodes.get(name)) and node.facts.drained_by:
            note = f": {node.facts.note}" if node.facts.note else "."
            troubles.append(f"Drained by {node.facts.drained_by}{note}")
        return [Finding(name, text) for text in troubles] or [Finding(name, well, well=True)]

    nodes = sorted(engine.core.pool.nodes.values(), key=lambda node: node.order)
    checks = (examine(node.name) for node in nodes)
    results = await asyncio.gather(_doubts_about_settings(engine), *checks)
    return [finding for findings in results for finding in findings]


async def _troubles(
    callbacks: Callbacks, node: str, person: Person, asked: Examination, is_shared: bool
) -> list[str]:
    async with callbacks.line_to(node, None) as channel:
        before = time.time()
        channel.send(asked)
        vitals: Vitals = await channel.receive(Vitals, MIB)
        after = time.time()
        probe: Probe = await channel.receive(Probe, MIB)
    troubles = []
    if vitals.version != _RUNNING:
        troubles.append(
            f"It runs qdeck {vitals.version} and the server {_RUNNING}. Install the same on both, "
            "then run there: qdeck restart"
        )
    if (skew := max(before - vitals.clock, vitals.clock - after)) > _MOST_SKEW_SECONDS:
        way = "ahead of" if vitals.clock > after else "behind"
        troubles.append(
            f"Its clock is {duration_words(skew)} {way} the server's, which misleads make and "
            "the like. Run a time service on both."
        )
    if vitals.free_bytes < _LEAST_FREE:
        troubles.append(f"Its agent's folder has only {size_words(vitals.free_bytes)} free.")
    if probe.removes_shared_memory and is_shared:  # The setting is root's to change.
        troubles.append(
            "systemd deletes the shared memory of a user's jobs when they log out there. Set "
            "RemoveIPC=no in logind.conf, or have that done with: qdeck units --install"
        )
    if probe.user_trouble:
        troubles.append(probe.user_trouble)
    elif probe.uid != person.uid:
        troubles.append(
            f"{person.name} is user number {probe.uid} there and {person.uid} on the head, so "
            "shared files would have the wrong owner."
        )
    return [*troubles, *(f"{path} {trouble}" for path, trouble in probe.path_troubles.items())]
