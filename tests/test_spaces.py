from pathlib import Path

import numpy as np
import polars as pl
import pytest

import askwise


def test_variants_cover_the_sites_once_each():
    table = askwise.candidates(parent="MKTAY", sites=[2, 4])
    assert table.height == table["sequence"].n_unique() == 400
    assert table.filter(variant="K2W:A4G")["sequence"].to_list() == ["MWTGY"]
    assert table.row(0) == ("WT", "MKTAY")
    assert askwise.candidates(parent="ACGTA", max_mutations=2).height == 1 + 5 * 3 + 10 * 9


def test_a_grid_has_every_combination_and_mixtures_add_up():
    ranges = {"heat": (0.1, 0.3, 0.1), "dose": (1, 100, "x10")}
    table = askwise.candidates(ranges=ranges, choices={"base": ["a", "b"]}, mixtures={("x", "y", "z"): (100, 25)})
    assert table.height == table.n_unique() == 3 * 3 * 2 * 15
    assert (set(table["heat"]), set(table["dose"])) == ({0.1, 0.2, 0.3}, {1, 10, 100})
    assert set(table["x"] + table["y"] + table["z"]) == {100}


def test_a_sample_fills_the_space_evenly_however_large_it_is():
    ranges = {"heat": (20, 84), "dose": (1e-3, 10, "log")}
    table = askwise.candidates(ranges=ranges, mixtures={("x", "y", "z"): 1}, sample=256)
    assert np.ptp(np.histogram(table["heat"], 16, (20, 84))[0]) <= 2
    assert np.ptp(np.histogram(np.log10(table["dose"].to_numpy()), 4, (-3, 1))[0]) <= 2
    np.testing.assert_allclose(table[["x", "y", "z"]].to_numpy().sum(axis=1), 1)
    np.testing.assert_allclose(table[["x", "y", "z"]].to_numpy().mean(axis=0), 1 / 3, atol=0.01)
    assert askwise.candidates(parent="MKTAYIAKQR" * 4, sites=range(1, 41), sample=50)["sequence"].n_unique() == 50


def test_the_command_gives_the_size_first_and_its_table_can_be_picked_from(cli):
    Path("parent.fasta").write_text(">p\nMKTAY\nIAKQR\n")
    run = cli("candidates --parent parent.fasta --sites 1-8")
    assert run.refused("25,600,000,000", "--sample")
    assert "There are 8,000 candidates" in cli("candidates --parent MKTAY --sites 1-2,5 --count").err
    assert (
        cli("candidates --range heat=20:80:10 --choice base=NaOH,KOH --mixture a,b=1:0.5 -t yield -o t.csv").status == 0
    )
    assert pl.read_csv("t.csv").shape == (42, 5)
    assert len(cli("pick t.csv --target yield -n 8").rows) == 8


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--range a=1:2",
        "--range a=2:1:1",
        "--range a=0:9:x2",
        "--mixture a,b=1:0.3",
        "--mixture oil:10:40",
        "--mixture oil:10:40,water=1:0.5",
        "--mixture oil:10-40,water=100:5",
        "--mixture oil:10,water=100:5",
        "--parent MKT --sites 9",
        "--choice a",
        "--choice a=1 --range a=1:2:1",
    ],
)
def test_an_unclear_space_is_refused(cli, options):
    assert cli(f"candidates {options}").refused()


def test_a_part_of_a_mixture_may_have_limits(cli):
    run = cli("candidates --mixture oil:10:40,C18:1,salt::10=100:10")
    table = run.table.cast(pl.Float64)
    assert table.columns == ["oil", "C18:1", "salt"]
    assert set(table["oil", "salt"].rows()) == {(oil, salt) for oil in (10, 20, 30, 40) for salt in (0, 10)}
    assert "allow 8 of 66 rows" in run.err


def test_the_command_takes_rules_and_counts_what_they_allow(cli):
    assert "allow 3 of 9 rows" in cli("candidates --range a=1:3:1 --range b=1:3:1 --require a<b --count").err


def test_rules_narrow_a_grid_and_a_sample():
    factors = {"choices": {"solvent": ["water", "DMF"]}, "require": "not (solvent = water and heat > 50)"}
    assert askwise.candidates(ranges={"heat": (20, 80, 10)}, **factors).height == 7 + 4
    for step in (), (1,):
        table = askwise.candidates(ranges={"heat": (20, 80, *step)}, sample=60, **factors)
        assert table.n_unique() == 60
        assert 45 < table.filter(solvent="water")["heat"].max() <= 50
    with pytest.raises(askwise.InputError, match="nearest is 'water'"):
        askwise.candidates(choices=factors["choices"], require="solvent!=watr")
