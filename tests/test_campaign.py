import gzip
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import classes, numbers, recipes

from askwise import AskwiseError, Campaign, InputError

TABLE, TRUTH = recipes()


def text_table(path):
    return pl.read_csv(path, infer_schema=False)


def filled(batch, count=None):
    values = [TRUTH[int(row) - 1] for row in batch["askwise_row"]][:count]
    return batch.with_columns(pl.Series("yield", values + [None] * (batch.height - len(values)), pl.String))


def events(path="c.db"):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return db.execute("SELECT kind, row, round, value FROM events WHERE kind != 'file'").fetchall()


def values_of(campaign, row):
    return campaign.export().filter(askwise_row=row)["yield"].to_list()


@pytest.fixture
def campaign(cli):
    TABLE.write_csv("t.csv")
    assert cli("campaign new c.db t.csv --target yield --id sample --model gp").status == 0
    return Campaign("c.db")


def test_rounds_with_partial_late_and_repeated_files_lose_and_repeat_nothing(cli, campaign):
    assert [cli(f"campaign ask c.db -n 12 -o {name}.csv").status for name in "ab"] == [0, 0]
    first, second = text_table("a.csv"), text_table("b.csv")
    assert not set(first["sample"]) & set(second["sample"])
    filled(second).reverse().write_csv("b.csv")
    filled(first, 5).write_csv("a.csv")
    assert "5 new results" in cli("campaign tell c.db b.csv a.csv").err
    before = events()
    assert "5 already recorded" in cli("campaign tell c.db a.csv").err
    assert events() == before
    # As a spreadsheet in Germany saves it, with 007 turned into 7.
    saved = filled(first).with_columns(pl.col("sample").cast(int)).write_csv(separator=";").replace(".", ",")
    Path("a.csv").write_text(saved, "cp1252")
    assert "7 new results, 5 already recorded" in cli("campaign tell c.db a.csv").err
    status = json.loads(cli("campaign status c.db --json").out)
    assert status["counts"] == {"measured": 64, "pending": 0, "failed": 0, "skipped": 0, "candidates": 56}
    error = np.sqrt(
        np.mean((filled(first)["yield"].cast(float) - first["askwise_prediction"].cast(float)).to_numpy() ** 2)
    )
    assert status["rounds"][0]["error"] == pytest.approx(error, rel=1e-3)
    exported = cli("campaign export c.db").table
    assert exported[:, :4].equals(TABLE[:, :4])
    assert exported["yield"].count() == 64
    assert "Go on" in cli("campaign status c.db").out


def test_a_second_value_is_a_replicate_unless_marked_as_a_correction(campaign):
    batch = filled(campaign.ask(4))
    row, original = batch["askwise_row"][0], batch["yield"][0]
    campaign.tell(batch)

    def changed(value):
        return batch.with_columns(batch["yield"].clone().scatter(0, value))

    assert "replicate" in campaign.tell(changed("99.5"))[-1]
    assert values_of(campaign, row) == [original, "99.5"]
    assert campaign.fitted_model().observations[0].labelled.sum() == 45
    assert "1 corrections" in campaign.tell(changed("99.5"), correction=True)[0]
    campaign.tell(batch)
    assert values_of(campaign, row) == ["99.5"]
    campaign.tell(pd.DataFrame({"sample": [batch["sample"][0]], "yield": [50.25], "askwise_correction": ["x"]}))
    assert f"row {row} from 50.25 to 99.5" in campaign.tell(changed("99.5"), correction=True)[1]
    assert values_of(campaign, row) == ["99.5"]
    assert [value for kind, at, _, value in events() if at == row and kind == "answer"][:2] == [original, "99.5"]


def test_unasked_rows_count_and_an_unknown_id_or_a_bad_value_applies_nothing(campaign):
    before = events()
    for ids, values, words in (["100", "999"], ["1.5", "2.5"], "999"), (["100", "101"], ["1.5", "oil"], "--means"):
        with pytest.raises(InputError, match=words):
            campaign.tell({"sample": ids, "yield": values})
    assert events() == before
    campaign.tell({"sample": ["100", "101", "102"], "yield": ["1.5", "failed", None]})
    assert campaign.export()["askwise_state"][99:102].to_list() == ["measured", "failed", "candidate"]
    assert not {"100", "101"} & set(campaign.ask(500)["sample"])


