"""Which stored answers a stream may reuse, and what it does where its teacher fails."""

import json
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from askwise import KalmanRegressor, Stream

PYTHON = f'"{sys.executable}" -S'
# The files `offset` and `limit` stand for a plant that drifts, and a licence that runs out after so many calls.
SOLVER = """
import json, os, sys
for line in sys.stdin:
    row = json.loads(line)
    print(row["askwise_row"], file=open("calls", "a"), flush=True)
    if row["a"] > 1 or os.path.exists("limit") and len(open("calls").readlines()) > int(open("limit").read()):
        print("diverged")
    else:
        print(row["a"] * row["b"] + float(open("offset").read()) + 100 * ("B" in row["mesh"]) + 100 * len(sys.argv[2:]))
"""


def table(rows=60, mesh="A", top=1):
    a, b = np.random.default_rng(0).uniform(size=(2, rows)).round(3)
    return pl.DataFrame({"mesh": [f"{mesh}-{place}.msh" for place in range(rows)], "a": top * a, "b": b})


def calls():
    made = list(map(int, Path("calls").read_text().split()))
    Path("calls").write_text("")
    return made


def offsets(output):
    taught = output.filter(askwise_source="teacher").select(pl.col("y", "a", "b").cast(float))
    return set((taught["y"] - taught["a"] * taught["b"]).round(3))


@pytest.fixture
def stream(cli):
    Path("solver.py").write_text(SOLVER)
    Path("offset").write_text("0")

    def run(rows, options="", teacher=f"{PYTHON} solver.py calls"):
        rows.write_csv("in.csv")
        return cli(f"stream in.csv -t y --hidden none --state s.db {options} --teacher", teacher)

    return run


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize("change", ["mesh", "later rows", "fewer rows", "command"])
def test_another_input_or_teacher_gets_no_stored_answer(stream, change, is_stopped):
    Path("limit").write_text("14" if is_stopped else "99")
    assert stream(table(), "--budget 0.5").status == 2 * is_stopped
    Path("limit").unlink()
    Path("offset").write_text("7")
    if change == "command":
        run = stream(table(), teacher=f"{PYTHON} solver.py calls --fine")
        assert "not the one that this state had" in run.err
    else:
        later = pl.concat([table()[:5], table()[5:].reverse()])
        run = stream({"mesh": table(mesh="B"), "later rows": later, "fewer rows": table()[:9]}[change])
    assert offsets(run.table) == {107 if change in ("mesh", "command") else 7}
    assert "had been through" not in run.err


def test_an_input_that_comes_back_after_another_is_a_new_run(stream):
    for mesh in "AB":
        assert stream(table(mesh=mesh), "--budget 0.5").status == 0
    Path("offset").write_text("7")
    assert offsets(stream(table()).table) == {7}


def test_a_row_that_recurs_is_asked_about_again(stream):
    output = stream(pl.concat([table(5)] * 8), "--budget 1 --features a,b").table
    assert calls() == output.filter(askwise_source="teacher")["askwise_row"].cast(int).to_list()
    assert output["y"].count() > 30


def test_edited_code_is_another_teacher(stream):
    assert offsets(stream(table(), "--budget 0.5").table) == {0}
    Path("solver.py").write_text(SOLVER.replace('row["b"] +', 'row["b"] + 3 +'))
    assert offsets(stream(table()).table) == {3}


def test_a_mistyped_teacher_and_new_limits_cost_no_answer(stream):
    first = stream(table(), "--budget 0.5")
    paid = calls()
    assert stream(table(), teacher="no-such-program").refused("Cannot start")
    assert stream(table(), teacher="no_such_module:f").refused("Cannot start")
    assert stream(table()).out == first.out
    assert stream(table(), "--budget 1").table["y"].count() > len(paid)
    assert not set(paid) & set(calls())


def test_a_mended_teacher_resumes_and_its_rows_are_not_lost(stream):
    unbroken, paid = stream(table(), "--budget 0.5"), calls()
    Path("s.db").unlink()
    Path("limit").write_text("14")
    assert "failures in a row" in stream(table(), "--budget 0.5").err
    calls()
    Path("limit").unlink()
    Path("solver.py").write_text(SOLVER + "# mended\n")
    assert stream(table()).table.equals(unbroken.table)
    assert calls() == paid[14:]


@pytest.mark.parametrize("order", ["random", "rising", "falling"])
def test_a_region_of_failures_is_learned_and_marked(stream, cli, order):
    rows = table(600, top=1.6)
    rows = rows if order == "random" else rows.sort("a", descending=order == "falling")
    run = stream(rows, "--budget 0.15 --json")
    facts, made = json.loads(run.out), calls()
    assert facts["calls"] == len(made) <= 94
    assert facts["counts"]["teacher"] > 45
    assert 0 < facts["counts"]["failed"] < 38
    predicted = cli("predict in.csv --state s.db").table
    is_marked = predicted["askwise_out_of_domain"] == "true"
    assert (is_marked == (rows["a"] > 1)).mean() > 0.93


def test_a_teacher_that_never_answers_stops_the_run_soon(stream):
    Path("limit").write_text("0")
    assert "12 failures in a row" in stream(table(600), "--budget 1").err
    assert len(calls()) == 12
    with closing(sqlite3.connect("s.db")) as db:
        assert db.execute("SELECT count(*) FROM answers").fetchone() == (0,)


def test_a_python_teacher_without_answers_in_one_region_is_seldom_asked_there():
    X = np.random.default_rng(0).uniform(size=(2_000, 4))
    stream = Stream(KalmanRegressor(()), 0.1)
    passage = stream.run(X, lambda position, row: None if row[0] > 0.6 else row[0] * row[1])
    assert np.sum(passage.source == "failed") < 45
    assert np.sum(passage.source == "teacher") > 140
    assert np.mean(stream.forecast(X).out_of_domain == (X[:, 0] > 0.6)) > 0.97


def test_failures_at_random_mark_few_rows(rng):
    X = rng.uniform(size=(1_500, 4))
    stream = Stream(KalmanRegressor(()), 0.1)
    passage = stream.run(X, lambda position, row: None if rng.random() < 0.25 else row[0] * row[1])
    assert passage.out_of_domain.mean() < 0.03


def test_a_state_of_version_1_keeps_every_answer_and_hands_none_to_other_questions(cli):
    with zipfile.ZipFile(Path(__file__).parent / "stored" / "stream-1-cases.zip") as cases:
        cases.extractall()
    pl.read_csv("first.csv").with_columns(name="other-" + pl.col("name")).write_csv("other.csv")
    query = "SELECT question, label, row, position FROM answers"
    with closing(sqlite3.connect("exact.db")) as db:
        before = db.execute(query).fetchall()
    output = cli("stream other.csv --state exact.db --teacher sim:number").table
    assert output.filter(askwise_source="teacher")["name"].to_list() == Path("calls.txt").read_text().split()
    with closing(sqlite3.connect("exact.db")) as db:
        assert db.execute(query + " WHERE NOT current").fetchall() == before
