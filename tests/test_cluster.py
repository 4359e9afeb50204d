"""A real Dask scheduler and worker processes on loopback."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from distributed import Client
from lightgbm import LGBMRegressor
from samples import classes, molecules, numbers
from sklearn.linear_model import Ridge

import askwise

pytestmark = pytest.mark.usefixtures("small_pieces")


class Cluster:
    def __init__(self, folder):
        self._folder, self._processes = folder, []
        self._start("scheduler", "--port=0", "--dashboard-address=127.0.0.1:0")
        self.client = Client(scheduler_file=folder / "scheduler.json", set_as_default=False, timeout=60)
        self.address = self.client.scheduler.address

    def _start(self, *words):
        command = [sys.executable, "-m", "dask", *words, "--host=127.0.0.1", "--no-dashboard"]
        command.append(f"--scheduler-file={self._folder / 'scheduler.json'}")
        self._processes.append(subprocess.Popen(command, cwd=self._folder, stderr=subprocess.DEVNULL))

    def fill(self, count=2):
        for _ in range(count - len(self.client.nthreads())):
            self._start("worker", "--no-nanny", "--nthreads=1", "--dashboard-address=127.0.0.1:0")
        self.client.wait_for_workers(count, timeout=120)

    def close(self):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(started, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    started.fill()
    return started


def parquet_parts(X):
    for place, part in enumerate(np.array_split(X, 6)):
        pl.DataFrame(part, list("abcd")).write_parquet(f"part{place}.parquet")
    return "part*.parquet"


@pytest.mark.parametrize(("problem", "model"), [(numbers, None), (classes, None), (numbers, LGBMRegressor(verbose=-1))])
def test_the_cluster_gives_the_local_batch(cluster, problem, model):
    X, y, _ = problem(8_000, 100)
    here, there = (askwise.pick(parquet_parts(X), y, 16, model, scheduler=own) for own in (None, cluster.address))
    assert there.rows.tolist() == here.rows.tolist()
    assert there.uncertainty == pytest.approx(here.uncertainty)


def test_a_worker_that_is_killed_in_the_scan_changes_nothing(cluster):
    X, y, _ = numbers(12_000)
    home, armed = os.getpid(), Path("armed").absolute()

    def train(X, y):
        fitted = Ridge().fit(X, y)

        def predict(Z):
            if os.getpid() != home and len(Z) == 300:
                try:
                    armed.unlink()
                except FileNotFoundError:
                    pass
                else:
                    os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
            return fitted.predict(Z)

        return predict

    expected = askwise.fit(X[:60], y[:60], train).pick(files := parquet_parts(X), 16)
    armed.touch()
    batch = askwise.fit(X[:60], y[:60], train, scheduler=cluster.client).pick(files, 16)
    assert len(cluster.client.nthreads()) == 1
    assert batch.rows.tolist() == expected.rows.tolist()


def test_fits_and_scans_run_on_the_workers_and_read_the_files_there(cluster, monkeypatch):
    X, y, _ = numbers(8_000)

    def train(X, y):
        fitter = os.getpid()
        return lambda Z: np.full(len(Z), os.getpid() if len(Z) > 1 else fitter, dtype=float)

    workers = set(cluster.client.run(os.getpid).values())
    assert askwise.half_sample(train, X, y, 4, scheduler=cluster.client).moments(X[:1])[0].item() >= min(workers)
    learner = askwise.fit(X[:60], y[:60], train, scheduler=cluster.client)
    files, scan, read_here = parquet_parts(X), pl.LazyFrame.collect, []
    monkeypatch.setattr(pl.LazyFrame, "collect", lambda *a, **k: read_here.append(len(rows := scan(*a, **k))) or rows)
    assert set(learner.predict(files).round()) <= workers
    assert max(read_here) < 100


def test_molecules_are_described_on_the_workers(cluster, monkeypatch):
    smiles, potency = molecules()
    y = np.where(np.arange(len(smiles)) < 50, potency, np.nan)
    expected = askwise.pick(smiles, y, 8, "gp").rows
    monkeypatch.setenv("ASKWISE_CACHE", "empty")
    monkeypatch.setattr("askwise.features.describers.molecules.read_molecule", None)
    assert askwise.pick(smiles, y, 8, "gp", scheduler=cluster.client).rows.tolist() == expected.tolist()


def test_the_command_line_sends_a_model_from_the_current_folder(cluster, cli):
    X, y, _ = numbers(8_000)
    pl.DataFrame(X[:60], list("abcd")).with_columns(y=y[:60]).write_csv("table.csv")
    source = "import numpy\ndef train(X, y):\n    w = numpy.linalg.lstsq(X, y)[0]\n    return lambda Z: Z @ w\n"
    Path("only_here.py").write_text(source)
    command = f"pick table.csv -t y --pool {parquet_parts(X[60:])} --model only_here:train -n 8"
    assert cli(f"{command} --scheduler {cluster.address}").rows == cli(command).rows


def test_errors_come_back_with_their_cause(cluster):
    X, y, _ = numbers()
    lock = threading.Lock()

    def fails(X, y):
        raise KeyError("no licence")

    with pytest.raises(askwise.FitError, match=r"half-sample fit 1 .*no licence"):
        askwise.half_sample(fails, X, y, 4, scheduler=cluster.client)
    with pytest.raises(askwise.InputError, match="cannot be pickled"):
        askwise.half_sample(lambda X, y: lock, X, y, 4, scheduler=cluster.client)
    with pytest.raises(askwise.InputError, match="Cannot reach a Dask scheduler"):
        askwise.pick(X, y, 4, scheduler="nonsense://")
