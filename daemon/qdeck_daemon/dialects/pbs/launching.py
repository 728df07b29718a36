"""What a PBS job is started with: its variables, node file and output files."""

from qdeck_daemon.dialects.pbs import environment, naming
from qdeck_daemon.dialects.pbs.chunks import parse_select
from qdeck_daemon.dialects.pbs.selection import selected
from qdeck_protocol.agents import Launch
from qdeck_protocol.ids import JobId
from qdeck_protocol.request import Request, Submission
from qdeck_protocol.runs import Run


def complete_launch(
    launch: Launch, server: str, request: Request, submission: Submission, run: Run
) -> None:
    chunks = parse_select(text) if (text := selected(submission)) else []
    launch.variables = {
        **environment.origin_variables(server, launch.user, request, submission.submitter),
        **environment.run_variables(request, submission, run),
        **environment.without_outer_job(submission.variables),
        **environment.chunk_variables(submission, chunks),
        **naming.identity(run.key.job, server, request.name, request.queue),
        **launch.variables,
    }
    launch.files = {"PBS_NODEFILE": environment.node_file(submission, chunks, run)}
    if gpus := environment.gpu_file(run):
        launch.files["PBS_GPUFILE"] = gpus
    launch.output, launch.error = output_paths(run.key.job, server, request, submission)


def output_paths(
    job: JobId, server: str, request: Request, submission: Submission
) -> tuple[str, str]:
    variables = naming.identity(job, server, request.name, request.queue)
    folder = submission.submitter.folder
    glue = "." if submission.extras.get("array_option") == "J" else "-"

    def path(asked: str, stream: str) -> str:
        return naming.output_path(asked, stream, folder, job, request.name, variables, glue)

    output = path(request.error, "e") if request.join == "eo" else path(request.output, "o")
    return output, path(request.error, "e") if request.join == "n" else output
