import numpy as np
import pandas as pd
import pytest
from samples import classes, numbers, surface
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor
from test_kalman import gradient, matrix_of, outputs_by_weights

import askwise
from askwise import InputError, KalmanClassifier, KalmanRegressor, Stream
from askwise.stream.criteria import CRITERIA
from askwise.stream.students import Student


def column(y):
    return lambda position, row: y[position]


def test_each_criterion_for_classes_is_its_formula():
    X, _, y = classes(80)
    model = KalmanClassifier((5,), update="compressed").fit(X, y)
    trainer, x = model.trainer_, X[0] + 0.3
    s, w = model.predict_proba([x])[0], trainer.network.weights
    h = outputs_by_weights(trainer.network, trainer.inputs(x))
    S = gradient(lambda weights: softmax(h(weights))[s.argmax()], w)
    variance = trainer.filter.forgetting + S @ matrix_of(trainer.filter, len(w)) @ S
    (second, first), entropy = np.sort(s)[-2:], -s @ np.log(s)
    nearest = np.linalg.norm(trainer.inputs(X) - trainer.inputs(x), axis=1).min()
    formulas = {
        "variance": variance,
        "deviation": variance**0.5,
        "entropy": entropy,
        "margin": first - second,
        "log-margin": np.log(first / second),
        "clarity": (3 * first - 1) / 2,
        "margin-times-deviation": (first - second) * variance**0.5,
        "margin-over-deviation": (first - second) / variance**0.5,
        "margin-and-entropy": (first - second) ** 2 + entropy**-2,
        "doubt-times-novelty": (1.03 - first + second) * nearest**0.7,
        "none": 0,
    }
    opinion = Student(model, None, None, 0).opinion(x[None])
    assert {name: criterion.score(opinion)[0] for name, criterion in CRITERIA.items()} == pytest.approx(formulas)


def test_reference_vectors_sum_their_variances():
    X, _, y = numbers(50)
    model = KalmanRegressor((5,)).fit(X, np.column_stack([y, X[:, 0] ** 2]))
    trainer, references = model.trainer_, np.array([[1.0, -1.0], [0.5, 2.0], [1.0, 0.0]])
    S = references @ gradient(outputs_by_weights(trainer.network, trainer.inputs(X[0])), trainer.network.weights)
    variances = 1 + np.diag(S @ matrix_of(trainer.filter, S.shape[1]) @ S.T)
    opinion = Student(model, None, None, 0).opinion(X[:1], references)
    assert CRITERIA["variance"].score(opinion) == pytest.approx(variances.sum())
    assert CRITERIA["deviation"].score(opinion) == pytest.approx(np.sqrt(variances).sum())


@pytest.mark.parametrize("criterion", [name for name in CRITERIA if name not in ("none", "variance", "deviation")])
def test_each_criterion_asks_about_rows_that_the_model_gets_wrong(criterion):
    X, _, y = classes(2_000)
    stream = Stream(KalmanClassifier(), 0.1, criterion=criterion)
    stream.run(X, column(y))
    assert stream.efficiency > 1.5 * (1 - stream.model.score(X, y))


def test_asking_beats_chance_and_leaves_the_callers_model_alone(rng):
    X, model, errors = rng.normal(size=(4_000, 4)), KalmanRegressor(), {}
    for criterion in "variance", "none":
        stream = Stream(model, 0.05, criterion=criterion)
        passage = stream.run(X, lambda position, row: surface(row[None])[0])
        errors[criterion] = np.std(stream.model.predict(X) - surface(X))
        assert passage.asked.sum() == stream.asked == len(stream.answers)
        np.testing.assert_array_equal(passage.value[passage.asked], surface(X)[passage.asked])
        assert 0.8 < np.mean((passage.low <= surface(X)) & (surface(X) <= passage.high)) < 0.995
    assert errors["variance"] < 0.85 * errors["none"]
    assert not hasattr(model, "trainer_")


DRIFTS = {
    "steady": lambda X, t: X,
    "ramp": lambda X, t: X + 30 * t,
    "jumps": lambda X, t: X + 8 * (np.floor(6 * t) % 3),
    "shrinking": lambda X, t: X * 0.001**t,
    "constant": lambda X, t: X * (t < 0.3),
}


@pytest.mark.parametrize("drift", DRIFTS)
@pytest.mark.parametrize(("budget", "model"), [(0.02, KalmanRegressor((6,))), (0.1, KalmanClassifier((6,)))])
def test_the_budget_holds_to_a_tenth_of_itself_through_drift(rng, drift, budget, model):
    X = DRIFTS[drift](rng.normal(size=(5_000, 3)), np.linspace(0, 1, 5_000)[:, None])
    y = np.sin(X[:, 0]) + X[:, 1] - X[:, 2]
    passage = Stream(model, budget).run(X, column(y > 0 if isinstance(model, KalmanClassifier) else y))
    assert 0.9 * budget <= passage.asked.mean() <= budget
    assert passage.asked[2_500:].mean() == pytest.approx(budget, rel=0.2)


