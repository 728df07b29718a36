"""Being a good guest on somebody else's cluster, and staying useful when it is in trouble."""

import asyncio
from collections import Counter

from qdeck_protocol.calls import GetOverview, ListJobs, Submit
from qdeck_protocol.refusal import Refusal
from qdeck_protocol.request import Key, Setting, Submission, Submitter
from tests.support.cluster import kill_and_wait, wait_until
from tests.support.console import open_console
from tests.support.slurm import Slurm, SlurmLogin

LOST = "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1"
FORGETFUL = 'exec "$real" "$@" --name=none-such'  # As when Slurm has dropped every job.


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


async def watch(login, query):
    async with await login.client() as client:
        async for _ in client.watch(query):
            pass


async def test_watchers_share_two_calls_a_refresh_and_leave_none_behind(login):
    for _ in range(30):
        login.slurm.sbatch("--hold")
    began = asyncio.get_running_loop().time()
    watchers = [asyncio.create_task(watch(login, q)) for q in [ListJobs(), GetOverview()] * 5]
    await until(lambda: login.calls().count("sinfo") >= 6)
    for watcher in watchers:
        watcher.cancel()
    await asyncio.wait(watchers)
    periods = (asyncio.get_running_loop().time() - began) / login.refresh_seconds
    # Only the passing of time can show that nothing happens.
    await asyncio.sleep(3 * login.refresh_seconds)
    calls = Counter(login.calls())
    assert calls["squeue"] == calls["sinfo"] <= periods + 2
    assert calls.total() - 2 * calls["squeue"] <= 3  # The round that is made once a minute.
    await asyncio.sleep(6 * login.refresh_seconds)
    assert Counter(login.calls()) == calls


def test_a_list_of_unknown_ids_does_not_cost_a_refresh_each(login):
    assert login.run("qstat", *range(900_000, 900_040)).stderr.count("no job") == 40
    assert login.calls().count("squeue") <= 4


def test_slots_of_a_range_that_have_no_room_are_not_tried_on_slurm(login):
    login.wait_for(login.slurm.sbatch("-w", "n1", "--mem=6700", script="sleep 1000"), "R")
    line = "qsub -terse -h -pe smp 1-8 -l h=n1,h_vmem=500M -b y true"
    job = login.ok("sh", "-ec", f'eval "$(qdeck env gridengine)"; {line}').strip()
    assert login.slurm.field(job, "NumCPUs") == "1"
    assert login.calls().count("sbatch") == 1


async def test_a_slow_slurm_is_asked_less_often(login):
    login.shim("sinfo", 'sleep 0.3; exec "$real" "$@"')
    watcher = asyncio.create_task(watch(login, ListJobs()))
    await until(lambda: "sinfo" in login.calls())
    await asyncio.sleep(2.5)  # Eight of the usual periods, and under ten times the delay.
    watcher.cancel()
    assert login.calls().count("sinfo") == 1


def test_a_job_whose_reply_is_lost_is_found_and_not_sent_again(login):
    login.shim("sbatch", f'"$real" "$@" >/dev/null; {LOST}')
    job = login.qsub("-h", "-N", "once")
    assert login.slurm.ok("squeue", "-h", "-n", "once", "-o", "%i").split() == [job.split(".")[0]]
    assert login.calls().count("sbatch") == 1


async def test_a_job_that_arrives_late_is_not_sent_again_even_after_a_crash(login):
    late = login.work / "late"
    login.shim(
        "sbatch", f'for path; do :; done; cp "$path" {late}; echo "$path" >{late}.at; {LOST}'
    )
    settings = [Setting(Key.HOLD, "yes", "test")]
    call = Submit(Submission(settings, b"true\n", Submitter("h", str(login.work))), "one-token")

    async def submit():
        async with await login.client() as client:
            try:
                return (await client.call(call)).job
            except Refusal as refusal:
                return refusal.text

    assert "not sent again" in await submit()
    kill_and_wait(login.json("status")["server"]["pid"])
    login.ok("qdeck", "up")
    assert "not sent again" in await submit()
    arrive = f'p=$(cat {late}.at); mkdir -p "${{p%/*}}"; cp {late} "$p"; sbatch -H --parsable "$p"'
    assert login.slurm.ok("sh", "-c", arrive).strip() == await submit()
    assert login.calls().count("sbatch") == 1


