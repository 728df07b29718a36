"""The three things the form can do: submit a job, alter one, or run one again.

An errand first `read`s what the fields are filled from, then makes a `Plan` with their changes.
"""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from qdeck_console.changed_script import has_changed, read_changes, script_on_disk
from qdeck_console.commands import command_submission
from qdeck_console.presenting import shell_id
from qdeck_console.reading import read_qsub
from qdeck_console.threads import off_thread
from qdeck_console.tui.form.editor import edit_file, edit_text
from qdeck_console.tui.form.fields import SOURCE, qdeck_options, qsub_options, settings_for
from qdeck_console.tui.form.target import Command, Script, target_of
from qdeck_console.tui.host import Host
from qdeck_console.workplace import workplace
from qdeck_protocol.calls import Alter, Call, Check, GetJob, Retry, Submit
from qdeck_protocol.ids import JobId
from qdeck_protocol.jobs import JobDetail
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.request import Key, Setting, Submission

_NEW_SCRIPT = '#!/bin/bash\n#PBS -l nodes=1:ppn=1,walltime=01:00:00\n\ncd "$PBS_O_WORKDIR"\n{}\n'
_SIZES = ("cores", "nodes", "memory", "walltime", "gpus")
_NOT_REPEATED = (Key.DEPEND, Key.HOLD, Key.START_AFTER)


@dataclass
class Plan:
    check: Check
    call: Callable[[str], Call[Any]]  # Given a token.
    twin: str


class Errand:
    title: str
    fields: tuple[str, ...]
    script = b""  # As last read.

    def __init__(self, app: Host) -> None:
        self.app = app
        self.options: dict[str, str] = {}  # Labels of the check boxes that apply, by name.

    async def read(self, line: str, ticked: set[str]) -> list[Setting]:
        raise NotImplementedError

    def plan(self, changed: Mapping[str, str], ticked: set[str]) -> Plan:
        raise NotImplementedError

    async def edit(self, line: str) -> str:
        """Run the editor, and give what the first line should then hold."""
        raise NotImplementedError


class NewJob(Errand):
    title = "Submit"
    fields = (*_SIZES, "name", "queue", "array", "after", "start", "priority")
    written = b""  # In the editor; it is the job while the first line is empty.
    _target: Script | Command
    _submission: Submission

    async def read(self, line: str, ticked: set[str]) -> list[Setting]:
        self.script = b""
        if self.written and not line:
            target: Script | Command = Script([], "", self.written)
        else:
            target = await off_thread(partial(target_of, line))
        if isinstance(target, Command):
            submission = command_submission(target.words, [])
        else:
            self.script = target.content
            submission = await read_qsub(self.app.link, target.arguments, script=target.content)
        self._target, self._submission = target, submission
        return submission.settings

    def plan(self, changed: Mapping[str, str], ticked: set[str]) -> Plan:
        settings, target, remarks = settings_for(changed), self._target, list[str]()
        if isinstance(target, Command):
            words = ["qdeck", "run", *qdeck_options(changed), "--", *target.words]
        else:
            place = target.arguments.index(target.path) if target.path else 0
            given = target.arguments
            flavour = self._submission.flavour
            options, unspelt = qsub_options((each for each in settings if each.value), flavour)
            # Which qsub a shell has is the user's choice; `qdeck submit` goes by the script.
            is_at_home = flavour == "pbs" and "SGE_ROOT" not in os.environ
            program = ["qsub"] if is_at_home else ["qdeck", "submit"]
            words = [*program, *given[:place], *options, *given[place:]]
            remarks += [f"with {', '.join(unspelt)} from the form"] * bool(unspelt)
            if cleared := [str(each.key) for each in settings if not each.value]:
                remarks.append(f"without the script's {', '.join(cleared)}")
        twin = shlex.join(words) + f"  # {'; '.join(remarks)}" * bool(remarks)
        submission = replace(
            self._submission, settings=self._submission.settings + settings, command_line=twin
        )
        return Plan(Check(submission), partial(Submit, submission), twin)

    async def edit(self, line: str) -> str:
        try:
            target = await off_thread(partial(target_of, line)) if line else Command([])
        except Refusal:
            if len(line.split()) > 1 or line.endswith("/"):
                raise
            target = Script([], os.path.expanduser(line), b"")  # A script yet to be written.
        if isinstance(target, Script):
            edit_file(self.app, target.path)
            return line
        start = self.written if self.written and not line else os.fsencode(_NEW_SCRIPT.format(line))
        if (edited := edit_text(self.app, start)) == start:
            return line
        self.written = edited
        return ""


