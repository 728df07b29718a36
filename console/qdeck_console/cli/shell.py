"""`qdeck shell`: a shell inside a running job, or in a new one like an ended job."""

import asyncio

from msgspec.structs import replace

from qdeck_console.cli.options import argument, text_option
from qdeck_console.cli.output import warn
from qdeck_console.cli.session import ask
from qdeck_console.presenting import shell_id
from qdeck_console.reach.errand import Remote, shell_errand
from qdeck_console.reach.interactive import attend
from qdeck_console.steady import new_token
from qdeck_protocol.calls import GetJob, GetStatus, Submit
from qdeck_protocol.errands import INTERACTIVE_SCRIPT
from qdeck_protocol.home import find_home
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobDetail, State
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Setting, Submission

_NOT_FOR_A_SHELL = {
    Key.ARRAY, Key.THROTTLE, Key.DEPEND, Key.HOLD, Key.START_AFTER, Key.REQUEUE_ON, Key.HOLD_ON,
    Key.OUTPUT, Key.ERROR,
}  # fmt: skip
_TASK_VARIABLES = "PBS_ARRAYID", "PBS_ARRAY_INDEX", "SGE_TASK_ID", "QDECK_TASK", "QDECK_PARAMETER"


@argument("job", "JOB")
@text_option("--node", "NAME", "The node to open it on.", default="")
def shell(job: str, node: str) -> None:
    """Open a shell inside a running job, or in a new job like an ended one.

    JOB is a job, or one task of an array.
    """
    detail = ask(GetJob(job))
    row, number = detail.row, JobId.parse(job).number
    if row.tasks:
        text = f"Job {row.id} is an array. Name one of its tasks: qdeck shell {number}-INDEX"
        raise Refusal(Fault.BAD_JOB_ID, text)
    if row.state is State.RUNNING:
        remote = Remote(find_home(), job, node, shell_errand())
        raise SystemExit(asyncio.run(remote.run_attached()))
    if not row.state.ended:
        text = f"Job {row.id} has not started. See why with: qdeck why {shell_id(job)}"
        raise Refusal(Fault.WRONG_STATE, text)
    twin = ask(Submit(_like(detail, node), new_token())).job
    warn(f"Job {row.id} has ended, so job {twin} will be a shell with its request and variables.")
    raise SystemExit(attend(find_home(), twin, "qdeck"))


def _like(detail: JobDetail, node: str) -> Submission:
    # An administrator may read another's variables, but must not run a shell under them.
    if not (submission := detail.submission) or detail.row.owner != ask(GetStatus()).user:
        text = f"Job {detail.row.id} is {detail.row.owner}'s, and only its owner can repeat it."
        raise Refusal(Fault.NOT_ALLOWED, text)
    own = {Key.NAME: f"shell-{shell_id(detail.row.id)}", Key.RERUN: "no"}
    own[Key.MAIL_WHEN] = "n"
    if node:
        own[Key.NODES] = _starting_on(node, detail)
        own[Key.HOSTS] = ""
    kept = [one for one in submission.settings if one.key not in _NOT_FOR_A_SHELL]
    settings = [replace(one, stored=False) for one in kept]
    settings += [Setting(key, value, "qdeck shell") for key, value in own.items()]
    seen = detail.environment
    variables = submission.variables | {
        name: seen[name] for name in _TASK_VARIABLES if name in seen
    }
    return replace(
        submission,
        settings=settings,
        script=INTERACTIVE_SCRIPT,
        script_path="",
        arguments=[],
        variables=variables,
        parameters=[],
        notes=[],
    )


def _starting_on(node: str, detail: JobDetail) -> str:
    """The job's shape, with `node` as its first."""
    demand = detail.reading.request.demand
    if demand.loose and detail.runs:
        cores = [len(share.slots) for share in detail.runs[-1].shares]
    else:
        cores = [part.cores for part in demand.parts for _ in range(part.count)]
    gpus = f":gpus={each:g}" if (each := demand.parts[0].gpus) else ""
    hosts = [node] + ["1"] * (len(cores) - 1)
    return "+".join(f"{host}:ppn={n}{gpus}" for host, n in zip(hosts, cores, strict=True))
