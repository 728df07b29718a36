"""Random clusters and requests, from a seeded generator."""

SITE = """
[queues.urgent]
priority = 5
max = { walltime = "2:00:00" }
[nodes.n1]
features = ["fast"]
[nodes.n3]
features = ["fast", "big"]
"""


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


def random_request(rng, earlier):
    """`earlier` holds the jobs that it may depend on."""
    values = random_shape(rng)
    optional = {
        "mem": (0.5, f"{rng.choice([500, 1024, 3000, 6144])}mb"),
        "pmem": (0.1, "1gb"),
        "walltime": (0.7, rng.choice([60, 600, 3600, 7200])),
        "array": (0.2, rng.choice(["1-3", "1-6%2", "1-9:4", "2,5-6"])),
        "priority": (0.15, rng.randint(-2, 2)),
        "queue": (0.1, "urgent"),
        "hold": (0.1, "y"),
        "rerun": (0.2, "n"),
    }
    values |= {key: value for key, (chance, value) in optional.items() if rng.random() < chance}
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
