"""`qdeck join`: make this machine a member of a cluster elsewhere, and start its agent."""

import os
import secrets
from pathlib import Path

import msgspec
from msgspec.structs import replace

from qdeck_console.lifecycle import sharing
from qdeck_console.lifecycle.layout import Layout, remember, remembered
from qdeck_console.lifecycle.processes import is_locked, prepare_home, sole_control
from qdeck_console.lifecycle.starting import ask_standing
from qdeck_console.lifecycle.stopping import end_agents, has_jobs
from qdeck_protocol import home as homes
from qdeck_protocol.joining import (
    SECRET_BYTES,
    Membership,
    NodeName,
    Standing,
    Token,
    read_membership,
    was_removed,
)
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.saving import save_privately
from qdeck_protocol.spelling import quoted
from qdeck_protocol.wire import Disconnected


def home_for(token: Token) -> Path:
    if token.shared:
        sharing.require_root("join a shared cluster, whose agents run jobs for all users")
        return sharing.shared_home()
    return Path(homes.find_home() if os.environ.get("QDECK_HOME") else homes.own_home())


async def enrol(
    home: Path, token: Token, host: str, port: int, name: str, sizes: dict[str, int]
) -> Standing:
    """Safe to repeat: a machine that is a member already uses no token."""
    _check_name(name)
    if token.shared:
        sharing.check_path(home)
    prepare_home(home)
    with sole_control(home):
        if os.path.exists(os.path.join(homes.state_folder(str(home)), homes.STORE_FILE)):
            raise Refusal(
                Fault.WRONG_STATE,
                f"This machine is itself the head of a cluster, in {home}. To have a head run jobs "
                "too: qdeck up --reset. To join another cluster, set QDECK_HOME to a new folder.",
            )
        old, path = read_membership(str(home)), home / homes.MEMBERSHIP_FILE
        same = old and (old.fingerprint, old.node) == (token.fingerprint, name)
        if old and not same and _is_in_use(home, old):
            raise Refusal(
                Fault.WRONG_STATE,
                f"This machine already serves the cluster at {old.host}, as {old.node}. Stop that "
                "first with: qdeck down",
            )
        member = Membership(host, port, token.fingerprint, name, secrets.token_hex(SECRET_BYTES))
        # A revoked secret is not used again: a head restored from a backup would stop its jobs.
        if old and same and not await was_removed(replace(member, secret=old.secret)):
            member.secret = old.secret
        # Saved first, so that the secret is not lost if the server's answer is.
        if not old or old.secret != member.secret:
            save_privately(path, msgspec.json.encode(member))
        try:
            standing = await ask_standing(member, token.secret)
        except Refusal as refusal:
            if refusal.text == Disconnected().text:
                raise
            if old:
                save_privately(path, msgspec.json.encode(old))
            else:
                path.unlink()
            raise
        member.login = standing.login
        layout = replace(remembered(home) if same else Layout(), **sizes)
        if old and (old != member or layout != remembered(home)):
            await end_agents(home)
        save_privately(path, msgspec.json.encode(member))
        remember(home, layout)
        if token.shared:
            sharing.mark_shared(home)
    return standing


def _is_in_use(home: Path, member: Membership) -> bool:
    """Jobs outlive their agent, and under a new name nobody would stop them."""
    return is_locked(Path(homes.agent_lock(str(home), member.node))) or has_jobs(home)


def _check_name(name: str) -> None:
    try:
        msgspec.convert(name, NodeName)
    except msgspec.ValidationError:
        raise Refusal(
            Fault.BAD_VALUE,
            f"{quoted(name)} cannot be a node's name. Use up to 63 letters, digits, dots, hyphens "
            "and underscores, beginning with a letter or a digit.",
        ) from None
