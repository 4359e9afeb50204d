"""The experiments of the half-sampling paper, and the kinds of halves for a network.

python benchmarks/half_sampling.py [figure3] [section4] [retrain] [calibration] [speed]
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import torch
from datasets import load, mnist
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.stats import spearmanr
from tables import print_table
from timing import fastest
from torch.nn import Linear, ReLU, Sequential

import askwise
from askwise.report.curves import COLOURS, GREY
from askwise.surrogates.halves.subsets import choose_subsets

DOCS = Path(__file__).parents[1] / "docs"
DIGITS = 12_288
KINDS = ("cold", "warm", "linearised")


def corner_variances(X, keep, Y):
    """Estimate, for each column of Y, the variance of a least-squares prediction at the corner (1, 1, ...)."""
    halves = X * keep[:, :, None]
    normal = halves.mT @ halves
    is_solvable = (np.linalg.eigvalsh(normal)[:, 0] > 1e-6).reshape(2, -1).all(axis=0)
    first, second = (np.linalg.pinv(normal, hermitian=True).sum(axis=1)[:, None] @ halves.mT).reshape(2, -1, len(X))
    return np.mean((((first - second) / 2)[is_solvable] @ Y) ** 2, axis=0) if is_solvable.any() else []


def figure3():
    figure, rows, rng = Figure(figsize=(9, 4), dpi=110, layout="constrained"), [], np.random.default_rng(0)
    axes, sizes = figure.subplots(), (16, 32, 64, 128, 256)
    for group, p in enumerate((0, 1, 2, 4, 8)):
        ratios = np.zeros((2, len(sizes)))
        for place, n in enumerate(sizes):
            array, estimates = askwise.orthogonal_array(n), [[], [], []]
            for design in range(80):
                X, Y = (
                    np.column_stack([np.ones(n), array[:, rng.choice(n - 1, p, replace=False)]]),
                    rng.normal(size=(n, 1_000)),
                )
                balanced = choose_subsets(n, "orthogonal", 0.5, 0).keep
                ways = choose_subsets(n, "random", 0.5, design).keep, balanced, balanced[:, rng.permutation(n)]
                for found, keep in zip(estimates, ways, strict=True):
                    found.extend(corner_variances(X, keep, Y))
            medians = [np.median(found) if found else np.nan for found in estimates]
            ratios[:, place] = np.divide(medians[0], medians[1:])
        formula, x = [(n - 1) / (n - 1 - p) for n in sizes], 6 * group + np.arange(5)
        labels = (
            ("features from the array", "rows shuffled first", "(n - 1) / (n - 1 - p)") if group == 0 else [None] * 3
        )
        axes.plot(x, ratios[0], "D", color=COLOURS[0], label=labels[0])
        axes.plot(x, ratios[1], "o", color=GREY, markersize=4, label=labels[1])
        axes.plot(x, formula, "_", color=COLOURS[1], markersize=16, label=labels[2])
        rows.append(
            [
                p,
                *(f"{ratio:.2f} ({expected:.2f})" for ratio, expected in zip(ratios[0], formula, strict=True)),
                f"{np.nanmax(ratios[1]):.2f}",
            ]
        )
    axes.set_xticks(6 * np.arange(5) + 2, [f"p = {row[0]}" for row in rows])
    axes.set(xlabel="within each group, n = 16, 32, 64, 128, 256", ylabel="random halves' variance / orthogonal")
    axes.legend(frameon=False)
    figure.savefig(DOCS / "half-sampling-3.png")
    print_table(["p", *(f"n = {n}" for n in sizes), "Largest with rows shuffled"], rows)


def papers_network(seed):
    torch.manual_seed(seed)
    return Sequential(Linear(784, 256), ReLU(), Linear(256, 128), ReLU(), Linear(128, 10))


def trained(rows, seed, epochs=None):
    X, y = mnist()[:2]
    deep = askwise.Deep(papers_network(seed), epochs=epochs, batch_size=128, learning_rate=2e-3)
    deep.seed = seed
    return deep.fit(X[rows], y[rows], classes=np.arange(10))


@cache
def papers_fit():
    return trained(np.arange(DIGITS), 0, epochs=64)


def halves_of(deep, kind, rows=slice(DIGITS)):
    network = askwise.Deep(deep.backend.module, trained=True, halves=kind, batch_size=128)
    return askwise.half_sample(network, mnist()[0][rows], mnist()[1][rows], shards=48)


def section4():
    X, y = (part[DIGITS : 2 * DIGITS] for part in mnist()[:2])
    predicted, rows = papers_fit().predict(X), []
    figure = Figure(figsize=(10, 3.8), dpi=110, layout="constrained")
    for axes, kind in zip(figure.subplots(1, 2), KINDS[1:], strict=True):
        # The paper's scaling: the halves' difference over the root of two, and a noise of one.
        contrasts = halves_of(papers_fit(), kind).contrasts(X)[np.arange(DIGITS), predicted].astype(float) * 2**0.5
        covariance, left = askwise.Covariance(contrasts / 47**0.5, noise=1.0), {}
        for criterion, colour in ("G", GREY), ("cluster", COLOURS[1]), ("I", COLOURS[0]):
            left[criterion] = askwise.select(covariance, 64, criterion, exact=True).variance_left
            axes.plot(np.arange(1, 65), left[criterion], color=colour, label=criterion)
        axes.set(xlabel="candidates selected", ylabel="trace of V", title=f"{kind} halves")
        axes.legend(frameon=False)
        clusters, scores = (
            fcluster(linkage(contrasts, "complete"), 64, "maxclust"),
            np.sqrt(np.mean(contrasts**2, axis=1)),
        )
        gains = (f"{left['G'][-1] / left[criterion][-1] - 1:.1%}" for criterion in ("I", "cluster"))
        wrong = predicted != y
        rows.append(
            [
                kind,
                *gains,
                f"{np.bincount(clusters).max() / DIGITS:.1%}",
                f"{np.mean(scores[wrong, None] > scores[~wrong]):.2f}",
            ]
        )
        if kind == "warm":
            shown = np.argsort(-scores)[[0, 30, 300, 1_000, 6_000]]
            table2 = [
                [
                    DIGITS + row,
                    y[row],
                    predicted[row],
                    *(f"{c:+.3f}" for c in contrasts[row, [0, 1, 46]]),
                    f"{scores[row]:.4f}",
                    np.sum(clusters == clusters[row]),
                ]
                for row in shown
            ]
    figure.savefig(DOCS / "half-sampling-5.png")
    print_table(
        ["Halves", "I ahead of G", "Clusters ahead of G", "Largest of 64 clusters", "AUC for wrong predictions"], rows
    )
    print_table(["Image", "Digit", "Predicted", "Contrast 1", "2", "47", "Score", "Images in its cluster"], table2)


def badge(deep, X, n, seed):
    from peers import FittedClassifier
    from skactiveml.pool import Badge

    class Embedding(FittedClassifier):
        def predict_proba(self, X, embed=False):
            return deep.predict_proba(X), deep.backend.embed(X)

    strategy = Badge(clf_embedding_flag_name="embed", random_state=seed)
    return strategy.query(X, np.full(len(X), np.nan), Embedding(), fit_clf=False, batch_size=n)


def retrain(n=512, seeds=5):
    X, y, test_X, test_y = mnist()
    errors = {}
    for seed in range(seeds):
        known, pool = np.random.default_rng(seed).permutation(len(X))[: 2 * DIGITS].reshape(2, -1)
        deep = trained(known, seed)
        hidden = np.append(y[known], np.full(DIGITS, np.nan))
        batches = {
            "no batch": [],
            "random": np.arange(n),
            "margin": np.argsort(np.diff(np.sort(deep.predict_proba(X[pool]))[:, -2:])[:, 0])[:n],
            "BADGE": badge(deep, X[pool], n, seed),
            "askwise's default": askwise.pick(
                X[np.append(known, pool)], hidden, n, askwise.Deep(deep.backend.module, trained=True)
            ).rows
            - DIGITS,
        }
        for kind in KINDS[1:]:
            batches[f"I-optimal on {kind} halves"] = askwise.select(
                halves_of(deep, kind, known).covariance(X[pool]), n
            ).rows
        for name, batch in batches.items():
            wrong = trained(np.append(known, pool[batch]), 100 + seed).predict(test_X) != test_y
            errors.setdefault(name, []).append(100 * wrong.mean())
    rows = [
        [name, f"{np.mean(found):.2f} ± {np.std(found, ddof=1) / seeds**0.5:.2f}"] for name, found in errors.items()
    ]
    print_table([f"Batch of {n}", "Test error (%)"], rows)


def calibration(size=1_000, refits=16):
    from peers import torch_mlp

    problems = {"MNIST, the paper's network": (*mnist()[:2], papers_network)}
    for name in "protein_casp", "diamonds":
        X, y = load(name).matrix, load(name).y
        problems[f"{name}, 2 x 64 units"] = X, (y - y.mean()) / y.std(), lambda seed, X=X: torch_mlp(X.shape[1], seed)
    rows = []
    for name, (X, y, network) in problems.items():
        test, *sets = np.random.default_rng(0).permutation(len(y))[: size * (refits + 1)].reshape(-1, size)
        classes = np.arange(10) if y.dtype.kind == "i" else None
        fits = [askwise.Deep(network(seed)).fit(X[own], y[own], classes=classes) for seed, own in enumerate(sets)]
        truth = np.var([fit.outputs(X[test]).numpy() for fit in fits], axis=0, ddof=1).sum(axis=1)
        rows.append([name])
        for kind in KINDS:
            variance = (
                askwise.half_sample(askwise.Deep(network(0), halves=kind), X[sets[0]], y[sets[0]], shards=12)
                .moments(X[test])[1]
                .sum(axis=1)
            )
            rows[-1].append(f"{variance.mean() / truth.mean():.2f} ({spearmanr(variance, truth)[0]:.2f})")
    print_table(["Variance over the truth (rank correlation)", *KINDS], rows)


def speed():
    X = mnist()[0][DIGITS : 2 * DIGITS]
    training = fastest(papers_fit, 1)[0]
    warm, linearised = (
        fastest(lambda kind=kind: halves_of(papers_fit(), kind).contrasts(X), 1 if kind == "warm" else 3)[0]
        for kind in KINDS[1:]
    )
    hidden = np.append(mnist()[1][:DIGITS], np.full(DIGITS, np.nan))
    picking = fastest(lambda: askwise.pick(mnist()[0][: 2 * DIGITS], hidden, 512, papers_fit().backend.module))[0]
    times = (f"{seconds:.2f}" for seconds in (training, warm, linearised))
    header = ["64 epochs (s)", "94 warm starts (s)", "Linearised (s)", "Ratio", "A whole pick of 512 (s)"]
    print_table(header, [[*times, f"{warm / linearised:.0f}x", f"{picking:.2f}"]])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (figure3, section4, retrain, calibration, speed)}
    for part in sys.argv[1:] or parts:
        parts[part]()
