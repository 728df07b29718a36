"""Records of ended jobs, as the server hands them to the code that explains them."""

from qdeck_daemon.reading.request import read_request
from qdeck_daemon.reading.site_file import read_site
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobDetail, JobRow, State
from qdeck_protocol.reasons import End
from qdeck_protocol.request import Key, Setting, Submission, Submitter
from qdeck_protocol.runs import Ending, Machine, Run, RunKey, Setup, Share, Usage

NOW = 1_900_000_000.0
SITE = read_site(b"", "qdeck.toml", "srv")
BASH = Setup("/bin/bash", "the script's #! line", "", "/home/ann")
PLAIN = {"PATH": "/usr/bin:/bin"}
BRIEF_RUN = Usage(5)
DEBIAN = Machine("Debian 12", "6.1", "Xeon")


def ended(cause=End.SUCCESS, **fields):
    return Ending(cause, NOW, **fields)


def detail_of(
    ending,
    *pairs,
    job="41",
    script="work\n",
    usage=BRIEF_RUN,
    setup=BASH,
    machine=DEBIAN,
    submitted_with=PLAIN,
    environment=PLAIN,
    ran=True,
):
    split = (pair.partition("=") for pair in pairs)
    settings = [Setting(Key(key), value, "script line 3") for key, _, value in split]
    reading = read_request(settings, SITE, ["n1"], NOW, "align")
    demand, job_id = reading.request.demand, JobId.parse(job)
    state = State.after(ending.cause) if ending else State.WAITING
    row = JobRow(
        job, "align", "ann", "batch", state, demand.cores, demand.memory, demand.nodes,
        demand.walltime, NOW - 60, NOW - 5 if ran else None, memory_peak=usage.memory_peak,
    )  # fmt: skip
    submitter = Submitter("login", "/data/my work", submitted_with)
    submission = Submission(settings, script.encode(), submitter, "a.sh", command_line="qsub a.sh")
    key, shares = RunKey(job_id.number, job_id.task), (Share("n1", (0,), demand.memory),)
    run = Run(key, shares, NOW - 5, usage=usage, setup=setup, machine=machine, ending=ending)
    return JobDetail(
        row,
        reading,
        submission,
        runs=[run] if ran else [],
        ending=ending,
        output="/data/align.o41",
        error="/data/align.e41",
        environment=environment if ran else {},
    )
