import pytest

from tests.support.simulation import Simulation


@pytest.mark.parametrize("first", range(0, 200, 25))
def test_no_job_is_lost_doubled_or_stuck_whatever_fails(first):
    for seed in range(first, first + 25):
        simulation = Simulation(seed)
        simulation.run()
        assert simulation.executed


def test_a_promise_ends_when_an_arrays_waiting_tasks_are_cancelled():
    simulation = Simulation(1467)
    simulation.run()
    assert simulation.executed
