"""What counts as one substance, and reading files of molecules and sequences."""

from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from rdkit import Chem
from samples import hide, molecules

import askwise
from askwise.data.columns import Column
from askwise.features.describers.molecules import Molecules
from askwise.features.featurizer import Featurizer
from askwise.features.stream_featurizer import StreamFeaturizer
from askwise.io.libraries import read_library
from askwise.report.thumbnails import thumbnails

DRUG, ACID = "CC(C)NCC(O)COc1cccc2ccccc12", "CC(C)Cc1ccc(cc1)C(C)C(=O)"
LIBRARY = molecules()[0][:40]


def column(kind="smiles"):
    return [Column("x", kind, kind)]


def later(cells, first=LIBRARY, kind="smiles"):
    """Return cells as a model that was fitted on a library sees them."""
    return Featurizer.fit(pl.DataFrame({"x": first}), column(kind)).transform(pl.DataFrame({"x": cells}))


def distinct(points):
    """Count the identities, and the fingerprints."""
    assert not points.unreadable.any()
    prints = np.hstack([block.values.toarray() for block in points.features.blocks if block.counts])
    return len(set(points.hashes)), len({row.tobytes() for row in prints})


@pytest.mark.parametrize(
    "cells",
    [
        ["[Li+].[OH-]", "[Na+].[OH-]", "[K+].[OH-]", "O", "[OH-]"],
        ["O=C([O-])[O-].[K+].[K+]", "O=C([O-])[O-].[Cs+].[Cs+]", "O=C(O)[O-].[K+]"],
        ["CC(=O)[O-].CC(=O)[O-].[Pd+2]", "CC(=O)[O-].CC(=O)[O-].[Cu+2]", "CC(=O)O", "CC(=O)[O-].[Na+]"],
        ["CCN(CC)CC", "CCN(CC)CC.Cl", "CO.O", "CO.O.O", "CO"],
        ["CCCC[N+](CCCC)(CCCC)CCCC.[F-]", "CCCC[N+](CCCC)(CCCC)CCCC.[Br-]", "CCCC[N+](CCCC)(CCCC)CCCC.[Cl-]"],
        [DRUG, f"{DRUG}.{ACID}O", f"{DRUG}.[Zn+2].[Cl-].[Cl-]", f"{ACID}[O-].[Cs+]", f"{ACID}O"],
        ["C[C@H](N)CO", "C[C@@H](N)CO", "C[C@H](N)CO |&1:1|", "C[C@H](N)CO |o1:1|", "CC(N)CO"],
        ["C[C@H](N)[C@H](O)CC |&1:1,3|", "C[C@H](N)[C@@H](O)CC |&1:1,3|"],
        ["C[C@H](N)Cc1ccccc1.Cl |&1:1|", "C[C@H](N)Cc1ccccc1.Cl"],
    ],
)
def test_different_substances_differ_even_in_rows_that_come_after_a_library(cells):
    assert distinct(later(cells)) == (len(cells), len(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["[Na+].[OH-]", "[OH-].[Na+]", "[Na]O"],
        ["CCN.Cl", "CC[NH3+].[Cl-]"],
        ["C[C@H](N)CO |&1:1|", "C[C@@H](N)CO |&2:1|", "OC[C@H](C)N |&1:2|"],
        ["C[C@H](N)CO", "C[C@H](N)CO |a:1|", "[CH3:7][C@H](N)CO"],
        [DRUG, f"Cl.{DRUG}", f"{DRUG}.CS(=O)(=O)O.O", f"{DRUG}.{DRUG}.OS(=O)(=O)O", DRUG.replace("N", "[NH2+]")],
        [f"{ACID}O", f"{ACID}[O-].[Na+]", f"{ACID}O[Na]"],
    ],
)
def test_ways_of_writing_one_substance_agree(cells):
    assert distinct(later(cells)) == (1, 1)


