import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from samples import classes, hide, numbers
from torch import nn

import askwise
from askwise import Deep, InputError, KalmanClassifier, KalmanRegressor, Stream
from askwise.surrogates.deep.torch_filtered import Filtered
from askwise.surrogates.halves import deep_refits

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]
QUICK = {"epochs": 40, "warm_epochs": 5}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def keras():
    import keras

    return keras


def mlp(outputs=1, *middle):
    return nn.Sequential(nn.Linear(4, 24), *middle, nn.SiLU(inplace=True), nn.Linear(24, outputs))


def pictures(count=300):
    """Return images of 1 x 6 x 6 whose class is the brightest of three bands."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=count)
    return rng.normal(size=(count, 1, 6, 6)) + 1.2 * (np.arange(6) // 2 == y[:, None])[:, None, :, None], y


def convolutional():
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.1), nn.Flatten(), nn.Linear(64, 3)
    return nn.Sequential(*layers)


def numbered(rows=400, labels=100):
    X, _, names = classes(rows)
    y = np.unique(names, return_inverse=True)[1]
    return X, hide(y, labels), y


def test_an_untrained_module_is_trained_on_any_scale_with_honest_errors():
    X, y, truth = numbers(600, labels=200)
    learner = askwise.fit(X, 1e4 * y + 1e6, model=mlp())
    errors = learner.predict(X[200:]) - (1e4 * truth[200:] + 1e6)
    low, high = learner.predict_interval(X[200:])
    assert errors.std() < 0.6e4 * truth.std()
    assert 0.6 < learner.errors()[0].value / errors.std() < 2.5
    assert np.mean((low < 1e4 * truth[200:] + 1e6) & (1e4 * truth[200:] + 1e6 < high)) > 0.8


@pytest.mark.parametrize("halves", ["cold", "warm", "linearised"])
def test_the_callers_module_mode_and_random_state_are_untouched_and_the_batch_repeats(halves):
    (X, y), network = pictures(), convolutional().train()
    network[0].requires_grad_(False)
    before, random_state, threads = copy.deepcopy(network.state_dict()), torch.get_rng_state(), torch.get_num_threads()
    model = Deep(network, halves=halves, epochs=10, warm_epochs=2)
    batches = [askwise.pick(torch.tensor(X), hide(y, 100), 16, model, method="halves") for _ in range(2)]
    assert batches[0].rows.tolist() == batches[1].rows.tolist()
    assert len(set(batches[0].rows)) == 16
    assert batches[0].rows.min() >= 100
    assert all(torch.equal(before[name], values) for name, values in network.state_dict().items())
    assert all(part.training for part in network.modules())
    assert all(weights.grad is None for weights in network.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.get_num_threads() == threads


def test_a_trained_network_predicts_as_it_is_and_its_errors_are_not_those_of_rows_it_has_memorised(rng):
    X, y = rng.normal(size=(120, 4)), rng.integers(2, size=120)
    wide = nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2))
    network = Deep(wide, epochs=200).fit(X, y, classes=np.arange(2)).backend.module
    learner = askwise.fit(X, y, Deep(network, trained=True, halves="warm"))
    np.testing.assert_array_equal(learner.predict(X), network(torch.tensor(X).float()).argmax(1))
    assert np.mean(learner.predict(X) == y) > 0.95
    assert learner.errors()[0].value > 0.35


@pytest.mark.parametrize("end", [[], [nn.Sigmoid()], [nn.Softmax(1)], [nn.LogSoftmax(1)]])
def test_logits_and_probabilities_are_told_apart(end):
    X, _, values = numbers(300)
    y = np.where(values > 0.5, "yes", "no")
    network = nn.Sequential(mlp(1 if not end or isinstance(end[0], nn.Sigmoid) else 2), *end)
    learner = askwise.fit(X, hide(y.astype(object), 150), Deep(network, **QUICK))
    assert np.mean(learner.predict(X[150:]) == y[150:]) > 0.75
    assert learner._model.fitted.posterior(learner._model.points).mean[0].max() > 0.95


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.memory, self.head = nn.Embedding(9, 6), nn.GRU(6, 8, batch_first=True), nn.Linear(9, 2)

    def forward(self, tokens, length):
        return {"logits": self.head(torch.cat([self.memory(self.words(tokens))[1][0], length[:, None].float()], 1))}


def test_dict_inputs_tokens_and_layers_that_cannot_be_stacked_work(rng):
    X = {"tokens": rng.integers(9, size=(200, 5)), "length": rng.random(200)}
    y = (X["tokens"][:, -1] > 4).astype(int)
    learner = askwise.fit(X, hide(y, 100), Deep(Reader(), epochs=15))
    assert np.mean(learner.predict(X) == y) > 0.9
    assert len(set(learner.pick(X, 10).rows)) == 10


def test_your_own_function_trains_each_copy_on_its_own_rows():
    X, _, y = numbers(48)
    network, seen = mlp(), []

    def train(copy, rows, labels):
        assert copy is not network
        seen.append((set(labels.tolist()), copy[0].bias.detach().clone()))
        copy[0].bias.data += 1

    for halves, shift in ("cold", 0), ("warm", 1):
        seen.clear()
        askwise.half_sample(Deep(network, train, halves=halves), X, y, shards=4)
        assert [len(labels) for labels, _ in seen] == [48] + [24] * 6
        assert seen[1][0] | seen[4][0] == seen[0][0]
        assert all(torch.allclose(start, network[0].bias + shift) for _, start in seen[1:])


@pytest.mark.parametrize("halves", ["cold", "warm", "linearised"])
def test_each_kind_of_halves_gives_a_linear_models_variance(rng, halves):
    X, Z = rng.normal(size=(1_500, 4)) * [1, 2, 0.7, 1], rng.normal(size=(200, 4))
    y = 10 * (X @ [1, -1, 2, 0] + rng.normal(size=1_500))
    model = Deep(nn.Linear(4, 1), halves=halves, epochs=80, warm_epochs=80, batch_size=375, learning_rate=0.1)
    H, G = (np.column_stack([rows, np.ones(len(rows))]) for rows in (X, Z))
    truth = 100 * np.vecdot(G @ np.linalg.inv(H.T @ H), G)
    assert askwise.half_sample(model, X, y).covariance(Z).variance().mean() == pytest.approx(truth.mean(), rel=0.3)


@pytest.mark.parametrize("classify", [False, True])
def test_linearised_contrasts_follow_those_of_exact_refits(rng, classify):
    from sklearn.linear_model import LinearRegression, LogisticRegression

    X = rng.normal(size=(2_000, 4))
    y = X @ [1, -1, 0.5, 0] + rng.logistic(size=2_000)
    y, exact = ((y > 0).astype(int), LogisticRegression(C=1e6)) if classify else (y, LinearRegression())
    network = Deep(nn.Linear(4, 1), halves="linearised", epochs=100, batch_size=500, learning_rate=0.1)
    own, theirs = (askwise.half_sample(model, X, y, shards=16).contrasts(X[:50]).ravel() for model in (network, exact))
    assert np.corrcoef(own, theirs)[0, 1] > 0.95
    assert own.std() == pytest.approx(theirs.std(), rel=0.15)


def test_small_networks_train_stacked_and_large_ones_not_at_all(monkeypatch):
    X, _, y = numbers(100)
    fits = []
    monkeypatch.setattr(Deep, "learn", lambda self, *_, **__: fits.append(1))
    assert askwise.half_sample(Deep(mlp(1, nn.BatchNorm1d(24), nn.Dropout()), epochs=2), X, y).kind == "cold"
    large = nn.Sequential(nn.Linear(4, 400), nn.ReLU(), nn.Linear(400, 400), nn.ReLU(), nn.Linear(400, 1))
    assert askwise.half_sample(large, X, y).kind == "linearised"
    batch = askwise.pick(X, hide(y, 50), 8, large)
    assert (len(fits), batch.outlooks) == (3, ())


def test_fits_past_the_memory_limit_wait_on_disk_and_give_the_same(monkeypatch, tmp_path):
    X, _, y = numbers(60)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    held = askwise.half_sample(model := Deep(mlp(), epochs=3), X, y, shards=8).contrasts(X)
    monkeypatch.setattr(deep_refits, "MOST_HELD_BYTES", 1_500)
    halves = askwise.half_sample(model, X, y, shards=8)
    assert len(list(tmp_path.glob("askwise-*/*"))) == 12
    np.testing.assert_array_equal(halves.contrasts(X), held)
    del halves
    assert not list(tmp_path.glob("askwise-*"))


def test_several_targets_may_be_partly_measured():
    X, _, y = numbers(300)
    Y = np.column_stack([hide(y, 150), hide(1e3 * X[:, 3], 80)])
    assert np.corrcoef(askwise.fit(X, Y, Deep(mlp(2), **QUICK)).predict(X)[:, 1], X[:, 3])[0, 1] > 0.95


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("halves", ["cold", "linearised"])
@pytest.mark.parametrize("sample", [numbers, numbered])
def test_work_stays_on_the_device(device, halves, sample, monkeypatch):
    X, y, _ = sample()
    model = Deep(mlp(1 if sample is numbers else 6), halves=halves, epochs=5)
    on_host = askwise.half_sample(model, X, y, shards=8).covariance(X)
    # NumPy cannot read a tensor on a GPU by itself, so here it must not on the CPU either.
    monkeypatch.setattr(torch.Tensor, "__array__", None)
    X = torch.tensor(X, device=device)
    covariance = askwise.half_sample(model, X, y, shards=8, device=device).covariance(X)
    assert covariance.factor.device.type == askwise.select(covariance, 5).H.device.type == device
    np.testing.assert_allclose(covariance.variance().cpu().numpy(), on_host.variance(), rtol=0.05, atol=1e-6)
    assert len(set(askwise.pick(X, y, 8, model, device=device).rows)) == 8


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", ["exact", "layer", "node", "output-node", "weight", "low-rank"])
def test_the_filter_trains_any_module_where_it_is(device, form, monkeypatch):
    (X, y), network = pictures(), convolutional()
    before = copy.deepcopy(network.state_dict())
    monkeypatch.setattr(torch.Tensor, "__array__", None)
    model = KalmanClassifier(network=network, form=form, device=device, rehearse=16).fit(torch.tensor(X[:150]), y[:150])
    assert model.score(X[150:], y[150:]) > 0.8
    assert model.covariance(X[:5]).factor.device.type == device
    np.testing.assert_array_equal(
        model.network_(torch.tensor(X, device=device).float()).argmax(1).tolist(), model.predict(X)
    )
    assert all(torch.equal(before[name], values) for name, values in network.state_dict().items())


def test_the_filter_gives_a_torch_layer_the_weights_that_it_gives_its_own():
    X, _, y = numbers(50)
    layer = nn.Linear(4, 1).double()
    nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)
    own = KalmanRegressor((), update="compressed", standardise=False).fit(X, y)
    np.testing.assert_allclose(KalmanRegressor(network=layer, update="compressed").fit(X, y).predict(X), own.predict(X))


def test_jacobians_of_many_rows_equal_those_of_each_and_leave_out_frozen_weights(rng):
    network = mlp(2)
    network[0].bias.requires_grad_(False)
    filtered, X, directions = Filtered(network, False, None), rng.normal(size=(6, 4)), rng.normal(size=(6, 2))
    each = torch.cat([filtered.jacobian(X[[place]], directions[[place]]) for place in range(6)])
    assert each.shape == (6, 96 + 50)
    torch.testing.assert_close(filtered.jacobian(X, directions), each)


def test_a_stream_teaches_a_filtered_module_numbers():
    X, _, y = numbers(1_000)
    stream = Stream(KalmanRegressor(network=mlp(), rehearse=64), 0.15)
    stream.run(X, lambda position, row: y[position])
    assert stream.model.score(X, y) > 0.8


@pytest.mark.parametrize("kind", ["default", "factory", "bound", "batched"])
def test_algorithms_3_to_5_run_with_any_optimiser(kind):
    (X, y), network = pictures(900), nn.Sequential(nn.Flatten(), nn.Linear(36, 3))
    before = network[1].weight.detach().clone()
    optimiser = {
        "factory": lambda weights: torch.optim.SGD(weights, 0.05, momentum=0.5),
        "bound": torch.optim.RMSprop(network.parameters(), 0.01),
        "batched": lambda weights: torch.optim.Adagrad(weights, 0.2),
    }.get(kind)
    model = network if kind == "default" else Deep(network, optimiser=optimiser)
    stream = Stream(
        model, 0.3, classes=range(3), committee=2 if kind == "bound" else None, batch=1 + 7 * (kind == "batched")
    )
    stream.train(X, y, epochs=2) if kind == "default" else stream.run(
        torch.tensor(X), lambda position, row: y[position]
    )
    assert np.mean(stream.model.predict(X) == y) > 0.85
    assert torch.equal(network[1].weight, before)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda X, y: askwise.fit(X, y, mlp(3), task="regression"), "3 outputs for 1"),
        (lambda X, y: askwise.fit(X, np.where(y > 0, "a", "b"), mlp(3)), "Number the classes"),
        (lambda X, y: askwise.fit(X, y, device="cuda"), "torch network"),
        (lambda X, y: askwise.fit(X, y, mlp(), device="cuda:99"), "cannot use the device"),
        (lambda X, y: askwise.fit(X[:, :3], y, mlp()), "shapes cannot be multiplied"),
        (lambda X, y: Deep(mlp(), halves="hot"), "kind of halves"),
    ],
)
def test_a_mismatch_is_named(call, words):
    X, _, y = numbers(30)
    with pytest.raises(askwise.AskwiseError, match=words):
        call(X, y)


@pytest.mark.parametrize(
    ("loss", "end", "halves"), [("sparse_categorical_crossentropy", "softmax", "linearised"), ("logits", None, "warm")]
)
def test_a_keras_classifier_is_half_sampled_and_left_untouched(keras, loss, end, halves):
    keras.utils.set_random_seed(0)
    X, y = pictures(200)
    layers = keras.layers
    model = keras.Sequential([keras.Input((1, 6, 6)), layers.Flatten(), layers.Dense(8, "relu"), layers.Dense(3, end)])
    loss = keras.losses.CategoricalCrossentropy(from_logits=True) if loss == "logits" else loss
    model.compile(keras.optimizers.Adam(0.02), loss)
    before = model.get_weights()
    learner = askwise.fit(X, hide(y, 100), Deep(model, halves=halves, epochs=8, warm_epochs=1))
    assert np.mean(learner.predict(X[100:]) == y[100:]) > 0.8
    assert len(set(learner.pick(X[100:], 8, method="halves").rows)) == 8
    assert all(np.array_equal(*pair) for pair in zip(before, model.get_weights(), strict=True))
    assert int(model.optimizer.iterations.numpy()) == 0


def test_a_keras_regressor_with_named_inputs_works_and_an_uncompiled_one_is_refused(keras):
    X, y, truth = numbers(200, labels=64)
    inputs = {"a": keras.Input((2,), name="a"), "b": keras.Input((2,), name="b")}
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Concatenate()(list(inputs.values()))))
    with pytest.raises(InputError, match="Compile"):
        askwise.fit(X, y, model)
    model.compile(keras.optimizers.Adam(0.1), "mse")
    rows = {"a": X[:, :2], "b": X[:, 2:]}
    learner = askwise.fit(rows, y, Deep(model, epochs=15))
    assert np.corrcoef(learner.predict(rows), truth)[0, 1] > 0.6
    assert np.isfinite(learner.pick(rows, 5).uncertainty).all()


def test_neither_library_is_imported_unless_the_user_brings_it():
    program = (
        "import sys, askwise, numpy as np; X = np.random.rand(40, 2); y = np.where(X[:, 0] < .5, X[:, 1], np.nan);"
        "askwise.pick(X, y, 2, 'linear'); askwise.Stream(askwise.KalmanRegressor()).run(X, lambda p, r: r[0]);"
        "askwise.Deep, askwise.half_sample_files; sys.exit(bool({'torch', 'keras'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