def test_controls_come_in_every_batch_on_wells_and_a_lost_batch_is_written_again(cli):
    TABLE.write_csv("t.csv")
    assert cli("campaign new c.db t.csv --target yield --id sample --control 1,050 --model gp").status == 0
    batches = [cli("campaign ask c.db -n 14 --plate 12").table for _ in range(2)]
    assert set(batches[0]["sample"]) & set(batches[1]["sample"]) == {"001", "050"}
    assert batches[0].select("askwise_plate", "askwise_well").n_unique() == 14
    assert {"A01", "C04"} < set(batches[0]["askwise_well"])
    assert cli("campaign ask c.db --again --round 1").table.equals(batches[0])
    for batch in batches:
        Campaign("c.db").tell(filled(batch))
    assert len(values_of(Campaign("c.db"), 1)) == 3
    assert Campaign("c.db").status().counts["pending"] == 0


def test_release_frees_rows_and_add_brings_new_ones_once(cli, campaign):
    asked = campaign.ask(80)["sample"]
    assert cli("campaign ask c.db").refused("no candidates")
    assert cli("campaign release c.db", asked[0], asked[1]).status == 0
    assert cli("campaign release c.db --skip", asked[1]).status == 0
    assert cli("campaign release c.db 001").refused("nothing to release")
    Path("more.csv").write_text(
        "Solvent;heat;dose;sample;yield\nwater;50,5;200;new1;\nDMSO;30;900,5;new2;12,5\n"
        + ";".join(TABLE[6]["solvent", "heat", "dose"].row(0)).replace(".", ",")
        + ";7;\n"
    )
    assert "Added 2 rows" in cli("campaign add c.db more.csv").err
    assert "Added 0 rows" in cli("campaign add c.db more.csv").err
    assert set(campaign.ask(9)["sample"]) == {asked[0], "new1"}
    assert (campaign.results()[-1].row, campaign.results()[-1].number) == (122, 12.5)
    assert campaign.release() == 80
    Path("short.csv").write_text("sample,heat\nx,1\n")
    assert cli("campaign add c.db short.csv").refused("dose")


def test_roles_stay_fixed_and_a_campaign_may_start_with_no_labels(tmp_path):
    X, _, truth = classes(200)
    campaign = Campaign.new(
        tmp_path / "c.db", pl.DataFrame(X, list("abcd")).with_columns(plant=1), "grade", goal="class:high"
    )
    campaign.add(pl.DataFrame(X[:5] + 1, list("abcd")).with_columns(plant=2))
    truth = np.append(truth, ["low"] * 5)
    for _ in range(3):
        batch = campaign.ask(20)
        campaign.tell(batch.with_columns(pl.Series("grade", truth[batch["askwise_row"] - 1].tolist())))
    assert [column.name for column in campaign.settings.columns if column.kind] == list("abcd")
    status = campaign.status()
    assert status.rounds["hits"][-1] > 12
    assert status.hits == (campaign.export()["grade"] == "high").sum()


def test_a_search_stops_on_hits_and_not_on_error(tmp_path):
    X, y, truth = numbers(300, labels=40)
    campaign = Campaign.new(
        tmp_path / "c.db", pl.DataFrame(X, list("abcd")).with_columns(y=y), "y", goal="max", model="gp"
    )
    while (status := campaign.status()).go_on:
        batch = campaign.ask(20)
        campaign.tell(batch.with_columns(y=truth[batch["askwise_row"] - 1]))
    assert "no hit" in status.advice
    assert status.counts["candidates"] > 100
    assert status.best["askwise_row"][0] == truth.argmax() + 1


def test_files_that_hold_work_are_never_overwritten(cli, campaign):
    before = events()
    filled(TABLE[50:52].with_columns(askwise_row=pl.Series([51, 52]))).write_csv("done.csv")
    assert cli("campaign ask c.db -o done.csv").refused("would be lost")
    assert cli("campaign new c.db t.csv --target yield").refused("exists already")
    assert cli("campaign new done.csv t.csv --target yield").refused("not a campaign")
    assert cli("campaign status absent.db").refused("no campaign")
    assert events() == before
    with closing(sqlite3.connect("c.db")) as db:
        with pytest.raises(sqlite3.IntegrityError, match="append only"):
            db.execute("DELETE FROM events")
        db.execute("""UPDATE settings SET value = '"os:abort"' WHERE name = 'model'""")
        db.commit()
        assert cli("campaign ask c.db").refused("Unknown model")
        db.execute("PRAGMA user_version = 2")
    assert cli("campaign status c.db").refused("version 2")


