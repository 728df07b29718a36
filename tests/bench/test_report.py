from tests.bench.report import print_targets


def test_targets_are_judged_in_the_right_direction_and_against_the_faster_peer(capsys):
    figures = {
        "qdeck": {"list_ms": 30, "delete_ms": 30, "array_rate": 1000},
        "slurm": {"list_ms": 100, "delete_ms": 100, "array_rate": 200},
        "gridengine": {"list_ms": 50, "delete_ms": 60},
    }
    assert print_targets(figures) == 2
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[2:]] == [
        "array rate / xargs not measured",
        "array rate / Slurm 5.00 at least 10: MISSED",
        "array rate, shared / Slurm not measured",
        "list all / the faster peer 0.60 at most 0.5: MISSED",
        "delete all / the faster peer 0.50 at most 0.5: met",
    ]
