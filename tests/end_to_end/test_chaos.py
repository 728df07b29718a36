from tests.support import chaos


def test_every_job_runs_once_through_kills_and_partitions():
    tally = chaos.run(jobs=200, kills=8, seed=3)
    assert tally["jobs"] == 200
    assert min(tally["server kills"], tally["agent kills"], tally["partitions"]) > 0
