"""The batch script that gives a PBS or Grid Engine job what it expects, inside a Slurm job.

The launch order is built as for qdeck's own nodes, with stand-ins for what only Slurm will know.
"""

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from qdeck_daemon.core.site import Site
from qdeck_daemon.dialects.launching import build_launch
from qdeck_daemon.dialects.pbs.chunks import Chunk, parse_select
from qdeck_daemon.dialects.pbs.selection import selected
from qdeck_protocol.agents import Launch
from qdeck_protocol.ids import JobId
from qdeck_protocol.request import Request, Submission
from qdeck_protocol.runs import Run, RunKey, Share

_NUMBER, _TASK, _HOST = 908_172_635_445_361, 908_172_635_445_362, "qdeck-908172635445363"
# For each stand-in: its value in the script, and in one of Slurm's file name patterns.
_STAND_INS = {
    str(_NUMBER): ("${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}", "%A"),
    str(_TASK): ("$SLURM_ARRAY_TASK_ID", "%a"),
    _HOST: ("$SLURMD_NODENAME", "%N"),
}
_STAND_IN = re.compile(f"({'|'.join(_STAND_INS)})")
_AT_RUN_TIME = {
    **dict.fromkeys(("PBS_NP", "NSLOTS"), "$qdeck_cores"),
    **dict.fromkeys(("PBS_NUM_NODES", "NHOSTS", "NQUEUES"), "$SLURM_JOB_NUM_NODES"),
    **dict.fromkeys(("PBS_QUEUE", "QUEUE"), "$SLURM_JOB_PARTITION"),
    **dict.fromkeys(("PBS_NUM_PPN", "NCPUS"), "$qdeck_cores_here"),
    "RESTARTED": "$((${SLURM_RESTART_COUNT:-0} > 0))",
}
# What awk makes of each line in the table of nodes and their cores.
_FILES = {
    "PBS_NODEFILE": "for (n = 0; n < $2; n++) print $1",
    "PE_HOSTFILE": 'print $0, ENVIRON["SLURM_JOB_PARTITION"] "@" $1, "UNDEFINED"',
    "PBS_GPUFILE": 'for (n = 0; n < ENVIRON["SLURM_GPUS_ON_NODE"]; n++) print $1 "-gpu" n',
}
# A line for each MPI process of the chunks that a node's cores hold.
_RANKS = """room = $2; node = tolower($1); sub(/[.].*/, "", node)
for (c = 1; c <= split(chunks, all, " "); c++) {
    split(all[c], chunk, ":")
    if (chunk[4] == "" || chunk[4] == node)
        for (; placed[c] < chunk[1] + 0 && room >= chunk[2] + 0; room -= chunk[2]) {
            placed[c]++
            for (n = 0; n < chunk[3] + 0; n++) print $1
        }
}"""
# With -V from inside another job, these would describe that job.
_OF_ONE_JOB = re.compile(r"SLURM_(?!CONF$).*|SLURMD_.*|CUDA_VISIBLE_DEVICES|QDECK_WRAPPER")
# Where /bin/sh is bash, setting one of these ends the script.
_READ_ONLY = ("UID", "EUID", "PPID", "SHELLOPTS", "BASHOPTS", "BASH_VERSINFO")
_LOGIN = """\
if [ -z "$QDECK_WRAPPER" ]; then
    export QDECK_WRAPPER="$0"
    qdeck_again='exec /bin/sh "$QDECK_WRAPPER"'
    case $qdeck_shell in
    *csh) exec "$qdeck_shell" -c "if ( -r /etc/csh.login ) source /etc/csh.login
if ( -r ~/.login ) source ~/.login
$qdeck_again" ;;
    *sh) exec "$qdeck_shell" -l -c "$qdeck_again" ;;
    *) exec /bin/sh -l -c "$qdeck_again" ;;
    esac
fi
unset QDECK_WRAPPER"""
# Slurm leaves these two as they were at submission, even if the job was altered.
_TASKS = r"""SLURM_NTASKS=$(echo "$SLURM_TASKS_PER_NODE" | tr , '\n' |
    awk -F '[(x)]+' '{ sum += $1 * ($2 ? $2 : 1) } END { print sum }')
export SLURM_NPROCS="$SLURM_NTASKS" SLURM_NTASKS"""
# Every node has room for its share, but where Slurm gives more it would fill the first nodes first.
_EVEN_LAYOUT = """\
export SLURM_NTASKS_PER_NODE=$((SLURM_NTASKS / SLURM_JOB_NUM_NODES))
export SLURM_TASKS_PER_NODE="$SLURM_NTASKS_PER_NODE(x$SLURM_JOB_NUM_NODES)\""""
_PREPARE = r"""qdeck_work=$(umask 077 && mktemp -d "${TMPDIR:-/tmp}/qdeck.XXXXXXXX") || exit
qdeck_scratch=$(umask 077 && mktemp -d "${TMPDIR:-/tmp}/qdeck.job.XXXXXXXX") || exit
trap 'command -p rm -rf "$qdeck_work" "$qdeck_scratch"' EXIT
trap : HUP INT TERM USR1 USR2
qdeck_cr=$(printf '\r')
if [ "$SLURM_JOB_NUM_NODES" = 1 ]; then
    echo "$SLURMD_NODENAME"
else
    "$qdeck_scontrol" show hostnames "$SLURM_JOB_NODELIST"
fi | awk 'BEGIN {
    each = ENVIRON["SLURM_CPUS_PER_TASK"] + 0
    for (n = split(ENVIRON["SLURM_TASKS_PER_NODE"], groups, ","); g++ < n;)
        for (k = split(groups[g], part, /[(x)]+/) > 1 ? part[2] : 1; k-- > 0;)
            cores[++last] = part[1] * (each ? each : 1)
} { print $1, cores[NR] }' >"$qdeck_work/nodes"
qdeck_cores=$(awk '{ sum += $2 } END { print sum }' "$qdeck_work/nodes")
qdeck_cores_here=$(awk '{ print $2; exit }' "$qdeck_work/nodes")"""
# Scripts take it for their own, and fill it with fixed names or empty it. Slurm's default is /tmp.
_SCRATCH = 'case $TMPDIR in "" | /tmp | /tmp/) export TMPDIR="$qdeck_scratch" ;; esac'
# Slurm would also requeue a job that it is stopping, whether cancelled or over its walltime.
_RETURN = """\
[ $qdeck_status = {code} ] && case $("$qdeck_scontrol" show job "{job}") in
*" JobState=RUNNING "*) "$qdeck_scontrol" {verb} "{job}" ;;
esac"""


