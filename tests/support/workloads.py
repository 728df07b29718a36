"""Random clusters and requests, from a seeded generator."""

from qdeck_daemon.core import governing
from qdeck_protocol.calls import QueueVerb
from qdeck_protocol.jobs import Hold
from qdeck_protocol.policy import Reserved

SITE = """
[queues.urgent]
priority = 5
max = { walltime = "2:00:00" }
[nodes.n1]
features = ["fast"]
gpus = 2
[nodes.n3]
features = ["fast", "big"]
gpus = 1
"""


POLICIES = [
    "{site}",
    'policy = "fifo"\n{site}',
    'promise_after = "30s"\nhalf_life = "1h"\n{site}',
    """
promise_after = "2m"
{site}
[users."*"]
limit = { jobs = 4, cores = 10 }
[users.bob]
share = 2
limit = { mem = "8gb", gpus = 2 }
[groups.lab]
limit = { cores = 12 }
[accounts.grant]
limit = { jobs = 1 }
""",
    """
{site}
[queues.spare]
priority = -5
preemptible = true
nodes = ["fast", "n2"]
[nodes.n4]
queues = ["urgent"]
""",
]
USERS = "ann", "bob", "cy"


def random_site(rng):
    """The settings file, and whether the cluster is shared."""
    return rng.choice(POLICIES).replace("{site}", SITE), rng.random() < 0.5


def random_decree(rig, rng):
    """Something that an administrator does to the schedule."""
    core, now, deed = rig.core, rig.now, rng.randrange(6)
    if deed < 3:
        start = now + rng.choice([0, 300, 2000])
        nodes, users = (
            rng.choice([(), ("n1",), ("n2", "n3")]),
            rng.choice([(), ("ann",), ("@lab",)]),
        )
        end = rng.choice([start + 100, start + 4000, None])
        governing.reserve(core, Reserved("", start, end, nodes, users), now)
    elif deed < 5:
        verb = rng.choice([QueueVerb.STOP, QueueVerb.START])
        governing.switch(core, verb, rng.choice(["", "urgent", "urgent"]), Hold("root", now))
    elif core.jobs:
        governing.start_now(core, rng.choice(list(core.jobs.values())), "root", now)


def random_nodes(rng):
    return [
        (rng.choice([1, 2, 4, 8]), rng.choice([2, 4, 7.8, 16])) for _ in range(rng.randint(3, 6))
    ]


def random_shape(rng):
    cores, nodes = rng.choice([1, 1, 2, 4, 8]), rng.choice([1, 1, 1, 2, 3])
    return rng.choice(
        [
            {},
            {"cores": cores},
            {"nodes": f"{nodes}:ppn={cores}"},
            {"nodes": f"1:ppn={cores}:fast"},
            {"nodes": f"n{rng.randint(1, 3)}:ppn={cores}"},
            {"nodes": f"1:ppn={cores}+{nodes}:ppn=1:fast"},
            {"procs": cores * nodes},
            {"procs": f"{cores * nodes}/{cores}"},
        ]
    )


def random_request(rng, earlier, chooses_hosts=True):
    """`earlier` holds the jobs that it may depend on."""
    values = random_shape(rng)
    optional = {
        "mem": (0.5, f"{rng.choice([500, 1024, 3000, 6144])}mb"),
        "pmem": (0.1, "1gb"),
        "walltime": (0.7, rng.choice([60, 600, 3600, 7200])),
        "array": (0.2, rng.choice(["1-3", "1-6%2", "1-9:4", "2,5-6"])),
        "priority": (0.15, rng.randint(-2, 2)),
        "queue": (0.25, rng.choice(["urgent", "spare"])),
        "gpus": (0.2, rng.choice([0.25, 0.5, 0.5, 1, 2])),
        "exclusive": (0.07, "y"),
        "account": (0.2, "grant"),
        "hold": (0.1, "y"),
        "rerun": (0.2, "n"),
    }
    values |= {key: value for key, (chance, value) in optional.items() if rng.random() < chance}
    if chooses_hosts and rng.random() < 0.2:
        values["hosts"] = rng.choice(["n1|n3", "!n2", "n[1-3]"])
    if earlier and rng.random() < 0.3:
        parent = rng.choice(earlier)
        kinds = ["after", "afterok", "afternotok", "afterany"]
        target = str(parent.number)
        if parent.is_array and rng.random() < 0.3:
            target += f"[{rng.choice(list(parent.request.array))}]"
        elif parent.is_array and "array" in values:
            kinds += ["aftertask"] * 4
        values["depend"] = f"{rng.choice(kinds)}:{target}"
    return values
