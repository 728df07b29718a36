"""A shared cluster on this machine, with an account and a folder of its own."""

import json
from contextlib import contextmanager

from tests.support.cluster import NO_PROFILE, wait_until
from tests.support.public_install import public_folder
from tests.support.users import Login, root, unix_user

QUIET = f'sendmail = "/bin/true"\n{NO_PROFILE}'


class SharedCluster:
    def __init__(self, account):
        self.account, self.home = account, public_folder() / "qdeck"
        self.root = self.login(root())

    def login(self, user):
        return Login(user, {"QDECK_HOME": str(self.home)})

    def status(self):
        return json.loads(self.root.ok("qdeck", "status", "--json"))


@contextmanager
def shared_cluster(settings=QUIET, *options):
    with unix_user("server") as account:
        cluster = SharedCluster(account)
        cluster.home.mkdir()
        (cluster.home / "qdeck.toml").write_text(settings)
        try:
            cluster.root.ok("qdeck", "up", "--shared", "--account", account.name, *options)
            yield cluster
        finally:
            cluster.root.ok("qdeck", "down", "--cancel")


def row_of(login, job):
    return json.loads(login.ok("qdeck", "show", job, "--json"))["row"]


def wait_for(login, job, *states):
    return wait_until(lambda: (row := row_of(login, job))["state"] in states and row)