class Wrapped(NamedTuple):
    script: bytes
    options: list[str]
    notes: list[str]


def wrap(
    site: Site, owner: str, request: Request, submission: Submission, scontrol: str
) -> Wrapped:
    demand = request.demand
    gpus = tuple(range(int(demand.parts[0].gpus)))
    share = Share(_HOST, tuple(range(demand.parts[0].cores)), 0, gpus)
    key = RunKey(_NUMBER, _TASK if request.array else None)
    run = Run(key, (share,) * demand.nodes, 0, demand.walltime)
    launch = build_launch(site, owner, request, submission, run)
    options, redirections = _streams(launch, bool(request.array))
    lines = [
        "#!/bin/sh",
        f"qdeck_shell={_word(launch.shell) if launch.shell else '${SHELL:-/bin/sh}'}",
        *_emptying(launch),
        *[_LOGIN] * launch.login_shell,
        f"qdeck_scontrol=$(command -v {_word(scontrol)} || echo scontrol)",
        _TASKS,
        *[_EVEN_LAYOUT] * (not demand.loose),
        _PREPARE,
        'export QDECK_CORES="$qdeck_cores_here"',
        *redirections,
        f'printf %s {_quoted(os.fsdecode(launch.script))} >"$qdeck_work/script" || exit',
        f"cd {_word(launch.folder) if launch.folder else ''} || exit",
        f"umask {launch.umask:03o}",
        *[f"ulimit -t {launch.cpu_time}"] * bool(launch.cpu_time),
        *_variables(launch, submission),
        _command(launch),
        "qdeck_status=$?",
        *_returns(request),
        "exit $qdeck_status\n",
    ]
    notes = ["On Slurm a job gets no warning signal before its end."] * (launch.stop_signal != 15)
    if launch.cpu_time:
        notes.append("On Slurm the CPU time limit holds for each process, not for their sum.")
    return Wrapped(os.fsencode("\n".join(lines)), options, notes)


def _streams(launch: Launch, is_array: bool) -> tuple[list[str], list[str]]:
    """Slurm opens the files, so that its own last words land there too."""
    paths = {"output": launch.output, "error": launch.error, "input": launch.input}
    if not any("\\" in path for path in paths.values()):
        options = [f"--{name}={_pattern(path, is_array)}" for name, path in paths.items() if path]
        return [*options, "--open-mode=append"], ["unset SLURM_OPEN_MODE"]  # srun would obey it.
    # A backslash turns Slurm's patterns off.
    streams = f">>{_word(launch.output)} 2>>{_word(launch.error)}"
    return [f"--output={os.devnull}"], [f"exec {streams} <{_word(launch.input or os.devnull)}"]


