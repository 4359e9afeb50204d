"""What every surrogate, kind of column and acquisition must do. One that joins its table is tested here too."""

import pickle
import re
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
import torch
from samples import hide, molecules
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

import askwise
from askwise.acquisition.acquisition import Acquisition
from askwise.acquisition.catalogue import METHODS
from askwise.acquisition.coverage import Coverage
from askwise.acquisition.feasibility import chance_of
from askwise.acquisition.objective import read_objectives
from askwise.acquisition.upper_bound import UpperBound
from askwise.core.options import BatchRequest, Modelling, Reading, declared
from askwise.data.rules.condition import Condition
from askwise.features.featurizer import Featurizer
from askwise.features.kinds.catalogue import KINDS
from askwise.features.stream_featurizer import StreamFeaturizer
from askwise.surrogates.catalogue import SURROGATES
from askwise.surrogates.kernels.matern import distances
from askwise.surrogates.posterior import spread_of
from askwise.surrogates.surrogate import Fitted, Prediction, Surrogate, Training
from askwise.surrogates.target_fit import TargetFit

TASKS = ["regression", "classification"]
LABELS = 80


class Neighbours(Surrogate):
    """As little as a new surrogate can be."""

    def fit(self, points, observations, settings):
        targets = [self._fit(*TargetFit.start(points.features, own, settings.seed)) for own in observations]
        return FittedNeighbours(self, Training(points, observations, settings), targets)

    def _fit(self, target, training):
        apart = distances(training.X, training.X) + 1e9 * (training.folds[:, None] == training.folds)
        return replace(target, out_of_fold=training.Y[np.argsort(apart)[:, :5]].mean(axis=1))


class FittedNeighbours(Fitted):
    def predict(self, points, quick):
        known = self.training.points.X
        near = [own.labels[np.argsort(distances(points.X, known[own.rows]))[:, :5]] for own in self.targets]
        means, variances = [own.mean(axis=1) for own in near], [own.var(axis=1) for own in near]
        return Prediction(means, lambda: list(map(spread_of, self.targets, means, variances)))


def own_model(name, task):
    """Return a model as ``model=`` takes it."""
    if name == "estimator":
        return (ExtraTreesRegressor if task == "regression" else ExtraTreesClassifier)(8)
    if name == "torch":
        torch.manual_seed(0)
        layers = torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1 if task == "regression" else 2)
        return askwise.Deep(torch.nn.Sequential(*layers), epochs=40, learning_rate=0.05)
    return Neighbours() if name == "new" else name


MODELS = [*SURROGATES, "estimator", "torch", "new"]


