"""Mutations, formulas and tags: what is taken for one, and what it is read as."""

from contextlib import suppress
from itertools import product
from string import ascii_uppercase

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import askwise
from askwise.data.columns import Column
from askwise.features.describers.elements import PROPERTIES, SYMBOLS, read_formula
from askwise.features.featurizer import Featurizer
from askwise.features.kinds.catalogue import KINDS, recognise
from askwise.features.kinds.kind import Sample
from askwise.features.numbering import require_one_parent
from askwise.io.libraries import RESIDUES, read_library

PARENT = "MKTAYIAKQRQISFVKSHFSRQ"
SCAN = list(product(range(2, 20), "ADGKLW"))
OXIDES = [f"{a}{x}{b}O3" for a, b, x in product(["Li", "K", "Sr"], ["Ti", "V", "Mn"], ["0.5", ""])]


def identities(cells, kind):
    points = Featurizer.fit_transform(pl.DataFrame({"x": cells}), [Column("x", kind, kind)])[1]
    return [
        None if bad else points.hashes.tolist().index(own)
        for own, bad in zip(points.hashes, points.unreadable, strict=True)
    ]


def scan(slipped=(), parent=PARENT):
    """Return single mutants, of which some are numbered from 0."""
    return [f"{parent[site - 1]}{site - (row in slipped)}{new}" for row, (site, new) in enumerate(SCAN)]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", [f"{site}{new}" for site, new in product(range(70, 80), RESIDUES)], "mutations"),
        ("x", [f"{new}{site}" for site, new in product(range(1, 13), RESIDUES)], "mutations"),
        ("mutant", ["WT", "78A", "78K_90A", "12M"], "mutations"),
        ("mutant", [f"{site}A" for site in range(2, 60)], "mutations"),
        ("mutagen", ["1", "2M", "5M"], "number"),
        ("x", ["p.Ala24Gly", "p.Ala24Ter", "p.[Ala24Cys;Leu56Pro]"], "mutations"),
        ("x", scan(range(40)), "mutations"),
        ("x", OXIDES, "formula"),
        ("x", [f"Cu{x}Zr{100 - x}" for x in range(20, 60)], "formula"),
        ("x", [f"C{n}H{2 * n + 2}O" for n in range(1, 30)], "formula"),
        ("formula", ["NaCl", "Ca(OH)2", "CuSO4·5H2O"], "formula"),
        ("x", ["CC(=O)O.NC>>CC(=O)NC", "CCBr>[Na+].[OH-]>CCO"], "reaction"),
        ("x", ["a|b", "b", "b|c", "a"] * 5, "tags"),
        ("x", ["sci fi; drama", "drama; war", "war", "war; sci fi"], "tags"),
        ("x", ["['a', 'b']", "[]", "['b']", '["a", "c", "b"]'], "tags"),
        ("x", [["a", "b"], []], "tags"),
        ("x", [[1], [1, 2]], None),
        *(
            (name, [form.format(row, place) for row, place in product(rows, range(1, 13))], None)
            for name in ("x", "variant")
            for form in ("{}{:02}", "{}{}", "{1}{0}", "plate1|{}{}")
            for rows in ("ABCDEFGH", ascii_uppercase[:16])
        ),
        ("x", [f"{row}{place}" for row, place in product("CDEFGH", range(1, 13))], None),
        ("substrate", [f"{a}{number}" for a, number in product("ACDE", range(1, 9))], None),
        *(("x", [f"{start}{number}" for number in range(1, 99)], None) for start in ("S", "CN", "HS", "CoV", "Sc")),
        ("x", [f"P{plate}{row}{place}" for plate, row, place in product((1, 2), "BCFH", range(1, 9))], None),
        ("x", ["NaOH", "KOH", "K2CO3", "Cs2CO3", "LiOH", "NaH", "KF", "CsF", "K3PO4"] * 9, None),
        ("x", ["US", "CN", "IN", "NO", "CH", "HK", "SI", "BY", "PK", "KW"], None),
        ("x", ["Li", "Na", "K", "Rb", "Cs", "Mg", "Ca", "Sr", "Ba"], None),
        ("x", ["B>C>N", "C>N>B", "N>B>C"], None),
        ("x", [f"sp|P{number}|N{number}_HUMAN" for number in range(40)], None),
    ],
)
def test_notations_are_recognised_and_wells_codes_and_categories_are_not(name, cells, kind):
    assert recognise(Sample(pl.Series(name, cells))) == (kind or "category")


