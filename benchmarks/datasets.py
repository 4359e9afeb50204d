"""The public tables that the benchmarks read from the folder named by ASKWISE_DATA."""

import json
import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import polars as pl

FOLDER = Path(os.environ.get("ASKWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Dataset:
    name: str
    task: str
    frame: pl.DataFrame
    y: np.ndarray  # classes are numbered from 0

    @cached_property
    def matrix(self):
        """The usual preparation for peers: mean fill, one-hot categories, standardised numbers.

        Molecules become counts of Morgan fingerprints.
        """
        if column := catalog()[self.name].get("smiles"):
            return morgan_counts(self.frame[column].to_list())
        numbers = self.frame.select(pl.selectors.numeric())
        numbers = numbers.fill_null(strategy="mean").cast(pl.Float64).to_numpy()
        parts = [(numbers - numbers.mean(0)) / np.maximum(numbers.std(0), 1e-12)]
        if (text := self.frame.select(pl.selectors.string())).width:
            parts.append(text.to_dummies().to_numpy())
        return np.hstack(parts)


def parsed(smiles):
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        return [Chem.MolFromSmiles(text.strip()) for text in smiles]


def morgan_counts(smiles):
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    generator = GetMorganGenerator(radius=2, fpSize=1_024)
    return np.array([generator.GetCountFingerprintAsNumPy(molecule) for molecule in parsed(smiles)], dtype=np.float32)


@cache
def catalog():
    if not (FOLDER / "catalog.json").exists():
        raise SystemExit(f"No catalog.json in {FOLDER}. Set ASKWISE_DATA to the folder of benchmark data.")
    return {entry["name"]: entry for entry in json.loads((FOLDER / "catalog.json").read_text())}


def table_names(task=None):
    tables = [entry for entry in catalog().values() if entry["kind"] == "table"]
    return [entry["name"] for entry in tables if task in (None, entry["task"])]


@cache
def load(name):
    entry = catalog()[name]
    frame = pl.read_csv(FOLDER / entry["file"], infer_schema_length=None)
    frame = frame.drop(entry["drop"]).drop_nulls(entry["target"])
    if column := entry.get("smiles"):
        frame = frame.filter(pl.Series([molecule is not None for molecule in parsed(frame[column])]))
    y = frame[entry["target"]].to_numpy()
    y = y.astype(float) if entry["task"] == "regression" else np.unique(y, return_inverse=True)[1]
    return Dataset(name, entry["task"], frame.drop(entry["target"]), y)


@cache
def mnist():
    """Return the training images (60,000 x 784, from 0 to 1) and labels, then the test ones."""
    with np.load(FOLDER / catalog()["mnist"]["file"]) as arrays:
        images = {part: arrays[f"x_{part}"].reshape(-1, 784).astype(np.float32) / 255 for part in ("train", "test")}
        return images["train"], arrays["y_train"].astype(int), images["test"], arrays["y_test"].astype(int)
