"""What the user's own process tells the server: the script, variables, and facts about paths.

The q-commands import this on every run, so it uses only modules that Python has loaded anyway.
"""

import os
import stat

SUBMITTER_VARIABLES = (
    "HOME", "LOGNAME", "PATH", "SHELL", "LANG", "MAIL", "TZ",
    "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "CONDA_EXE", "LOADEDMODULES", "MODULESHOME",
)  # fmt: skip
_DEFAULTS_FILES = ("sge_request", ".sge_request", "sge_qstat", ".sge_qstat")


class Overreach(Exception):
    """The server wants something that the user did not name."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"The server asked for {what} that this command does not name, and was not given it. "
            "Nothing was submitted. Tell the cluster's administrator."
        )


def current_folder() -> str:
    """The shell's name for this folder, whose links may hold on other nodes too; "" if gone."""
    try:
        real = os.getcwd()
    except FileNotFoundError:
        return ""
    named = os.environ.get("PWD", real)
    if named != real and os.path.isabs(named) and os.path.realpath(named) == real:
        return named
    return real


def submitter_variables() -> dict[str, str]:
    variables = {name: os.environ[name] for name in SUBMITTER_VARIABLES if name in os.environ}
    return variables if "HOME" in variables else variables | {"HOME": os.path.expanduser("~")}


class Hand:
    """Answers each `Wanted` of one command. The script and paths are looked at only once."""

    def __init__(self, arguments: list[str], script: bytes | None = None) -> None:
        self.script = script
        self._arguments = arguments
        self._values: dict[str, str | None] = {}
        self._files: dict[str, bytes | None] = {}
        self._file_errors: dict[str, str] = {}
        self._found: dict[str, tuple[str, bool]] = {}

    def over(
        self,
        script: str | None,
        script_bytes: int,
        environment: bool,
        variables: list[str],
        paths: list[str],
        files: list[str],
        file_bytes: int,
    ) -> dict[str, object]:
        """The fields of a `Handed`, for those of a `Wanted`."""
        handed: dict[str, object] = {}
        if script is not None:
            try:
                handed["script"] = self._read(script, script_bytes)
            except OSError as error:
                handed["script_error"] = error.strerror
        if files:
            for path in files:
                self._read_options(path, file_bytes)
            handed |= {"files": self._files, "file_errors": self._file_errors}
        if environment:
            # sbatch passes the whole environment unasked, so its scripts count as asking.
            asking = "#SBATCH" if b"#SBATCH" in (self.script or b"") else "V"
            self._check_typed([asking], "an environment")
            handed["environment"] = self.environment()
        if variables:
            self._check_typed(variables, "a variable")
            values = self.environment()
            self._values |= {name: values.get(name) for name in variables}
            handed["variables"] = self._values
        self._found |= self.look_at([path for path in paths if path not in self._found])
        handed["paths"] = {path: self._found[path] for path in paths}
        return handed

    def environment(self) -> dict[str, str]:
        return dict(os.environ)

    def look_at(self, paths: list[str]) -> dict[str, tuple[str, bool]]:
        return {path: _look_at(path) for path in paths}

    def _read(self, path: str, most: int) -> bytes:
        if path != "-" and path not in self._arguments:
            raise Overreach("a file")
        if self.script is None:
            if path == "-" and os.isatty(0) and os.isatty(2):
                os.write(2, b"Type the job's commands, then Ctrl-D to submit or Ctrl-C to stop.\n")
            with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
                self.script = file.read(most)
        return self.script[:most]

    def _read_options(self, path: str, most: int) -> None:
        if path in self._files:
            return
        if (name := os.path.basename(path)) not in _DEFAULTS_FILES:
            self._check_typed(["-@", name], "a file")
        self._files[path] = None
        try:
            with open(path, "rb") as file:
                self._files[path] = file.read(most)
        except FileNotFoundError, NotADirectoryError, ValueError:
            pass
        except OSError as error:
            self._file_errors[path] = str(error.strerror)

    def _check_typed(self, words: list[str], what: str) -> None:
        texts = [*self._arguments, *filter(None, self._values.values())]
        typed = b" ".join(
            filter(None, [os.fsencode(" ".join(texts)), self.script, *self._files.values()])
        )
        if not all(os.fsencode(word) in typed for word in words):
            raise Overreach(what)


def _look_at(path: str) -> tuple[str, bool]:
    try:
        mode = os.stat(path).st_mode
    except PermissionError:
        return "hidden", False
    except OSError, ValueError:
        return "missing", False
    if not stat.S_ISDIR(mode):
        return "file", os.access(path, os.W_OK)
    return ("folder", os.access(path, os.W_OK)) if os.access(path, os.X_OK) else ("hidden", False)
