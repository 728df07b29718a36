"""From a placed job to the order that starts it: its variables, node file and output files."""

from qdeck_daemon.core.site import Site
from qdeck_daemon.dialects.pbs import environment, naming
from qdeck_protocol.agents import Launch
from qdeck_protocol.ids import JobId
from qdeck_protocol.request import Request, Submission
from qdeck_protocol.runs import Run


def build_launch(
    site: Site, owner: str, request: Request, submission: Submission, run: Run
) -> Launch:
    job, here = run.key.job, run.shares[0]
    variables = {
        **environment.origin_variables(site.name, owner, request, submission.submitter),
        **environment.run_variables(request, run),
        **environment.without_outer_job(submission.variables),
        **naming.identity(job, site.name, request.name, request.queue),
        "QDECK_JOB_ID": job.shell_word,
    }
    if job.task is not None:
        variables["QDECK_TASK"] = str(job.task)
        if 1 <= job.task <= len(submission.parameters):
            variables["QDECK_PARAMETER"] = submission.parameters[job.task - 1]
    output, error = output_paths(site, job, owner, request, submission)
    return Launch(
        key=run.key,
        user=owner,
        script=submission.script,
        arguments=submission.arguments,
        variables=variables,
        files={"PBS_NODEFILE": environment.node_file(run)},
        folder=request.folder,
        shell=request.shell,
        login_shell=request.login_shell,
        output=output,
        error=error,
        umask=request.umask,
        slots=here.slots,
        memory=here.memory if request.demand.memory else 0,  # Booked unasked is not a cap.
        walltime=request.demand.walltime,
        cpu_time=request.cpu_time,
        kill_delay=site.kill_delay,
    )


def output_paths(
    site: Site, job: JobId, owner: str, request: Request, submission: Submission
) -> tuple[str, str]:
    """The output and error files; for a whole array, those of its first task."""
    if request.array and job.task is None:
        job = JobId(job.number, request.array.spans[0][0])
    variables = naming.identity(job, site.name, request.name, request.queue)
    folder = submission.submitter.folder

    def path(asked: str, stream: str) -> str:
        return naming.output_path(asked, stream, folder, job, request.name, variables)

    output = path(request.error, "e") if request.join == "eo" else path(request.output, "o")
    return output, path(request.error, "e") if request.join == "n" else output
