"""The default model as scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from samples import classes, molecules, numbers
from sklearn.inspection import permutation_importance
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import askwise


@parametrize_with_checks(
    [askwise.Regressor(), askwise.Classifier(), askwise.NetworkRegressor(), askwise.NetworkClassifier()]
)
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


def test_they_score_well_in_a_pipeline():
    X, _, values = numbers(150)
    assert cross_val_score(make_pipeline(StandardScaler(), askwise.Regressor()), X, values, cv=3).min() > 0.8
    assert cross_val_score(askwise.Classifier(), X, classes(150)[2], cv=3, scoring="roc_auc_ovr").min() > 0.85


def test_a_frame_is_read_as_by_fit_and_its_columns_can_be_permuted(rng):
    smiles, potency = molecules()
    frame = pd.DataFrame({"smiles": smiles, "shop": rng.choice(["a", "b"], 216), "noise": rng.random(216)})
    y = potency + 0.5 * (frame["shop"] == "a")
    regressor = askwise.Regressor().fit(frame[:150], y[:150])
    assert np.array_equal(regressor.predict(frame), askwise.fit(frame[:150], y[:150]).predict(frame))
    molecule, shop, noise = permutation_importance(
        regressor, frame[150:], y[150:], n_repeats=3, random_state=0
    ).importances_mean
    assert molecule > shop > 0.03 > abs(noise)


def test_whole_numbers_stay_numbers_and_classes_stay_as_they_are_spelt():
    X = numbers(60)[0]
    assert askwise.Regressor().fit(X, np.digitize(X[:, 0], [-1, 0, 1])).predict(X).dtype.kind == "f"
    y = np.array(["None", "yes", "YES"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    classifier = askwise.Classifier().fit(X, y)
    assert np.mean(classifier.predict(X) == y) > 0.9
    assert np.array_equal(classifier.learner_.predict(X), classifier.predict(X))


def test_a_list_of_molecules_is_a_column_and_an_unreadable_one_has_no_class():
    smiles, potency = molecules()
    classifier = askwise.Classifier().fit(smiles[:150], potency[:150] > 6.5)
    assert classifier.score(smiles[150:], potency[150:] > 6.5) > 0.8
    with pytest.raises(askwise.InputError, match="Row 1 cannot be read"):
        classifier.predict([smiles[0], "C1CC("])


def test_a_column_that_counts_up_is_a_feature():
    frame = pd.DataFrame({"heat": np.arange(20, 120), "noise": numbers(100)[0][:, 0]})
    assert askwise.Regressor().fit(frame, frame["heat"] / 7).score(frame, frame["heat"] / 7) > 0.99
