"""Sums squares in a block that the Parsl provider named on the command line queues."""

import json
import shlex
import sys
import time

import parsl
from parsl import providers
from parsl.launchers import SingleNodeLauncher


@parsl.python_app
def square(number):
    import os

    return number * number, os.environ["PBS_JOBID"]


if __name__ == "__main__":
    provider = getattr(providers, sys.argv[1])(
        queue="batch",
        account="lab",
        launcher=SingleNodeLauncher(),
        worker_init=f"export PATH={shlex.quote(sys.prefix)}/bin:$PATH",
        init_blocks=1,
        max_blocks=1,
    )
    executor = parsl.HighThroughputExecutor(
        provider=provider, address="127.0.0.1", max_workers_per_node=1
    )
    config = parsl.Config([executor], strategy="none", strategy_period=0.2, usage_tracking=0)
    with parsl.load(config):
        squares, jobs = zip(*(each.result() for each in map(square, range(20))), strict=True)
        # Left to itself, Parsl would look only once a minute.
        states = [provider.status(jobs[:1])[0].state.name]
    while provider.status(jobs[:1])[0].state.name == "RUNNING":
        time.sleep(0.1)
    states.append(provider.status(jobs[:1])[0].state.name)
    print(json.dumps({"total": sum(squares), "jobs": sorted(set(jobs)), "states": states}))
