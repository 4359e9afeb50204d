"""The stored format. The files of version 1, and the tables beside them, were written by release 0.3.0."""

import gzip
import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from askwise.stream.state import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"
TEACHERS = {"classes": "side", "compressed": "side", "targets": "both"}
# A change here needs a new FORMAT_VERSION, a migration, and a stored file of that version.
FIELDS = {2: json.loads((STORED / "stream-2-fields.json").read_text())}


@pytest.fixture
def old(cli):
    with zipfile.ZipFile(STORED / "stream-1-cases.zip") as cases:
        cases.extractall()
    return cli


def calls():
    return Path("calls.txt").read_text().split() if Path("calls.txt").exists() else []


def query(path, text):
    with closing(sqlite3.connect(path)) as db:
        return [value for (value,) in db.execute(text)]


def require_same(run, expected):
    assert run.status == 0, run.err
    assert_frame_equal(pl.read_csv(run.out.encode()), pl.read_csv(expected), rel_tol=2e-3, abs_tol=2e-3)


@pytest.mark.parametrize("case", ["exact", "classes", "targets", "committee", "low-rank", "compressed", "stopped"])
def test_a_state_of_version_1_gives_what_its_release_gave_and_pays_for_nothing_twice(old, case):
    state, teacher = Path(f"{case}.db"), f"--teacher sim:{TEACHERS.get(case, 'number')}"
    before = state.read_bytes()
    paid = [json.loads(question)["name"] for question in query(state, "SELECT question FROM answers")]
    require_same(old(f"predict next.csv --state {state}"), f"{case}-predicted.csv")
    assert state.read_bytes() == before
    again = old(f"stream first.csv --state {state} {teacher}")
    require_same(again, f"{case}-again.csv")
    assert ("80 rows had been through" in again.err) == (case != "stopped") == (not calls())
    assert query(state, "PRAGMA user_version") == [FORMAT_VERSION]
    assert "80 rows had been through" in old(f"stream first.csv --state {state} {teacher}").err
    require_same(old(f"stream next.csv --state {state} {teacher}"), f"{case}-next.csv")
    assert len(paid) > 10
    assert not set(paid) & set(calls())
    assert len(query(state, "SELECT label FROM answers")) == len(paid) + len(calls())


def test_a_refused_run_leaves_a_state_of_version_1_as_it_was(old):
    before = Path("exact.db").read_bytes()
    assert old("stream next.csv --state exact.db --kind kind=text").refused("without --kind.")
    assert Path("exact.db").read_bytes() == before


def every_kind(rows=24):
    """Return made-up rows with each kind of column whose encoder is stored and needs no pretrained model."""
    return pl.DataFrame(
        {
            "x": [place * 7 % 11 / 10 for place in range(rows)],
            "kind": ["ab"[place % 2] for place in range(rows)],
            "smiles": ["C" * (1 + place) + "O" for place in range(rows)],
            "peptide": ["ACDEF"[place % 5] + "GHIKL"[place // 5] + "MW" for place in range(rows)],
            "vector": [f"[{place % 3} {place / 8}]" for place in range(rows)],
            "text": [f"the {('red', 'green', 'blue')[place % 3]} box number {place}" for place in range(rows)],
            "y": [10 ** (place * 7 % 11 / 2) + place / 100 for place in range(rows)],
        }
    )


def stored_fields(path):
    """Return the names of the fields of each record in a state file."""
    found = {}

    def note(tree):
        if "record" in tree:
            name, state = tree["record"]
            found[name] = sorted(state["dict"])
        return tree

    for data in query(path, "SELECT data FROM snapshot WHERE part = 1 UNION ALL SELECT data FROM results"):
        json.loads(data.partition(b"\n")[0], object_hook=note)
    return found


def test_the_records_fields_are_those_of_the_format_version(cli):
    pytest.importorskip("rdkit")
    every_kind().write_csv("all.csv")
    assert cli("stream all.csv --target y --budget 1 --hidden none --form node --state a.db").status == 0
    assert cli("stream all.csv --target y --features x --hidden 2 --form low-rank --state b.db").status == 0
    fields = stored_fields("a.db") | stored_fields("b.db")
    assert fields == FIELDS[FORMAT_VERSION]
    assert not [name for names in fields.values() for name in names if name.startswith("_")]


def test_a_state_of_version_2_predicts_as_it_did_and_goes_on(cli):
    Path("s.db").write_bytes(gzip.decompress((STORED / "stream-2.db.gz").read_bytes()))
    every_kind().write_csv("all.csv")
    predicted = cli("predict all.csv --state s.db")
    assert predicted.table["askwise_prediction"][:3].cast(float).to_list() == pytest.approx(
        [2.605, 2774.0, 21.66], rel=1e-3
    )
    assert "log scale" in predicted.err
    assert "24 rows had been through" in cli("stream all.csv --state s.db").err
    assert set(cli("stream all.csv --state s.db --budget 0.5").table["askwise_source"]) == {"model", "teacher"}