KILLER = """
import os, sqlite3, sys, askwise, polars as pl
from askwise.campaign import ledger
connect, campaign = sqlite3.connect, askwise.Campaign("c.db")
batch = campaign.batch()
for point in range(1, 10_000):
    # A fork dies, with no chance to clean up, at the given step of SQLite's virtual machine.
    with open("c.db", "rb") as whole, open("try.db", "wb") as copy:
        copy.write(whole.read())
    work = [ledger.Event("answer", row, 1, "yield", "1" * 3000, 1.0) for row in batch["askwise_row"]]
    if os.fork() == 0:
        steps = iter(range(point * 7, -1, -1))
        def dying(*arguments, **options):
            db = connect(*arguments, **options)
            db.execute("PRAGMA cache_size = 1")
            db.set_progress_handler(lambda: next(steps) == 0 and os._exit(9), 1)
            return db
        sqlite3.connect = dying
        with ledger.transaction(ledger.Path("try.db"), writes=True) as book:
            book.append(work)
        os._exit(0)
    acknowledged, was_hot = os.wait()[1] == 0, os.path.exists("try.db-journal")
    with ledger.transaction(ledger.Path("try.db"), writes=True) as book:
        answers = sum(entry.event.kind == "answer" for entry in book.entries())
        print(int(acknowledged), int(was_hot), answers, book._db.execute("PRAGMA integrity_check").fetchone()[0])
    if acknowledged:
        break
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_kill_at_any_point_of_a_write_leaves_all_of_it_or_none(campaign):
    campaign.ask(12)
    lines = subprocess.run(
        [sys.executable, "-c", KILLER], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert len(lines) > 30
    assert "0 1 40 ok" in lines
    assert set(lines[:-1]) <= {"0 0 40 ok", "0 1 40 ok", "0 0 52 ok"}
    assert lines[-1] == "1 0 52 ok"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_full_disk_changes_nothing_and_the_same_command_works_later(cli, campaign):
    filled(campaign.ask(70)).write_csv("b.csv")
    before = events()
    limit = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({Path('c.db').stat().st_size},) * 2); "
    program = [
        sys.executable,
        "-B",
        "-c",
        limit + "from askwise.cli.app import main; main()",
        "campaign",
        "tell",
        "c.db",
        "b.csv",
    ]
    full = subprocess.run(program, capture_output=True, text=True)
    assert (full.returncode, "Nothing was changed" in full.stderr, events()) == (2, True, before)
    assert "70 new results" in cli("campaign tell c.db b.csv").err


def test_two_processes_at_once_issue_no_row_twice_and_keep_every_answer(campaign):
    program = (
        "import askwise, polars as pl; c = askwise.Campaign('c.db')\n"
        "for _ in range(6): c.tell(c.ask(5).with_columns(pl.col('askwise_prediction').alias('yield')))"
    )
    workers = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    asked = [row for kind, row, *_ in events() if kind == "ask"]
    assert len(asked) == len(set(asked)) == 60
    assert campaign.status().counts["measured"] == 100


def test_a_file_of_version_1_opens_whole_and_goes_on(tmp_path):
    (tmp_path / "old.db").write_bytes(
        gzip.decompress((Path(__file__).parent / "stored" / "campaign-1.db.gz").read_bytes())
    )
    campaign = Campaign(tmp_path / "old.db")
    assert campaign.status().counts == {"measured": 48, "pending": 1, "failed": 1, "skipped": 1, "candidates": 70}
    assert values_of(campaign, 2) == ["20.5"]
    assert campaign.batch(1)["askwise_well"].n_unique() == 13
    released = campaign.batch(1)["sample"][10]
    assert set(campaign.ask(99)["sample"]) & set(campaign.batch(1)["sample"]) == {"001", released}
    campaign.report(tmp_path / "page.html")


SOLVER = """
import os, signal
def solve(position, row):
    with open("calls.txt", "a") as log:
        print(position, file=log)
    if os.path.exists("kill") and len(open("calls.txt").readlines()) >= 14:
        os.remove("kill")
        os.kill(os.getppid(), signal.SIGKILL)
        os._exit(1)
    return row["a"] ** 2 + row["b"]
