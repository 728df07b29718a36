"""Failures that come from a job not having what its submitter's shell had, and their fixes."""

import posixpath
import re
import shlex
from typing import NamedTuple

from qdeck_daemon.explain.ending_symptoms import Symptom, symptoms_in
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobDetail
from qdeck_protocol.reasons import End, Reason, Remedy
from qdeck_protocol.request import Key, Setting, Submission
from qdeck_protocol.runs import Ending, Setup
from qdeck_protocol.spelling import quoted, shortened
from qdeck_protocol.text import listed, printable

_MOST_FINDINGS = 2
# Once the script's own set-up has failed, later errors only follow from that.
_SET_UP_FAILURES = ("conda_not_set_up", "module_not_set_up", "no_such_module", "wrong_shell")
_LONGEST_PATH = 300


class Finding(NamedTuple):
    reason: Reason
    remedies: list[Remedy]


def findings(detail: JobDetail, ending: Ending) -> list[Finding]:
    if detail.submission is None:
        return []
    scene = _Scene(detail, detail.submission, ending)
    symptoms = symptoms_in(ending.error_lines)
    if ending.cause is End.NOT_FOUND and not symptoms:
        symptoms = [(Symptom.NO_COMMAND, "")]
    by_code: dict[str, Finding] = {}
    for symptom, name in symptoms:
        if finding := scene.examine(symptom, name):
            by_code.setdefault(finding.reason.code, finding)
            if finding.reason.code in _SET_UP_FAILURES:
                break
    return list(by_code.values())[:_MOST_FINDINGS]


def path_entries(text: str) -> list[str]:
    return list(dict.fromkeys(entry.rstrip("/") or entry for entry in text.split(":") if entry))