def _emptying(launch: Launch) -> Iterator[str]:
    """Only a first attempt replaces its files, where Slurm would have each attempt do so."""
    for path in dict.fromkeys((launch.output, launch.error)):
        if not launch.append and str(_NUMBER) not in path:
            later = '[ -n "$QDECK_WRAPPER$SLURM_RESTART_COUNT" ]'
            yield f"{later} || [ ! -f {_word(path)} ] || : >{_word(path)}"


def _pattern(path: str, is_array: bool) -> str:
    return with_patterns(path.replace("%", "%%"), is_array)


def stand_in_id(is_task: bool) -> JobId:
    return JobId(_NUMBER, _TASK if is_task else None)


def with_patterns(path: str, is_array: bool) -> str:
    pattern = path.replace(str(_NUMBER), "%A" if is_array else "%j")
    return _STAND_IN.sub(lambda match: _STAND_INS[match[0]][1], pattern)


def _variables(launch: Launch, submission: Submission) -> Iterator[str]:
    """The files come first, while PATH still leads to the tools that make them."""
    chunks = parse_select(text) if (text := selected(submission)) else []
    for name, content in launch.files.items():
        maker = f"printf %s {_word(content)}"
        if name in _FILES:
            maker = f"awk '{{ {_FILES[name]} }}' \"$qdeck_work/nodes\""
        yield f'export {name}="$qdeck_work/{name}"\n{maker} >"${name}"'
    if chunks:
        yield _ranks(chunks)
    skipped = {*launch.files, *_READ_ONLY}
    for name, value in launch.variables.items():
        if _is_shell_name(name) and name not in skipped and not _OF_ONE_JOB.fullmatch(name):
            settled = name not in _AT_RUN_TIME or submission.variables.get(name) == value
            settled |= name == "NCPUS" and bool(chunks)
            yield f"export {name}=" + (_word(value) if settled else f'"{_AT_RUN_TIME[name]}"')
    yield _SCRATCH
    if submission.flavour == "gridengine":
        yield 'export TMP="${TMP:-$TMPDIR}"'
    if launch.path_first:
        yield f'PATH={_word(launch.path_first)}:"$PATH"'
    if submission.parameters:
        yield "case $SLURM_ARRAY_TASK_ID in"
        for task, parameter in enumerate(submission.parameters, 1):
            yield f"{task}) export QDECK_PARAMETER={_quoted(parameter)} ;;"
        yield "esac"


def _ranks(chunks: list[Chunk]) -> str:
    """The node file for `select=`, unless the job's cores have been altered."""
    ordered = sorted(chunks, key=lambda chunk: not chunk.host)
    words = (f"{c.count}:{c.cores}:{c.ranks}:{c.host.lower().partition('.')[0]}" for c in ordered)
    return (
        f'[ "$qdeck_cores" != {sum(chunk.count * chunk.cores for chunk in chunks)} ] || '
        f"awk -v chunks={_quoted(' '.join(words))} '{{ {_RANKS} }}' "
        '"$qdeck_work/nodes" >"$PBS_NODEFILE"'
    )


def _command(launch: Launch) -> str:
    """The `#!` line is obeyed here, because the temporary folder may forbid execution."""
    first_line = os.fsdecode(launch.script[:4096].partition(b"\n")[0])
    words = first_line[2:].strip().split(None, 1) if first_line.startswith("#!") else []
    obeyed = words and not (launch.shell_wins and launch.shell)
    interpreter = [*map(_word, words)] if obeyed else ['"$qdeck_shell"']
    # Exported shell functions have names that sh cannot set.
    odd = [_word(f"{k}={v}") for k, v in launch.variables.items() if not _is_shell_name(k)]
    env = ["/usr/bin/env", "--", *odd] if odd else []
    return " ".join([*env, *interpreter, '"$qdeck_work/script"', *map(_word, launch.arguments)])


def _returns(request: Request) -> Iterator[str]:
    job = "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" if request.array else "$SLURM_JOB_ID"
    for verb, code in ("requeue", request.requeue_on), ("requeuehold", request.hold_on):
        if code:
            yield _RETURN.format(code=code, verb=verb, job=job)


def _is_shell_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _quoted(text: str) -> str:
    """sbatch refuses a script that holds a carriage return before a line feed."""
    return '"$qdeck_cr"'.join(map(shlex.quote, text.split("\r")))


def _word(text: str) -> str:
    pieces = _STAND_IN.split(text)
    words = (f'"{_STAND_INS[p][0]}"' if p in _STAND_INS else _quoted(p) for p in pieces if p)
    return "".join(words) or "''"
