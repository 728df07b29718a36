import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_console.tui.nodes.heat import core_heats, heat_of
from qdeck_console.tui.nodes.packing_rows import memory_figure
from qdeck_console.tui.nodes.scene import Metric, Scene
from qdeck_protocol.units import GIB, MIB
from tests.support.still import node

OF_CORES = [metric for metric in Metric if "GPU" not in metric.value]


def test_load_from_outside_goes_to_cores_that_no_job_has():
    heats = core_heats(node("n1", ("1", "ann", 2, 1), outside=2.0), Metric.MEASURED_CORES)
    assert [round(heat, 1) for heat, _ in heats] == [1, 0.4, 1, 1, 0, 0, 0, 0]
    assert [outside for _, outside in heats[:5]] == [False, False, True, True, False]


@given(st.integers(1, 8), st.integers(0, 16), st.floats(0, 2), st.sampled_from(OF_CORES))
def test_the_cores_add_up_to_the_node(cores, gibs, outside, metric):
    row = node("n1", ("1", "ann", cores, gibs), outside=outside)
    total = sum(heat for heat, _ in core_heats(row, metric))
    assert total / row.cores == pytest.approx(heat_of(row, metric)[0])


def test_the_cursor_stays_on_its_node():
    scene = Scene([node("n2"), node("n3")], cursor=1)
    scene.take_nodes([node("n1"), node("n2"), node("n3")])
    assert scene.chosen.name == "n3"


def test_memory_figures_round_down():
    assert memory_figure(6 * GIB, 7300 * MIB) == "6/7.1G"
    assert memory_figure(0, 512 * MIB) == "0/512M"