@cache
def problem(task):
    """The first column decides. Most candidates crowd round a point that has been measured twenty times already."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (400, 2))
    X[np.r_[:20, 160:400]] = [0.9, 0.4] + rng.normal(size=(260, 2)) / 200
    value = X[:, 0] + np.sin(2 * X[:, 1]) / 2 + rng.normal(size=400) / 10
    return X, value if task == "regression" else np.where(value > 0, "high", "low").astype(object)


@cache
def learner_of(name, task):
    X, truth = problem(task)
    return askwise.fit(X, hide(truth, LABELS), own_model(name, task))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", MODELS)
class TestEverySurrogate:
    def test_it_learns_and_its_error_bars_hold(self, name, task):
        X, truth = (part[LABELS:160] for part in problem(task))
        (forecast,) = learner_of(name, task).forecast(X)
        if task == "regression":
            assert np.sqrt(np.mean((forecast.prediction - truth) ** 2)) < 0.45 * truth.std()
            assert 0.78 < np.mean((forecast.interval[:, 0] < truth) & (truth < forecast.interval[:, 1])) <= 1
            assert np.median(np.ptp(forecast.interval, axis=1)) < 2 * truth.std()
        else:
            assert np.mean(forecast.prediction == truth) > 0.82
            assert forecast.probabilities.sum(axis=1) == pytest.approx(1)
            assert forecast.uncertainty.mean() == pytest.approx(np.mean(forecast.prediction != truth), abs=0.1)

    def test_a_posterior_is_by_the_point_and_its_covariance_is_one(self, name, task):
        model = learner_of(name, task)._model
        points = model.featurizer.transform(problem(task)[0][LABELS:160])
        whole, part = model.fitted.posterior(points), model.fitted.posterior(points[5:9])
        assert part.mean[0] == pytest.approx(whole.mean[0][5:9], abs=1e-4)
        assert part.spread == pytest.approx(whole.spread[:, 5:9], abs=1e-4)
        before, after = (whole.covariance(model.points.features, points.features[:count]) for count in (0, 1))
        assert np.linalg.eigvalsh(before.dense()).min() > -1e-9
        assert after.variance()[0] < 0.7 * before.variance()[0]

    def test_out_of_fold_predictions_have_not_seen_their_rows(self, name, task):
        X, truth = (part[:LABELS] for part in problem(task))
        (error,) = askwise.fit(X, np.random.default_rng(0).permutation(truth), own_model(name, task)).errors()
        assert not error.informative
        assert learner_of(name, task).errors()[0].informative

    def test_it_is_saved_and_gives_the_same_again(self, name, task, tmp_path):
        (learner := learner_of(name, task)).save(path := tmp_path / "model")
        loaded, X = askwise.load(path, None if name in SURROGATES else own_model(name, task)), problem(task)[0]
        assert loaded.notes == learner.notes
        np.testing.assert_equal(vars(loaded.forecast(X)[0]), vars(learner.forecast(X)[0]))

    def test_a_search_finds_what_is_sought(self, name, task):
        X, truth = (part[LABELS:160] for part in problem(task))
        found = truth[
            learner_of(name, task).pick(X, 10, "min" if task == "regression" else "class:low", explore=0.1).rows
        ]
        assert np.mean(found < np.quantile(truth, 0.3) if task == "regression" else found == "low") >= 0.8


def crowded_share(learner, task, method):
    """Return the share of a batch that falls in the crowd, which holds 75% of the candidates."""
    rows = (batch := learner.pick(problem(task)[0][LABELS:], 16, method=method)).rows
    assert batch.method == METHODS[method](learner._model.fitted, None).description
    assert len(set(rows)) == 16
    return np.mean(rows + LABELS >= 160)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_with_every_model_avoids_what_random_picks_waste(method, name, task, monkeypatch):
    monkeypatch.setattr("askwise.acquisition.plain_designs.DEFAULT_SHARDS", 8)
    learner = learner_of(name, task)
    if (method, task) == ("margin", "regression"):
        with pytest.raises(askwise.InputError, match="need classes"):
            crowded_share(learner, task, method)
    else:
        assert (crowded_share(learner, task, method) < 0.45) == (method != "random")


@pytest.mark.parametrize("method", [method for method in METHODS if method != "margin"])
def test_every_method_takes_a_number_and_a_class_together(method, monkeypatch):
    monkeypatch.setattr("askwise.acquisition.plain_designs.DEFAULT_SHARDS", 8)
    learner = askwise.fit(problem("regression")[0], {task: hide(problem(task)[1], LABELS) for task in TASKS}, "gp")
    assert (crowded_share(learner, "regression", method) < 0.45) == (method != "random")


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("kind", [*METHODS.values(), UpperBound, Coverage])
def test_a_score_does_not_depend_on_which_other_points_are_offered(kind, task):
    model = learner_of("blend", "classification" if kind is METHODS["margin"] else task)._model
    objectives = read_objectives("class:low" if model.fitted.classify else "max", model.observations)
    points = model.featurizer.transform(problem(task)[0][LABELS:160])
    scorer = pickle.loads(pickle.dumps(kind(model.fitted, model.points, (), objectives).light().scorer(points[:40], 5)))
    assert scorer(points).min() > 0
    assert scorer(points[[70, 3]]) == pytest.approx(scorer(points)[[70, 3]], rel=1e-4)


def test_a_new_acquisition_is_a_class_and_a_line(monkeypatch):
    class Leftmost(Acquisition):
        description = "the leftmost rows"

        def scorer(self, sample, best):
            return lambda points: np.exp(-points.typed[:, 0])

    monkeypatch.setitem(METHODS, "leftmost", Leftmost)
    X, truth = problem("regression")
    batch = askwise.pick(X, hide(truth, LABELS), 5, "gp", method="leftmost")
    assert batch.rows.tolist() == (LABELS + np.argsort(X[LABELS:, 0])[:5]).tolist()


def test_a_new_acquisition_may_serve_goals(monkeypatch):
    class Greedy(Acquisition):
        description, takes_objectives = "the best predictions", True

        def scorer(self, sample, best):
            scale = self.fitted.targets[0].scale
            return lambda points: np.exp(self.objectives[0].merit(self.fitted.posterior(points).mean[0], scale))

    monkeypatch.setitem(METHODS, "greedy", Greedy)
    learner, X = learner_of("gp", "regression"), problem("regression")[0][LABELS:]
    assert learner.pick(X, 5, "min", method="greedy").rows.tolist() == np.argsort(learner.predict(X))[:5].tolist()


@pytest.mark.parametrize(("option", "table"), [("model", SURROGATES), ("method", METHODS), ("kinds", KINDS)])
def test_an_options_help_names_all_that_is_in_its_table(option, table):
    (declaration,) = (own for own in declared([Reading, Modelling, BatchRequest]) if own.name == option)
    assert set(table) <= set(re.findall(r"\w+", declaration.metadata["help"]))


def test_a_requirement_has_the_chance_that_the_intervals_give():
    learner, X = learner_of("blend", "regression"), problem("regression")[0][LABELS:][:1]
    posterior = learner._model.fitted.posterior(learner._model.featurizer.transform(X))
    for level in 0.5, 0.9:
        low, high = (float(end[0]) for end in learner.predict_interval(X, level))
        assert chance_of(Condition.read(f"y<{low}", ["y"]), posterior, 0) == pytest.approx((1 - level) / 2, abs=0.011)
        assert chance_of(Condition.read(f"y>{high}", ["y"]), posterior, 0) == pytest.approx((1 - level) / 2, abs=0.011)


def test_a_bound_reaches_the_surrogate_as_a_bound():
    X, truth = (part[:LABELS] for part in problem("regression"))
    told = [">1" if value > 1 else "<-1" if value < -1 else str(value) for value in truth]
    (seen,) = askwise.fit(X, told, "gp", non_numeric="bounds")._model.fitted.training.observations
    assert np.array_equal(seen.upper == np.inf, truth > 1)
    assert np.array_equal(seen.lower == -np.inf, truth < -1)
    assert np.array_equal(seen.values, np.clip(truth, -1, 1))


def cells_of(kind, rng):
    """Return 216 cells, and a number that they decide. A new kind of column needs an entry here."""
    level = rng.integers(4, size=216)

    def filler(letters, count):
        return "".join(rng.choice(list(letters), count))

    makers = {
        "number": lambda own: f"{own + rng.random() / 10:.3f}",
        "category": lambda own: ["north", "south", "east", "west"][own],
        "date": lambda own: f"202{own}-0{rng.integers(1, 4)}-{rng.integers(13, 28)}",
        "embedding": lambda own: str([round(float(x), 3) for x in own + rng.normal(size=3) / 10]),
        "sequence": lambda own: "MK" + "ADKW"[own] * 3 + filler("GST", 5),
        "mutations": lambda own: f"A1{'CDKW'[own]}:G{rng.integers(2, 9)}{filler('STV', 1)}",
        "formula": lambda own: f"{['Li', 'Na', 'K', 'Cs'][own]}0.{rng.integers(1, 10)}{filler('VWY', 1)}O3",
        "reaction": lambda own: f"{(chain := 'C' * rng.integers(2, 9))}O>>{chain}{['F', 'Cl', 'Br', 'I'][own]}",
        "reagent": lambda own: f"{'C' * rng.integers(1, 4)}[O-].[{['Li', 'Na', 'K', 'Cs'][own]}+]",
        "tags": lambda own: "|".join([["red", "green", "blue", "grey"][own], *filler("uvwxyz", rng.integers(3))]),
        "text": lambda own: f"the {['cat', 'dog', 'horse', 'whale'][own]} was seen near {filler('xyz', 4)}",
    }
    return molecules() if kind == "smiles" else ([makers[kind](own) for own in level], 1.0 * level)


# Images need a pretrained model, and have their tests beside it.
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "image"])
@pytest.mark.parametrize("task", TASKS)
def test_every_kind_of_column_is_recognised_learned_from_and_saved(kind, task, rng, tmp_path):
    texts, value = cells_of(kind, rng)
    frame, y = pl.DataFrame({"x": texts}), value if task == "regression" else (value > np.mean(value)).astype(object)
    learner = askwise.fit(frame, hide(y, 100), task=task, kinds={"x": kind} if kind == "reagent" else {})
    assert [column.kind for column in learner.columns] == [kind]
    found = learner.predict(frame)
    assert np.corrcoef(found[100:].astype(float), y[100:].astype(float))[0, 1] > 0.7
    assert learner.predict(frame[7:8]).astype(float) == pytest.approx(float(found[7]), abs=1e-3)
    assert len(learner.predict(frame[:0])) == 0
    for featurizer in Featurizer.fit(frame, learner.columns), StreamFeaturizer.fit(frame, learner.columns):
        assert len(np.unique(featurizer.transform(frame).X, axis=0)) >= 4
    learner.save(path := tmp_path / "model")
    assert np.array_equal((loaded := askwise.load(path)).predict(frame), found)
    assert loaded.notes == learner.notes
