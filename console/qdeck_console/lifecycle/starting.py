"""`qdeck up`: start whatever is not running, and bring the nodes to the wanted layout."""

import asyncio
import shutil
import socket
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from qdeck_console.lifecycle import sharing, units
from qdeck_console.lifecycle.layout import Layout, Offer, remember, remembered
from qdeck_console.lifecycle.processes import Daemon, patiently, prepare_home, sole_control
from qdeck_protocol import home as homes
from qdeck_protocol.administration import ListMembers
from qdeck_protocol.calls import ActOnNodes, ListNodes, NodeVerb
from qdeck_protocol.client import Client
from qdeck_protocol.cluster import NodeRow, NodeState
from qdeck_protocol.joining import Membership, Standing, call_server, read_membership
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.text import listed
from qdeck_protocol.wire import Disconnected

_ANSWER_SECONDS = 15


async def bring_up(
    home: Path,
    changes: Mapping[str, int] | None = None,
    on_removal: Callable[[str], object] = lambda node: None,
) -> list[str]:
    """Return once the cluster takes jobs, naming what had to be started.

    `changes` are fields of the `Layout`; the others stay as they were.
    """
    prepare_home(home)
    with sole_control(home):
        old = remembered(home)
        new = replace(old, **(changes or {}))
        if member := read_membership(str(home)):
            if new != old:
                raise Refusal(
                    Fault.USAGE,
                    f"This machine is a member of the cluster at {member.host}. To change what it "
                    "offers, run qdeck node add there again, with --cores and --memory.",
                )
            return await _start_member(home, member)
        server = Daemon.server(home)
        async with await reach_server(home, server) as client:
            if new != old:
                await _check_names(client, new.offers().keys() - old.offers().keys())
                for node in await _retire(home, client, old, new):
                    if node not in new.offers():
                        on_removal(node)
                remember(home, new)
            started = await join_agents(home, client, offers_of(home))
    return ["the server", *started] if server.was_started else started


def offers_of(home: Path) -> dict[str, Offer]:
    """The agents that belong on this machine."""
    layout = remembered(home)
    if member := read_membership(str(home)):
        return {member.node: Offer(layout.cores, layout.memory)}
    return {} if (home / homes.SLURM_FILE).exists() else layout.offers()


def unit_texts(home: Path) -> dict[str, str]:
    daemons = [] if read_membership(str(home)) else [Daemon.server(home)]
    daemons += (Daemon.agent(home, node, offer) for node, offer in offers_of(home).items())
    return {
        each.unit: units.unit_text(
            f"qdeck: {each.title.removeprefix('The ')}",
            each.command,
            is_agent=each.module == "agent",
        )
        for each in daemons
    }


def install_units(home: Path) -> list[str]:
    """Says what was done."""
    sharing.require_root("install systemd units")
    units.install(texts := unit_texts(home))
    said = [f"Installed and enabled {listed(list(texts), most=6)}."]
    if homes.is_shared(str(home)) and offers_of(home) and (path := units.spare_shared_memory()):
        said.append(f"Wrote {path}, so that logging out does not delete a job's shared memory.")
    return said


def share(home: Path, account: str) -> bool:
    """Make the folder that of a shared cluster. Says whether the account had to be made."""
    sharing.require_root("start a shared cluster")
    sharing.check_path(home)
    prepare_home(home)
    with sole_control(home):
        marker = home / homes.SHARED_FILE
        present = marker.read_text().strip() if marker.exists() else ""
        if read_membership(str(home)) or (present and account in ("", present)):
            return bool(present) and sharing.ensure_account(present)
        if Daemon.server(home).is_alive() or (home / homes.SLURM_FILE).exists():
            raise Refusal(
                Fault.WRONG_STATE,
                f"The cluster in {home} was started in another way. Stop it first with: qdeck down",
            )
        made = sharing.ensure_account(account := account or sharing.DEFAULT_ACCOUNT)
        sharing.mark_shared(home, account)
    return made


async def ask_standing(member: Membership, invitation: str = "") -> Standing:
    with closing(await call_server(member, "member", invitation=invitation)) as channel:
        standing: Standing = await channel.receive(Standing)
    return standing


