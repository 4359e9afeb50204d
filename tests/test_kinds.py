import gzip
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from rdkit import Chem
from samples import hide, molecules
from scipy import sparse

import askwise
from askwise.features.describers.molecules import Molecules
from askwise.features.features import Block, Features
from askwise.features.featurizer import Featurizer
from askwise.features.kinds.catalogue import recognise
from askwise.features.kinds.kind import Sample
from askwise.io.libraries import RESIDUES
from askwise.surrogates.kernels.similarity import Similarity

WORDS = {"sport": "match goal team coach score league", "money": "bank loan rate card fee account"}


def sentences(count=120):
    rng, filler = np.random.default_rng(0), ["the", "a", "about", "my", "new", "today", "please", "very"]
    topics = rng.choice(list(WORDS), count)
    texts = [
        " ".join(rng.permutation([*rng.choice(WORDS[topic].split(), 2), *rng.choice(filler, 4)])) for topic in topics
    ]
    return texts, topics.astype(object)


def peptides(count=300, lengths=(6,)):
    rng = np.random.default_rng(0)
    return ["".join(rng.choice(list(RESIDUES), rng.choice(lengths))) for _ in range(count)]


def identities(cells, **options):
    return Featurizer.fit_transform(rows := pl.DataFrame({"x": cells}), askwise.fit(rows, None, **options).columns)[
        1
    ].hashes


def correlation(X, y, labels, **options):
    return np.corrcoef(askwise.fit(X, hide(y, labels), task="regression", **options).predict(X)[labels:], y[labels:])[
        0, 1
    ]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("structure", molecules()[0], "smiles"),
        ("ligand", ["CC(C)(C)P(C)C", "c1ccccc1P", "CCN(CC)CC"] * 9, "smiles"),
        ("x", peptides(), "sequence"),
        ("x", ["ACGTTGCA" + "ACGT"[i % 4] * i for i in range(20)], "sequence"),
        ("x", ["WT", "A24G", "A24C:L56P", "A24W L56K", "L56R"], "mutations"),
        ("x", sentences()[0], "text"),
        ("x", [f"a/{i}.JPG" for i in range(5)], "image"),
        ("x", ["[0.1, -2e-3]", "[1, 2]"], "embedding"),
        ("x", [f"C{i:03}" for i in range(300)], None),
        ("x", [f"{a}{i}{b}" for a, b, i in product("ACD", "EF", range(9))], None),
        ("x", ["CO", "NO", "CN", "PS"], None),
        ("x", ["MALE", "FEMALE"], None),
        ("x", ["not at all", "very much so"] * 40, None),
    ],
)
def test_kinds_are_recognised_and_look_alikes_are_not(name, cells, kind):
    assert recognise(Sample(pl.Series(name, cells))) == (kind or "category")


def test_the_similarity_kernel_is_its_formula(rng):
    counts, cloud = rng.poisson(0.5, (6, 30)).astype(np.float32), rng.normal(size=(6, 3)).astype(np.float32)
    points = Features.of(
        cloud, (Block("a", "a", sparse.csr_array(counts), True), Block("b", "b", sparse.csr_array(cloud)))
    )
    weights = np.array([0.1, 0.2, 0, 0.3, 0.4])

    def plain(i, j):
        tanimoto = counts[i] @ counts[j] / (counts[i] @ counts[i] + counts[j] @ counts[j] - counts[i] @ counts[j])
        r = np.linalg.norm(cloud[i] - cloud[j]) * np.array([3, 1, 7])
        materns = (1 + r + r**2 / 3) * np.exp(-r)
        return weights @ [tanimoto, *materns, tanimoto * materns[0]]

    expected = [[plain(i, j) for j in range(2)] for i in range(6)]
    np.testing.assert_allclose(Similarity([], weights, 0.1, np.ones(3))(points, points[:2]), expected, atol=1e-4)


def test_one_molecule_has_one_identity_and_stereoisomers_have_their_own():
    same = ["CC(=O)Oc1ccccc1C(=O)O", " OC(=O)C1=CC=CC=C1OC(C)=O ", "[Na+].CC(=O)Oc1ccccc1C([O-])=O"]
    isomers = ["C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O", "C/C=C/CO", "C/C=C\\CO"]
    found = identities(same + isomers)
    assert len(set(found[:3])) == 1
    assert len(set(found)) == 5
    assert len({tuple(sorted(description.counts)) for description in Molecules()(isomers)}) == 4


