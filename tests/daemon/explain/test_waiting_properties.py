"""What explanations promise, on random clusters and workloads."""

import random
import re
from contextlib import suppress

import pytest

from qdeck_daemon.core import control, membership
from qdeck_daemon.core.control import Target
from qdeck_daemon.core.fitting import shape_of
from qdeck_protocol.codec import encode
from qdeck_protocol.ids import JobId
from qdeck_protocol.reasons import End, Fit, Wait
from qdeck_protocol.refusal import Refusal
from tests.support.core import ADMIN, Rig, check_invariants
from tests.support.workloads import USERS, random_decree, random_nodes, random_request, random_site

SEEDS = range(200)


def busy_cluster(seed):
    rng = random.Random(seed)
    rig = Rig(random_nodes(rng), *random_site(rng))
    for _ in range(rng.randint(5, 40)):
        rig.now += rng.choice([0, 1, 20])
        with suppress(Refusal):
            if rng.random() < 0.04:
                random_decree(rig, rng)
                rig.schedule()
            rig.submit(rng.choice(USERS), **random_request(rng, list(rig.jobs.values())))
        runs = [run for tasks in rig.core.runs.values() for run in tasks.values()]
        if runs and rng.random() < 0.3:
            key = rng.choice(runs).key
            rig.finish(rig.jobs[key.number], key.task, rng.choice([End.SUCCESS, End.EXIT_CODE]))
    if rng.random() < 0.3:
        membership.lose_contact(rig.core, rig.node("n2"), rig.now)
    rig.schedule()
    return rig


def waiting(rig):
    return [job for job in rig.core.jobs.values() if job.unstarted]


def snapshot(core):
    nodes = [
        (n.free_cores, n.free_memory, n.free_slots, [*n.bookings]) for n in core.pool.nodes.values()
    ]
    return encode([[*core.jobs.values()], nodes, core.needs_pass, len(core.effects.launches)])


def test_every_waiting_job_has_a_reason_and_asking_changes_nothing():
    codes = set()
    for rig in map(busy_cluster, SEEDS):
        before = snapshot(rig.core)
        for job in waiting(rig):
            said = rig.why(job)
            assert said.reasons[0].code != Wait.STARTING
            assert all(reason.text.endswith(".") for reason in said.reasons)
            assert said.outlook.startswith("Expected" if said.expected_start else "No expected")
            assert len(said.nodes) == len(rig.core.pool.nodes)
            codes.add(said.reasons[0].code)
        assert snapshot(rig.core) == before
        check_invariants(rig.core, rig.now)
    common = {"held", "dependency", "throttle", "cores", "memory", "scattered", "reserved"}
    assert codes >= common | {"gpus", "limit", "set_apart", "paused", "queue_stopped", "preempting"}


def test_each_stated_fact_matches_the_state():
    checked = 0
    for rig in map(busy_cluster, SEEDS):
        for job in waiting(rig):
            said, needs = rig.why(job), shape_of(job.request.demand).needs
            for reason in said.reasons:
                for name, free in re.findall(r"(n\d) has (?:only )?(\d+) free core", reason.text):
                    assert rig.node(name).free_cores == int(free)
                    checked += 1
                if reason.code in (Wait.CORES, Wait.MEMORY, Wait.GPUS, Wait.LIMIT):
                    assert reason.offered < reason.asked
                if reason.code in (Wait.CORES, Wait.MEMORY, Wait.SCATTERED):
                    assert all(rig.core.run_of(JobId.parse(other)) for other in reason.jobs)
                if reason.code in (Wait.BEHIND, Wait.RESERVED):
                    assert all(
                        rig.rank(rig.jobs[int(other)]) < rig.rank(job) for other in reason.jobs
                    )
            for verdict in said.nodes if len(needs) == 1 else ():
                node, need = rig.node(verdict.node), needs[0]
                cores, memory, _ = need.on(node)
                has_room = cores <= node.free_cores and memory <= node.free_memory
                if verdict.fit in (Fit.FITS, Fit.RESERVED):
                    assert has_room
                    assert node.connected
                elif verdict.fit in (Fit.SHORT_OF_CORES, Fit.SHORT_OF_MEMORY):
                    assert not has_room
    assert checked > 20


def test_a_remedy_that_would_start_a_job_now_does():
    kinds = set()
    for seed in SEEDS[:100]:
        asked = busy_cluster(seed)
        offers = [
            (j.number, r) for j in waiting(asked) for r in asked.why(j).remedies if r.starts_now
        ]
        for number, remedy in offers:
            rig = busy_cluster(seed)
            job = rig.jobs[number]
            before = job.begun
            if remedy.release:
                control.release(rig.core, Target(job), ADMIN, rig.now)
                rig.schedule()
            else:
                rig.alter(job, remedy.settings)
            assert job.begun > before, (seed, remedy)
            kinds |= {setting.key for setting in remedy.settings} or {"release"}
    assert kinds >= {"mem", "walltime", "nodes", "procs", "queue", "release", "gpus", "exclusive"}


@pytest.mark.parametrize("seed", range(0, 600, 60))
def test_a_promised_start_is_kept_when_jobs_use_their_whole_walltime(seed):
    for rig in map(busy_cluster, range(seed, seed + 60)):
        first = rig.core.survey(rig.now).first_blocked
        # Short of a promise, a job that is held up by something else may yet come first.
        others_may_jump_in = not first or any(
            rig.rank(job) < rig.rank(first)
            or (job is not first and not first.promised and rig.core.site.policy != "fifo")
            for job in waiting(rig)
        )
        if others_may_jump_in or not (said := rig.why(first)).outlook.startswith(
            "Expected start: by"
        ):
            continue
        before = first.begun
        while first.begun == before:
            end, key = min(
                (
                    (b.end, b.key)
                    for node in rig.core.pool.nodes.values()
                    for b in node.bookings.values()
                ),
                key=lambda pair: pair[0],
            )
            rig.now = max(rig.now, end)
            assert rig.now <= said.expected_start, said
            rig.finish(rig.jobs[key.number], key.task)
