"""qstat's tables, column for column as Torque prints them."""

from qdeck_protocol.jobs import JobRow, State
from qdeck_protocol.reasons import Progress, Wait
from qdeck_protocol.text import printable
from qdeck_protocol.units import duration_setting, size_setting

PLAIN_HEADER = (
    "Job ID                    Name             User            Time Use S Queue",
    "------------------------- ---------------- --------------- -------- - -----",
)
_NONE = " -- "
_LETTERS = {State.RUNNING: "R", State.WAITING: "Q", State.HELD: "H"}
_RUNNING_LETTERS: dict[str, str] = {Progress.STOPPING: "E", Progress.SUSPENDED: "S"}
_WAITING_LETTERS: dict[str, str] = {Wait.DEPENDENCY: "H", Wait.START_TIME: "W"}


def state_letter(row: JobRow) -> str:
    if row.state is State.WAITING:
        return _WAITING_LETTERS.get(row.reason_code, "Q")
    return _RUNNING_LETTERS.get(row.reason_code) or _LETTERS.get(row.state, "C")


def job_name(row: JobRow) -> str:
    """A task is named after its array and its index."""
    index = row.id.partition("[")[2][:-1]
    return f"{row.name}-{index}" if index else row.name


def plain_row(row: JobRow, server: str) -> str:
    name = job_name(row)
    if len(name) > 16:
        name = "..." + name[-13:]
    used = "0" if row.started is None else duration_setting(row.cpu_seconds)
    return printable(
        f"{f'{row.id}.{server}':26.26} {name:16} {row.owner:15.15} {used:>8} "
        f"{state_letter(row)} {row.queue:15}"
    )


def wide_header(server: str) -> list[str]:
    return [
        "",
        f"{server}: ",
        " " * 82 + "Req'd       Req'd       Elap",
        "Job ID                  Username    Queue    Jobname          SessID  NDS   TSK   "
        "Memory      Time    S   Time",
        " ".join("-" * width for width in (23, 11, 8, 16, 6, 5, 6, 9, 9, 1, 9)),
    ]


def wide_row(row: JobRow, server: str, now: float) -> str:
    memory = size_setting(row.memory) if row.memory else _NONE
    if len(memory) > 9:  # Cutting it would lose the unit.
        memory = f"{-(-row.memory // 2**20)}mb"
    limit = duration_setting(row.walltime) if row.walltime else _NONE
    running = row.state is State.RUNNING and row.started is not None
    elapsed = duration_setting(max(0, now - (row.started or now))) if running else _NONE
    return printable(
        f"{f'{row.id}.{server}':23.23} {row.owner:11.11} {row.queue:8.8} {job_name(row):16.16} "
        f"{_NONE:>6} {row.nodes:5} {row.cores:6} {memory:>9} {limit:>9} "
        f"{state_letter(row)} {elapsed:>9}"
    )