class _Scene:
    """The job's surroundings beside the submitter's."""

    def __init__(self, detail: JobDetail, submission: Submission, ending: Ending) -> None:
        self.detail, self.submission, self.ending = detail, submission, ending
        self.had, self.got = submission.submitter.variables, detail.environment
        self.setup = (detail.runs and detail.runs[-1].setup) or Setup()
        text = submission.script.decode(errors="surrogateescape")
        self.commands = re.sub(r"(?m)^[ \t]*#.*", "", text)
        self.is_csh = bool(re.search(r"\bt?csh\b", self.setup.interpreter))

    def examine(self, symptom: Symptom, name: str) -> Finding | None:
        match symptom:
            case Symptom.NO_COMMAND if name in ("module", "ml"):
                return self._module_command()
            case Symptom.NO_COMMAND if name == "conda" and "CONDA_EXE" in self.had:
                return self._conda_command("The command conda was not found")
            case Symptom.CONDA_NOT_SET_UP:
                return self._conda_command("conda activate did not work")
            case Symptom.NO_COMMAND:
                return self._missing_command(name)
            case Symptom.NO_PYTHON_MODULE:
                text = f"Python did not find the module {quoted(name)}."
                return self._lost_software(text) or self._lost_path(text)
            case Symptom.NO_FILE:
                return self._wrong_folder(name)
            case Symptom.NO_SUCH_MODULEFILE:
                text = f"The software module {quoted(name)} was not found on the node."
                remedy = Remedy("Check its name against the list.", "module avail")
                return Finding(Reason("no_such_module", text), [remedy])
            case Symptom.NOT_PERMITTED if self.ending.cause is End.NOT_EXECUTABLE:
                return self._not_permitted(name)
            case Symptom.NOT_BASH:
                interpreter = shortened(self.setup.interpreter or "sh")
                text = f"The script uses features of bash, but was run by {interpreter}."
                remedy = Remedy("Make this the script's first line:  #!/bin/bash", None)
                return Finding(Reason("wrong_shell", text), [remedy])
        return None

    def _missing_command(self, name: str) -> Finding | None:
        text = f"The command {quoted(name)} was not found." if name else "A command was not found."
        if finding := self._lost_software(text) or self._lost_path(text):
            return finding
        if not name:
            return None
        if self.got and "PATH" in self.had:
            text += " The job had every folder of your PATH, so that is not the cause."
        advice = (
            f"Check the spelling of {quoted(name)}, and that it is installed on the node. "
            f"A program in the job's own folder needs ./ in front: {quoted(f'./{name}')}. "
            "An alias or a function of your own shell does not reach a job."
        )
        return Finding(Reason("command_missing", text), [Remedy(advice, None)])

    def _lost_path(self, text: str) -> Finding | None:
        got = path_entries(self.got.get("PATH", ""))
        lost = [each for each in path_entries(self.had.get("PATH", "")) if each not in got]
        if self.got and lost:
            shown = listed([shortened(folder) for folder in lost])
            text += f" The job's PATH lacked {shown}, which yours had when you submitted it."
            folders = shlex.quote(":".join(lost))
            line = f"setenv PATH {folders}:" if self.is_csh else f"export PATH={folders}:"
            remedies = [_add_lines(f'{line}"$PATH"'), self._with_whole_environment()]
            return Finding(Reason("path_differs", text), remedies)
        return None

    def _lost_software(self, text: str) -> Finding | None:
        """A virtual environment, conda environment or modules that only the submitter had."""
        if not self.got:
            return None
        lost, lines = [], []
        loaded = path_entries(self.got.get("LOADEDMODULES", ""))
        modules = [
            module
            for module in path_entries(self.had.get("LOADEDMODULES", ""))
            if module not in loaded and not self._script_loads(module)
        ]
        if modules:
            lost.append(f"the module{'s' * (len(modules) > 1)} {listed(modules)} loaded")
            lines += [self._module_line()] * (not self._has_module_command())
            lines.append(self._newly_defined("module", "load", *modules))
        if (prefix := self._lost("CONDA_PREFIX")) and "conda activate" not in self.commands:
            name = self.had.get("CONDA_DEFAULT_ENV", prefix)
            lost.append(f"the conda environment {name} active")
            lines += [self._conda_line(), self._newly_defined("conda", "activate", name)]
        if (folder := self._lost("VIRTUAL_ENV")) and "bin/activate" not in self.commands:
            lost.append(f"the virtual environment {folder} active")
            lines += ["set prompt = ''"] * self.is_csh  # activate.csh stops without one.
            lines.append(self._source(f"{folder}/bin/activate" + ".csh" * self.is_csh))
        if not lost:
            return None
        text += f" When you submitted the job you had {printable(listed(lost))}; the job did not."
        remedies = [_add_lines(*lines), self._with_whole_environment()]
        return Finding(Reason("environment_differs", text), remedies)

    def _lost(self, variable: str) -> str:
        value = self.had.get(variable, "")
        return value if value != self.got.get(variable) else ""

    def _script_loads(self, module: str) -> bool:
        name = re.escape(module.partition("/")[0])
        return bool(re.search(rf"\b(?:module|ml) [^\n]{{0,500}}?(?<![\w-]){name}\b", self.commands))

    def _has_module_command(self) -> bool:
        """Only bash takes functions from its environment."""
        return "BASH_FUNC_module%%" in self.got and "bash" in self.setup.interpreter

    def _module_command(self) -> Finding:
        text = "The command module was not found. It is a shell function, not a program, and "
        if self.setup.login_shell:
            text += "the login profile did not pass it on to the script."
        else:
            text += "this job skipped the login profile, which defines it."
        return Finding(Reason("module_not_set_up", text), [_add_lines(self._module_line())])

    def _module_line(self) -> str:
        if home := self.got.get("MODULESHOME") or self.had.get("MODULESHOME"):
            return self._source(f"{home}/init/{'csh' if self.is_csh else 'sh'}")
        return self._source("/etc/csh.login" if self.is_csh else "/etc/profile")

    def _conda_command(self, what: str) -> Finding:
        text = (
            f"{what}. conda sets itself up in shells that you type in (through ~/.bashrc), "
            "and a job's shell is not one of those."
        )
        return Finding(Reason("conda_not_set_up", text), [_add_lines(self._conda_line())])

    def _conda_line(self) -> str:
        if program := self.got.get("CONDA_EXE") or self.had.get("CONDA_EXE"):
            base = posixpath.dirname(posixpath.dirname(program))
            return self._source(f"{base}/etc/profile.d/conda.{'csh' if self.is_csh else 'sh'}")
        if self.is_csh:
            return 'source "`conda info --base`/etc/profile.d/conda.csh"'
        return 'eval "$(conda shell.posix hook)"'

    def _newly_defined(self, *words: str) -> str:
        """csh expands a line's aliases before running any of it, unless told to look again."""
        return f"eval {shlex.quote(shlex.join(words))}" if self.is_csh else shlex.join(words)

    def _source(self, path: str) -> str:
        return f"{'source' if self.is_csh else '.'} {shlex.quote(path)}"

    def _wrong_folder(self, path: str) -> Finding | None:
        started, submitted = self.setup.folder, self.submission.submitter.folder
        if self.detail.reading.request.folder or started in ("", submitted):
            return None
        if re.search(r"\b(?:cd|pushd) [^\n]{0,20}PBS_O_WORKDIR", self.commands):
            return None
        # Python reports a relative path with the current folder put in front.
        relative = path.removeprefix(f"{started}/")
        as_typed = re.search(rf"(?<![\w/]){re.escape(relative)}", self.commands)
        if relative.startswith("/") or (relative != path and not as_typed):
            return None
        dialect, option, line = "PBS", ["-d", submitted], 'cd "$PBS_O_WORKDIR"'
        if self.submission.flavour == "gridengine":
            dialect, option, line = "Grid Engine", ["-cwd"], "#$ -cwd"
        text = (
            f"{quoted(relative)} was not found. A {dialect} job starts in your home folder "
            f"({shortened(started, _LONGEST_PATH)}), not where you submitted it "
            f"({shortened(submitted, _LONGEST_PATH)})."
        )
        there = Remedy(
            f"Or have it start there, with qsub {option[0]}.",
            self._submitted_with(*option),
            [Setting(Key.FOLDER, submitted, "qdeck retry")],
        )
        return Finding(Reason("wrong_folder", text), [_add_lines(line), there])

    def _not_permitted(self, path: str) -> Finding:
        moved = re.search(r"\b(?:cd|pushd) ", self.commands)
        if not moved or "PBS_O_WORKDIR" in self.commands:
            folder = self.submission.submitter.folder if moved else self.setup.folder
            path = posixpath.normpath(posixpath.join(folder, path))
        text = f"The job was not allowed to run {shortened(path, _LONGEST_PATH)}."
        command = shlex.join(["chmod", "+x", path])
        if path.startswith("/"):
            command += f" && qdeck retry {JobId.parse(self.detail.row.id).shell_word}"
        remedy = Remedy("If it is your own program, mark it as one.", _pasteable(command))
        return Finding(Reason("not_permitted", text), [remedy])

    def _with_whole_environment(self) -> Remedy:
        text = "Or submit it from that same shell with qsub -V, which passes on all its variables."
        return Remedy(text, self._submitted_with("-V"))

    def _submitted_with(self, *options: str) -> str | None:
        """The line it was submitted with, plus options; None if the script came from stdin."""
        program, _, rest = self.submission.command_line.partition(" ")
        if program != "qsub" or not self.submission.script_path:
            return None
        folder = shlex.quote(self.submission.submitter.folder)
        return _pasteable(f"cd {folder} && qsub {shlex.join(options)} {rest}")


def _pasteable(command: str) -> str | None:
    return command if command.isprintable() else None


def _add_lines(*lines: str) -> Remedy:
    line = printable("; ".join(lines))
    return Remedy(f"Add this line to the script, above its first command:  {line}", None)
