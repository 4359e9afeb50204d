import gzip
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import recipes

TEACHER = """
import json, os, signal, sys, time
for line in sys.stdin:
    row = json.loads(line)
    with open("calls.txt", "a") as log:
        print(row["name"], file=log)
    calls, trouble = len(open("calls.txt").readlines()), open("trouble.txt").read().split()
    if trouble and int(trouble[1]) <= calls <= int(trouble[2]):
        if trouble[0] == "kill":
            os.kill(os.getppid(), signal.SIGKILL)
        if trouble[0] in ("kill", "crash"):
            sys.exit(1)
        time.sleep(60 * (trouble[0] == "hang"))
        print({"words": "converged", "text": '"high"', "infinite": "Infinity", "none": "null"}[trouble[0]])
    else:
        print(json.dumps({"y": row["x"] ** 2 + row["z"] + (row["kind"] == "b")}))
"""
# Saves after every block, and blocks are short, so that a kill can fall after a snapshot.
EAGER = "from askwise.stream import table_run as t; t.BLOCK_ROWS, t._SAVE_SECONDS, t._SAVE_SHARE = 100, 0, 1e9; "


def inputs(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-2, 2, (2, rows)).round(3)
    return pl.DataFrame(
        {"name": [f"r{seed}-{i}" for i in range(rows)], "x": x, "z": z, "kind": rng.choice(["a", "b"], rows)}
    )


def truth(table):
    return (table["x"].cast(float) ** 2 + table["z"].cast(float) + (table["kind"] == "b")).to_numpy()


def error(table, column):
    return np.std(table[column].cast(float).to_numpy() - truth(table))


def calls():
    return Path("calls.txt").read_text().split()


def teacher(*trouble):
    """The trouble is not in the command, as another command is another teacher."""
    Path("trouble.txt").write_text(" ".join(map(str, trouble)))
    return "--teacher", f'"{sys.executable}" teacher.py'


def process(*words, prelude="", **options):
    program = prelude + "from askwise.cli.app import main; main()"
    return subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True, **options)


@pytest.fixture
def lab(cli):
    Path("teacher.py").write_text(TEACHER)
    inputs().write_csv("in.csv")
    inputs().with_columns(y=truth(inputs())).write_csv("full.csv")
    return cli


def test_every_row_comes_out_as_typed_with_its_value_interval_and_source(lab):
    run = lab("stream in.csv --target y --budget 0.15", *teacher())
    table = run.table
    asked = (table["askwise_source"] == "teacher").to_numpy()
    value, low, high = (table[f"askwise_{name}"].cast(float).to_numpy() for name in ("value", "low", "high"))
    assert table[:, :4].equals(pl.read_csv("in.csv", infer_schema=False))
    assert 81 <= asked.sum() == len(calls()) <= 90
    np.testing.assert_array_equal(table["y"].is_not_null(), asked)
    np.testing.assert_allclose(value[asked], truth(table)[asked])
    assert np.std((value - truth(table))[400:]) < 0.2
    assert np.mean((low <= truth(table)) & (truth(table) <= high)) > 0.75
    assert "identifier): name" in run.err


