"""Learning curves for the label benchmarks, from askwise's own replay loop, kept in benchmarks/.cache.

A pipeline is "model/strategy". Peers' curves stay until the folder is deleted. askwise's are run again
whenever its source has changed, unless ASKWISE_RUN names the run to read or continue.
"""

import hashlib
import json
import os
import time
import warnings
from functools import cache, partial
from pathlib import Path

import joblib
import numpy as np
from datasets import load

import askwise
from askwise.acquisition.catalogue import METHODS
from askwise.core.executor import using_workers
from askwise.core.options import Modelling, Reading
from askwise.pipeline import prepare
from askwise.simulation.replay import error_of, macro_f1, replay, split_rows
from askwise.simulation.simulate import Askwise

CACHE = Path(__file__).parent / ".cache"
START = 64


def rounds_for(batch):
    return 3 if batch > 64 else 7


def label_counts(batch):
    return START + batch * np.arange(rounds_for(batch) + 1)


def is_ours(pipeline):
    model, strategy = pipeline.split("/")
    return model == "blend" or (strategy in METHODS and strategy not in ("margin", "random"))


@cache
def _own_folder():
    source = b"".join(path.read_bytes() for path in sorted(Path(askwise.__file__).parent.rglob("*.py")))
    return os.environ.get("ASKWISE_RUN") or hashlib.sha256(source).hexdigest()[:12]


def _path(name, pipeline, batch, seed):
    folder = CACHE / (_own_folder() if is_ours(pipeline) else "peers")
    return folder / f"{name}.{pipeline.replace('/', '.')}.{batch}.{seed}.json"


def _contender(data, pipeline, seed):
    """Return the rows as the pipeline takes them, and the pipeline."""
    from peers import Bmdal, Peer, user_model

    model, strategy = pipeline.split("/")
    if not is_ours(pipeline):
        return data.matrix, Bmdal if model == "bmdal" else partial(Peer, model, strategy, data.task)
    X, model = (
        (data.frame, model)
        if model == "blend"
        else (data.matrix, user_model(model, data.task, seed, data.matrix.shape[1]))
    )
    return X, partial(Askwise, *prepare(X, data.y, Reading(task=data.task), Modelling(model)), strategy)


def _run(path, name, pipeline, batch, seed):
    warnings.simplefilter("ignore")
    data, began = load(name), time.perf_counter()
    split, classify = split_rows(np.arange(len(data.y)), seed), data.task == "classification"
    (X, contender), truth = _contender(data, pipeline, seed), data.y[split.test]
    records = []
    with using_workers(1):
        for step in replay(contender, X, data.y, split, start=START, n=batch, rounds=rounds_for(batch), seed=seed):
            record = {"error": error_of(step.predictions, truth, classify)}
            if classify:
                record["macro_f1"] = macro_f1(step.predictions, truth)
            if pipeline == "blend/localised" and batch == 64:
                record |= _claims(step.player, X[split.test], truth, batch)
            records.append(record)
    curve = {key: [record[key] for record in records] for key in records[0]}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({**curve, "seconds": time.perf_counter() - began}))


def _claims(player, test_rows, truth, batch):
    """Return what askwise said of itself before the test labels were looked at, beside how its intervals did."""
    learner = askwise.Learner(player.model, player.points[len(player.model.points) :])
    (outlook,), (forecast,) = learner.outlooks(), learner.forecast(test_rows)
    claims = {"expected": outlook.expected_error(batch), "stop": outlook.stop, "exponent": outlook.exponent}
    claims |= {"estimate": outlook.error.value, "plain": player.model.errors(player.points[:0])[0].value}
    if forecast.interval.size:
        claims["coverage"] = float(np.mean((forecast.interval[:, 0] <= truth) & (truth <= forecast.interval[:, 1])))
    return claims


def ensure(wanted, batch, seeds):
    """Run those of the (table, pipeline) pairs that are not in the cache, one thread each."""
    jobs = [(_path(*pair, batch, seed), *pair, batch, seed) for seed in range(seeds) for pair in wanted]
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        joblib.Parallel(-1, batch_size=1)(joblib.delayed(_run)(*job) for job in jobs if not job[0].exists())


def read(name, pipeline, batch, seeds, key="error"):
    """Return seeds x rounds."""
    return np.array([json.loads(_path(name, pipeline, batch, seed).read_text())[key] for seed in range(seeds)])
