"""The default model's members, held against plain formulas."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import numbers
from scipy.optimize import approx_fprime
from sklearn.gaussian_process.kernels import Matern

from askwise.features.features import Features
from askwise.surrogates.blend import FAMILIES, Blend
from askwise.surrogates.kernels.likelihood import _Evidence
from askwise.surrogates.kernels.matern import Component, Kernel, plain_kernel
from askwise.surrogates.localisation import KernelSource, KernelSum, with_variance
from askwise.surrogates.members.gaussian_process import KernelSystem
from askwise.surrogates.members.trees import FoldTrees
from askwise.surrogates.network.layers import Network, Trace
from askwise.surrogates.scale import choose_scale
from askwise.surrogates.training_set import TrainingSet


def training_set_of(X, y, classify=False):
    Y = np.eye(y.max() + 1)[y] if classify else y[:, None]
    return TrainingSet(Features.of(X.astype(np.float32)), Y, np.ones(len(X)), np.arange(len(X)) % 8, classify, 0)


@given(st.lists(st.integers(1, 4), min_size=2, max_size=4), st.integers(0, 1000))
def test_the_networks_gradient_matches_finite_differences(sizes, seed):
    rng, network, gradient = np.random.default_rng(seed), Network(sizes, 2), Network(sizes, 2)
    network.weights[:] = rng.normal(size=network.weights.shape)
    X, signal = (rng.normal(size=(2, 5, size)).astype(np.float32) for size in (sizes[0], sizes[-1]))

    def plain(weights):
        parts = np.split(weights, np.cumsum([p[1].size for p in (network.scales, *network.matrices, *network.biases)]))
        values = X[1] * parts[0]
        for layer, matrix in enumerate(network.matrices):
            values = values / (1 + np.exp(-values)) if layer else values
            values = values @ parts[1 + layer].reshape(matrix.shape[1:]) + parts[len(sizes) + layer]
        return np.sum(values * signal[1])

    outputs, weights = network.forward(X, trace := Trace()), network.weights[1].astype(float)
    network.backward(trace, signal, gradient)
    assert np.sum(outputs[1] * signal[1]) == pytest.approx(plain(weights), rel=1e-3, abs=1e-3)
    assert gradient.weights[1] == pytest.approx(approx_fprime(weights, plain), rel=1e-2, abs=1e-3)


def test_a_copied_network_still_trains_through_its_weights():
    network = pickle.loads(pickle.dumps(Network([2, 3, 1], 2)))
    network.weights += 1
    assert network.matrices[0].all()


@pytest.mark.parametrize(("smooth", "order", "unit"), [(True, 2.5, 5**0.5), (False, 0.5, 1)])
def test_kernels_are_materns(rng, smooth, order, unit):
    A, B, stretch = rng.normal(size=(5, 3)), rng.normal(size=(7, 3)), np.array([0.5, 1, 2])
    assert Kernel((Component(stretch, smooth),), 0)(A, B) == pytest.approx(Matern(unit / stretch, nu=order)(A, B))


def test_the_evidences_gradient_matches_finite_differences(rng):
    X, _, y = numbers(40)
    evidence = _Evidence(training_set_of(X, y), (True, False))
    settings = evidence.start + rng.normal(size=len(evidence.start)) / 2
    expected = approx_fprime(settings, lambda point: evidence(point)[0], 1e-5)
    assert evidence(settings)[1] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("seen", [64, 40])
def test_closed_form_held_out_predictions_equal_refits(seen, monkeypatch):
    monkeypatch.setattr("askwise.surrogates.members.gaussian_process.MAX_ROWS", seen)
    X, _, y = numbers(64)
    training, mean = training_set_of(X, y), y[:seen].mean()
    kernel, out = plain_kernel(training.X, True, 1.0, 0.1), training.folds == 3
    kept = np.flatnonzero(~out[:seen])
    K = kernel(training.X, training.X) + 1
    refit = K[out][:, kept] @ np.linalg.solve(K[kept][:, kept] + 0.1 * np.eye(len(kept)), y[kept] - mean) + mean
    assert KernelSystem(training, kernel).out_of_fold(training, training.folds)[out, 0] == pytest.approx(
        refit, abs=1e-4
    )


def test_the_localised_covariance_is_the_kernels_posterior_with_the_models_spread(rng):
    X, Z = rng.normal(size=(20, 2)), rng.normal(size=(30, 2))
    kernel = plain_kernel(X, False, 1.0, 0.1)
    exact = kernel(Z, Z) - kernel(Z, X) @ np.linalg.solve(kernel(X, X) + 0.1 * np.eye(20), kernel(X, Z))
    assert KernelSource(KernelSum([kernel]), Features.of(X), Features.of(Z)).covariance(
        Features.of(Z)
    ).dense() == pytest.approx(exact, abs=1e-3)
    few = KernelSource(KernelSum([kernel]), Features.of(X), Features.of(Z[:5])).covariance(Features.of(Z))
    assert few.variance() == pytest.approx(exact.diagonal(), abs=1e-3)
    assert with_variance(few, np.arange(30.0), 1.0).variance() == pytest.approx(np.arange(30))


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "similarity kernel"])
def test_every_family_learns_a_signal_and_finds_none_in_noise(rng, family):
    X = rng.normal(size=(160, 20))
    signal, noise = (training_set_of(X, y.astype(int), True) for y in (X[:, 0] > 0, rng.random(160) > 0.5))
    member = FAMILIES[family](signal)
    assert np.mean(member.out_of_fold.argmax(axis=1) == (X[:, 0] > 0)) > 0.72
    assert np.mean(member.predict(signal.features).mean(axis=0).argmax(axis=1) == (X[:, 0] > 0)) > 0.85
    assert np.mean(FAMILIES[family](noise).out_of_fold.argmax(axis=1) == noise.Y[:, 1]) < 0.64


@pytest.mark.parametrize(("noise", "is_outclassed"), [(0.25, False), (0.0, True)])
def test_the_blend_leans_on_the_family_with_the_least_held_out_error(noise, is_outclassed):
    X, _, y = numbers(200, noise=noise)
    shares = Blend.fit(training_set_of(X, y), ["Gaussian process", "extra trees"]).shares
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["Gaussian process"] > 0.8
    assert (shares["extra trees"] < 0.05) == is_outclassed


@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_tail_on_either_side_gets_a_logarithm_and_a_plain_target_none(rng, sign):
    X = rng.normal(size=(200, 3))
    y = X[:, 0] + X[:, 1] / 2 + rng.normal(size=200) / 10
    assert choose_scale(training_set_of(X, y)).origin is None
    scale = choose_scale(training_set_of(X, sign * np.exp(y)))
    assert np.corrcoef(scale.forward(sign * np.exp(y)), sign * y)[0, 1] > 0.995
    assert scale.back(scale.forward(sign * np.exp(y))) == pytest.approx(sign * np.exp(y))


def test_trees_for_many_classes_predict_what_plain_ones_do(rng, monkeypatch):
    X, Y = rng.normal(size=(300, 3)).astype(np.float32), np.eye(50)[np.arange(300) % 50]
    training = TrainingSet(Features.of(X), Y, np.ones(300), np.arange(300) % 4, True, 0)
    lean = FoldTrees.fit(training)
    monkeypatch.setattr("askwise.surrogates.members.trees._MANY_CLASSES", 50)
    assert lean.predict(moved := Features.of(X + 0.1)) == pytest.approx(FoldTrees.fit(training).predict(moved))


@pytest.mark.parametrize("smooth", [True, False])
def test_a_kernels_product_in_parts_is_the_plain_product(rng, smooth):
    A, B, weights = rng.normal(size=(900, 3)), rng.normal(size=(70, 3)), rng.normal(size=(70, 2))
    kernel = Kernel((Component(np.array([1.0, 0.2, 3.0]), smooth, 0.7), Component(np.ones(3), False)), 0.1)
    assert kernel.times(A, B, weights) == pytest.approx(kernel(A, B) @ weights)
