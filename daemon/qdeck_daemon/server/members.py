"""The other machines that belong to the cluster, and the invitations that are open.

Only hashes of their secrets are kept.
"""

import hashlib
import hmac
import secrets
import time
from pathlib import Path

import msgspec

from qdeck_protocol.administration import MemberRow
from qdeck_protocol.joining import SECRET_BYTES, Pass
from qdeck_protocol.record import Record
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.saving import save_privately

MEMBERS_FILE = "members.json"
_MOST_REVOKED = 10_000


class _Invited(Record):
    by: str
    expires: float
    machines: int
    login: bool


class _Member(Record):
    secret_hash: str
    row: MemberRow


class _Register(Record):
    port: int = 0
    members: dict[str, _Member] = {}
    invitations: dict[str, _Invited] = {}  # By the hash of the secret.
    revoked: list[str] = []  # Hashes of secrets, the latest last.


class Members:
    def __init__(self, folder: Path) -> None:
        self._path = folder / MEMBERS_FILE
        self._register = self._read()

    @property
    def port(self) -> int:
        return self._register.port

    @property
    def expects_callers(self) -> bool:
        return bool(self._register.members or self._open_invitations())

    def rows(self) -> list[MemberRow]:
        return [member.row for member in self._register.members.values()]

    def __contains__(self, name: str) -> bool:
        return name in self._register.members

    def is_login_host(self, name: str) -> bool:
        return name in self and self._register.members[name].row.login

    def knows(self, shown: Pass) -> bool:
        member = self._register.members.get(shown.node)
        return bool(member and hmac.compare_digest(member.secret_hash, _hash(shown.secret)))

    def was_removed(self, shown: Pass) -> bool:
        """By its secret, since another machine may have its name by now."""
        return _hash(shown.secret) in self._register.revoked

    def invite(self, by: str, expires: float, machines: int, login: bool, port: int) -> str:
        secret = secrets.token_hex(SECRET_BYTES)
        self._register.invitations[_hash(secret)] = _Invited(by, expires, machines, login)
        self._register.port = port
        self._save()
        return secret

    def withdraw(self, secret: str | None) -> int:
        invitations = self._open_invitations()
        gone = [key for key in invitations if secret is None or key == _hash(secret)]
        for key in gone:
            del self._register.invitations[key]
        self._save()
        return len(gone)

    def admit(self, shown: Pass, address: str, name_is_taken: bool) -> MemberRow:
        if not (invited := self._open_invitations().get(_hash(shown.invitation))):
            raise Refusal(
                Fault.NOT_ALLOWED,
                "This token has expired, has been used or was withdrawn. Get another on the head "
                "node with: qdeck node invite",
            )
        if name_is_taken or shown.node in self:
            raise Refusal(
                Fault.WRONG_STATE,
                f"The cluster already has a machine named {shown.node}. Choose another name with "
                f"--name, or if this one replaces it, first run: qdeck node remove {shown.node}",
            )
        invited.machines -= 1
        row = MemberRow(shown.node, invited.login, address, time.time(), invited.by)
        self._register.members[shown.node] = _Member(_hash(shown.secret), row)
        self._save()
        return row

    def revoke(self, name: str) -> None:
        revoked = self._register.revoked
        revoked.append(self._register.members.pop(name).secret_hash)
        del revoked[:-_MOST_REVOKED]
        self._save()

    def _open_invitations(self) -> dict[str, _Invited]:
        now, invitations = time.time(), self._register.invitations.items()
        return {key: each for key, each in invitations if each.machines and each.expires > now}

    def _read(self) -> _Register:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_Register)
        except FileNotFoundError:
            return _Register()
        except msgspec.DecodeError as error:
            raise Refusal(
                Fault.SERVER_TROUBLE,
                f"{self._path} is damaged ({error}). Restore it from a backup, or delete it and "
                "add the nodes again.",
            ) from None

    def _save(self) -> None:
        self._register.invitations = self._open_invitations()
        try:
            save_privately(self._path, msgspec.json.encode(self._register))
        except OSError as error:
            self._register = self._read()
            raise Refusal(
                Fault.SERVER_TROUBLE,
                f"The server cannot write {self._path}: {error.strerror}. No machine's "
                "membership was changed.",
            ) from None


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
