"""Temporary: the seeded results of release 0.3.0, held while the code moves. ASKWISE_PIN=1 records them."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import classes, hide, molecules, numbers, recipes
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.svm import SVR

import askwise

PINS = Path(__file__).with_name("pinned.json")


def picked(X, y, n=12, model=None, **options):
    batch = askwise.pick(X, y, n, model, **options)
    return [batch.rows.tolist(), np.round(batch.uncertainty.astype(float), 3).astype(str).tolist(), batch.method]


def network(classify):
    import torch

    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 3 if classify else 1)
    return picked(
        *(classes() if classify else numbers())[:2], model=askwise.Deep(torch.nn.Sequential(*layers), epochs=20)
    )


def audited(X, y, model=None):
    return askwise.audit(X, y, model).rows[:10].tolist()


X, Y, TRUTH = numbers()
C, BIG, BIG_C = classes()[1], numbers(7_000)[:2], classes(7_000)[:2]
SMILES, POTENCY = molecules()
TABLE = recipes()[0]
RNG = np.random.default_rng(0)
WORDS = [" ".join(RNG.choice(["red", "blue", "cat", "dog", "runs", "sits", "fast", "slow"], 6)) for _ in range(200)]
PEPTIDES = ["".join(RNG.choice(list("ACDEFGHIK"), 10)) for _ in range(200)]
FAILED = [("failed" if x > 0.7 else str(y)) if y == y else None for x, y in zip(X[:, 3], Y, strict=True)]
CASES = {
    "numbers": partial(picked, X, Y),
    "classes": partial(picked, X, C),
    "skewed": partial(picked, X, np.exp(Y)),
    "no labels": partial(picked, X, None),
    "two labels": partial(picked, X, hide(TRUTH, 2)),
    "big": partial(picked, *BIG),
    "big classes": partial(picked, *BIG_C),
    "big svr": partial(picked, *BIG, model=SVR()),
    "big forest": partial(picked, *BIG_C, model=RandomForestClassifier(20)),
    "pending": partial(picked, X, Y, pending=[70, 71], include=[99], exclude=range(300, 400)),
    "two targets": partial(picked, X, {"a": Y, "b": hide(np.abs(X[:, 3]), 30)}),
    "part labelled": partial(picked, X, {"a": TRUTH, "b": Y}, model="gp"),
    "mixed targets": partial(picked, X, {"a": Y, "b": C}),
    "max": partial(picked, X, Y, goal="max"),
    "near": partial(picked, X, Y, goal="near:1"),
    "front": partial(picked, X, {"a": Y, "b": hide(X[:, 3], 60)}, goal="max"),
    "class goal": partial(picked, X, C, goal="class:high"),
    "costs": partial(picked, X, Y, cost=np.abs(X[:, 0]) + 0.1, spend=6, max_per=[(np.arange(400) % 5, 3)]),
    "failures": partial(picked, X, FAILED, non_numeric="failures"),
    "given": partial(picked, X, Y, predictions=TRUTH + X[:, 3]),
    "given chances": partial(picked, X, None, predictions=np.abs(np.tanh(X[:, :1])) * [1, -1] + [0, 1]),
    "weights": partial(picked, X, Y, sample_weight=np.arange(400) % 3, groups=np.arange(400) // 2),
    "table": partial(picked, TABLE, "yield"),
    "smiles": partial(picked, SMILES, hide(POTENCY, 50)),
    "smiles max": partial(
        picked, pl.DataFrame({"s": SMILES, "t": np.arange(216) % 7 / 2}), hide(POTENCY, 50), goal="max"
    ),
    "text": partial(picked, WORDS, hide(np.array([w.count("cat") + 0.1 * len(w) for w in WORDS]), 50)),
    "peptides": partial(picked, PEPTIDES, hide(np.array([p.count("A") + 0.3 * p.count("K") for p in PEPTIDES]), 50)),
    "sparse": partial(picked, sparse.random_array((400, 300), density=0.1, rng=0).tocsr(), Y),
    "ridge I": partial(picked, X, Y, model=Ridge(), method="I"),
    "network": partial(network, False),
    "network classes": partial(network, True),
    "audit": partial(audited, X, Y),
    "audit ridge": partial(audited, X, Y, Ridge()),
    "audit classes": partial(audited, X, C, "linear"),
    "simulate": lambda: askwise.simulate(X, TRUTH, "linear", rounds=2, seeds=2).errors["localised"].round(5).tolist(),
    **{name: partial(picked, X, Y, model=name) for name in ("gp", "linear", "forest", "network")},
    **{m: partial(picked, X, C, model="linear", method=m) for m in ("halves", "G", "cluster", "margin", "random")},
    **{f"blend {m}": partial(picked, X, Y, method=m) for m in ("halves", "kalman")},
}
LARGE = {
    "large": partial(picked, *BIG),
    "large svr": partial(picked, *BIG, model=SVR()),
    "large max": partial(picked, *BIG, goal="max"),
    "large margin": partial(picked, *BIG_C, model="linear", method="margin"),
}


@pytest.mark.parametrize("name", [*CASES, *LARGE])
def test_the_result_is_that_of_the_release(name, request):
    if name in LARGE:
        request.getfixturevalue("small_pieces")
    pins, result = json.loads(PINS.read_text()) if PINS.exists() else {}, (CASES | LARGE)[name]()
    if os.environ.get("ASKWISE_PIN"):
        PINS.write_text(json.dumps(pins := pins | {name: result}))
    assert result == pins[name]
