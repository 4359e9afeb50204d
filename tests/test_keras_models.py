"""Keras models as users write them. Set KERAS_BACKEND to try another back end than torch."""

import pickle
import threading

import keras
import numpy as np
import pytest
from keras import layers, ops
from samples import hide

import askwise
from askwise import Deep

RNG = np.random.default_rng(0)
X = RNG.normal(size=(128, 3)).astype(np.float32)
Y = X @ np.array([1, -2, 0.5], dtype=np.float32)
FAR = 1_000 + 100 * X


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


def compiled(model, loss="mse", rate=0.1):
    model.compile(keras.optimizers.Adam(rate), loss)
    return model


def stack(*parts):
    return keras.Sequential([keras.Input((3,)), *parts])


def adapted():
    layer = layers.Normalization()
    layer.adapt(FAR)
    return layer


def error(learner, rows, truth):
    return np.sqrt(np.mean((learner.predict(rows) - truth) ** 2)) / truth.std()


def pinball(truth, guess):
    return ops.mean(ops.maximum(0.5 * (truth - guess), 0.5 * (guess - truth)), axis=-1)


class Weighted(keras.losses.Loss):
    def __init__(self, weight):
        super().__init__()
        self.weight = weight

    def call(self, truth, guess):
        return self.weight * ops.square(truth - guess)


class Subclass(keras.Model):
    """It has no get_config, takes a layer as an argument, and holds a closure over itself."""

    def __init__(self, scaler):
        super().__init__()
        self.first, self.rest = scaler, [layers.Dense(1)]
        self.head = lambda rows: self.rest[0](rows)

    def call(self, rows):
        return self.head(self.first(rows))[:, 0]


class Falling(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.2 / (1 + ops.cast(step, "float32") / 30)


def graph():
    inputs = keras.Input((3,))
    scaled = layers.Lambda(lambda rows: ops.divide(rows - 1_000, np.float32(100)), output_shape=(3,))(inputs)
    return keras.Model(inputs, layers.Dense(1)(ops.concatenate([scaled, ops.tanh(scaled)], axis=1)))


MODELS = {
    "normalisation": lambda: compiled(stack(adapted(), layers.Dense(1)), pinball),
    "lambda": lambda: compiled(graph(), lambda truth, guess: ops.square(truth - guess)),
    "subclass": lambda: compiled(Subclass(adapted()), Weighted(2.0), Falling()),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_that_keras_cannot_clone_is_trained_and_left_untouched(kind):
    model = MODELS[kind]()
    before = model.predict_on_batch(FAR)
    learner = askwise.fit(FAR, hide(Y, 64), Deep(model, epochs=30))
    assert error(learner, FAR, Y) < 0.2
    np.testing.assert_array_equal(model.predict_on_batch(FAR), before)
    assert int(model.optimizer.iterations.numpy()) == 0
    np.testing.assert_allclose(Deep(model, trained=True).fit(FAR, Y).predict(FAR), before.ravel(), rtol=1e-4, atol=1e-4)


def test_a_trained_model_is_half_sampled_from_new_weights_and_survives_a_pickle():
    model = compiled(stack(adapted(), layers.Dense(1)), pinball)
    model.fit(FAR, Y, 32, epochs=10, verbose=0)
    deep = Deep(model, trained=True, epochs=15, batch_size=8)
    learner = askwise.fit(FAR, hide(Y, 64), deep)
    assert len(set(learner.pick(FAR[64:], 4).rows)) == 4
    assert learner.errors()[0].value < 0.4 * Y.std()
    np.testing.assert_allclose(pickle.loads(pickle.dumps(learner)).predict(FAR), learner.predict(FAR), atol=1e-4)
    (backend := deep.backend.copy()).reset()
    assert np.corrcoef(backend.scores(FAR, False)[:, 0], Y)[0, 1] < 0.95


def sparse_loss(truth, guess):
    return keras.losses.sparse_categorical_crossentropy(truth, guess, from_logits=True)


def one_hot_loss(truth, guess):
    return -ops.sum(truth * ops.log(guess + 1e-7), axis=-1)


def binary_loss(truth, guess):
    return keras.losses.binary_crossentropy(truth, guess, from_logits=True)


@pytest.mark.parametrize(
    ("loss", "width", "end"), [(sparse_loss, 2, None), (one_hot_loss, 2, "softmax"), (binary_loss, 1, None)]
)
def test_a_loss_of_your_own_gets_classes_in_its_form_and_says_what_the_outputs_are(loss, width, end):
    deep = Deep(compiled(stack(layers.Dense(width, end)), loss), epochs=8)
    deep.fit(X, (Y > 0).astype(int), classes=np.arange(2))
    assert np.mean(deep.predict(X) == (Y > 0)) > 0.9
    # Alone, a row whose logits happen to lie between 0 and 1 is read as it is among others.
    deep.backend.load([0 * weights + 0.3 * (weights.ndim == 1) for weights in deep.backend.state()])
    assert deep.predict_proba(X[:1])[0, 1] == pytest.approx(1 / (1 + np.exp(-0.3)) if width == 1 else 0.5)


@pytest.mark.parametrize(("end", "loss"), [("exponential", "poisson"), ("softplus", "mse")])
def test_a_positive_output_learns_the_labels_as_they_are(end, loss):
    counts = np.log1p(np.exp(Y)) if end == "softplus" else np.exp(Y / 3)
    assert error(Deep(compiled(stack(layers.Dense(1, end)), loss), epochs=15).fit(X, counts), X, counts) < 0.2


def test_each_output_learns_its_own_target():
    inputs = keras.Input((3,))
    model = compiled(keras.Model(inputs, [layers.Dense(1)(inputs), layers.Dense(1)(inputs)]), ["mse", "mae"])
    truth = np.column_stack([Y, X[:, 2]])
    assert error(Deep(model, epochs=15).fit(X, truth), X, truth) < 0.15


def test_your_own_function_gets_a_copy_that_keras_can_save(tmp_path):
    inputs = keras.Input((3,))
    model = compiled(keras.Model(inputs, layers.Dense(1)(inputs)))

    def train(copy, rows, labels):
        copy.fit(rows, labels, epochs=15, verbose=0)
        copy.save(tmp_path / "best.keras")
        return keras.saving.load_model(tmp_path / "best.keras")

    assert error(Deep(model, train).fit(X, Y), X, Y) < 0.2


def test_a_model_that_cannot_be_copied_is_refused_with_the_remedy():
    model = compiled(Subclass(adapted()))
    model.lock = threading.Lock()
    with pytest.raises(askwise.InputError, match=r"cannot be copied .* train\(X, y\)"):
        askwise.fit(X, Y, model)
