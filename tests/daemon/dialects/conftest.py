import os
import shlex

import pytest

from qdeck_daemon.dialects.serve import read_qsub
from qdeck_protocol.commands import Found, Handed, ReadQsub
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Submitter

PATHS = {
    **dict.fromkeys(("/work", "/work/logs", "/work/run", "/home/ann"), Found("folder", True)),
    **dict.fromkeys(("/", "/etc", "/dev"), Found("folder")),
    **dict.fromkeys(("/work/old.log", "/dev/null"), Found("file", True)),
    "/etc/passwd": Found("file"),
    "/root": Found("hidden"),
}


class Qsub:
    """qsub's reading in an imagined folder, with no I/O."""

    def read(self, arguments="", script="true\n", env=None, folder="/work", flavour="pbs"):
        words = shlex.split(arguments) if isinstance(arguments, str) else arguments
        env = {"HOME": "/home/ann", **(env or {})}
        submitter = Submitter("login.example.org", folder, {"HOME": "/home/ann"})
        handed, self.asked = Handed(), []
        while wanted := (reading := read_qsub(ReadQsub(words, submitter, handed, flavour))).wanted:
            self.asked.append(wanted)
            assert len(self.asked) < 9
            handed = handed.plus(
                Handed(
                    script=None if wanted.script is None else os.fsencode(script),
                    environment=env if wanted.environment else None,
                    files=dict.fromkeys(wanted.files),
                    variables={name: env.get(name) for name in wanted.variables},
                    paths={
                        path: PATHS.get(os.path.normpath(path), Found("missing"))
                        for path in wanted.paths
                    },
                )
            )
        return reading.submission

    def values(self, *arguments, **options):
        """The value that wins for each key."""
        return {each.key: each.value for each in self.read(*arguments, **options).settings}

    def notes(self, *arguments, **options):
        return "\n".join(self.read(*arguments, **options).notes)

    def refusal(self, *arguments, **options):
        with pytest.raises(Refusal) as raised:
            self.read(*arguments, **options)
        return raised.value.text


@pytest.fixture(scope="session")
def qsub():
    return Qsub()