"""


@pytest.fixture
def space(cli):
    assert cli("candidates --range a=-2:2 --range b=0:1 --sample 256 -o space.csv").status == 0
    return Campaign.new("c.db", "space.csv", "y", model="gp")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_run_resumes_after_a_kill_and_pays_for_no_answer_twice(cli, space):
    Path("solver.py").write_text(SOLVER)
    Path("kill").touch()
    command = "campaign run c.db --teacher solver:solve --budget 30 --workers 2"
    assert subprocess.run([sys.executable, "-m", "askwise", *command.split()], capture_output=True).returncode == -9
    answered = {row - 1 for kind, row, *_ in events() if kind == "answer"}
    assert "budget of 30 calls" in cli(command).err
    calls = list(map(int, Path("calls.txt").read_text().split()))
    assert len(answered) >= 11
    assert all(calls.count(row) == 1 for row in answered)
    assert space.status().counts["measured"] == len(set(calls)) == 30


def test_run_stops_at_an_error_and_tells_a_rows_failure_from_the_teachers(space):
    with pytest.raises(AskwiseError, match="12 failures in a row"):
        space.run(lambda position, row: 1 / 0, budget=50)
    assert (space.status().counts["failed"], space.status().counts["pending"]) == (0, 12)

    def solve(position, row):
        return {"y": np.float32(row["a"] ** 2 + row["b"]) if position % 13 else {}["diverged"]}

    assert "within an error of 0.05" in space.run(solve, error=0.05, workers=2)
    counts = space.status().counts
    assert counts["failed"] > 0
    assert counts["measured"] < 90
    assert counts["pending"] == 0


def test_label_studio_accepts_the_tasks_and_its_export_comes_back(cli):
    from label_studio_sdk.label_interface import LabelInterface
    from label_studio_sdk.label_interface.objects import AnnotationValue

    X, y, _ = classes(80, labels=30)
    Campaign.new(
        "c.db", pl.DataFrame(X, ['a "<b>"', "$b", "c", "d"]).with_columns(pl.Series("y", y.tolist())), "y", model="gp"
    )
    assert cli("campaign ask c.db -n 5 -o b.json").status == 0
    interface, tasks = LabelInterface(Path("b.xml").read_text()), json.loads(Path("b.json").read_text())
    interface.validate()
    assert all(interface.validate_task({"data": task["data"]}) for task in tasks)
    assert all(tag.value_name in task["data"] for tag in interface.objects for task in tasks)

    def annotation(control, **value):
        own = AnnotationValue(completed_by=1, result=[interface.get_control(control).label(**value)]).model_dump()
        assert interface.validate_annotation(own)
        return own

    low, high = (annotation("target0", label=[name]) for name in ("low", "high"))
    made = [[low], [low, high], [{"was_cancelled": True, "result": []}], [], [annotation("other0", text=["odd"])]]
    export = [
        {"id": 900 - at, **task, "annotations": own} for at, (task, own) in enumerate(zip(tasks, made, strict=True))
    ]
    Path("export.json").write_text(json.dumps(export[::-1]))
    rows = [task["data"]["askwise_row"] for task in tasks]
    assert f"disagree on row {rows[1]} (high or low)" in cli("campaign tell c.db export.json").err
    before = events()
    assert (cli("campaign tell c.db export.json").status, events()) == (0, before)
    table = Campaign("c.db").export()
    found = [table.filter(askwise_row=row).select("y", "askwise_state").rows() for row in rows]
    assert found[1:] == [
        [("low", "measured"), ("high", "measured")],
        [(None, "skipped")],
        [(None, "pending")],
        [("odd", "measured")],
    ]
    Campaign.new("other.db", TABLE, "yield", model="gp").ask(2, "numbers.json")
    LabelInterface(Path("numbers.xml").read_text()).validate()
    assert cli("campaign tell other.db export.json").refused("another campaign")
    task = json.loads(Path("numbers.json").read_text())[0]
    Path("zero.json").write_text(
        json.dumps([task | {"annotations": [{"result": [{"from_name": "target0", "value": {"number": 0}}]}]}])
    )
    assert "1 new results" in cli("campaign tell other.db zero.json").err
