"""Models as users bring them."""

import copy
import os
import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
import torch
import xgboost
from samples import classes, hide, numbers
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC

import askwise
from askwise.core import executor


@pytest.mark.parametrize(
    "model",
    [
        SVR(),
        KNeighborsRegressor(),
        make_pipeline(StandardScaler(), Ridge()),
        lightgbm.LGBMRegressor(verbose=-1, min_child_samples=3),
        xgboost.XGBRegressor(n_estimators=20),
    ],
)
def test_predictions_come_from_the_users_regressor(model):
    X, y, _ = numbers()
    learner = askwise.fit(X, y, model)
    assert not hasattr(model, "n_features_in_")
    assert learner.predict(X) == pytest.approx(model.fit(X[:60], y[:60]).predict(X), abs=1e-6)
    assert len(set(learner.pick(X[60:], 20).rows)) == 20


@pytest.mark.parametrize(
    "model", [LinearSVC(), SVC(), SVC(decision_function_shape="ovo"), lightgbm.LGBMClassifier(verbose=-1)]
)
def test_predictions_come_from_the_users_classifier(model):
    X, y, _ = classes()
    learner = askwise.fit(X, y, model)
    assert learner.predict(X).tolist() == model.fit(X[:60], y[:60]).predict(X).tolist()
    assert len(set(learner.pick(X[60:], 20).rows)) == 20


def test_xgboost_takes_named_classes_and_one_that_half_the_fits_lack():
    X, y, truth = classes(labels=150)
    y[0] = "bizarre"
    learner = askwise.fit(X, y, xgboost.XGBClassifier(n_estimators=10))
    assert np.mean(learner.predict(X) == truth) > 0.7


def test_a_pipeline_gets_the_frame_as_it_is_and_positions_ignore_the_index(rng):
    X, _, truth = numbers()
    frame = pd.DataFrame(
        {"x": X[:, 2], "kind": rng.choice(["a", "b"], 400), "text": rng.choice(["big cat", "dog"], 400)}
    )
    frame.index = rng.permutation(400)
    steps = (OneHotEncoder(), ["kind"]), (TfidfVectorizer(), "text"), ("passthrough", ["x"])
    y = pd.Series(hide(truth, 60)[::-1], frame.index)
    assert askwise.pick(frame, y, 20, make_pipeline(make_column_transformer(*steps), Ridge())).rows.max() < 340


def test_sparse_stays_sparse(rng):
    X = sparse.random_array((1_000, 50_000), density=0.001, rng=rng, format="coo")

    def train(rows, y):
        assert sparse.issparse(rows)
        return Ridge().fit(rows, y)

    assert len(set(askwise.pick(X, hide(rng.normal(size=1_000), 100), 30, train).rows)) == 30


def test_a_list_of_strings_goes_through_the_users_vectoriser(rng):
    words = ["good", "bad", "film", "long", "plot", "fine", "dull", "cast"]
    texts = [" ".join(rng.choice(words, 4)) for _ in range(200)]
    y = hide(np.array(["good" in text for text in texts], dtype=object), 50)
    batch = askwise.pick(texts, y, 20, make_pipeline(TfidfVectorizer(), LogisticRegression()))
    assert len({texts[row] for row in batch.rows} - set(texts[:50])) == 20


def test_rows_that_differ_only_in_their_text_are_not_copies(rng):
    frame = pd.DataFrame({"review": [f"seen {row} times, and {'good' if row % 2 else 'dull'}" for row in range(99)]})
    frame["stars"] = rng.integers(2, size=99)
    model = make_pipeline(make_column_transformer((TfidfVectorizer(), "review")), LogisticRegression())
    batch = askwise.pick(frame, hide(np.arange(99) % 2, 20), 10, model)
    assert batch.gain.min() > 0


def test_rows_may_be_of_unequal_length():
    rows = [[row] * (row % 7 + 1) for row in range(60)]
    batch = askwise.pick(rows, hide(np.arange(60) / 7, 20), 5, lambda X, y: lambda Z: [y.mean() * len(z) for z in Z])
    assert batch.gain.min() > 0


def test_early_stopping_gets_its_whole_eval_set():
    X, y, truth = numbers()
    model = xgboost.XGBRegressor(n_estimators=30, early_stopping_rounds=3)
    params = {"eval_set": [(X, truth)], "verbose": False}
    assert len(askwise.pick(X, y, 5, model, fit_params=params)) == 5


