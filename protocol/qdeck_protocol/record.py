"""The base of every typed value that is sent or stored."""

from msgspec import Struct


class Record(Struct, omit_defaults=True):
    """Encoded by field name with defaults left out, so a new field needs no migration.

    Text is `str` as `os.fsdecode` gives it: bytes that are not UTF-8 survive the round trip.
    Times are seconds since the epoch, sizes are bytes, and zero means "none" for a limit.
    """


class Value(Struct, omit_defaults=True, frozen=True, gc=False):
    """A record that cannot change, and so can be a key. Subclasses repeat `frozen` for mypy."""
