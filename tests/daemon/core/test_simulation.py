import pytest

from tests.support.simulation import Simulation


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_no_job_is_lost_doubled_or_stuck_whatever_fails(first):
    for seed in range(first, first + 25):
        simulation = Simulation(seed)
        simulation.run()
        assert simulation.executed


RARE_CASES = {
    "a promised array's waiting tasks are cancelled": 1467,
    "the first job no longer fits before a reservation": 4040,
}


@pytest.mark.parametrize("seed", RARE_CASES.values(), ids=RARE_CASES)
def test_rare_cases(seed):
    simulation = Simulation(seed, chooses_hosts=False)  # As the seeds were found.
    simulation.run()
    assert simulation.executed