@pytest.mark.parametrize("count", [2, 3])
def test_a_function_can_return_a_booster(count):
    X, _, values = numbers()
    truth = np.digitize(values, [0.5, 1.5][: count - 1])

    def train(X, y):
        objective = {"objective": "binary"} if count == 2 else {"objective": "multiclass", "num_class": 3}
        return lightgbm.train({**objective, "verbose": -1, "min_data_in_leaf": 3}, lightgbm.Dataset(X, y), 20)

    assert np.mean(askwise.fit(X, hide(truth, 200), train, "classification").predict(X) == truth) > 0.75


def test_a_function_can_tune_a_torch_network_with_dict_inputs_and_leave_it_unchanged():
    X, y, _ = numbers(120)
    trained = torch.nn.Sequential(
        torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(), torch.nn.Linear(8, 1)
    )
    trained[0].requires_grad_(False)

    def inputs(rows):
        return torch.tensor(np.hstack([rows["left"], rows["right"]]), dtype=torch.float32)

    def train(rows, y):
        network = copy.deepcopy(trained)
        optimiser = torch.optim.Adam(network[3].parameters(), 0.1)
        for _ in range(5):
            optimiser.zero_grad()
            (network(inputs(rows))[:, 0] - torch.tensor(y)).square().mean().backward()
            optimiser.step()
        return lambda rows: network.eval()(inputs(rows))

    state, rows = torch.get_rng_state(), {"left": X[:, :2], "right": X[:, 2:]}
    assert askwise.pick(rows, y, 6, train).rows.tolist() == askwise.pick(rows, y, 6, train).rows.tolist()
    assert torch.equal(state, torch.get_rng_state())