def test_the_warm_up_stays_within_a_short_tables_budget_and_a_whole_budget_asks_everything():
    X, _, y = numbers(100)
    assert Stream(KalmanRegressor(), 0.05).run(X, column(y)).asked.sum() == 5
    assert Stream(KalmanRegressor(), 1.0).run(X, column(y)).asked.all()
    assert len(Stream(KalmanRegressor()).run(X[:0], column(y))) == 0


@pytest.mark.parametrize("sample", [numbers, classes])
def test_by_hand_by_table_and_by_generator_agree(sample):
    X, _, y = sample(700)
    streams = [Stream(KalmanRegressor((8,)) if sample is numbers else KalmanClassifier((8,)), 0.1) for _ in range(3)]
    by_hand = []
    for x, label in zip(X, y, strict=True):
        by_hand.append(streams[0].ask(x))
        if by_hand[-1]:
            streams[0].tell(x, label)
    assert streams[1].run(X, column(y)).asked.tolist() == by_hand
    assert streams[2].run((x for x in X), column(y)).asked.tolist() == by_hand
    assert streams[0].efficiency == streams[1].efficiency


def test_fixed_and_changing_bounds_apply_to_the_criterion_itself():
    X, _, y = numbers(300)

    def run(bounds):
        stream = Stream(KalmanRegressor(()), bounds=bounds, criterion=lambda opinion: opinion.rows[:, 0], warmup=5)
        return stream.run(X, column(y)).take(slice(5, None))

    x, t = X[5:, 0], np.arange(6, 301)
    np.testing.assert_array_equal(run((0.5, 1.5)).asked, (x > 0.5) & (x < 1.5))
    np.testing.assert_array_equal(run((0.5, 1.5)).out_of_domain, x >= 1.5)
    np.testing.assert_array_equal(run((lambda t: t / 100, None)).asked, x > t / 100)

    X, _, y = classes(400)
    stream = Stream(KalmanClassifier(()), bounds=(None, 0.1), criterion="margin", labelled=(X[:50], y[:50]))
    margins = np.diff(np.sort(stream.model.predict_proba(X[50:]))[:, -2:])[:, 0]
    np.testing.assert_array_equal(stream.run(X[50:], lambda *_: None).asked, margins < 0.1)
    assert stream.out_of_domain == 0


def test_a_far_row_is_flagged_but_a_lasting_move_is_learned(rng):
    X = rng.normal(size=(4_000, 2))
    X[1_500], X[2_000:, 0] = 1e6, X[2_000:, 0] + 25
    y = X[:, 0] + np.sin(X[:, 1])
    stream = Stream(KalmanRegressor(), 0.1)
    passage = stream.run(X, column(y))
    assert np.flatnonzero(passage.out_of_domain[:2_000]).tolist() == [1_500]
    assert not passage.asked[1_500]
    assert np.std((passage.value - y)[3_500:]) < 0.2
    assert stream.forecast([[25, 0], [-1e5, 1e5]]).out_of_domain.tolist() == [False, True]


def test_a_tolerance_is_met_with_fewer_calls_the_looser_it_is_and_the_cap_holds(rng):
    X, calls = rng.uniform(-2, 2, (3_000, 3)), []
    for tolerance in 0.05, 0.5:
        passage = Stream(KalmanRegressor(), tolerance=tolerance).run(X, column(surface(X)))
        assert np.mean(np.abs(passage.value - surface(X)) <= tolerance) > 0.9
        calls.append(passage.asked.sum())
    assert calls[1] < calls[0] < 1_000
    assert Stream(KalmanRegressor(), tolerance=1e-9, max_calls=40).run(X, column(surface(X))).asked.sum() == 40


def test_a_labelled_table_replaces_the_warm_up():
    X, hidden, y = numbers(400, labels=200)
    stream = Stream(KalmanRegressor(), 0.05, labelled=(X, hidden))
    assert stream.model.score(X[200:], y[200:]) > 0.8
    assert not stream.run(X[200:215], column(y[200:])).asked.any()


def test_answers_may_be_late_and_out_of_order_and_a_question_holds_back_its_near_duplicates():
    X, _, y = numbers(300)
    stream = Stream(KalmanRegressor(), 1.0)
    assert stream.ask(X[0])
    assert not stream.ask(X[0] + 1e-6)
    assert all(stream.ask(x) for x in X[1:150])
    assert not any(stream.ask(x + 0.003) for x in X[:150])
    assert stream.pending == 150
    stream.tell(X[0], None)
    for place in range(149, 0, -1):
        stream.tell(list(X[place]), y[place])
    assert (stream.pending, len(stream.answers)) == (0, 149)
    assert stream.ask(X[0])
    assert stream.model.score(X[150:], y[150:]) > 0.8


