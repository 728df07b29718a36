"""From a placed job to the order that starts it. Its flavour adds variables and output files."""

from msgspec.structs import replace

from qdeck_daemon.core.site import Site
from qdeck_daemon.dialects.gridengine import launching as gridengine
from qdeck_daemon.dialects.pbs import launching as pbs
from qdeck_protocol.agents import Launch
from qdeck_protocol.ids import JobId
from qdeck_protocol.request import Request, Submission
from qdeck_protocol.runs import Run


def build_launch(
    site: Site, owner: str, request: Request, submission: Submission, run: Run
) -> Launch:
    job, here = run.key.job, run.shares[0]
    variables = {"QDECK_JOB_ID": job.shell_word}
    if job.task is not None:
        variables["QDECK_TASK"] = str(job.task)
        if 1 <= job.task <= len(submission.parameters):
            variables["QDECK_PARAMETER"] = submission.parameters[job.task - 1]
    launch = Launch(
        key=run.key,
        user=owner,
        script=submission.script,
        arguments=submission.arguments,
        variables=variables,
        files={},
        folder=request.folder,
        shell=request.shell,
        login_shell=request.login_shell,
        output="",
        error="",
        umask=request.umask,
        slots=here.slots,
        memory=here.memory if request.demand.memory else 0,  # Booked unasked is not a cap.
        walltime=request.demand.walltime,
        cpu_time=request.cpu_time,
        kill_delay=site.kill_delay,
    )
    if submission.flavour == "gridengine":
        gridengine.complete_launch(launch, request, submission, run)
    else:
        passed = gridengine.without_outer_job(submission.variables)
        pbs.complete_launch(launch, site.name, request, replace(submission, variables=passed), run)
    return launch


def output_paths(
    site: Site, job: JobId, owner: str, request: Request, submission: Submission
) -> tuple[str, str]:
    """The output and error files; for a whole array, those of its first task."""
    if request.array and job.task is None:
        job = JobId(job.number, request.array.spans[0][0])
    if submission.flavour == "gridengine":
        return gridengine.output_paths(job, owner, request, submission)
    return pbs.output_paths(job, site.name, request, submission)