@pytest.mark.parametrize(
    ("forms", "results", "options", "merges"),
    [
        (["", ".Cl"], [1, np.nan], {}, True),
        (["", ".Cl"], [1, 1], {}, True),
        (["", ".Cl"], [1, 2], {}, False),
        ([".Br", ".Cl"], [np.nan, np.nan], {}, False),
        (["", ".Cl"], [1, np.nan], {"kinds": "reagent"}, False),
    ],
)
def test_a_salt_is_its_parent_only_if_nothing_shows_a_difference(forms, results, options, merges, tmp_path):
    cells = [DRUG + form for form in forms]
    learner = askwise.fit([*cells, *LIBRARY], [*results, *molecules()[1][:40]], "gp", **options)
    assert any("counts as its parent (1 of the rows)" in note for note in learner.notes) == merges
    learner.save(tmp_path / "model")
    for own in learner, askwise.load(tmp_path / "model"):
        assert len({own.predict([cell])[0].round(5) for cell in cells}) == (1 if merges else 2)


def test_the_counter_ion_of_a_factor_is_learned(rng):
    anions = [f"{'C' * length}c1ccccc1C(=O)[O-]" for length in range(1, 5)]
    rows = list(product(anions, ["[Li+]", "[Na+]", "[K+]"], range(20, 100, 10)))
    anion, metal, heat = zip(*(rows[at] for at in rng.permutation(len(rows))), strict=True)
    table = pl.DataFrame({"base": map(".".join, zip(anion, metal, strict=True)), "heat": heat})
    y = 30.0 * (np.array(metal) == "[Na+]") + np.array(heat) / 10
    assert np.abs(askwise.fit(table, hide(y, 48), task="regression").predict(table) - y).mean() < 3


def test_a_stream_keeps_every_part_since_it_cannot_know_what_will_come():
    featurizer = StreamFeaturizer.fit(pl.DataFrame({"x": LIBRARY}), column())
    assert len(np.unique(featurizer.transform(pl.DataFrame({"x": [DRUG, f"{DRUG}.Cl"]})).X, axis=0)) == 2


def test_a_description_made_under_the_rule_of_an_earlier_release_is_never_served(monkeypatch, tmp_path):
    monkeypatch.setenv("ASKWISE_CACHE", str(tmp_path))
    bases, (water,) = ["[Li+].[OH-]", "[Na+].[OH-]"], Molecules()(["O"])
    with monkeypatch.context() as patch:
        patch.setattr(Molecules, "name", Molecules.name.replace("molecules 2", "molecules 1"))
        patch.setattr(Molecules, "__call__", lambda self, cells: [water] * len(cells))
        assert len(set(later(bases, bases).hashes)) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["features-1.sqlite"]
    assert distinct(later(bases, bases)) == (2, 2)


def test_a_reaction_is_its_three_sides_in_any_order_and_with_any_atom_numbers():
    same = ["CC(=O)O.NC>>CC(=O)NC", "CN.OC(C)=O>>CNC(C)=O", "[CH3:1]C(=O)O.NC>>[CH3:1]C(=O)NC"]
    others = ["CC(=O)NC>>CC(=O)O.NC", "CC(=O)O.NC>[Pd]>CC(=O)NC", "CC(=O)O.NC>[Cu]>CC(=O)NC", "N->[Pd]>>N"]
    others += ["CC=O>>C/C=C/C", "CC=O>>C/C=C\\C", "C>>C[C@H](N)O", "C>>C[C@@H](N)O", "C>>C[C@H](N)O |&1:2|"]
    for kind in "reaction", "smiles":
        assert distinct(later(same, others, kind)) == (1, 1)
        assert distinct(later(same + others, others, kind)) == (10, 10)
    assert later([">>", "C>C", "C(>>C", "CCO", "C>>C"], same, "reaction").unreadable.tolist() == [True] * 4 + [False]
    assert list(map(bool, thumbnails(*column("reaction"), pl.Series([same[0], "C>C"]), 80))) == [True, False]


RACEMATE = "C[C@H](N)[C@H](O)CC |&1:1,3|"