@pytest.mark.parametrize("answer", ["oops", np.inf, [1.0, 2.0], ZeroDivisionError])
def test_a_teacher_that_fails_loses_no_earlier_answer(answer):
    X, _, y = numbers(300)
    stream = Stream(KalmanRegressor(), 0.5)

    def teacher(position, row):
        return y[position] if position < 200 else 1 / 0 if answer is ZeroDivisionError else answer

    with pytest.raises((InputError, ZeroDivisionError)):
        stream.run(X, teacher)
    assert len(stream.answers) == stream.asked - 1 > 90
    assert stream.model.score(X, y) > 0.8


@pytest.mark.parametrize("model", [SGDClassifier("log_loss"), SGDClassifier(), GaussianNB()])
def test_algorithm_3_takes_any_model_with_partial_fit_and_classes_that_come_late(model):
    X, _, y = classes(2_000)
    order = np.argsort((y == "high") & (np.arange(2_000) < 400), kind="stable")
    stream = Stream(model, 0.2)
    passage = stream.run(X[order] if isinstance(model, GaussianNB) else sparse.csr_array(X[order]), column(y[order]))
    assert stream.model.score(X, y) > 0.5
    assert set(passage.value[100:]) == {"low", "mid", "high"}
    assert not hasattr(model, "classes_")


def test_algorithm_4_learns_as_well_from_a_part_of_the_rows():
    X, _, y = classes(2_000)
    stream = Stream(KalmanClassifier(), bounds=(None, 0.7), criterion="margin", warmup=100, batch=4)
    passage = stream.train(X[:1_000], y[:1_000], epochs=2)
    assert stream.seen == 2_000 > 2 * stream.asked
    np.testing.assert_array_equal(passage.value[passage.asked], y[:1_000][passage.asked])
    everything = KalmanClassifier().fit(X[:1_000], y[:1_000])
    assert stream.model.score(X[1_000:], y[1_000:]) > everything.score(X[1_000:], y[1_000:]) - 0.03


def test_algorithm_5_adds_the_committees_disagreement():
    X, _, y = numbers(300)
    trees = [DecisionTreeRegressor(max_depth=depth).fit(X, y) for depth in (1, 3, 6)]
    halves = askwise.half_sample(Ridge(), X[:40], y[:40], shards=8)
    committees = [
        (trees, np.var([tree.predict(X) for tree in trees], axis=0, ddof=1) / y[:50].var()),
        (halves, halves.covariance(X).variance() / y[:50].var()),
        (lambda rows: rows[:, 0], X[:, 0]),
    ]
    for committee, disagreement in committees:
        total = disagreement + X[:, 1] / 10
        settings = {"bounds": (np.median(total), None), "labelled": (X[:50], y[:50]), "committee": committee}
        stream = Stream(KalmanRegressor(()), criterion=lambda opinion: opinion.rows[:, 1] / 10, **settings)
        np.testing.assert_array_equal(stream.run(X, lambda *_: None).asked, total > np.median(total))


def test_half_sample_models_lead_a_plain_regressor_to_the_outer_rows(rng):
    X = rng.normal(size=(3_000, 3))
    y = X @ [1, 2, 3] + rng.normal(size=3_000)
    stream = Stream(SGDRegressor(eta0=0.05), 0.05)
    passage = stream.run(X, column(y))
    assert np.mean(X[passage.asked] ** 2) > 1.5
    assert stream.model.score(X, y) > 0.9
    assert 0.8 < np.mean(((passage.low <= y) & (y <= passage.high))[1_000:]) < 0.99


@pytest.mark.filterwarnings("error")
def test_frames_and_dicts_are_read_by_name():
    X, _, y = numbers(200)
    frame, stream = pd.DataFrame(X, columns=list("abcd")), Stream(KalmanRegressor(), 0.5)
    stream.run(frame, column(y))
    stream.ask({"d": X[0, 3], "c": X[0, 2], "b": X[0, 1], "a": X[0, 0]})
    assert stream.last.value == pytest.approx(stream.model.predict(frame[:1]))
    stream.tell(frame.iloc[0], y[0])
    with pytest.raises(InputError, match="lack"):
        stream.ask({"a": 1})


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (Ridge(), {}),
        (KalmanRegressor(), {"budget": 5}),
        (KalmanRegressor(), {"tolerance": 0}),
        (KalmanRegressor(), {"bounds": (2, 1)}),
        (KalmanRegressor(), {"criterion": "margin"}),
        (SGDClassifier(), {"criterion": "variance"}),
        (KalmanRegressor(), {"committee": "many"}),
    ],
)
def test_bad_settings_are_refused(model, settings):
    with pytest.raises(InputError):
        Stream(model, **settings)
