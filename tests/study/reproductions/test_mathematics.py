"""The NumPy reference against known values, numerical gradients and the engine."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate2d

from quickstudy.models import losses
from quickstudy.study.reproductions import mathematics as slides
from quickstudy.study.reproductions.slides.gradient_check import (
    compute_convolution_errors,
    compute_dense_errors,
)

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)
rngs = st.integers(0, 10**6).map(np.random.default_rng)


def compute_numerical_gradient(error, at):
    steps = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([(error(at + h) - error(at - h)) / 2e-6 for h in steps], at.shape)


@pytest.mark.parametrize("compute_errors", [compute_dense_errors, compute_convolution_errors])
@pytest.mark.parametrize("loss", slides.OUTPUT_DELTAS)
@pytest.mark.parametrize("activation", slides.ACTIVATIONS)
def test_engine_matches_numpy_reference(compute_errors, activation, loss):
    for seed in range(3):
        actual = compute_errors(seed, activation, loss)
        assert actual.scores < 1e-12
        assert actual.gradients < 1e-10


def test_gradient_check_detects_scaled_loss(monkeypatch):
    doubled = replace(losses.LOSSES["squared"], of=lambda *given: 2 * losses.squared(*given))
    monkeypatch.setitem(losses.LOSSES, "squared", doubled)
    assert compute_dense_errors(0).gradients == pytest.approx(0.5)
    assert compute_convolution_errors(0).gradients == pytest.approx(0.5)


def test_printed_update_differs_from_gradient():
    actual = compute_dense_errors(0, as_printed=True)
    assert actual.scores < 1e-12
    assert actual.gradients > 0.01


PERCEPTRON_ERRORS = {
    "squared": lambda u, y: (1 / (1 + np.exp(-u)) - (y > 0)) ** 2 / 2,
    "cross-entropy": lambda u, y: np.log1p(np.exp(-y * u)),
    "hinge": lambda u, y: np.maximum(0, -y * u),
}


@pytest.mark.parametrize("loss", slides.PERCEPTRON_DELTAS)
@seeded
@given(rng=rngs, size=st.integers(1, 6))
def test_perceptron_update_matches_numerical_gradient(loss, rng, size):
    w, x, y = rng.normal(size=3), rng.normal(size=(size, 2)), rng.choice([-1, 1], size)
    gradient = compute_numerical_gradient(
        lambda v: PERCEPTRON_ERRORS[loss](x @ v[:2] + v[2], y).mean(), w
    )
    assert slides.update_perceptron(w, x, y, loss, 0.5) == pytest.approx(w - gradient / 2, abs=1e-7)


@seeded
@given(rng=rngs, side=st.integers(4, 8), size=st.integers(1, 4))
def test_convolution_matrix_and_filter_gradient_match_scipy(rng, side, size):
    image, kernel = rng.normal(size=(side, side)), rng.normal(size=(size, size))
    filtered = slides.build_convolution_matrix(kernel, side) @ image.ravel()
    assert filtered == pytest.approx(correlate2d(image, kernel, "valid").ravel())

    delta = rng.normal(size=len(filtered))
    expected = compute_numerical_gradient(
        lambda h: delta @ correlate2d(image, h, "valid").ravel(), kernel
    )
    actual = slides.compute_filter_gradient(np.outer(delta, image), side, size)
    assert actual == pytest.approx(expected, abs=1e-6)


@seeded
@given(rng=rngs, count=st.integers(1, 4), size=st.integers(1, 3))
def test_pooling_matrix_selects_window_maximum(rng, count, size):
    image = rng.integers(5, size=(count, size, count, size)).astype(float)  # with ties
    matrix = slides.build_pooling_matrix(image.ravel(), count * size, size, size)
    assert (matrix.sum(1) == 1).all()
    assert (matrix @ image.ravel() == image.max((1, 3)).ravel()).all()


def test_logistic_and_softmax_do_not_overflow():
    with np.errstate(over="raise"):
        assert slides.logistic(np.array([-1e4, 0, 1e4])).tolist() == [0, 0.5, 1]
        assert slides.softmax(np.array([1e4, 0.0])).tolist() == [1, 0]
