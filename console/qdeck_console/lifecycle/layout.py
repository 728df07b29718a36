"""Which agents run on this machine, remembered from one `qdeck up` to the next."""

import os
import re
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from qdeck_protocol.home import LAYOUT_FILE
from qdeck_protocol.record import Value
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.saving import replacing

MAX_NODES = 256
NO_NODES = -1
MAX_CORES = 65536


class Offer(NamedTuple):
    """What one agent offers; zero stands for what the hardware has."""

    cores: int
    memory: int


class Layout(Value, frozen=True):
    # Zero: one, named after the host. NO_NODES: a head that only serves.
    nodes: Annotated[int, Meta(ge=-1, le=MAX_NODES)] = 0
    cores: Annotated[int, Meta(ge=0, le=MAX_CORES)] = 0
    memory: Annotated[int, Meta(ge=0)] = 0

    def offers(self) -> dict[str, Offer]:
        names = [f"n{n}" for n in range(1, self.nodes + 1)] if self.nodes else [host_node()]
        return dict.fromkeys(names, Offer(self.cores, self.memory))


def remembered(home: Path) -> Layout:
    try:
        return msgspec.json.decode((home / LAYOUT_FILE).read_bytes(), type=Layout)
    except FileNotFoundError:
        return Layout()
    except msgspec.DecodeError as error:
        raise Refusal(
            Fault.BAD_SETTINGS,
            f"{home / LAYOUT_FILE} is damaged ({error}). Delete it, then give qdeck up "
            "the --nodes, --cores and --memory that you want.",
        ) from None


def remember(home: Path, layout: Layout) -> None:
    with replacing(home / LAYOUT_FILE) as file:
        file.write(msgspec.json.encode(layout))
        os.fchmod(file.fileno(), 0o644)  # A shared server reads it for a backup.


def host_node() -> str:
    short = os.uname().nodename.partition(".")[0]
    return re.sub(r"[^A-Za-z0-9_-]", "", short).lstrip("_-")[:63] or "localhost"
