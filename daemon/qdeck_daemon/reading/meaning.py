"""How each value was read, in words."""

from datetime import datetime

from qdeck_daemon.core.choosing import spelled_hosts
from qdeck_daemon.core.nodes import WHOLE_GPU, gpu_words
from qdeck_daemon.reading.values import MAIL_EVENTS
from qdeck_protocol.request import After, Condition, Demand, Key, Part, Request, Setting
from qdeck_protocol.spelling import parse_size, shortened
from qdeck_protocol.text import count, listed, printable
from qdeck_protocol.units import duration_words, size_words

_JOINS = {
    "n": "output and errors in separate files",
    "oe": "errors go into the output file",
    "eo": "output goes into the error file",
}
_EVENTS = {
    After.START: "starts",
    After.OK: "succeeds",
    After.NOT_OK: "fails",
    After.ANY: "ends",
    After.TASK: "ends its task with the same index",
}


def meaning(winner: Setting, request: Request) -> str:
    if not winner.value.strip():
        return "not set"
    match winner.key:
        case Key.NAME:
            return request.name
        case Key.QUEUE:
            return request.queue
        case Key.NODES | Key.PROCS | Key.CORES:
            return shape_words(request.demand)
        case Key.MEM | Key.PMEM:
            return _memory_words(winner, request.demand)
        case Key.GPUS:
            return f"{_gpu_words(request.demand.parts[0].gpus)} on each node"
        case Key.EXCLUSIVE:
            return "whole nodes" if request.demand.exclusive else "nodes shared with other jobs"
        case Key.WALLTIME:
            return _limit_words(request.demand.walltime)
        case Key.CPU_TIME:
            return _limit_words(request.cpu_time)
        case Key.FEATURE:
            return f"only nodes with {shortened(winner.value)}"
        case Key.HOSTS:
            return f"only nodes that match {shortened(spelled_hosts(request.demand.hosts))}"
        case Key.ARRAY:
            return count(len(request.array or ()), "task")
        case Key.THROTTLE:
            most = request.throttle
            return f"at most {count(most, 'task')} at once" if most else "no limit"
        case Key.DEPEND:
            return _dependency_words(request)
        case Key.REQUEUE_ON:
            return f"runs again after exit code {request.requeue_on}"
        case Key.HOLD_ON:
            return f"goes back on hold after exit code {request.hold_on}"
        case Key.HOLD:
            return "submitted on hold" if request.hold else "not held"
        case Key.START_AFTER:
            return f"not before {moment_words(request.start_after)}"
        case Key.PRIORITY:
            return _priority_words(request.priority)
        case Key.RERUN:
            return "may be run again" if request.rerun else "is not run again if it is interrupted"
        case Key.LOGIN_SHELL:
            return f"the login profile is {'read' if request.login_shell else 'skipped'}"
        case Key.JOIN:
            return _JOINS[request.join]
        case Key.UMASK:
            return f"output files get mode {0o666 & ~request.umask:04o}"
        case Key.MAIL_WHEN:
            events = [MAIL_EVENTS[letter] for letter in request.mail_when if letter in MAIL_EVENTS]
            return f"when the job {listed(events, joiner='or')}" if events else "never"
        case _:
            return printable(winner.value)


def shape_words(demand: Demand) -> str:
    """`2 nodes with 3 cores each`."""
    if demand.loose:
        groups = f" in groups of {demand.grain}" * (demand.grain > 1)
        return (
            f"{count(demand.cores, 'core')}{groups} on any nodes{_feature_words(demand.parts[0])}"
        )
    return listed([_part_words(part) for part in demand.parts])


def moment_words(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment).astimezone():%A %Y-%m-%d %H:%M:%S %Z}"


def _part_words(part: Part) -> str:
    cores = count(part.cores, "core") + f" and {_gpu_words(part.gpus)}" * bool(part.gpus)
    if part.count == 1:
        return f"{cores} on {part.host or 'one node'}{_feature_words(part)}"
    return f"{count(part.count, 'node')} with {cores} each{_feature_words(part)}"


def _gpu_words(gpus: float) -> str:
    return gpu_words(round(gpus * WHOLE_GPU))


def _feature_words(part: Part) -> str:
    return f" ({', '.join(part.features)})" if part.features else ""


def _memory_words(winner: Setting, demand: Demand) -> str:
    size = parse_size(winner.value)
    if not size:
        return "no limit"
    if winner.key is Key.MEM:
        return f"{size_words(size)} for the whole job"
    return f"{size_words(size)} for each core, {size_words(size * demand.cores)} in all"


def _limit_words(seconds: int) -> str:
    return duration_words(seconds) if seconds else "no limit"


def _priority_words(priority: int) -> str:
    if not priority:
        return "the usual priority"
    return f"{abs(priority)} {'above' if priority > 0 else 'below'} the usual priority"


def _dependency_words(request: Request) -> str:
    after = [_condition_words(each) for each in request.conditions]
    after += [f"{count(request.awaits, 'job')} to be named later"] * bool(request.awaits)
    before = [f"job {each.parent}" for each in request.precedes]
    sides = {"after": after, "before": before}
    return "; ".join(f"{side} {listed(words)}" for side, words in sides.items() if words)


def _condition_words(condition: Condition) -> str:
    event = _EVENTS[condition.kind]
    if condition.at_least > 1:
        return f"{condition.at_least:,} tasks of job {condition.parent} {event.removesuffix('s')}"
    which = "a task of " if condition.at_least else "every task of " * condition.every_task
    return f"{which}job {condition.parent} {event}"
