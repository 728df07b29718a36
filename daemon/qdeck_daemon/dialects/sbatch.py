"""The #PBS lines that ask for what a script's #SBATCH lines do, to be shown in a refusal."""

import re
import shlex

from qdeck_protocol.spelling import shortened

_OPTION = re.compile(
    r"""(?:--([a-z-]+)|-([A-Za-z]))(?:(?:=|\s*)((?:"[^"]*"|'[^']*'|[^\s-])\S*))?"""
)
_LONG = {
    "J": "job-name", "p": "partition", "A": "account", "o": "output", "e": "error", "t": "time",
    "N": "nodes", "n": "ntasks", "c": "cpus-per-task", "a": "array", "d": "dependency",
    "D": "chdir", "C": "constraint", "H": "hold", "G": "gpus",
}  # fmt: skip
_WITH_SAME_VALUE = {
    "job-name": "-N ", "partition": "-q ", "account": "-A ", "array": "-t ", "chdir": "-d ",
    "dependency": "-W depend=", "mail-user": "-M ", "constraint": "-l feature=",
}  # fmt: skip
_FLAGS = {"hold": "-h", "exclusive": "-n", "requeue": "-r y", "no-requeue": "-r n"}
_MAIL = {"BEGIN": "b", "END": "e", "FAIL": "a", "ALL": "abe", "NONE": "n"}
_COUNTS = ("nodes", "ntasks", "ntasks-per-node", "cpus-per-task")
_TIME = re.compile(r"(?:(\d{1,4})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?", re.ASCII)
_MOST_LINES = 40


def as_pbs(directives: list[str]) -> list[str]:
    asked = {
        long or _LONG.get(letter, letter): value.strip("\"'")
        for line in directives[:_MOST_LINES]
        for long, letter, value in _OPTION.findall(re.split(r"\s#", line.strip())[0])
    }
    counts = {
        name: int(asked.pop(name))
        for name in _COUNTS
        if re.fullmatch("[1-9][0-9]{0,6}", asked.get(name, ""))
    }
    options, left = [_shape(counts)] if counts else [], []
    for name, value in asked.items():
        if option := _option(name, value, counts.get("nodes", 1)):
            options.append(option)
        else:
            left.append(f"--{name}" if len(name) > 1 else f"-{name}")
    # These three are what Slurm does unasked.
    options += ["-j oe"] * ("error" not in asked) + ["-d ."] * ("chdir" not in asked) + ["-V"]
    return [
        "These lines ask for the same; put them above the first command:",
        *(f"    #PBS {shortened(option, 300)}" for option in options),
        *([f"Not translated: {shortened(', '.join(left), 300)}"] if left else []),
    ]


def _shape(counts: dict[str, int]) -> str:
    threads, tasks = counts.get("cpus-per-task", 1), counts.get("ntasks", 1)
    if "nodes" not in counts and "ntasks-per-node" not in counts and tasks > 1:
        return f"-l procs={tasks}" if threads == 1 else f"-l select={tasks}:ncpus={threads}"
    each = counts.get("ntasks-per-node") or -(-tasks // counts.get("nodes", 1))
    return f"-l nodes={counts.get('nodes') or -(-tasks // each)}:ppn={each * threads}"


def _option(name: str, value: str, nodes: int) -> str:
    if name in _FLAGS:
        return _FLAGS[name]
    if name in _WITH_SAME_VALUE and value:
        return _WITH_SAME_VALUE[name] + shlex.quote(value)
    if name in ("output", "error") and value:
        path = re.sub("%[jA]", "${PBS_JOBID}", value).replace("%x", "${PBS_JOBNAME}")
        path = path.replace("%a", "${PBS_ARRAYID}")
        return f'-{name[0]} "{path}"' if " " in path else f"-{name[0]} {path}"
    if name == "time" and (match := _TIME.fullmatch(value)):
        parts = [int(part) for part in match.groups()[1:] if part]
        hours, minutes, seconds = [*[0] * (not match[1] and len(parts) < 3), *parts, 0, 0][:3]
        hours += 24 * int(match[1] or 0) + minutes // 60
        return f"-l walltime={hours}:{minutes % 60:02}:{seconds:02}"
    if name in ("mem", "mem-per-cpu") and (
        match := re.fullmatch(r"(?i)(\d{1,15})([kmgt]?)b?", value)
    ):
        resource, times = (
            ("mem", nodes) if name == "mem" else ("pmem", 1)
        )  # --mem is for each node.
        return f"-l {resource}={int(match[1]) * times}{match[2].lower() or 'm'}b"
    if name == "gres" and (match := re.fullmatch(r"gpu(?::[A-Za-z]\w*)?(?::(\d+))?", value)):
        return f"-l gpus={match[1] or 1}"
    if name in ("gpus", "gpus-per-node") and value.isdecimal():
        return f"-l gpus={value}"
    if name == "mail-type" and set(kinds := value.upper().split(",")) <= _MAIL.keys():
        return "-m " + "".join(sorted({letter for kind in kinds for letter in _MAIL[kind]}))
    return ""