def test_the_forms_of_a_mutation_agree():
    cells = ["78A", "A78", "78a", "K78A", "p.Lys78Ala", "p.(Lys78=)", "WT", "K78del", "K78*", "78", "78A 78C"]
    assert identities(cells, "mutations") == [0, 0, 0, 3, 3, 5, 5, 7, 8, None, None]


def test_short_mutations_are_learned_by_site_and_by_letter(rng):
    pairs, effects = rng.permutation(list(product(range(1, 11), RESIDUES))).tolist(), rng.normal(size=11)
    y = np.array([effects[int(site)] + (new in "ILVMF") for site, new in pairs])
    cells = [site + new for site, new in pairs]
    assert np.corrcoef(askwise.fit(cells[:100], y[:100], "gp").predict(cells[100:]), y[100:])[0, 1] > 0.9


def test_a_letter_that_disagrees_with_the_parent_is_refused_by_its_row():
    y = np.arange(len(SCAN)) / 7
    with pytest.raises(askwise.InputError, match="Data row 9 has the mutation T2G in 'x', but site 2 is K in other"):
        askwise.fit(pl.DataFrame({"x": scan([8])}), y)
    with pytest.raises(askwise.InputError, match="Data row 9 has"):
        require_one_parent(pl.DataFrame({"x": scan([8])}), [Column("x", "mutations", "mutations")])
    with pytest.raises(askwise.InputError, match="row 1 has the mutation K1A in 'x', but site 1 is M in column 'wt'"):
        askwise.fit(pl.DataFrame({"x": scan(range(999)), "wt": PARENT}), y)
    own = [PARENT[: site - 1] + new + PARENT[site:] for site, new in SCAN]
    with pytest.raises(askwise.InputError, match="in column 'sequence'"):
        askwise.fit(pl.DataFrame({"x": scan(range(999)), "sequence": own}), y)
    learner = askwise.fit(pl.DataFrame({"x": scan(), "sequence": own, "substrate": "GGSGGSGGSGGSGGSGGSGG"}), y, "gp")
    with pytest.raises(askwise.InputError, match=r"Data row 2 has the mutation T2G .* model was fitted on"):
        learner.predict(pl.DataFrame({"x": ["K2G", "T2G"], "sequence": PARENT, "substrate": "G"}))


def test_each_protein_of_a_table_has_its_own_parent():
    table = pl.DataFrame({"mutation": scan() + scan(parent=PARENT[::-1]), "protein": np.repeat(["a", "b"], len(SCAN))})
    assert np.isfinite(askwise.fit(table, np.arange(table.height) / 7, "gp").predict(table[:3])).all()


@pytest.mark.parametrize(
    ("texts", "amounts"),
    [
        (["Li0.5TiO3", "Li.5 Ti1 O3", "Li1/2TiO₃", "Li0.5Na0TiO3-δ"], {"Li": 0.5, "Ti": 1, "O": 3}),
        (["CuSO4·5H2O", "CuSO4.5H2O", "CuSO4 * 5 H2O", "[Cu(H2O)4]SO4.H2O"], {"Cu": 1, "S": 1, "O": 9, "H": 10}),
        (["CaSO4.0.5H2O", "CaSO4·0.5H2O", "CaSO4·1/2H2O"], {"Ca": 1, "S": 1, "O": 4.5, "H": 1}),
        (["CH5N.2HCl", "CH5N . 2 HCl", "CH7NCl2+2"], {"C": 1, "H": 7, "N": 1, "Cl": 2}),
        (["K2CO3.1.5H2O", "K2CO3 · 1.5H2O"], {"K": 2, "C": 1, "O": 4.5, "H": 3}),
        (["K4[Fe(CN)6]"], {"K": 4, "Fe": 1, "C": 6, "N": 6}),
        (["Co"], {"Co": 1}),
        (["", "()", "Ca(OH", "Ca(OH]2", "Et3N", "C007", "2H", "H0", "Fe1/0", "H" + "9" * 400, "(" * 99], None),
    ],
)
def test_formulas_are_read(texts, amounts):
    assert list(map(read_formula, texts)) == [amounts] * len(texts)


