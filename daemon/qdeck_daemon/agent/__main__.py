"""Runs one node's agent in the foreground."""

import argparse
import logging
import os
import sys

import psutil
import uvloop

from qdeck_daemon.agent.machine import describe_machine, find_gpus, usable_cores, usable_memory
from qdeck_daemon.agent.relay import Agent
from qdeck_daemon.agent.spool import Lock, make_spool
from qdeck_daemon.logs import start_logging
from qdeck_protocol.agents import Join
from qdeck_protocol.codec import decode, encode
from qdeck_protocol.home import ALREADY_RUNNING, agent_lock
from qdeck_protocol.joining import read_membership
from qdeck_protocol.refusal import Refusal

log = logging.getLogger(__name__)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m qdeck_daemon.agent", description=__doc__)
    parser.add_argument("--home", required=True, help="the cluster's folder")
    parser.add_argument("--name", required=True, help="the node's name")
    parser.add_argument("--cores", type=int, default=usable_cores(), help="cores to offer")
    memory = usable_memory(psutil.virtual_memory().total)
    parser.add_argument("--memory", type=int, default=memory, help="bytes of memory to offer")
    options = parser.parse_args()
    start_logging()

    offer = Join(options.name, options.cores, options.memory, describe_machine(), os.getpid(), "")
    offer.gpus = find_gpus()
    try:
        decode(encode(offer), Join)
    except Refusal, OverflowError:
        parser.error(
            "a node needs a name of up to 63 letters, digits, dots, dashes and underscores, "
            "1 to 65,536 cores, and some memory"
        )
    home = os.path.abspath(options.home)
    try:
        spool = make_spool(home, options.name)
        lock = Lock(agent_lock(home, options.name))
    except BlockingIOError:
        log.error("The agent of %s is already running.", options.name)
        return ALREADY_RUNNING
    except OSError as error:
        log.error("The agent cannot use %s: %s.", error.filename or home, error.strerror)
        return 2
    try:
        uvloop.run(Agent(home, spool, lock, offer, read_membership(home)).run())
    except Refusal as refusal:
        log.error("%s", refusal.text)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
