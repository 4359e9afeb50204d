"""Finding the best molecules and proteins, labelling text, and picking under a budget of money.

python benchmarks/discovery.py [enamine] [gb1] [affinity] [hiv] [text] [costs]
"""

import sys
from functools import cache

import numpy as np
from datasets import catalog, load
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from tables import geometric_mean, print_table

import askwise
from askwise.features.featurizer import Featurizer


def campaign(choose, count, start, n, rounds, seed):
    """Return the rows measured: ``start`` at random, and then ``rounds`` batches. ``choose`` sees a mask of them."""
    known = np.zeros(count, dtype=bool)
    known[np.random.default_rng(seed).choice(count, start, replace=False)] = True
    for step in range(rounds):
        known[choose(known, n, 100 * seed + step)] = True
    return known


@cache
def shuffled(name):
    """Some files are sorted by score."""
    data = load(name)
    order = np.random.default_rng(0).permutation(len(data.y))
    return data.frame[order], data.y[order], order


def own(X, y, goal, **options):
    return lambda known, n, seed: askwise.pick(X, np.where(known, y, np.nan), n, seed=seed, goal=goal, **options).rows


def forest(name, sign=1):
    """A forest on Morgan counts, which picks its best predictions."""
    _, y, order = shuffled(name)
    X = load(name).matrix[order]

    def choose(known, n, seed):
        if y.dtype.kind == "i":
            scores = RandomForestClassifier(random_state=seed).fit(X[known], y[known]).predict_proba(X)[:, -1]
        else:
            scores = sign * RandomForestRegressor(max_features=0.3, random_state=seed).fit(X[known], y[known]).predict(
                X
            )
        return np.argsort(np.where(known, np.inf, -scores), kind="stable")[:n]

    return choose


def share_of_top(values, known, top):
    """Compare the scores as multisets, since they tie."""
    best, counts = np.unique(np.sort(values)[-top:], return_counts=True)
    return np.minimum(counts, [np.sum(values[known] == value) for value in best]).sum() / top


def spread(values, form=".1%"):
    return f"{np.mean(values):{form}} ± {np.std(values, ddof=1) / len(values) ** 0.5:{form}}"


def enamine():
    for name, top, seeds in ("enamine10k", 100, 5), ("enamine50k", 500, 3):
        X, y, _ = shuffled(name)
        n = round(len(y) / 100)
        found = [share_of_top(-y, campaign(own(X, y, "min"), len(y), n, n, 5, seed), top) for seed in range(seeds)]
        print_table(["Library", "Seeds", "Top scores found"], [[name, seeds, spread(found)]])


def gb1(seeds=range(30), **options):
    X, y, _ = shuffled("gb1")
    best = np.array(
        [y[campaign(own(X, y, "max", **options), len(y), 96, 96, 4, seed)].max() / y.max() for seed in seeds]
    )
    print_table(
        ["Seeds", "Best fitness over the maximum", "Found the maximum"],
        [[len(best), spread(best, ".3f"), f"{np.mean(best == 1):.0%}"]],
    )


def affinity(seeds=3):
    rows = []
    for name in "tyk2", "usp7", "d2r":
        X, y, _ = shuffled(name)
        ways = [own(X, y, "max"), forest(name), *[own(X, 10 ** (9 - y), "min")] * (name == "tyk2")]
        found = [
            [share_of_top(y, campaign(way, len(y), 60, 60, 5, seed), len(y) // 50) for seed in range(seeds)]
            for way in ways
        ]
        rows.append([name, *map(spread, found), *[""] * (3 - len(ways))])
    print_table(["Top 2% found with 360 labels", "askwise", "Forest", "askwise, given nM"], rows)


def hiv(seeds=3):
    X, y, _ = shuffled("hiv")
    ways = own(X, y, "class:1", task="classification"), forest("hiv")
    found = [[y[campaign(way, len(y), 200, 200, 4, seed)].sum() for seed in range(seeds)] for way in ways]
    print_table(
        ["Actives in 1,000 labels", "askwise", "Forest", "Random"],
        [["hiv", *(spread(part, ".0f") for part in found), f"{1_000 * y.mean():.0f}"]],
    )


def text(seeds=3):
    X, y, _ = shuffled("banking77")
    texts = X[catalog()["banking77"]["text"]].to_frame()
    _, points = Featurizer.fit_transform(texts, askwise.fit(texts, None, encoder="auto").columns)
    vectors = points.features.blocks[0].values * 2**0.5
    (test, pool), errors = np.split(np.arange(8_000), [3_000]), {}

    def logistic(known):
        return LogisticRegression(C=30, max_iter=300).fit(vectors[pool][known], y[pool][known])

    def margin(known, n, seed):
        top = np.sort(logistic(known).predict_proba(vectors[pool]))
        return np.argsort(np.where(known, np.inf, top[:, -1] - top[:, -2]))[:n]

    for seed in range(seeds):
        for name, encoder in ("margin", "auto"), ("askwise, the same embeddings", "auto"), ("askwise, no extra", None):
            options = {"task": "classification", "encoder": encoder}
            known = campaign(
                margin if name == "margin" else own(texts[pool], y[pool], "learn", **options),
                len(pool),
                128,
                128,
                3,
                seed,
            )
            final = askwise.fit(texts[pool], np.where(known, y[pool], np.nan), **options).predict(texts[test])
            errors.setdefault(name, []).append(
                [np.mean(found != y[test]) for found in (logistic(known).predict(vectors[test]), final)]
            )
    rows = [[name, *(spread(part) for part in np.transpose(found))] for name, found in errors.items()]
    print_table(["Picks", "Error of a logistic model on the embeddings", "Error of askwise's model"], rows)


def costs(seeds=5):
    """Each row costs 0.2 to 5, at random. Both sides spend 64 a round."""
    rows = []
    for name, goal in ("kin8nm", "learn"), ("diamonds", "learn"), ("usp7", "max"):
        X, y, _ = shuffled(name)
        (test, pool), results = np.split(np.arange(len(y))[:7_000], [2_000 * (goal == "learn")]), []
        for seed in range(seeds):
            price = 5 ** np.random.default_rng(seed).uniform(-1, 1, len(pool))
            blind = own(X[pool], y[pool], goal)

            def within_money(known, n, seed, blind=blind, price=price):
                rows = blind(known, 64, seed)
                return rows[price[rows].cumsum() <= 64]

            for way in own(X[pool], y[pool], goal, cost=price, spend=64), within_money:
                known = campaign(way, len(pool), 64, 400, 3, seed)
                if goal == "learn":
                    results.append(
                        np.std(askwise.fit(X[pool], np.where(known, y[pool], np.nan)).predict(X[test]) - y[test])
                    )
                else:
                    results.append(share_of_top(y[pool], known, len(pool) // 50))
        measure, mean = ("RMSE", geometric_mean) if goal == "learn" else ("top 2% found", np.mean)
        rows.append([f"{name}, {measure}", f"{mean(results[::2]):.3g}", f"{mean(results[1::2]):.3g}"])
    print_table(["For the same money", "Cost-aware", "Cost-blind"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (enamine, gb1, affinity, hiv, text, costs)}
    for part in sys.argv[1:] or parts:
        parts[part]()
