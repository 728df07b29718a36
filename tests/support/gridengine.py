"""A test's cluster, used through Grid Engine's commands."""

import os
from xml.etree import ElementTree

from tests.support.cluster import wait_until


def switch_to_gridengine(cluster, env=None):
    """Give the cluster's commands the variables that a user's shell has after the switch."""
    shown = cluster.ok("sh", "-ec", 'eval "$(qdeck env gridengine)"; env -0', env=env)
    cluster.env = dict(each.split("=", 1) for each in shown.split("\0") if each)
    assert cluster.env["PATH"].split(os.pathsep)[0] == f"{cluster.env['SGE_ROOT']}/bin"
    return cluster


def listed(cluster, *options):
    """(number, state, tasks) for each entry of qstat."""
    tree = ElementTree.fromstring(cluster.ok("qstat", "-xml", *options))
    fields = "JB_job_number", "state", "tasks"
    return [tuple(job.findtext(f, "") for f in fields) for job in tree.iter("job_list")]


def states(cluster, job):
    return [(state, tasks) for number, state, tasks in listed(cluster) if number == job]


def wait_until_gone(cluster, job):
    wait_until(lambda: not states(cluster, job))


def records(cluster, job):
    """What qacct has on each attempt."""
    blocks = cluster.ok("qacct", "-j", job).split("=" * 62 + "\n")[1:]
    return [dict(line.split(None, 1) for line in block.splitlines()) for block in blocks]
