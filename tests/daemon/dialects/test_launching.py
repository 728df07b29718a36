import pytest

from qdeck_daemon.core.site import Queue, Site
from qdeck_daemon.dialects.launching import build_launch, output_paths
from qdeck_protocol.ids import JobId
from qdeck_protocol.indexes import Indexes
from qdeck_protocol.request import Demand, Part, Request, Submission, Submitter
from qdeck_protocol.runs import Run, RunKey, Share

SITE = Site("srv", {"batch": Queue("batch")})
SUBMITTER = Submitter("login", "/work", {"HOME": "/home/ann", "PATH": "/bin"})
SHARES = Share("n2", (2, 3), 512), Share("n1", (0, 1), 512)


def launch(task=None, memory=0, **submitted):
    request = Request("sim", "batch", Demand((Part(2, 2),), memory=memory, walltime=90))
    submission = Submission([], b"true\n", SUBMITTER, **submitted)
    return build_launch(SITE, "ann", request, submission, Run(RunKey(7, task), SHARES, 0))


def test_a_job_gets_torque_s_variables_and_node_file():
    order = launch()
    assert order.variables.items() >= {
        "PBS_JOBID": "7.srv", "PBS_JOBNAME": "sim", "PBS_QUEUE": "batch", "PBS_NP": "4",
        "PBS_NUM_NODES": "2", "PBS_NUM_PPN": "2", "PBS_WALLTIME": "90", "PBS_O_WORKDIR": "/work",
        "PBS_O_HOST": "login", "PBS_O_HOME": "/home/ann", "PBS_O_PATH": "/bin",
        "PBS_O_LOGNAME": "ann", "PBS_ENVIRONMENT": "PBS_BATCH", "QDECK_JOB_ID": "7",
    }.items()  # fmt: skip
    assert order.variables.keys().isdisjoint({"PBS_ARRAYID", "QDECK_TASK", "PATH"})
    assert (order.files, order.slots) == ({"PBS_NODEFILE": "n2\nn2\nn1\nn1\n"}, (2, 3))


def test_a_task_gets_its_index_and_parameter():
    assert launch(2, parameters=["a", "b"]).variables.items() >= {
        "PBS_JOBID": "7[2].srv", "PBS_JOBNAME": "sim-2", "PBS_ARRAYID": "2",
        "PBS_ARRAY_INDEX": "2", "QDECK_TASK": "2", "QDECK_PARAMETER": "b",
    }.items()  # fmt: skip


def test_an_outer_job_s_variables_are_dropped():
    outer = launch(2, parameters=["a", "b"]).variables | {"PBS_O_WORKDIR": "/old", "A": "1"}
    assert launch(variables=outer).variables == launch().variables | {"A": "1"}


def test_one_task_can_be_repeated_by_passing_its_index():
    assert launch(variables={"PBS_ARRAYID": "3"}).variables["PBS_ARRAYID"] == "3"


def test_only_memory_that_was_asked_for_is_a_limit():
    assert (launch().memory, launch(memory=1024).memory) == (0, 512)


@pytest.mark.parametrize(
    ("task", "fields", "paths"),
    [
        (None, {}, ("/work/sim.o7", "/work/sim.e7")),
        (1, {}, ("/work/sim.o7-1", "/work/sim.e7-1")),
        (None, {"array": Indexes(((4, 9, 1),))}, ("/work/sim.o7-4", "/work/sim.e7-4")),
        (1, {"output": "/a.log", "error": "/logs/"}, ("/a.log-1", "/logs/sim.e7-1")),
        (1, {"output": "/dev/null", "join": "oe"}, ("/dev/null", "/dev/null")),
        (None, {"output": "/a", "join": "eo"}, ("/work/sim.e7", "/work/sim.e7")),
        (None, {"output": "/$PBS_JOBID", "error": "/${PBS_JOBNAME}$X"}, ("/7.srv", "/sim$X")),
        (None, {"name": "../x", "error": "/$PBS_JOBNAME"}, ("/work/.._x.o7", "/.._x")),
        (None, {"name": "é" * 200, "join": "oe"}, (f"/work/{'é' * 110}.o7",) * 2),
    ],
)
def test_output_files_are_named_as_in_torque(task, fields, paths):
    request = Request(**{"name": "sim", "queue": "batch", **fields})
    assert (
        output_paths(SITE, JobId(7, task), "ann", request, Submission([], b"", SUBMITTER)) == paths
    )