def test_a_replay_never_sees_a_label_that_it_did_not_ask_for(lab):
    first = lab("stream full.csv --target y").table
    hidden = pl.when(first["askwise_source"] == "teacher").then("y").otherwise(-999.5)
    pl.read_csv("full.csv").with_columns(y=hidden).write_csv("masked.csv")
    assert lab("stream masked.csv --target y").table.drop("y").equals(first.drop("y"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(("at", "prelude"), [(2, ""), (35, ""), (35, EAGER)])
def test_a_killed_and_resumed_run_ends_where_an_unbroken_one_does_and_pays_once(lab, at, prelude):
    unbroken, paid = lab("stream in.csv --target y --state whole.db", *teacher()), calls()
    Path("calls.txt").unlink()
    command = "stream in.csv --target y --state s.db"
    assert process(*command.split(), *teacher("kill", at, at), prelude=prelude).returncode == -9
    resumed = lab(command, *teacher())
    assert resumed.table.equals(unbroken.table)
    assert ("come from the state" in resumed.err) == bool(prelude)
    # Only the question that was never answered is put again.
    assert calls() == paid[:at] + paid[at - 1 :]
    assert lab("predict in.csv --state s.db").out == lab("predict in.csv --state whole.db").out
    assert lab(command, *teacher()).out == unbroken.out
    assert len(calls()) == len(paid) + 1


@pytest.mark.parametrize("trouble", ["crash", "hang", "words", "text", "infinite"])
def test_a_teacher_that_keeps_failing_stops_the_run_and_loses_no_answer(lab, trouble):
    run = lab("stream in.csv --target y -o out.csv --timeout 0.5", *teacher(trouble, 21, 99))
    assert run.refused("8 failures in a row")
    assert pl.read_csv("out.csv")["y"].count() == 20
    assert lab("stream in.csv --target y -o out.csv", *teacher()).refused("holds results")
    assert len(calls()) == 28


@pytest.mark.parametrize("trouble", ["crash", "none"])
def test_one_failure_costs_one_row(lab, trouble):
    table = lab("stream in.csv --target y", *teacher(trouble, 21, 21)).table
    assert table.height == 600
    assert table.filter(askwise_source="failed")["askwise_value"].count() == 1


def test_a_stopped_runs_answers_are_learned_even_if_its_rows_never_come_again(lab):
    assert lab("stream in.csv --target y --budget 0.5 --state s.db", *teacher("crash", 101, 999)).status == 2
    predicted = lab("predict in.csv --state s.db").table
    assert error(predicted, "askwise_prediction") < 0.2
    inputs(50, seed=1).write_csv("next.csv")
    table = lab("stream next.csv --state s.db --max-calls 100", *teacher()).table
    assert set(table["askwise_source"]) == {"model"}
    assert error(table, "askwise_value") < 0.2


def test_a_state_goes_on_with_new_rows_as_one_long_run_would(lab):
    whole = lab("stream full.csv --target y").table.drop("askwise_row")
    table = pl.read_csv("full.csv", infer_schema=False)
    table[:350].write_csv("first.csv")
    table[350:].write_csv("second.csv")
    parts = [lab(f"stream {name}.csv --target y --state s.db").table for name in ("first", "second")]
    assert pl.concat(parts).drop("askwise_row").equals(whole)
    assert lab("stream first.csv --target y --state t.db").status == 0
    assert lab("stream full.csv --state t.db").table.drop("askwise_row").equals(whole)
    assert lab("stream full.csv --state t.db --hidden 5").refused("--hidden")
    assert lab("stream full.csv --state t.db --target x").refused("predicts y")


def test_a_python_function_may_print_and_give_classes_or_several_numbers(lab):
    Path("sim.py").write_text(
        "def side(position, row):\n    print('solving')\n    return 'left' if row['x'] < 0 else 'right'\n"
        "def both(position, row):\n    return {'b': 1e3 * row['z'], 'a': row['x']}\n"
        "def flag(position, row):\n    return int(row['x'] > 0)\n"
    )
    table = lab("stream in.csv --target side --teacher sim:side").table
    assert ((table["askwise_value"] == "left") == (table["x"].cast(float) < 0)).mean() > 0.9
    table = lab("stream in.csv --target a,b --teacher sim:both --hidden none").table[300:]
    np.testing.assert_allclose(table["askwise_value_b"].cast(float), 1e3 * table["z"].cast(float), atol=30)
    assert lab("stream in.csv --target f --teacher sim:flag --state s.db").refused("--task")
    table = lab("stream in.csv --target f --teacher sim:flag --state s.db --task classification").table
    assert set(table["askwise_value"]) == {"0", "1"}


def test_labels_at_hand_cost_no_call(lab):
    table = pl.read_csv("full.csv")
    table.with_columns(y=pl.when(pl.int_range(600) < 200).then("y")).write_csv("part.csv")
    sources = lab("stream part.csv --target y --budget 0.05", *teacher()).table["askwise_source"]
    assert (sources[:200] == "given").all()
    assert len(calls()) <= 20
    inputs(15, seed=1).write_csv("next.csv")
    table = lab("stream next.csv --target y --budget 0.05 --labelled full.csv", *teacher()).table
    assert set(table["askwise_source"]) == {"model"}
    assert error(table, "askwise_value") < 0.1


def test_a_pipe_gives_the_files_result_and_answers_each_row_before_the_next_is_sent(lab):
    piped = process("stream", "-", "--target", "y", input=Path("full.csv").read_text())
    assert piped.stdout == lab("stream full.csv --target y").out
    command = [sys.executable, "-m", "askwise", "stream", "-", "--target", "y", *teacher()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as live:
        live.stdin.write("name,x,z,kind\nr0,1.5,0.5,a\n")
        assert "askwise_value" in live.stdout.readline()
        assert ",2.75," in live.stdout.readline()
        live.stdin.write("r1,0.5,0.5,b\n")
        assert ",1.75," in live.stdout.readline()
    assert live.returncode == 0
    assert "no rows" in process("stream", "-", "--target", "y", input="").stderr


def test_a_european_file_gives_the_same_values(cli):
    table, values = recipes(200)
    table = table.with_columns(pl.Series("yield", values))
    table.write_csv("clean.csv")
    Path("odd.csv").write_text("Trial 7\n" + table.write_csv(separator=";").replace(".", ","), "cp1252")
    clean, odd = (cli(f"stream {name}.csv --target Yield --budget 0.3").table for name in ("clean", "odd"))
    assert odd["askwise_value"].equals(clean["askwise_value"])


def test_a_state_of_version_1_opens_predicts_and_goes_on(lab):
    Path("old.db").write_bytes(gzip.decompress((Path(__file__).parent / "stored" / "stream-1.db.gz").read_bytes()))
    predicted = lab("predict in.csv --state old.db").table
    assert predicted["askwise_prediction"][:3].cast(float).to_list() == pytest.approx([-1.405, 1.929, 4.139])
    assert "600 rows had been through" in lab("stream in.csv --state old.db", *teacher()).err
    assert not Path("calls.txt").exists()
    inputs(600, seed=1).write_csv("next.csv")
    assert json.loads(lab("stream next.csv --state old.db --json", *teacher()).out)["calls"] == len(calls()) > 50


def test_other_files_later_versions_and_states_in_use_are_refused_untouched(lab):
    assert lab("stream full.csv --target y --state in.csv").refused("not the state file")
    assert pl.read_csv("in.csv").height == 600
    assert lab("predict in.csv --state absent.db").refused("no state file")
    assert lab("stream full.csv --target y --state s.db").status == 0
    with closing(sqlite3.connect("s.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert lab("stream full.csv --state s.db").refused("another run")
        other.execute("UPDATE snapshot SET data = ?", (b'{"class": "Popen", "dict": {}}\n',))
        other.commit()
        assert lab("predict in.csv --state s.db").refused("damaged")
        other.execute("PRAGMA user_version = 3")
        assert lab("predict in.csv --state s.db").refused("version 3")
    assert not os.path.lexists("absent.db")


@pytest.mark.parametrize("options", ["--budget 7", "--hidden wide", "--form dense", "--criterion luck", "--bounds 3"])
def test_bad_options_are_refused_before_any_call(lab, options):
    assert lab(f"stream in.csv --target y {options}", *teacher()).refused()
    assert not Path("calls.txt").exists()
