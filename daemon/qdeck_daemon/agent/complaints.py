"""The launcher's log. The `logging` module would add its handlers' work to every fork."""

import sys
import time
from contextlib import suppress


def complain(text: str) -> None:
    with suppress(OSError):  # The disk may be full.
        print(time.strftime("%F %T"), text, file=sys.stderr)
