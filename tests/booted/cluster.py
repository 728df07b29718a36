"""A cluster on the emulated machine, as one user sees it."""

import json

from tests.support.cluster import wait_until
from tests.support.machine import PATIENCE_SECONDS

OVER_100_MIB = "python3 -c 'import time; held = b\"x\" * 300_000_000; time.sleep(600)'"


def patiently(condition):
    return wait_until(condition, PATIENCE_SECONDS)


class Jobs:
    def __init__(self, session):
        self._session = session

    def submit(self, script, *options):
        return self._session.ok("qsub", *options, stdin=script).partition(".")[0]

    def running(self, script, *options):
        """Once it has reached `script`."""
        job = self.submit(f"echo begun; {script}", *options)
        patiently(lambda: "begun" in self.output(job))
        return job

    def output(self, job, stream="o"):
        return self._session.run("cat", f"STDIN.{stream}{job}").stdout

    def why(self, job):
        return json.loads(self._session.ok("qdeck", "why", job, "--json"))["reasons"][0]

    def cause(self, job):
        """Once it has ended."""
        self._session.run("qdeck", "wait", job)
        return self.why(job)["code"]

    def survives(self, event):
        """Whether a job keeps running, and its exit status is still collected."""
        job = self.running(
            "until rm gate; do sleep 1; done 2>&-", "-l", "mem=50mb,walltime=1:00:00"
        )
        event()
        self._session.ok("touch", "gate")
        return self.cause(job) == "success"
