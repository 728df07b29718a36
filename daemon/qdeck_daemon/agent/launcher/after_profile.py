"""Runs between the login profile and the script, in the job's own process.

It restores what the profile must not override, records what the script will get, and becomes
the script's interpreter. Doing that here serves every kind of shell, keeps exported functions,
and puts no value on a command line. Every login job waits for it, so it imports only built-ins.
It may run under the system's Python, as old as 3.6.
"""

import _signal  # type: ignore[import-not-found]
import marshal
import posix
import sys

SEEN = ".seen"
COMPLETE = "end"
_SYSTEM_FOLDERS = b"/usr/local/bin", b"/usr/bin", b"/bin"
_OURS = b"QDECK_PYTHON", b"QDECK_AFTER_PROFILE", b"QDECK_HANDOVER", b"_"


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def job_path(first: bytes, path: bytes, commands: bytes) -> bytes:
    """`path` after `first`, with qdeck's `commands` ahead of the system's. Either may be empty."""
    added = {first, commands} - {b""}
    folders = [folder for folder in path.split(b":") if folder not in added]
    system = [place for place, folder in enumerate(folders) if folder in _SYSTEM_FOLDERS]
    if commands:
        folders.insert(system[0] if system else len(folders), commands)
    return b":".join([first] * bool(first) + folders)


def main(handover: str) -> None:
    command, winners, folder, umask, first, commands = marshal.loads(_read(handover))
    # Python adds to its own environment as it starts; this is the one it was given.
    pairs = (entry.partition(b"=") for entry in _read("/proc/self/environ").split(b"\0"))
    environment = {name: text for name, _, text in pairs if name and name not in _OURS}
    environment.update({b"PWD": folder, **winners})
    if first or commands:
        environment[b"PATH"] = job_path(first, environment.get(b"PATH", b"/usr/bin:/bin"), commands)
    limits = _read("/proc/self/limits")

    def record(failed_step: bytes = b"", errno: int = 0) -> None:
        pairs = map(b"=".join, environment.items())
        with open(handover + SEEN, "wb") as file:
            file.write(b"\0".join([failed_step, b"%d" % errno, limits, *pairs, COMPLETE.encode()]))

    step = b"folder"
    try:
        posix.chdir(folder)
        step = command[0]
        record()
        posix.umask(umask)
        for ignored_by_python in _signal.SIGPIPE, _signal.SIGXFSZ:
            _signal.signal(ignored_by_python, _signal.SIG_DFL)
        posix.execve(command[0], command, environment)
    except OSError as error:
        record(step, error.errno or 0)
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1])