@pytest.mark.parametrize(
    ("head", "line", "more"),
    [
        ("", "{smiles} {name}", []),
        ("", "{name} {smiles}", []),
        ("", "{name}, {smiles}", []),
        ("", "{smiles},{name},{y}", ["column_3"]),
        ("", "{name}, {smiles}, {y}", ["column_3"]),
        ("", '"{name}";"{smiles}"', []),
        ("", "{name}\t{smiles}\t{y}", ["column_3"]),
        ("", "{smiles} {name} {y}", ["column_3"]),
        ("smiles name y\n", "{smiles} {name} {y}", ["y"]),
        ("# A library\nname,Canonical_SMILES,y\r\n", "{name},{smiles},{y}\r", ["y"]),
        ("y\tSMILES\tname\n", "{y}\t{smiles}\t{name}", ["y"]),
    ],
)
def test_smiles_files_of_every_layout_give_one_table(head, line, more):
    rows = [("m1", RACEMATE, "1.5"), ("m2", "C1CC(", "2"), ("m3", "CCO", "-3")]
    text = head + "".join(line.format(name=name, smiles=smiles, y=y) + "\n" for name, smiles, y in rows)
    table = read_library(text, ".smi", "t.smi")
    assert table.columns == ["name", "smiles", *more]
    assert table.rows() == [row[: table.width] for row in rows]


def test_a_name_keeps_its_spaces_and_commas():
    table = read_library("OCCO ethane-1,2-diol, dry\nCCO ethyl alcohol\nC\n", ".smi", "t.smi")
    assert table.rows() == [("ethane-1,2-diol, dry", "OCCO"), ("ethyl alcohol", "CCO"), (None, "C")]


def test_a_short_line_keeps_its_row_and_an_indented_comment_is_no_row():
    assert read_library(" #", ".smi", "t.smi").is_empty()
    assert read_library("name\tsmiles\nm1\n", ".smi", "t.smi").to_dicts() == [{"name": "m1", "smiles": None}]


def test_the_pieces_of_a_large_pool_are_read_alike(cli, small_pieces):
    smiles, y = molecules()
    pl.DataFrame({"name": [f"m{at}" for at in range(30)], "smiles": smiles[:30], "y": y[:30]}).write_csv("t.csv")
    pool = {f"compound-{at}": smiles[at % 216] + ".Cl" * (at % 216 < 30) for at in range(3_300)}
    Path("pool.smi").write_text("".join(f"{name},{text}\n" for name, text in pool.items()))
    run = cli("pick t.csv -t y --pool pool.smi -n 8 --model gp")
    assert [pool[name] for name in run.table["name"]] == run.table["smiles"].to_list()


def test_an_sdf_file_keeps_its_fields_and_its_stereo_groups():
    block = Chem.MolToV3KMolBlock(Chem.MolFromSmiles(RACEMATE))
    fields = ">  <IC50 (>10uM)>  (1)\n>10\n\n> DT7\n007\n\n> 25 <µ>\ntwo\nlines\n"
    records = f"a{block}{fields}\n$$$$\nb{block.replace(' N ', ' Qq ')}{fields}\n$$$$\nc\n{fields}"
    table = read_library(records, ".sdf", "t.sdf")
    assert table.columns == ["name", "smiles", "IC50 (>10uM)", "DT7", "µ"]
    assert table.drop("smiles").rows() == [(name, ">10", "007", "two\nlines") for name in "abc"]
    assert table["smiles"][1:].to_list() == ["unreadable structure"] * 2
    assert distinct(later([RACEMATE, table["smiles"][0]])) == (1, 1)


@pytest.mark.parametrize(
    ("header", "fields"),
    [
        ("p KD=3.2", {"KD": "3.2"}),
        ("p [y=1.5] [organism=Homo sapiens]", {"y": "1.5", "organism": "Homo sapiens"}),
        ("p|KD=3.2 nM|Tm=61,5;ok=>10", {"KD": "3.2 nM", "Tm": "61,5", "ok": ">10"}),
        ("p a=1,b=2, log-KD = -8 from the screen", {"a": "1", "b": "2", "log-KD": "-8"}),
        ("sp|P69905|HBA Hemoglobin OS=Homo sapiens OX=9606 GN=HBA1 PE=1 SV=2 KD=4", {"KD": "4"}),
    ],
)
def test_a_fasta_header_gives_its_fields(header, fields):
    assert read_library(f">{header}\nMKT\n", ".fa", "t.fa").drop("name").to_dicts() == [{"sequence": "MKT", **fields}]
