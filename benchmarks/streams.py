"""Labels saved on streams.

python benchmarks/streams.py [mnist] [classes] [numbers]
"""

import sys

import joblib
import numpy as np
from curves import CACHE
from datasets import load, mnist, table_names
from tables import geometric_mean, print_table

import askwise
from askwise.simulation.replay import error_of
from askwise.simulation.saving import labels_saved, typical_curve

SEEDS = range(5)
BUDGET = 0.1
ROWS = np.array([250, 500, 1_000, 1_500, 2_000, 3_000, 4_000, 5_000])


def split(name, seed):
    """Return the stream, the test rows, and the row counts after which the model is tested."""
    order = np.random.default_rng(seed).permutation(len(load(name).y))
    held = min(len(order) // 4, 1_500)
    stream = order[held:][: ROWS[-1]]
    return stream, order[:held], np.minimum(ROWS * len(stream) // ROWS[-1], len(stream))


def own_curve(name, seed, criterion=None):
    data, (rows, test, marks) = load(name), split(name, seed)
    classify = data.task == "classification"
    model = askwise.KalmanClassifier() if classify else askwise.KalmanRegressor()
    stream, errors, covered = askwise.Stream(model, BUDGET, criterion=criterion, seed=seed), [], []
    for part in np.split(rows, marks[:-1]):
        labels = data.y[part]
        passage = stream.run(data.matrix[part], lambda position, row, labels=labels: labels[position])
        errors.append(error_of(stream.model.predict(data.matrix[test]), data.y[test], classify))
        covered += list(((passage.low <= labels) & (labels <= passage.high))[~passage.asked])
    return errors, np.mean(covered)


@joblib.Memory(CACHE / "peers", verbose=0).cache
def river_curve(name, seed, model):
    from river_peers import MODELS, Sampled, as_dicts

    data, (rows, test, marks) = load(name), split(name, seed)
    peer, test_rows, errors = Sampled(MODELS[model](seed), BUDGET, seed), as_dicts(data.matrix[test]), []
    for part in np.split(rows, marks[:-1]):
        peer.run(as_dicts(data.matrix[part]), data.y[part].tolist())
        errors.append(error_of(np.array(peer.predict(test_rows)), data.y[test], True))
    return errors


def classes():
    from river_peers import MODELS

    savings, finals = {}, {}
    for name in table_names("classification"):
        own = np.array([own_curve(name, seed)[0] for seed in SEEDS])
        finals[name] = {"askwise": typical_curve(own)[-1]}
        for model in MODELS:
            theirs = np.array([river_curve(name, seed, model) for seed in SEEDS])
            savings.setdefault(model, {})[name] = labels_saved(ROWS, own, theirs)
            finals[name][model] = typical_curve(theirs)[-1]
    best = min(savings, key=lambda model: geometric_mean(list(savings[model].values())))
    least = {name: min((savings[model][name], model) for model in MODELS) for name in finals}
    rows = [
        [
            name,
            f"{errors['askwise']:.4f}",
            f"{errors[best]:.4f}",
            f"{savings[best][name]:.2f}",
            "{:.2f} ({})".format(*least[name]),
        ]
        for name, errors in finals.items()
    ]
    overall = geometric_mean(list(savings[best].values())), geometric_mean([saving for saving, _ in least.values()])
    header = ["Table", "Final error", f"Final error, {best}", f"Saving over {best}", "Over the table's best"]
    print_table(header, [*rows, ["**overall**", "", "", *(f"**{saving:.2f}**" for saving in overall)]])


def numbers():
    rows, savings = [], []
    for name in table_names("regression"):
        own, covered = zip(*(own_curve(name, seed) for seed in SEEDS), strict=True)
        own, chance = np.array(own), np.array([own_curve(name, seed, "none")[0] for seed in SEEDS])
        savings.append(labels_saved(ROWS, own, chance))
        finals = (f"{typical_curve(errors)[-1]:.4g}" for errors in (own, chance))
        rows.append([name, *finals, f"{savings[-1]:.2f}", f"{np.mean(covered):.1%}"])
    header = ["Table", "Final error", "On random rows", "Saving", "90% coverage of rows not asked"]
    print_table(header, [*rows, ["**overall**", "", "", f"**{geometric_mean(savings):.2f}**", ""]])


def digits():
    X, y, test_X, test_y = mnist()
    variants = {
        "The default: uncompressed, P by node": ({}, None),
        "Uncompressed, P exact": ({"form": "exact"}, None),
        "Uncompressed, P of low rank": ({"form": "low-rank"}, None),
        "The default, on random rows": ({}, "none"),
        "Compressed, as in the paper, by margin": ({"update": "compressed", "standardise": False}, "margin"),
    }
    rows = []
    for name, (settings, criterion) in variants.items():
        results = []
        for seed in range(10):
            order = np.random.default_rng(seed).permutation(len(X))[:20_000]
            model = askwise.KalmanClassifier(classes=range(10), hidden=(), **settings)
            stream = askwise.Stream(model, 0.05, criterion=criterion, seed=seed)
            stream.run(X[order], lambda position, row, order=order: y[order[position]])
            results.append([stream.asked, stream.model.score(test_X, test_y), stream.efficiency])
        asked, accuracy, efficiency = np.array(results).T
        spread = f"{accuracy.mean():.2%} ({accuracy.min():.1%} to {accuracy.max():.1%})"
        rows.append([name, f"{asked.mean():.0f}", spread, f"{efficiency.mean():.0%}"])
    print_table(["Logistic model", "Labels", "Test accuracy", "Asked rows that were mispredicted"], rows)


if __name__ == "__main__":
    parts = {"mnist": digits, "classes": classes, "numbers": numbers}
    for part in sys.argv[1:] or parts:
        parts[part]()