def test_a_formula_is_one_thing_in_any_order_and_another_with_a_charge_or_twice_the_atoms():
    assert identities(["C2H4", "H4C2", "C4H8", "C2H4+", "C2H4-δ", "ethene"], "formula") == [0, 0, 2, 3, 4, None]


def test_the_periodic_table_is_that_of_rdkit():
    from rdkit import Chem

    assert list(SYMBOLS) == [Chem.GetPeriodicTable().GetElementSymbol(number) for number in range(1, 104)]
    places = {"He": [1, 18], "Al": [3, 13], "Fe": [4, 8], "Nd": [6, 3], "Pt": [6, 10], "Bi": [6, 15], "U": [7, 3]}
    assert {symbol: PROPERTIES[SYMBOLS[symbol], 1:3].tolist() for symbol in places} == places


def test_tags_are_a_set_however_they_are_written():
    cells = ["red|sweet", "Sweet; red;", "['sweet', 'red', 'red']", "red", "", None, "[]"]
    assert identities(cells, "tags") == [0, 0, 0, 3, 4, 4, 4]
    assert identities([["a", "b"], ["b", "a", None], ["a|b"], [], None], "tags") == [0, 0, 2, 3, 3]


def test_lists_of_tags_are_learned_and_later_rows_may_be_text(rng):
    tags = [rng.choice([f"t{number}" for number in range(12)], rng.integers(4), False).tolist() for _ in range(150)]
    y = np.array([2.0 * ("t1" in own) - ("t2" in own) for own in tags]) + rng.normal(size=150) / 20
    learner = askwise.fit(pd.DataFrame({"tags": tags}), y, "gp")
    assert learner.predict(pl.DataFrame({"tags": ["t1|t5", "t2; t7"]})) == pytest.approx([2, -1], abs=0.5)


def texts_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=14).map("".join)


NOTATIONS = {
    "mutations": ("A24G", texts_of(*"AGK*=-:_ []0127", "p.", "Ala", "del", "WT", "A24G", "99999", "٣")),
    "formula": ("H2O", texts_of(*"HOC()[]·.*/ 0125₂-δ", "Fe", "H2O", "9999", "0.0001", "٣")),
    "tags": ("a|b", texts_of(*"ab|;[]'\", \x1f", "none")),
    "smiles": ("CCO", texts_of(*"CNOc1()=.>*", "[Na]", "[O-]", "[C@H]", " |&1:1|", " |", "[H]", "c1ccccc1CCCC")),
    "reaction": ("C>>N", texts_of(*"CNc1()=.>*", ">>", "->", "[Na]", "[C@H:1]", " |&1:1|", " |f:0.1|")),
}
LIBRARIES = {
    ".smi": texts_of(*'\n\r\t ,;"|#1', "CCO", "smiles", "name", " |&1:1,2|", "column_2"),
    ".fasta": texts_of(*"\n\r>=[]|;, 1", "\n>", "KD", "MKT", "name", "sequence", " nM"),
    ".sdf": texts_of(*"\n<> a", "\n> <", ">\n", "DT1", "\nM  END\n", "\n$$$$\n", "\n\n\n  0  0  0  0  0  0 V2000"),
}


@pytest.mark.parametrize("kind", NOTATIONS)
@given(data=st.data())
def test_any_cells_give_finite_features_or_an_input_error(kind, data):
    sound, texts = NOTATIONS[kind]
    cells = pl.DataFrame({"x": [sound, *data.draw(st.lists(texts, min_size=1, max_size=4))]})
    assert recognise(Sample(cells["x"])) in KINDS
    with suppress(askwise.InputError):
        X = Featurizer.fit_transform(cells, [Column("x", kind, kind)])[1].X
        assert len(X) == cells.height
        assert np.isfinite(X).all()


@pytest.mark.parametrize("suffix", LIBRARIES)
@given(data=st.data())
def test_any_library_gives_a_table_of_text_or_an_input_error(suffix, data):
    with suppress(askwise.InputError):
        table = read_library(">" * (suffix == ".fasta") + data.draw(LIBRARIES[suffix]), suffix, "file")
        assert set(table.dtypes) <= {pl.String}
        assert table.is_empty() or {"smiles", "sequence"} & set(table.columns)