def test_bad_molecules_are_listed_never_picked_or_learned_and_the_rest_stay_aligned():
    smiles, y = molecules()
    clean = askwise.pick(smiles, hide(y, 40), 200, goal="max")
    spoilt = [
        "C1CC(",
        *smiles[:100],
        "I forgot",
        None,
        *smiles[100:],
        Chem.MolToSmiles(Chem.MolFromSmiles(smiles[-1]), rootedAtAtom=2),
    ]
    labels = np.concatenate([[1e9], hide(y, 40), np.full(3, np.nan)])
    batch = askwise.pick(spoilt, labels, len(smiles) - 40, goal="max")
    assert "data row 1 ('C1CC('), 102 ('I forgot'), 103" in " ".join(batch.notes)
    assert sorted(Chem.CanonSmiles(spoilt[row]) for row in batch.rows) == sorted(
        Chem.CanonSmiles(smiles[row]) for row in clean.rows
    )
    predictions = askwise.fit(spoilt, labels).predict(spoilt)
    assert np.flatnonzero(np.isnan(predictions)).tolist() == [0, 101, 102]
    assert np.corrcoef(predictions[1:101], y[:100])[0, 1] > 0.9


def test_the_labels_weigh_the_descriptions_and_other_columns_count_too(rng):
    smiles, y = molecules()
    assert correlation(smiles, y, 50) > 0.9
    table = pd.DataFrame({"smiles": smiles, "heat": rng.normal(size=len(y))})
    by_heat, by_structure = (
        askwise.fit(table, target).similarities["y"] for target in (np.sin(table["heat"].to_numpy()), y)
    )
    assert by_heat["the other columns"] > 0.8 > 0.3 > by_structure["the other columns"]
    assert correlation(table, (y - y.mean()) * table["heat"].to_numpy(), 120) > 0.8


def test_features_are_cached_and_a_broken_cache_only_costs_time(monkeypatch, tmp_path):
    monkeypatch.setenv("ASKWISE_CACHE", str(tmp_path))
    smiles, y = molecules()
    first = askwise.pick(smiles, hide(y, 20), 8).rows.tolist()
    with monkeypatch.context() as patch:
        patch.setattr(Molecules, "__call__", None)
        assert askwise.pick(smiles, hide(y, 20), 8).rows.tolist() == first
    (cache,) = tmp_path.iterdir()
    assert smiles[5].encode() not in cache.read_bytes()
    cache.write_bytes(b"not a database" * 99)
    assert askwise.pick(smiles, hide(y, 20), 8).rows.tolist() == first


def test_a_missing_extra_is_named_and_a_kind_can_be_overridden(cli, monkeypatch):
    smiles, y = molecules()
    pl.DataFrame({"structure": smiles, "y": hide(y, 30)}).fill_nan(None).write_csv("t.csv")
    assert "Molecules (SMILES): structure" in cli("pick t.csv --target y -n 4").err
    monkeypatch.delitem(sys.modules, "askwise.features.describers.molecules")
    monkeypatch.setitem(sys.modules, "rdkit", None)
    assert cli("pick t.csv --target y -n 4").refused("SMILES", 'pip install "askwise[chem]"')
    assert "Text: structure" in cli("pick t.csv --target y -n 4 --kind structure=text").err
    assert cli("pick t.csv --target y --kind structure=protein").refused("kind of column")


def test_sdf_and_smi_files_give_the_tables_batch(cli):
    smiles, y = molecules()
    table = pl.DataFrame({"name": [f"m{i}" for i in range(len(y))], "SMILES": smiles, "y": hide(y, 30)}).fill_nan(None)
    table.write_csv("t.csv")
    table[:30].write_csv("known.csv")
    Path("rest.smi").write_text("".join(f"{text} {name}\n" for name, text, _ in table[30:].rows()))
    Path("all.smi").write_text("SMILES name\n" + "".join(f"{text}\t{name}\n" for name, text, _ in table.rows()))
    records = [
        name
        + Chem.MolToMolBlock(Chem.MolFromSmiles(text))
        + ("" if value is None else f">  <y>  (1)\n{value}\n\n")
        + "$$$$\n"
        for name, text, value in table.rows()
    ]
    Path("t.sdf.gz").write_bytes(gzip.compress("".join(records).replace("\n", "\r\n").encode()))
    options = "--target y -n 6 --goal max"
    expected = cli(f"pick t.csv {options}").table["name"].to_list()
    for files in "t.sdf.gz", "known.csv --pool rest.smi", "all.smi --id name --results known.csv":
        assert cli(f"pick {files} {options}").table["name"].to_list() == expected
    Path("bad.sdf").write_text("".join([records[0].replace(" C  ", " Qq ", 1), *records[1:]]))
    assert "data row 1 ('unreadable structure')" in cli(f"pick bad.sdf {options}").err


