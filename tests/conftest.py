import io
import os
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from hypothesis import settings

from askwise.cli.app import main

os.environ.setdefault("KERAS_BACKEND", "torch")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASKWISE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def small_pieces(monkeypatch):
    """Make 4,000 rows a large pool, of which 1,000 are kept."""
    for name, value in {
        "io.stores.store.LARGE_ROWS": 3_000,
        "io.stores.opening.LEAST_LARGE_ROWS": 3_000,
        "io.stores.store._SAMPLE_ROWS": 2_000,
        "io.stores.sources.PIECE_ROWS": 1_700,
        "io.stores.opening.HELD_BYTES": 1_000,
        "io.stores.text.BLOCK_BYTES": 2**15,
        "acquisition.acquisition._SHORTLIST_ROWS": 100,
        "search.large_pool._QUOTA": 8,
    }.items():
        monkeypatch.setattr(f"askwise.{name}", value)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pl.read_csv(io.StringIO(self.out), infer_schema=False)

    @property
    def rows(self):
        return self.table["askwise_row"].cast(int).to_list()

    def refused(self, *words):
        return self.status == 2 and self.out == "" and all(word in self.err.partition("Error: ")[2] for word in words)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(command, *words):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *words])
        return Run(stop.value.code, *capsys.readouterr())

    return run
