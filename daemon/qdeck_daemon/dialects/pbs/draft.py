"""What PBS's options leave to be settled once all of them have been read."""

from qdeck_daemon.dialects.draft import Draft
from qdeck_daemon.dialects.options import Option
from qdeck_protocol.request import Setting


class PbsDraft(Draft):
    virtual_memory: list[Setting] = []
    dependencies: list[Setting] = []
    selection: tuple[int, str, Option] | None = None  # `select=`, and its place in `settings`.
    arrangement: tuple[str, Option] | None = None  # Of `place=`.
    project: Setting | None = None
    interactive: bool = False
    blocking: bool = False
    extras: dict[str, str] = {}
