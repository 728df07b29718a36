"""Runs between the login profile and the script, in the job's own process.

It restores what the profile must not override, records what the script will get, and becomes
the script's interpreter. Doing that here serves every kind of shell, keeps exported functions,
and puts no value on a command line. Every login job waits for it, so it imports only built-ins.
"""

import _signal  # type: ignore[import-not-found]
import marshal
import posix
import sys

SEEN = ".seen"
_OURS = b"QDECK_PYTHON", b"QDECK_AFTER_PROFILE", b"QDECK_HANDOVER", b"_"


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def main(handover: str) -> None:
    command, winners, folder, umask = marshal.loads(_read(handover))
    # Python adds to its own environment as it starts; this is the one it was given.
    pairs = (entry.partition(b"=") for entry in _read("/proc/self/environ").split(b"\0"))
    environment = {name: text for name, _, text in pairs if name and name not in _OURS}
    environment |= {b"PWD": folder} | winners
    limits = _read("/proc/self/limits").decode()

    def record(failed_step: str | bytes = "", errno: int | None = 0) -> None:
        with open(handover + SEEN, "wb") as file:
            marshal.dump((environment, limits, failed_step, errno), file)

    posix.umask(0o077)
    step = "folder"
    try:
        posix.chdir(folder)
        step = command[0]
        record()
        posix.umask(umask)
        for ignored_by_python in _signal.SIGPIPE, _signal.SIGXFSZ:
            _signal.signal(ignored_by_python, _signal.SIG_DFL)
        posix.execve(command[0], command, environment)
    except OSError as error:
        record(step, error.errno)
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1])
