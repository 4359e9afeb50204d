"""Pools that are read a piece at a time, from Python."""

import gzip
import pickle
import subprocess
import sys
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from samples import classes, molecules, numbers, surface
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import askwise
from askwise.core.seeds import uniform_keys
from askwise.io.reading import read_table
from askwise.io.stores.opening import as_store, find_files
from askwise.io.stores.store import Excerpt
from askwise.search.reservoir import Tickets

pytestmark = pytest.mark.usefixtures("small_pieces")
ROWS = 8_000
NAMES = list("abcd")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_parts(frame, suffix="parquet", cuts=(0, 1, 2_500, 2_500, 7_001)):
    for place, (start, stop) in enumerate(zip(cuts, [*cuts[1:], frame.height], strict=True)):
        if suffix == "parquet" or stop > start:
            getattr(frame[start:stop], f"write_{suffix}")(f"part{5 * place}.{suffix}")
    return f"part*.{suffix}"


def mapped(X):
    np.save("X.npy", X)
    return np.load("X.npy", mmap_mode="r")


def zipped(frame):
    Path("all.csv.gz").write_bytes(gzip.compress(frame.write_csv().encode()))
    return Path("all.csv.gz")


FORMS = {
    "Parquet files": lambda X: in_parts(pl.DataFrame(X, NAMES)),
    "CSV files": lambda X: in_parts(pl.DataFrame(X, NAMES), "csv"),
    "a folder": lambda X: in_parts(pl.DataFrame(X, NAMES)) and Path.cwd(),
    "a list of paths": lambda X: find_files([in_parts(pl.DataFrame(X, NAMES))]),
    "gzip": lambda X: zipped(pl.DataFrame(X, NAMES)),
    "a lazy frame": lambda X: pl.DataFrame(np.vstack([X + 99, X]), NAMES).lazy().filter(pl.col("a") < 50),
    "a memory map": mapped,
    "a view of one": lambda X: mapped(np.asfortranarray(np.pad(X, 3)))[3:-3, 3:-3],
    "a .npy file": lambda X: mapped(X).filename,
    "a pandas frame": lambda X: pd.DataFrame(X, columns=NAMES),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_batch_and_the_predictions_do_not_depend_on_what_holds_the_pool(form):
    X, y, _ = numbers(ROWS)
    learner, pool = askwise.fit(X[:60], y[:60], "gp"), FORMS[form](X)
    batch, expected = learner.pick(pool, 24), learner.pick(X, 24)
    assert batch.rows.tolist() == expected.rows.tolist()
    assert batch.gain == pytest.approx(expected.gain, rel=1e-4)
    assert np.array_equal(np.asarray(batch.picked).astype(float), X[batch.rows])
    assert learner.predict(pool)[::7] == pytest.approx(learner.predict(X[::7]), abs=1e-4)
    assert askwise.pick(pool, y, 24, "gp").rows.tolist() == askwise.pick(X, y, 24, "gp").rows.tolist()


@pytest.mark.parametrize("problem", [numbers, classes])
def test_a_screened_batch_is_as_good_as_one_from_every_row(problem, monkeypatch):
    X, y, _ = problem(ROWS)
    # Each gain is estimated on a sample, and one seed's ratio lies anywhere from 0.9 to 1.2.
    learners = [askwise.fit(X[:60], y[:60], seed=seed) for seed in range(3)]
    screened = [learner.pick(X, 24) for learner in learners]
    monkeypatch.setattr("askwise.io.stores.store.LARGE_ROWS", ROWS)
    whole = [learner.pick(X, 24) for learner in learners]
    assert sum(own.gain.sum() for own in screened) == pytest.approx(sum(own.gain.sum() for own in whole), rel=0.15)
    doubt = learners[0].forecast(X)[0].uncertainty
    assert doubt[screened[0].rows].mean() > 1.3 * doubt.mean()


def test_the_target_may_be_a_column_of_the_files():
    X, y, _ = numbers(ROWS)
    y = np.roll(y, 2_480)
    frame = pl.DataFrame(X, NAMES).with_columns(Y=y, counter=np.arange(ROWS)[::-1].copy())
    expected = askwise.pick(frame.drop("Y"), y, 8, "gp")
    assert "counter (identifier)" in expected.notes[0]
    for rows in frame, in_parts(frame), in_parts(frame, "csv"):
        assert askwise.pick(rows, "y", 8, "gp").rows.tolist() == expected.rows.tolist()
    assert len(askwise.fit("part*.parquet", "y", "linear").forecast()[0].prediction) == ROWS
    assert len(askwise.pick("part*.csv", "y", 8, Ridge())) == 8
    assert set(askwise.audit("part*.csv", "y", "linear").rows) == set(range(2_480, 2_540))


def test_files_may_order_their_columns_differently_and_have_markers_beside_them():
    X, y, _ = numbers(ROWS)
    in_parts(pl.DataFrame(X, NAMES))
    pl.read_parquet("part15.parquet").select(NAMES[::-1]).write_parquet("part15.parquet")
    Path("_SUCCESS").touch()
    learner = askwise.fit(X[:60], y[:60], Ridge())
    assert learner.predict("*") == pytest.approx(learner.predict(X))


def test_few_rows_in_files_give_the_very_batch_of_the_same_rows_in_memory():
    X, y, _ = numbers(900)
    pl.DataFrame(X, NAMES).write_parquet("few.parquet")
    batch = askwise.pick("few.parquet", y, 8, "gp")
    assert batch.rows.tolist() == askwise.pick(X, y, 8, "gp").rows.tolist()
    assert np.array_equal(batch.picked.to_numpy(), X[batch.rows])


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_the_users_model_gets_the_files_rows_in_the_form_that_it_was_fitted_on(suffix, rng):
    frame = pl.DataFrame({"size": rng.integers(99, size=ROWS), "shop": rng.choice(list("xyz"), ROWS)})
    table, y = pd.DataFrame(frame.to_dict(as_series=False)).astype({"shop": "category"}), frame["size"].to_numpy() / 7
    files = in_parts(frame.with_columns(note=pl.lit("other")).select("note", "shop", "size"), suffix)
    encoded = make_pipeline(
        make_column_transformer((OneHotEncoder(sparse_output=False), ["shop"]), remainder="passthrough"), Ridge()
    )
    for model, rows in (encoded, table), (encoded, frame), (LGBMRegressor(verbose=-1, n_estimators=5), table):
        learner = askwise.fit(rows[:200], y[:200], model)
        assert learner.predict(files)[:900] == pytest.approx(learner.predict(rows[:900]))
        assert len(set(learner.pick(files, 8).rows)) == 8


@pytest.mark.parametrize(
    "form", [sparse.coo_array, lambda X: [f"{a:.1f} then {b:.2f}" for a, b, *_ in X], lambda X: {"a": X[:, 0], "b": X}]
)
def test_other_kinds_of_rows_are_screened_too(form):
    X, y, _ = numbers(ROWS)
    rows = askwise.pick(form(X), y, 8, "gp").rows
    assert len(set(rows)) == 8
    assert rows.min() >= 60


def test_a_search_finds_the_best_rows_even_if_they_are_all_in_one_piece():
    X, y, _ = numbers(ROWS)
    learner = askwise.fit(X[:60], y[:60], Ridge())
    X = X[np.argsort(learner.predict(X))]
    assert set(learner.pick(X, 10, "max", explore=0).rows) <= set(range(ROWS - 15, ROWS))
    groups = np.arange(ROWS) // 2_000
    capped = learner.pick(X, 8, "max", explore=0, max_per=[(groups, 2)]).rows
    assert np.bincount(groups[capped]).tolist() == [2] * 4
    assert (capped % 2_000).min() > 1_980


def test_the_rules_hold_over_a_large_pool(rng):
    X, y, _ = numbers(ROWS)
    cost = rng.choice([1.0, 50.0], ROWS, p=[0.01, 0.99])
    rules = {"cost": cost, "spend": 20, "include": [int(np.flatnonzero(cost == 1)[-1])], "exclude": X[:, 1] > 0.5}
    rules["exclude"][rules["include"]] = False
    frame = pl.DataFrame(X, NAMES)
    first = askwise.pick(in_parts(frame), y, 50, "gp", require="a<0.8", **rules)
    assert (len(first), first.spent, first.rows[0]) == (20, 20, rules["include"][0])
    assert (X[first.rows[1:], :2] < [0.8, 0.5]).all()
    assert not set(askwise.pick(frame, y, 50, "gp", pending=first.rows).rows) & {*first.rows, *range(60)}
    with pytest.raises(askwise.InputError, match="No candidate meets"):
        askwise.pick(frame, y, 5, "gp", require="a>99")
    cost[7_500] = np.nan
    with pytest.raises(askwise.InputError, match="data row 7501"):
        askwise.pick(frame, y, 5, "gp", cost=cost)


def test_every_distinct_row_comes_before_any_copy_however_rare_it_is(rng):
    X, y, _ = numbers(70)
    kinds = rng.integers(58, 63, ROWS)
    kinds[rng.choice(ROWS, 7, replace=False)] = np.arange(63, 70)
    batch = askwise.fit(X[:60], y[:60], "gp").pick(X[kinds], 14)
    assert set(kinds[batch.rows[:10]]) == set(range(60, 70))
    assert len(set(batch.rows)) == 14


@pytest.mark.parametrize("method", ["random", "margin", "I"])
def test_other_methods_and_predictions_handed_in(method):
    X, y, _ = classes(ROWS)
    rows = askwise.pick(X, y, 40, "linear", method=method).rows
    assert len(set(rows)) == 40
    chance = 1 / (1 + np.exp(-40 * X[:, 0]))
    handed = askwise.pick(X, None, 20, predictions=np.column_stack([chance, 1 - chance]))
    assert np.abs(X[handed.rows, 0]).max() < 0.05


def test_predictions_for_labelled_rows_may_be_missing():
    X, y, truth = numbers(ROWS, 200)
    batch = askwise.pick(X, y, 5, predictions=np.where(np.isnan(y), truth, np.nan), goal="max", explore=0)
    assert truth[batch.rows].min() > np.quantile(truth, 0.995)


def test_with_no_labels_the_batch_covers_the_pool():
    X = np.linspace(0, 1, ROWS)[:, None]
    assert np.diff([0, *np.sort(X[askwise.pick(X, None, 10).rows, 0]), 1]).max() < 0.25


def test_a_molecule_library_is_screened_without_keeping_its_descriptions():
    smiles, potency = molecules()
    library = [
        f"{'C' * length}{'O' * turn}C{own.removeprefix('F')}"
        for length, turn, own in product(range(8), range(2), smiles)
    ]
    library[3_333] = "not_a_molecule"
    Path("library.smi").write_text("".join(f"{own} M{place}\n" for place, own in enumerate(library)))
    learner = askwise.fit(smiles[:80], potency[:80], "gp")
    batch = learner.pick("library.smi", 12, "max", max_per={"scaffold": 3})
    assert batch.picked["name"].to_list() == [f"M{row}" for row in batch.rows]
    assert potency[batch.rows % len(smiles)].mean() > potency.mean() + 1
    assert "data row 3334 ('not_a_molecule')" in batch.notes[-1]
    assert batch.rows.tolist() == learner.pick(library, 12, "max", max_per={"scaffold": 3}).rows.tolist()
    assert pickle.loads(pickle.dumps(learner)).predict(smiles[:5]) == pytest.approx(learner.predict(smiles[:5]))


def test_rows_taken_from_a_piece_do_not_keep_its_text_in_memory():
    def held():
        return psutil.Process().memory_info().rss

    def excerpt():
        frame = pl.select(text=pl.int_range(20_000).cast(pl.String) + "x" * 1_000)
        return Excerpt(np.arange(20_000), frame, frame).take(np.arange(0, 20_000, 200))

    excerpt()
    before, kept = held(), [excerpt() for _ in range(30)]
    assert held() - before < 0.5 * len(kept) * 20e6


def test_memory_does_not_grow_with_the_pool(rng):
    X = rng.normal(size=(400_000, 4))
    learner, peaks = askwise.fit(X[:60], surface(X[:60]), "gp", workers=1), []
    for count in 40_000, 400_000:
        pool = mapped(X[:count])
        tracemalloc.start()
        learner.pick(pool, 8)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 0.1 * X.nbytes


def test_a_listener_sees_the_scan_piece_by_piece():
    class Counter(askwise.Listener):
        def track(self, steps, total, label):
            heard[label] = total, len(steps := list(steps))
            return steps

    X, y, _ = numbers(ROWS)
    heard = {}
    with askwise.listening(Counter()):
        askwise.pick(X, y, 4, "gp")
    assert heard["Scanning the pool"] == (5, 5)


def test_what_cannot_be_a_pool_is_refused_by_name():
    X, y, _ = numbers(ROWS)
    learner = askwise.fit(X[:60], y[:60], "linear")
    np.savetxt("bare.csv", X, delimiter=",", fmt="%.3f")
    np.save("objects.npy", np.array([{}]))
    Path("broken.parquet").write_text("a,b")
    Path("open.csv").write_text('a,b,c,d\n"1' + "1,2,3,4\n" * 30_000)
    for rows, words in {
        "none*.csv": "No file matches",
        "none.csv": "Cannot read none.csv",
        "bare.csv": "not a header",
        "objects.npy": "array of numbers",
        "broken.parquet": "as Parquet",
        "open.csv": "quotation mark",
    }.items():
        with pytest.raises(askwise.InputError, match=words):
            learner.pick(rows, 4)
    with pytest.raises(askwise.InputError, match="no column 'nope'"):
        askwise.pick("bare.csv", "nope", 4)
    with pytest.raises(askwise.InputError, match="8,000 rows and y has 100"):
        askwise.pick(X, y[:100], 4)


def test_a_file_that_changes_between_passes_is_noticed():
    store = as_store(in_parts(pl.DataFrame(numbers(ROWS)[0], NAMES)), [], [])
    pl.read_parquet("part20.parquet").head(5).write_parquet("part20.parquet")
    with pytest.raises(askwise.InputError, match="changed while"):
        store.whole()


@given(
    st.lists(st.text('a,;"\n\ré 5', min_size=1).filter(str.strip), min_size=1, max_size=6),
    st.sampled_from(",;"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
)
def test_a_text_file_read_in_blocks_is_the_file_read_whole(cells, separator, ending, encoding):
    quoted = ['"' + cell.replace('"', '""') + '"' for cell in cells] + ['5" disk']
    lines = [f"{row}{separator}{quoted[row % len(quoted)]}{separator}{row / 8}" for row in range(6_000)]
    text = ending.join(["A title", "", separator.join("xyz"), *lines[:3_000], "", *lines[3_000:]])
    Path("table.csv").write_bytes(text.encode(encoding))
    store = as_store("table.csv", ["x"], [])
    assert store.whole().stored.equals(read_table(Path("table.csv"), ["x"]))
    assert len(store) == 6_000


@pytest.mark.parametrize("name", ["t.smi", "t.fasta", "t.sdf"])
def test_a_library_read_in_blocks_is_the_library_read_whole(name):
    block = (
        "\n\n\n  1  0  0  0  0  0  0  0  0  0999 V2000\n"
        + "    0.0000" * 3
        + " C   0  0\nM  END\n> <price>\n3\n\n$$$$\n"
    )
    start, record = {
        "t.smi": ("SMILES id\n", "CCO {}\n"),
        "t.fasta": ("", ">{}\nMK\nVL\n"),
        "t.sdf": ("", "{}" + block),
    }[name]
    Path(name).write_text(start + "".join(record.format(f"number{row:020}") for row in range(3_000)))
    store = as_store(name, [], [])
    assert len(store.sources[0]) > 1
    assert store.whole().stored.equals(read_table(Path(name), []))


@given(st.integers(0, 10**10), st.integers(1, 20))
def test_a_rows_key_depends_on_its_position_alone(start, cut):
    assert uniform_keys(3, "x", start, 30)[cut:].tolist() == uniform_keys(3, "x", start + cut, 30 - cut).tolist()


def test_the_weights_of_the_rows_kept_estimate_any_total(rng):
    appeal, totals = 1 + rng.exponential(size=3_000) ** 3, []
    hashes = np.where(np.arange(3_000) < 500, 0, np.arange(3_000)).astype(np.uint64)
    appeal[:500] = 2
    for seed in range(60):
        ones, priority = np.ones(3_000), appeal / uniform_keys(seed, "x", 0, 3_000)
        tickets = Tickets(priority, appeal, hashes, 0 * ones, np.zeros((3_000, 0)), ones == 0, ones, ones.copy())
        parts = [tickets.take(rows).best(150, 5, [])[1] for rows in np.split(np.arange(3_000), [200, 2_500])]
        kept = Tickets(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))).best(
            200, 5, []
        )[1]
        totals.append([kept.weights.sum(), kept.weights @ kept.appeal])
    assert np.mean(totals, axis=0) == pytest.approx([3_000, appeal.sum()], rel=0.04)


def test_worker_processes_give_the_batch_of_one_core(monkeypatch):
    X, y, _ = numbers(ROWS)
    files = in_parts(pl.DataFrame(X, NAMES), "csv")
    expected = askwise.pick(files, y, 8, "gp", workers=1).rows
    monkeypatch.setattr("askwise.core.executor.PROCESS_PAYOFF_SECONDS", 0)
    assert askwise.pick(files, y, 8, "gp", workers=2).rows.tolist() == expected.tolist()


def test_a_network_screens_its_own_inputs(rng):
    import torch

    images = torch.tensor(rng.normal(size=(ROWS, 1, 2, 2)), dtype=torch.float32)
    y = np.where(np.arange(ROWS) < 200, images[:, 0, 0, 0].numpy() > 0, np.nan)
    network = askwise.Deep(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4, 2)), epochs=30)
    assert askwise.pick(images, y, 8, network).picked[:, 0, 0, 0].abs().mean() < 0.4


def test_what_a_screening_worker_needs_does_not_import_scikit_learn():
    parts = "search.large_pool", "surrogates.ensemble", "acquisition.variance_reduction", "acquisition.upper_bound"
    code = f"import sys, {', '.join(f'askwise.{part}' for part in parts)}; print('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
