import pytest

from benchmarks import digits
from benchmarks.gpu import Part


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Trains in this process, and gives the exit status and the table's rows."""
    monkeypatch.setattr(digits, "work_on_all", lambda jobs, _: [*map(digits.work, jobs)])

    def command(*more, out="runs"):
        options = ["--tasks", "moons", "--device", "cpu", "--set", "steps=6", "--oracle"]
        status = digits.main(["source_only", *options, "--out", str(tmp_path / out), *more])
        return status, [row for row in capsys.readouterr().out.splitlines() if "Seconds" not in row]

    return command


def test_runs_that_are_stopped_and_repeated_give_the_table_of_unbroken_ones(command, monkeypatch):
    with monkeypatch.context() as patch:
        # The clock moves by a second whenever it is read: at the start, and after each step.
        clock = iter(range(100))
        patch.setattr(digits, "time", type("Time", (), {"time": lambda: next(clock)}))
        status, rows = command("--seconds", "3.5", "--seeds", "2")
    assert status == digits.UNFINISHED
    assert "- moons, seed 0, unfinished: saved after step 4" in rows
    assert "| Oracle, seeds 0, 1 | unfinished, unfinished |" in rows
    resumed = command("--seeds", "2")
    assert resumed[0] == 0 and resumed == command("--seeds", "2", out="unbroken")


def test_runs_of_other_settings_are_not_reused(command):
    command()
    status, rows = command("--set", "lr=0.5")
    assert status == 1 and "| Last step, seed 0 | failed |" in rows


def test_the_table_gives_each_protocol_its_own_score():
    def outcome(last, best):
        scores = {"status": "finished", "steps": 9, "device": "cpu", "caveats": (), "target": best}
        return scores | {"oracle": {"last_step": {"status": "finished", "target": last}}}

    runs = [outcome(50, 60), outcome(10, 90), outcome(20, 70)]
    rows = digits.table("vdat", {"mnist:usps": runs}, oracle=True).splitlines()
    assert rows[2:7] == [
        "| **Last step, median** | **20.00** |",
        "| Last step, seeds 0, 1, 2 | 50.00, 10.00, 20.00 |",
        "| **Oracle, median** | **70.00** |",
        "| Oracle, seeds 0, 1, 2 | 60.00, 90.00, 70.00 |",
        "| The thesis's VDAT, as published (oracle) | 95.72 |",
    ]


def test_a_part_that_outlasts_its_time_is_stopped_and_fails(tmp_path, capsys):
    part = Part("Sleep", tmp_path, "timeit", "import time; time.sleep(600)")
    assert not part.report(deadline=0) and part.process.poll() is not None
    assert "## Sleep: FAILED: stopped" in capsys.readouterr().out
