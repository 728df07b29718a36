"""Finding the processes that a test run has left behind."""

import os

import psutil

# The helper of `multiprocessing`, which ends when the process that it serves does.
_RESOURCE_TRACKER = "from multiprocessing.resource_tracker import"


def processes_using(folder):
    """Those that name something inside `folder` in their arguments or their environment."""
    found = []
    for process in psutil.process_iter(["cmdline", "environ"]):
        words = [*(process.info["cmdline"] or ()), *(process.info["environ"] or {}).values()]
        if any(word.startswith(_RESOURCE_TRACKER) for word in words):
            continue
        if process.pid != os.getpid() and any(f"{folder}/" in word for word in words):
            found.append(process)
    return found


def assert_none_left(folder):
    """Stops what it finds, so that a failure here does not outlive the run."""
    _, alive = psutil.wait_procs(processes_using(folder), timeout=10)
    left = [process.info["cmdline"] for process in alive]
    for process in alive:
        process.kill()
    assert not left, f"processes were left running: {left}"