async def test_a_controller_that_is_down_gives_stale_data_marked_as_such(login):
    job = login.qsub("-h", "-N", "patient")
    async with open_console(login) as console:
        await console.sees("patient", "hpc")
        login.slurm.stop_controller()
        try:
            await console.sees("STALE", "patient")
            done = login.run("qstat", job)
            assert "patient" in done.stdout and "Unable to contact" in done.stderr
            assert "Slurm did not take the job" in login.refused("qsub")
        finally:
            login.slurm.start_controller()
        await console.sees_no("STALE")
    assert login.states(job) == "H"


def test_stopping_qdeck_leaves_the_jobs_and_accounting_fills_a_new_home(login, tmp_path):
    job = login.qsub("-N", "earlier", script=login.gated(then="exit 3"))
    held = [login.qsub("-h", *more).split(".")[0].strip("[]") for more in ([], ["-t", "1-3"])]
    login.wait_for(job, "R")
    login.ok("qdeck", "down", "--cancel")
    assert login.slurm.field(job.split(".")[0], "State") == "RUNNING"
    login.open_gate()
    login.slurm.ok("scancel", *held)
    wait_until(lambda: login.slurm.ok("sacct", "-nXj", ",".join(held)).count("CANCELLED") == 2)
    login.shim("squeue", FORGETFUL)
    login.ok("qdeck", "up")
    # Neither was ever eligible to run, so sacct tells of them only by number.
    assert "cancelled by root" in login.ok("qdeck", "why", held[0])
    assert login.json("show", held[1])["row"]["tasks"]["cancelled"] == 3
    wait_until(lambda: "FAILED" in login.slurm.ok("sacct", "-nX", "-j", job.split(".")[0]))
    fresh = SlurmLogin(login.slurm, tmp_path)
    fresh.shim("squeue", FORGETFUL)
    try:
        assert "failed with exit code 3" in fresh.up().ok("qdeck", "why", job)
        assert fresh.json("show", job)["row"]["memory_peak"] > 2**19
    finally:
        fresh.down()


def test_without_accounting_what_was_seen_is_kept_and_the_rest_not_guessed(tmp_path):
    with Slurm(settings="MinJobAge=2\n") as slurm:
        login = SlurmLogin(slurm, tmp_path)
        assert "Slurm cluster hpc" in (done := login.run("qdeck")).stdout + done.stderr
        seen = login.qsub(script="exit 4\n")
        login.wait_for(seen)
        unseen = login.qsub()
        login.down()
        wait_until(lambda: not slurm.ok("squeue", "-h", "-t", "all"))
        login.ok("qdeck", "up")
        assert "exit code 4" in login.ok("qdeck", "why", seen)
        assert "is not known" in login.ok("qdeck", "why", unseen)
        assert "no longer knows" in login.refused("qsub", "-W", f"depend=afterok:{unseen}")
        assert "would never start" in login.refused("qsub", "-W", f"depend=afterok:{seen}")
        assert "sacct" not in login.calls()
        login.down()


def test_where_slurm_does_not_answer_nothing_runs_on_the_login_node(slurm, tmp_path):
    login = SlurmLogin(slurm, tmp_path)
    login.shim("scontrol", "echo 'Unable to contact slurm controller' >&2; exit 1")
    for words in ["up", "--slurm"], [], ["run", "--", "touch", "ran"]:
        assert "Unable to contact" in login.refused("qdeck", *words)
    assert not (login.home / "store.sqlite").exists() and not (login.work / "ran").exists()