async def refusal_of(member: Membership) -> Refusal | None:
    """Why the head does not deal with this machine, if it does not."""
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            await ask_standing(member)
    except Refusal as refusal:
        return refusal
    except TimeoutError:
        return Disconnected(f"The qdeck server at {member.host} does not answer.")
    return None


async def _start_member(home: Path, member: Membership) -> list[str]:
    agent = Daemon.agent(home, member.node, offers_of(home)[member.node])
    async for _ in patiently(f"{member.node} has not joined. Its agent's log is {agent.log}."):
        agent.keep_alive()
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            homes.connect(probe, str(home))
            try:
                if (await ask_standing(member)).connected or member.login:
                    break
            except Disconnected as trouble:
                raise Disconnected(f"{trouble} The agent is running, and keeps trying.") from None
    return [member.node] * agent.was_started


async def reach_server(home: Path, server: Daemon) -> Client:
    async for _ in patiently(f"the server does not answer. Its log is {server.log}."):
        server.keep_alive()
        with suppress(Disconnected, TimeoutError):
            return await asyncio.wait_for(Client.connect(str(home)), 5)
    raise AssertionError("patiently ends by raising")


async def join_agents(home: Path, client: Client, offers: Mapping[str, Offer]) -> list[str]:
    """Wait until these nodes' agents are connected; name those that had to be started."""
    awaited = {node: Daemon.agent(home, node, offer) for node, offer in offers.items()}
    agents = dict(awaited)
    if not agents:
        return []
    async for _ in patiently(f"some nodes have not joined. See the agent logs in {home}."):
        for agent in awaited.values():
            agent.keep_alive()
        for node in (await client.call(ListNodes(list(awaited)))).rows:
            if _has_joined(node, awaited[node.name]):
                del awaited[node.name]
        if not awaited:
            break
        if not shutil.disk_usage(home).free:
            raise Refusal(
                Fault.SERVER_TROUBLE,
                f"The disk of {home} is full, so the nodes cannot join. Nothing is lost. Free "
                "some space, then run: qdeck up",
            )
    return [node for node, agent in agents.items() if agent.was_started]


def _has_joined(node: NodeRow, agent: Daemon) -> bool:
    if node.state is NodeState.DOWN or node.agent_pid is None:
        return False
    return agent.process is None or agent.process.pid == node.agent_pid


async def _check_names(client: Client, added: set[str]) -> None:
    members = await client.call(ListMembers()) if added else []
    if taken := [member.name for member in members if member.name in added]:
        raise Refusal(
            Fault.WRONG_STATE,
            f"Another machine already serves as {listed(taken)}, so nothing was changed. To run "
            "jobs on this one, as a node named after it: qdeck up --reset",
        )


async def _retire(home: Path, client: Client, old: Layout, new: Layout) -> list[str]:
    """Remove the nodes that go or change size, unless jobs run on any of them."""
    wanted = new.offers()
    going = {node: offer for node, offer in old.offers().items() if wanted.get(node) != offer}
    agents = {node: Daemon.agent(home, node, offer) for node, offer in going.items()}
    known = ListNodes(list(going), slices=True)
    # Only a connected agent can be told to leave, or can report that its jobs have ended.
    busy = {node.name for node in (await client.call(known)).rows if node.slices}
    needed = {
        node: offer for node, offer in going.items() if node in busy or agents[node].is_alive()
    }
    await join_agents(home, client, needed)
    nodes = (await client.call(known)).rows
    if jobs := list(dict.fromkeys(part.job for node in nodes for part in node.slices)):
        await join_agents(home, client, old.offers())
        raise Refusal(
            Fault.WRONG_STATE,
            f"The nodes cannot be changed while jobs run on them: {listed(jobs, most=8)}. "
            "The cluster is up as it was. Wait for those jobs or cancel them, then try again.",
        )
    if not nodes:
        return []
    outcomes = await client.call(ActOnNodes(NodeVerb.REMOVE, [node.name for node in nodes]))
    removed = [agents[outcome.subject] for outcome in outcomes if not outcome.fault]
    async for _ in patiently(f"some agents have not left. See their logs in {home}."):
        if not any(agent.is_alive() for agent in removed):
            break
    if troubles := [outcome.text for outcome in outcomes if outcome.fault]:
        await join_agents(home, client, old.offers())
        raise Refusal(Fault.WRONG_STATE, " ".join([*troubles, "The cluster is up as it was."]))
    return [node.name for node in nodes]
