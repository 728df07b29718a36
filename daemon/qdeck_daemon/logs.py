"""The log of a server or an agent: its standard error, rotated if that is a file."""

import logging
import os
from contextlib import suppress
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler

from qdeck_protocol.units import MIB

MOST_BYTES = 16 * MIB
OLD_FILES = 4


class _Rotating(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        """Standard error moves along, so that a crash is reported in the newest file."""
        stream = super()._open()
        for descriptor in 1, 2:
            os.dup2(stream.fileno(), descriptor)
        return stream


def start_logging() -> None:
    handler: logging.Handler = logging.StreamHandler()
    with suppress(OSError):
        path = os.readlink("/proc/self/fd/2")
        if path.endswith(".log") and os.path.isfile(path):
            handler = _Rotating(path, "a", MOST_BYTES, OLD_FILES, errors="backslashreplace")
    layout = "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(level=logging.INFO, format=layout, handlers=[handler])
