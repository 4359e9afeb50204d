"""The runner of teachers: failures, time limits and Ctrl-C, by itself and in a campaign or a stream."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import polars as pl
import psutil
import pytest

from askwise import AskwiseError, Campaign
from askwise.report.status import status_text
from askwise.teacher.command import split_command
from askwise.teacher.messages import Question
from askwise.teacher.runner import Runner

needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
# It sends its parent, which is this test's own process or child, so many signals and then works for so long.
SLOW = """
import os, subprocess, sys, time
number, count, seconds = map(float, sys.argv[1:])
for line in sys.stdin:
    child = subprocess.Popen(["sleep", str(seconds)], start_new_session=True)
    print(os.getpid(), child.pid, file=open("pids", "a"), flush=True)
    for _ in range(int(count)):
        os.kill(os.getppid(), int(number))
        time.sleep(0.1)
    child.wait()
    print(1.5)
"""


def slow(number, count, seconds):
    Path("slow.py").write_text(SLOW)
    return f'"{sys.executable}" -S slow.py {int(number)} {count} {seconds}'


def survivors():
    time.sleep(0.1)
    alive = [psutil.Process(pid) for pid in map(int, Path("pids").read_text().split()) if psutil.pid_exists(pid)]
    return [own for own in alive if own.status() != psutil.STATUS_ZOMBIE]


@pytest.fixture
def ctrl_c():
    """A test run in the background starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield signal.SIGINT
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def campaign(cli, rng):
    pl.DataFrame(rng.uniform(size=(200, 2)).round(4), ["a", "b"]).write_csv("t.csv")
    return Campaign.new("c.db", "t.csv", "y", model="linear", task="regression", goal="max")


def counts(campaign):
    return tuple(campaign.status().counts[name] for name in ("measured", "failed", "pending"))


def ask(teacher, rows, **options):
    """Return what is kept of each row, and how many calls that took."""
    kept = {}
    with closing(Runner(teacher, **options)) as runner:
        runner.ask(Question(row, {}, ["y"], None, lambda label, row=row: kept.update({row: label})) for row in rows)
        runner.finish()
    return kept, runner.calls


@pytest.mark.parametrize("workers", [1, 4])
def test_a_long_stretch_of_failures_is_kept_as_the_rows_for_a_few_checks(workers):
    kept, calls = ask(lambda position, row: 1.5 if position < 4 else 1 / 0, range(1, 101), workers=workers)
    assert kept == {row: 1.5 if row <= 4 else None for row in range(1, 101)}
    assert 100 < calls <= 105


def test_a_slow_answer_does_not_vouch_for_failures_that_came_meanwhile():
    kept, broken = {}, threading.Event()

    def solve(position, row):
        if position or broken.is_set():
            raise RuntimeError("no licence")
        time.sleep(0.1)
        broken.set()
        return 1.5

    with closing(Runner(solve, workers=2)) as runner, pytest.raises(AskwiseError, match="no licence"):
        runner.ask(Question(row, {}, ["y"], None, lambda y, row=row: kept.update({row: y})) for row in range(1, 30))
    assert kept == {1: 1.5}


def test_a_function_that_runs_too_long_is_given_up_and_ended():
    ended = threading.Event()

    def solve(position, row):
        try:
            while position == 1:
                time.sleep(0.01)
            return 1.5
        finally:
            ended.set() if position == 1 else None

    assert ask(solve, [1, 2, 3], timeout=0.3) == ({1: 1.5, 2: None, 3: 1.5}, 3)
    assert ended.wait(5)
    with pytest.raises(AskwiseError, match="timeout"):
        Runner(solve, timeout=-1)


def test_a_named_functions_error_is_one_line_with_its_place(cli, caplog):
    Path("solver.py").write_text("def f(position, row):\n    assert position, 'no convergence'\n    return 1.5\n")
    assert ask("solver:f", [1, 2])[0] == {1: None, 2: 1.5}
    assert "row 1: AssertionError: no convergence" in caplog.text
    assert "solver.py, line 2" in caplog.text


@pytest.mark.parametrize("workers", [1, 3])
def test_a_campaign_learns_where_its_solver_raises_and_spends_its_budget(campaign, workers):
    def solve(position, row):
        assert row["a"] < 0.6
        return row["a"] + row["b"]

    assert "budget" in campaign.run(solve, budget=36, workers=workers)
    measured, failed, pending = counts(campaign)
    assert (measured + failed, pending) == (36, 0)
    assert measured > failed > 2
    assert campaign.export().filter(askwise_state="failed")["a"].cast(float).min() >= 0.6


