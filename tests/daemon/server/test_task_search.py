import pytest

from qdeck_daemon.server.task_search import find_tasks
from qdeck_protocol.calls import ListJobs


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("id:5[3]", [3]),
        ("id:7[3]", []),
        ("id:7", []),
        ("id:5", [0, 1, 2, 3]),
        ("id:5[0],7[1]", [0]),
        ("-id:5[1],7[3]", [0, 2, 3]),
    ],
)
def test_an_id_names_tasks_of_its_own_array_only(search, found):
    page = find_tasks(5, range(4), ListJobs(search, array="5"), lambda _: (), lambda task: task)
    assert page.rows == found
