import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdeck_console.tui.layout import apportion
from qdeck_console.tui.nodes.capacity import Piece, Use, pieces, stranded
from qdeck_console.tui.nodes.grid import Zoom, choose_grid
from qdeck_protocol.cluster import NodeRow, NodeState, Slice
from qdeck_protocol.units import GIB


def node(cores_used, gibs_used, state=NodeState.UP, **more):
    return NodeRow("n1", state, 8, cores_used, 8 * GIB, int(gibs_used * GIB), **more)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (node(0, 0), (0, 0)),
        (node(4, 5), (0, 0)),
        (node(1, 8), (7, 0)),
        (node(2, 7), (4, 0)),
        (node(8, 2), (0, 6 * GIB)),
        (node(8, 2, NodeState.DRAINING), (0, 0)),
    ],
)
def test_stranded_capacity(row, expected):
    assert stranded(row) == expected


def test_an_arrays_tasks_and_a_users_jobs_are_each_one_piece():
    slices = [
        Slice("3[1]", "ann", "a", (0,), GIB),
        Slice("4", "ann", "b", (1, 2), GIB),
        Slice("3[2]", "ann", "a", (3,), GIB),
    ]
    row = node(4, 3, slices=slices, reserved_cores=3)
    rest = [Piece(Use.RESERVED, 3), Piece(Use.FREE, 1)]
    assert pieces(row, memory=False) == [
        Piece(Use.BOOKED, 2, "3[]"),
        Piece(Use.BOOKED, 2, "4"),
        *rest,
    ]
    assert pieces(row, memory=False, by_user=True) == [Piece(Use.BOOKED, 4, "ann"), *rest]


@given(st.integers(0, 12), st.integers(0, 12), st.integers(0, 12), st.sampled_from(NodeState))
def test_pieces_cover_the_node_exactly(cores, gibs, reserved, state):
    row = node(cores, gibs, state, reserved_cores=reserved, reserved_memory=reserved * GIB)
    assert sum(piece.amount for piece in pieces(row, memory=False)) == row.cores
    assert sum(piece.amount for piece in pieces(row, memory=True)) == row.memory


@given(st.lists(st.integers(1, 2**40), min_size=1, max_size=20), st.integers(1, 100))
def test_a_bar_is_filled_exactly_and_hides_nothing_it_has_room_for(amounts, width):
    cells = apportion(amounts, width)
    assert sum(cells) == width
    assert sum(map(bool, cells)) == min(width, len(amounts))


def test_a_thousand_nodes_fit_a_small_screen_and_a_few_show_their_cores():
    assert choose_grid(1000, 64, 8, 76, 14).lines(1000) <= 14
    assert choose_grid(4, 8, 2, 76, 14).zoom is Zoom.CORES
    assert choose_grid(1, 256, 12, 76, 14).zoom is Zoom.CORES
    assert choose_grid(40, 64, 3, 76, 14).zoom is Zoom.NAMES


@given(
    st.integers(1, 3000),
    st.integers(1, 256),
    st.integers(1, 20),
    st.integers(10, 200),
    st.integers(1, 60),
)
def test_a_grid_fits_whenever_there_is_a_cell_for_each_node(nodes, cores, name, width, height):
    grid = choose_grid(nodes, cores, name, width, height)
    assert grid.margin + grid.columns * (grid.width + grid.gap) - grid.gap <= width
    assert grid.lines(nodes) <= height or nodes > width * height
    row, column = divmod(nodes - 1, grid.columns)
    x = grid.margin + column * (grid.width + grid.gap)
    assert grid.index_at(x, row * grid.height) == nodes - 1
