"""Which agents run on this machine, remembered from one `qdeck up` to the next."""

import os
import re
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from qdeck_protocol.record import Value
from qdeck_protocol.refusal import Fault, Refusal

MAX_NODES = 256
MAX_CORES = 65536
_FILE = "layout.json"


class Offer(NamedTuple):
    """What one agent offers; zero stands for what the hardware has."""

    cores: int
    memory: int


class Layout(Value, frozen=True):
    nodes: Annotated[int, Meta(ge=0, le=MAX_NODES)] = 0  # Zero: one, named after the host.
    cores: Annotated[int, Meta(ge=0, le=MAX_CORES)] = 0
    memory: Annotated[int, Meta(ge=0)] = 0

    def offers(self) -> dict[str, Offer]:
        names = [f"n{number}" for number in range(1, self.nodes + 1)] or [_host_node()]
        return dict.fromkeys(names, Offer(self.cores, self.memory))


def remembered(home: Path) -> Layout:
    try:
        return msgspec.json.decode((home / _FILE).read_bytes(), type=Layout)
    except FileNotFoundError:
        return Layout()
    except msgspec.DecodeError as error:
        raise Refusal(
            Fault.BAD_SETTINGS,
            f"{home / _FILE} is damaged ({error}). Delete it, then give qdeck up "
            "the --nodes, --cores and --memory that you want.",
        ) from None


def remember(home: Path, layout: Layout) -> None:
    draft = home / f"{_FILE}.new"
    with draft.open("wb") as file:
        file.write(msgspec.json.encode(layout))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(home / _FILE)


def _host_node() -> str:
    short = os.uname().nodename.partition(".")[0]
    return re.sub(r"[^A-Za-z0-9_-]", "", short).lstrip("_-")[:63] or "localhost"
