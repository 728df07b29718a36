"""Large stores, written directly: through the socket one connection is only ever one user."""

import gc
import random
import time

from qdeck_daemon.core.effects import Effects
from qdeck_daemon.core.jobs import ONLY_TASK, Job
from qdeck_daemon.reading.request import applied_settings
from qdeck_daemon.server.store import Store
from qdeck_protocol.home import STORE_FILE
from qdeck_protocol.reasons import End
from qdeck_protocol.request import Submission, Submitter
from qdeck_protocol.runs import Ending, Run, RunKey, Share, Usage
from qdeck_protocol.units import DAY, MINUTE
from tests.bench.synthetic import SPAWN
from tests.support.core import Rig, settings_of

NAMES = ("align", "assemble", "climate", "fold", "relax", "render", "sample", "train")
SHAPES, USERS = 1000, 200
HISTORY_SECONDS = 30 * DAY


def fill_store(home, ended, waiting):
    """The ended jobs get the lowest numbers."""
    filling = SPAWN.Process(target=_fill, args=(home, ended, waiting))
    filling.start()
    filling.join()
    assert filling.exitcode == 0


def _fill(home, ended, waiting):
    gc.disable()
    rng, store, effects = random.Random(1), Store(str(home / STORE_FILE)), Effects()
    shapes, now = [_shape(rng) for _ in range(SHAPES)], time.time()
    for number in range(1, ended + waiting + 1):
        request, submission = rng.choice(shapes)
        job = effects.jobs[number] = Job(number, f"user{rng.randrange(USERS)}", request, now)
        if number <= ended:
            run = _end(job, now - DAY - HISTORY_SECONDS * (1 - number / ended), rng)
            effects.runs[run.key] = run
        else:
            job.ready, job.eligible_since = ONLY_TASK, now
        store.stage(job, submission)
        if number % 20_000 == 0 or number == ended + waiting:
            store.write(effects)
            store.commit()
            effects = Effects()
    store.close()


def _shape(rng):
    values = {
        "name": f"{rng.choice(NAMES)}-{rng.randrange(1000)}",
        "cores": rng.choice([1, 1, 2, 4, 4]),
        "pmem": f"{rng.randrange(500, 4000)}mb",
        "walltime": rng.randrange(10, 2880) * MINUTE,
    }
    reading = Rig(()).read(settings_of(values))
    submission = Submission(applied_settings(reading), b"true\n", Submitter("login", "/tmp"))
    return reading.request, submission


def _end(job, at, rng):
    demand, failed = job.request.demand, rng.random() < 0.05
    seconds = rng.random() * demand.walltime
    job.submitted, job.started = at - seconds - MINUTE, at - seconds
    job.begun, job.done, job.failed = 1, int(not failed), int(failed)
    job.ending = Ending(End.EXIT_CODE if failed else End.SUCCESS, at, int(failed))
    shares = (Share("n1", tuple(range(demand.cores)), demand.memory),)
    usage = Usage(seconds, seconds, 0, demand.memory // 2)
    key = RunKey(job.number, None)
    return Run(key, shares, job.started, demand.walltime, usage=usage, ending=job.ending)