def test_weights_groups_and_parameters_follow_their_rows():
    X, y, _ = numbers()
    X[:, 3], sizes = np.arange(400), []

    def train(X, y, sample_weight, groups, offset, depth):
        assert np.array_equal([sample_weight, offset, groups], [X[:, 3] + 1, -X[:, 3], X[:, 3] // 3])
        assert (depth, set(np.bincount(groups))) in [(2, {0, 3}), (2, {3})]
        sizes.append(len(X))
        return Ridge().fit(X, y)

    params = {"offset": -X[:, 3], "depth": 2}
    askwise.fit(X, y, train, groups=X[:, 3] // 3, sample_weight=X[:, 3] + 1, fit_params=params)
    assert sizes == [60] + [30] * 6


def test_a_grouped_search_gets_its_groups():
    X, y, _ = numbers()
    search = GridSearchCV(Ridge(), {"alpha": [1, 10]}, cv=GroupKFold(2))
    assert len(askwise.pick(X, y, 4, search, groups=np.arange(400) // 3)) == 4


@pytest.mark.parametrize("model", [SVR(), MultiOutputRegressor(SVR()), RandomForestRegressor(10)])
@pytest.mark.parametrize("labels", [60, 20])
def test_several_targets_work_whether_or_not_the_model_does_them(model, labels):
    X, y, truth = numbers()
    predictions = askwise.fit(X, np.column_stack([y, hide(-truth, labels)]), model).predict(X)
    assert np.corrcoef(*predictions.T)[0, 1] < -0.5


def test_a_failure_in_one_half_is_the_models_own_error_with_the_fit():
    X, y, _ = numbers()
    calls = []

    def train(X, y):
        calls.append(1)
        if len(calls) == 4:
            raise ZeroDivisionError("bad luck")
        return Ridge().fit(X, y)

    with pytest.raises(
        askwise.FitError, match=r"fit 3 of 6 \(column 3, first half\): ZeroDivisionError: bad luck"
    ) as info:
        askwise.pick(X, y, 4, train)
    assert isinstance(info.value.__cause__, ZeroDivisionError)
    with pytest.raises(askwise.FitError, match="NaN"):
        askwise.pick(X, y, 4, lambda X, y: lambda Z: np.full(len(Z), np.nan))


def test_a_function_that_refits_one_object_still_gives_distinct_halves():
    X, _, y = numbers(48)
    shared = Ridge()
    expected = askwise.half_sample(Ridge(), X, y, 8).contrasts(X)
    assert askwise.half_sample(lambda X, y: shared.fit(X, y), X, y, 8).contrasts(X) == pytest.approx(expected)


def test_global_random_state_is_seeded_for_the_model_and_put_back():
    X, y, _ = numbers()

    def train(X, y):
        return RandomForestRegressor(5).fit(X, y + random.random())

    before = random.getstate(), str(np.random.get_state())  # noqa: NPY002
    assert askwise.pick(X, y, 8, train).rows.tolist() == askwise.pick(X, y, 8, train).rows.tolist()
    assert before == (random.getstate(), str(np.random.get_state()))  # noqa: NPY002


def test_fits_in_processes_match_those_at_home_and_get_one_thread(monkeypatch):
    X, _, y = numbers(80)
    monkeypatch.setattr(executor, "PROCESS_PAYOFF_SECONDS", 0)
    home = os.getpid()

    def train(X, y):
        assert {library["num_threads"] for library in threadpoolctl.threadpool_info()} == {1}
        forest, away = RandomForestRegressor(3).fit(X, y), os.getpid() != home
        return lambda Z: np.full(len(Z), away * 1.0) if len(Z) == 1 else forest.predict(Z)

    serial, parallel = (askwise.half_sample(train, X, y, 4, workers=workers) for workers in (1, 2))
    assert np.array_equal(serial.contrasts(X), parallel.contrasts(X))
    assert serial.moments(X[:1])[0] == 0 < parallel.moments(X[:1])[0]


def test_a_model_that_cannot_travel_is_fitted_at_home(monkeypatch):
    X, _, y = numbers(80)
    monkeypatch.setattr(executor, "PROCESS_PAYOFF_SECONDS", 0)
    lock = threading.Lock()

    def train(X, y):
        with lock:
            return Ridge().fit(X, y)

    assert askwise.half_sample(train, X, y, 4, workers=2).contrasts(X).shape == (80, 3)


def test_long_work_gets_a_bar_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("askwise.core.progress._SECONDS_BEFORE_BAR", -1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert list(executor.map_jobs(abs, [-1, -2, -3], 3, "Scanning")) == [1, 2, 3]
    assert "Scanning" in capsys.readouterr().err


def test_a_listener_hears_progress_and_how_long_a_slow_job_will_take():
    class Recorder(askwise.Listener):
        heard = ()

        def track(self, steps, total, label):
            self.heard += ((label, total),)
            return steps

        def notice(self, message):
            self.heard += (message,)

    with askwise.listening(recorder := Recorder()), executor.using_workers(1):
        assert list(executor.map_jobs(abs, [-1, -2], 2, "Fits", seconds_each=90)) == [1, 2]
    assert recorder.heard == (("Fits", 2), "Fits will take about 3 minutes.")


def test_the_spread_comes_from_halves_when_the_model_knows_more_than_the_guide(rng):
    X = rng.uniform(size=(400, 2))
    y = hide(np.sin(300 * X[:, 0]) + rng.normal(size=400) / 20, 80)

    def train(X, y):
        fitted = Ridge(0.01).fit(np.sin(300 * X), y)
        return lambda Z: fitted.predict(np.sin(300 * Z))

    assert askwise.pick(X, y, 4, train).method.endswith("half-sample refits")
    assert askwise.pick(*numbers()[:2], 4, Ridge()).method.endswith("Gaussian process")


def test_fits_in_several_threads_leave_the_process_as_it_was():
    X, y, _ = numbers()
    expected = tuple(askwise.pick(X, y, 8, "linear").rows)
    before = threadpoolctl.threadpool_info(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    with ThreadPoolExecutor(4) as pool:
        batches = set(pool.map(lambda _: tuple(askwise.pick(X, y, 8, "linear").rows), range(12)))
    assert batches == {expected}
    assert (threadpoolctl.threadpool_info(), pickle.dumps(np.random.get_state())) == before  # noqa: NPY002


class CopiesItsList(RegressorMixin, BaseEstimator):
    """As CatBoost does with cat_features, which scikit-learn's clone forbids."""

    def __init__(self, columns):
        self.columns = list(columns)

    def fit(self, X, y):
        assert not hasattr(self, "ridge_")
        self.ridge_ = Ridge().fit(X[:, self.columns], y)
        return self

    def predict(self, X):
        return self.ridge_.predict(X[:, self.columns])


class RenamesItsArgument(CopiesItsList):
    def __init__(self, places):
        self.columns = places


def test_estimators_that_cannot_be_cloned_work_alone_and_in_a_pipeline():
    X, y, truth = numbers(80, labels=40)
    expected = Ridge().fit(X[:40, [0, 2]], y[:40]).predict(X[:, [0, 2]])
    for model in CopiesItsList([0, 2]).fit(X, truth), make_pipeline(CopiesItsList([0, 2])), RenamesItsArgument([0, 2]):
        np.testing.assert_allclose(askwise.fit(X, y, model).predict(X), expected)


def test_the_scikit_activeml_strategy_learns_a_class_named_na():
    from askwise.integrations.skactiveml import AskwiseSampling

    X = numbers(60)[0]
    y = np.where(np.arange(60) < 30, np.where(X[:, 0] > 0, "NA", "EU"), "?")
    named, plain = (
        AskwiseSampling("linear", missing_label="?", random_state=0).query(X, labels, batch_size=5)
        for labels in (y, np.where(y == "NA", "US", y))
    )
    assert named.tolist() == plain.tolist()