@pytest.mark.parametrize("lengths", [(4,), (30,), (8, 12, 20)])
def test_sequences_of_equal_or_unequal_length_are_learned(lengths):
    sequences = peptides(400, lengths)
    y = np.array(
        [sum(letter in "ILVFM" for letter in text) - sum(letter in "DE" for letter in text) for text in sequences],
        float,
    )
    assert correlation(sequences, y, 200) > 0.8


def test_dna_motifs_and_mutation_lists_are_learned(rng):
    dna = ["".join(rng.choice(list("ACGT"), rng.integers(30, 50))) for _ in range(400)]
    assert correlation(dna, np.array([text.count("GC") - text.count("TA") for text in dna], float), 250) > 0.75
    table = askwise.candidates(parent="MKTAYIAKQR", sites=[2, 5, 9], sample=400)
    y = np.array([(text[1] in "DE") - (text[4] in "FWYH") + 2.0 * (text[8] in "ILVM") for text in table["sequence"]])
    assert correlation(table[["variant"]], y, 200) > 0.85
    found = identities(["A24G:L56P", "l56p, a24g", "WT", "", "A24A", "A24G"], kinds={"x": "mutations"})
    assert [found[0] == found[1], len(set(found[2:5])), len(set(found))] == [True, 1, 3]


def test_a_fasta_file_is_a_table(cli):
    records = [
        f">p{i} OS=Homo{f' kd={i + 0.5}' * (i < 12)}\n{text[:10]}\n{text[10:]}*\n"
        for i, text in enumerate(peptides(40, (15, 18)))
    ]
    Path("p.fasta").write_text("".join(records))
    run = cli("pick p.fasta --target kd -n 5")
    assert run.table.columns[:3] == ["name", "sequence", "kd"]
    assert set(run.table["sequence"]) < set(peptides(40, (15, 18))[12:])
    assert "Sequences: sequence" in run.err


def test_text_is_learned_with_the_core_alone(monkeypatch):
    monkeypatch.setitem(sys.modules, "askwise.features.describers.pretrained", None)
    texts, topics = sentences()
    assert np.mean(askwise.fit(texts, hide(topics, 40)).predict(texts) == topics) > 0.9
    with pytest.raises(askwise.InputError, match=r"askwise\[embed\]"):
        askwise.fit(texts, hide(topics, 40), encoder="auto")


@pytest.mark.parametrize("form", ["lists", "arrays", "text"])
def test_ready_embeddings_are_learned(rng, form):
    vectors = rng.normal(size=(150, 3)) @ rng.normal(size=(3, 40))
    table = {
        "lists": pd.DataFrame({"e": list(vectors)}),
        "arrays": pl.DataFrame({"e": vectors}),
        "text": pl.DataFrame({"e": [str(row.tolist()) for row in vectors]}),
    }[form]
    assert correlation(table, np.tanh(vectors[:, 0]), 60) > 0.9


def needs_model(name):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "config.json")
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")


def test_a_pretrained_encoder_knows_words_that_no_label_has():
    needs_model("sentence-transformers/all-MiniLM-L6-v2")
    texts, topics = sentences(60)
    learner = askwise.fit(texts, topics, encoder="auto")
    unseen = ["he won gold swimming", "tennis tournament final", "mortgage payments rose", "withdraw some cash"]
    assert learner.predict(unseen).tolist() == ["sport", "sport", "money", "money"]


def test_images_are_found_beside_the_table_and_bad_ones_are_listed(cli, rng):
    needs_model("facebook/dinov2-small")
    Path("lab").mkdir()
    for number in range(16):
        stripes = np.sin(np.arange(48) * rng.uniform(0.4, 1))[:, None] * np.ones(48) > 0
        pixels = (stripes if number % 2 else stripes.T).astype(np.uint16) * 4_000 + 500
        Image.fromarray(pixels).save(f"lab/{number}.png")
    Path("lab/16.png").write_text("no image")
    labels = ["upright", "flat"] * 5 + [None] * 8
    pl.DataFrame({"file": [f"{number}.png" for number in range(18)], "lines": labels}).write_csv("lab/t.csv")
    run = cli("predict lab/t.csv --target lines")
    assert run.table["askwise_prediction"][10:].to_list() == ["upright", "flat"] * 3 + [None] * 2
    assert "Images: file" in run.err
    assert "data row 17" in run.err

    # A later table's paths start from its own folder, wherever the first one's images have gone.
    assert [
        cli(f"{line} lab/t.csv -t lines").status for line in ("fit -o model", "stream --budget 1 --state state")
    ] == [0, 0]
    Path("lab").rename("later")
    for state in "model", "state":
        assert (
            cli(f"predict later/t.csv --state {state}").table["askwise_prediction"][10:16].to_list()
            == ["upright", "flat"] * 3
        )