def test_a_teacher_that_stops_working_ends_the_run_and_loses_no_row(campaign):
    made = []

    def solve(position, row):
        made.append(position)
        assert len(made) <= 6
        return row["a"]

    with pytest.raises(AskwiseError, match="8 failures in a row"):
        campaign.run(solve, budget=20)
    assert counts(campaign) == (6, 0, 6)
    with pytest.raises(AskwiseError, match="failures in a row"):
        campaign.run(solve, budget=20)
    assert counts(campaign)[:2] == (6, 0)
    campaign.run(lambda position, row: row["a"], budget=20)
    assert counts(campaign) == (20, 0, 0)


def test_a_rerun_gets_past_first_rows_that_all_fail(campaign):
    with pytest.raises(AskwiseError, match="12 failures in a row"):
        campaign.run(lambda position, row: 1 / 0, budget=20)
    bad = {own.row - 1 for own in campaign.pending()}
    campaign.run(lambda position, row: 1 / (position not in bad) * row["a"], budget=20)
    assert counts(campaign) == (8, 12, 0)


def test_a_run_that_has_met_its_limit_can_show_its_status_without_advice(campaign):
    status = campaign.status()
    assert status.advice in status_text(status)
    assert status.advice not in status_text(status, advises=False)


@needs_signals
def test_the_first_ctrl_c_starts_nothing_new_and_keeps_what_arrives(campaign, cli, ctrl_c):
    with pytest.raises(KeyboardInterrupt):
        campaign.run(slow(ctrl_c, 1, 0.3), budget=8)
    assert counts(campaign) == (1, 0, 3)
    run = cli("stream t.csv -t y -o out.csv --teacher", slow(ctrl_c, 1, 0.3))
    assert run.status != 0
    assert "Ctrl-C again" in run.err
    assert pl.read_csv("out.csv")["y"].to_list() == [1.5]
    assert len(Path("pids").read_text().splitlines()) == 2
    assert signal.getsignal(ctrl_c) is signal.default_int_handler


@needs_signals
@pytest.mark.parametrize("how", ["ctrl-c", "termination", "timeout"])
def test_the_teacher_and_its_children_end_at_once(cli, ctrl_c, how):
    number, count, error = {
        "ctrl-c": (ctrl_c, 2, KeyboardInterrupt),
        "termination": (signal.SIGTERM, 1, SystemExit),
        "timeout": (0, 0, AskwiseError),
    }[how]
    began = time.monotonic()
    with pytest.raises(error):
        ask(slow(number, count, 60), [1], timeout=1 if how == "timeout" else None)
    assert time.monotonic() - began < 10
    assert not survivors()


@pytest.mark.parametrize(
    "words",
    [
        [r"C:\Program Files\solver\run.exe", "--mesh", r"D:\my cases\wing #2.msh"],
        [r"C:\Users\O'Neil\run.exe", "", r"\\server\share"],
    ],
)
def test_a_command_as_windows_writes_it_loses_its_quotes_and_keeps_its_backslashes(words):
    assert split_command(subprocess.list2cmdline(words), is_windows=True) == words
    assert split_command(r"'C:\a b\run.exe' -x", is_windows=True) == [r"C:\a b\run.exe", "-x"]


def test_an_answer_before_a_crash_is_a_failure_and_an_outage_of_nulls_ends_the_run(cli):
    Path("once.py").write_text(
        "import json, sys\nx = json.loads(input())['x']\nprint(x, flush=True)\nsys.exit(x > 1.2)"
    )
    campaign = Campaign.new("c.db", {"x": [0.5, 0.75, 1.0, 1.25]}, "y", task="regression", model="linear")
    campaign.run(f"{sys.executable} -S once.py", budget=4)
    assert [own.row for own in campaign.results() if own.failed] == [4]
    calls = iter(range(1_000))
    other = Campaign.new("d.db", {"x": [row / 7 for row in range(80)]}, "y", task="regression", model="linear")
    with pytest.raises(AskwiseError, match="the run stops"):
        other.run(lambda position, row: row["x"] if next(calls) < 8 else None, budget=60)
    assert other.status().counts["failed"] == 0
