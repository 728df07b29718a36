"""qsub's reading of arguments and a script, for the console and `qdeck check`."""

import re
from functools import partial

from msgspec.structs import astuple

from qdeck_console.handing import Overreach
from qdeck_console.threads import off_thread
from qdeck_console.workplace import workplace
from qdeck_protocol.codec import typed
from qdeck_protocol.commands import Handed, ReadQsub
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Submission
from qdeck_protocol.service import Service
from qdeck_protocol.units import MIB

# Of a script: beyond what the server takes, so that it refuses and nothing is cut.
MOST_READ = 16 * MIB
# Enough to know a line for one; the server does the reading.
DIRECTIVE = re.compile(r"^[ \t]*#(PBS|(\$|SBATCH)[ \t]+-)", re.MULTILINE)


async def read_qsub(
    service: Service, arguments: list[str], *, script: bytes | None = None
) -> Submission:
    """What qsub would submit from here, in the flavour of the script's directives.

    `script` stands in for stdin or the named file.
    """
    hand, handed, origin = workplace().hand(arguments, script), Handed(), workplace().submitter()
    while True:
        reading = await service.call(ReadQsub(arguments, origin, handed))
        if reading.wanted is None:
            assert reading.submission is not None
            return reading.submission
        try:
            # In a thread, because a hung mount must not freeze the console.
            more = await off_thread(partial(hand.over, *astuple(reading.wanted)))
        except Overreach as overreach:
            raise Refusal(Fault.NOT_ALLOWED, str(overreach)) from None
        handed = handed.plus(typed(more, Handed))
