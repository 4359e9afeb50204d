"""Finding corrupted labels: average precision, against cleanlab with the same model.

python benchmarks/audit.py [regression | classification]
"""

import sys
import warnings

import joblib
import numpy as np
from datasets import load, table_names
from peers import user_model
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from tables import geometric_mean, print_table

import askwise

ROWS, CORRUPTED, SEEDS = 1_000, 50, 3


def corrupted_sample(data, seed):
    """Give 5% of the rows another row's number, or another class."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(data.y))[:ROWS]
    y, wrong = data.y[rows], np.arange(ROWS) < CORRUPTED
    if data.task == "regression":
        y[wrong] = [rng.choice(y[y != value]) for value in y[wrong]]
    else:
        y[wrong] = [rng.choice(np.setdiff1d(y, value)) for value in y[wrong]]
        y = np.unique(y, return_inverse=True)[1]
    order = rng.permutation(ROWS)
    return rows[order], y[order], wrong[order]


def cleanlab_quality(model, X, y, task, seed):
    from cleanlab import rank
    from cleanlab.regression import learn

    if task == "regression":
        return learn.CleanLearning(model, seed=seed).find_label_issues(X, y)["label_quality"]
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    return rank.get_label_quality_scores(y, cross_val_predict(model, X, y, cv=folds, method="predict_proba"))


def precisions(name, seed):
    warnings.simplefilter("ignore")
    data = load(name)
    rows, y, wrong = corrupted_sample(data, seed)
    X, model = data.matrix[rows], user_model("lightgbm", data.task, seed)
    audits = [
        askwise.audit(*inputs, data.task, seed, workers=1) for inputs in [(X, y, model), (data.frame[rows], y, None)]
    ]
    theirs = average_precision_score(wrong, -cleanlab_quality(model, X, y, data.task, seed))
    return [theirs, *(average_precision_score(wrong[audit.rows], audit.suspicion) for audit in audits)]


if __name__ == "__main__":
    names = table_names(*sys.argv[1:])
    runs = joblib.Parallel(-1)(joblib.delayed(precisions)(name, seed) for name in names for seed in range(SEEDS))
    means = np.reshape(runs, (len(names), SEEDS, 3)).mean(axis=1)
    ratios = means[:, 1:] / means[:, :1]
    rows = [
        [name, *(f"{value:.2f}" for value in (*mean, *ratio))]
        for name, mean, ratio in zip(names, means, ratios, strict=True)
    ]
    overall = ["**overall**", "", "", "", *(f"**{geometric_mean(column):.2f}**" for column in ratios.T)]
    header = [
        "Table",
        "cleanlab, LightGBM",
        "askwise, LightGBM",
        "askwise, default",
        "Ratio, LightGBM",
        "Ratio, default",
    ]
    print_table(header, [*rows, overall])