class _OnAJob(Errand):
    def __init__(self, app: Host, job: str) -> None:
        super().__init__(app)
        self.job = job
        self._known: JobDetail | None = None

    async def _load(self) -> JobDetail:
        self._known = self._known or await self.app.link.call(GetJob(self.job))
        return self._known


class Alteration(_OnAJob):
    def __init__(self, app: Host, job: str) -> None:
        job = re.sub(r"\[\d+\]", "[]", job)  # An array's tasks share one request.
        super().__init__(app, job)
        self.title = f"Alter job {job}" + ", with all its tasks" * job.endswith("[]")
        self.fields = (*_SIZES, "name", "queue", "after", "start", "priority")
        self.fields += ("throttle",) * job.endswith("[]")

    async def read(self, line: str, ticked: set[str]) -> list[Setting]:
        detail = await self._load()
        self.script = detail.submission.script if detail.submission else b""
        return [choice.winner for choice in detail.reading.choices]

    def plan(self, changed: Mapping[str, str], ticked: set[str]) -> Plan:
        settings = settings_for(changed)
        check = Check(Submission(settings, b"", workplace().submitter()), altering=self.job)
        twin = shlex.join(["qdeck", "alter", shell_id(self.job), *qdeck_options(changed)])
        return Plan(check, lambda _: Alter(self.job, settings), twin)


class Repetition(_OnAJob):
    _edited = b""  # A copy, for a job whose script is in no file.
    _original: Submission
    _settings: list[Setting]  # The job's own, and those of directives that have changed since.
    _directives: list[Setting]

    def __init__(self, app: Host, job: str) -> None:
        super().__init__(app, job)
        self.title = f"Run job {job} again"
        self.fields = (*_SIZES, "queue", *["throttle"] * job.endswith("[]"))

    async def read(self, line: str, ticked: set[str]) -> list[Setting]:
        detail = await self._load()
        if detail.submission is None:
            raise Refusal(
                Fault.NOT_ALLOWED, f"Only {detail.row.owner} can run job {self.job} again."
            )
        self._original = original = detail.submission
        self.options, self.script, self._directives = {}, original.script, []
        if unsuccessful := _unsuccessful(detail):
            self.options["failed"] = f"Only the tasks that did not succeed ({unsuccessful:,})"
        newer = self._edited or await self._on_disk()
        if has_changed(original, newer):
            where = "as edited here" if self._edited else "as its file is now"
            self.options["newer"] = f"Use the changed script, {where}"
            if "newer" in ticked:
                changes = await read_changes(self.app.link, original, newer, SOURCE)
                self.script, self._directives = changes
        winners = (choice.winner for choice in detail.reading.choices)
        self._settings = [each for each in winners if each.key not in _NOT_REPEATED]
        return self._settings + self._directives

    async def _on_disk(self) -> bytes:
        return await off_thread(partial(script_on_disk, self._original))

    def plan(self, changed: Mapping[str, str], ticked: set[str]) -> Plan:
        assert self._known is not None
        settings = self._directives + settings_for(changed)
        failed_only = "failed" in self.options and "failed" in ticked
        script = None if self.script == self._original.script else self.script
        tasks = _unsuccessful(self._known) * failed_only or JobId.parse(self.job).task is not None
        # For the preview only the number of tasks matters.
        fewer = [Setting(Key.ARRAY, f"1-{int(tasks)}", SOURCE)] * bool(tasks)
        kept = [each for each in self._settings if not (fewer and each.key is Key.ARRAY)]
        preview = replace(self._original, settings=fewer + kept + settings, notes=[])
        words = ["qdeck", "retry", shell_id(self.job), *["--failed"] * failed_only]
        words += ["--as-submitted"] * ("newer" in self.options and "newer" not in ticked)
        remark = "  # with the changed script" if script else ""
        twin = shlex.join([*words, *qdeck_options(changed)]) + remark
        return Plan(
            Check(preview),
            lambda token: Retry(self.job, token, settings, failed_only, script),
            twin,
        )

    async def edit(self, line: str) -> str:
        await self.read(line, set())
        if not self._edited and not workplace().address and await self._on_disk():
            edit_file(self.app, self._original.script_path)
        else:
            self._edited = edit_text(self.app, self._edited or self._original.script)
        return line


def _unsuccessful(detail: JobDetail) -> int:
    tally = detail.row.tasks
    return tally.failed + tally.cancelled if tally else 0
