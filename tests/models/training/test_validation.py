from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.training.tensor_data import TensorSplit, TensorSplits
from quickstudy.models.training.validation import Validator


def make_validator(labels, is_correct, stopping):
    """Return a Validator of a mock network that is correct on `is_correct`, and its chunk sizes."""
    predictions = torch.from_numpy(np.where(is_correct, labels, 1 - labels))
    samples = TensorSplit(
        torch.nn.functional.one_hot(predictions, 2).float(), torch.from_numpy(labels)
    )
    scored = []

    def compute_logits(x):
        scored.append(x.shape[1])
        return x

    stack = SimpleNamespace(loss_sum=[0], compute_logits=compute_logits)
    return Validator(
        stack, TensorSplits(samples, samples, samples, 2, len(labels)), stopping, 256
    ), scored


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(20, 5000), st.floats(0.85, 0.95), st.booleans())
def test_partial_validation_decides_like_full_validation(seed, size, accuracy, balanced):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(size) < size // 5).astype(np.int64)
    is_correct = rng.random(size) < accuracy
    expected = (
        np.mean([is_correct[labels == k].mean() for k in (0, 1)]) if balanced else is_correct.mean()
    )
    validator, _ = make_validator(
        labels, is_correct, StoppingConfig(metric="balanced" if balanced else "accuracy")
    )
    for _ in range(2):  # the second time it knows which samples are hard
        (found,), exact = validator.validate([0], full_pass=False)
        assert (exact and validator.stopping.is_on_target(found)) == (expected >= 0.9 - 1e-9)
        assert not exact or found == pytest.approx(expected)


def test_score_equal_to_target_is_on_target():
    validator, _ = make_validator(np.arange(1000) % 2, np.arange(1000) % 10 > 0, StoppingConfig())
    assert validator.validate([0], full_pass=False) == ([0.9], True)
    assert validator.stopping.is_on_target(0.9) and not validator.stopping.is_on_target(0.899)


def test_poor_network_is_rejected_from_few_samples():
    is_correct = np.random.default_rng(0).random(200_000) < 0.75
    validator, scored = make_validator(np.arange(200_000) % 2, is_correct, StoppingConfig())
    assert validator.validate([0], full_pass=False)[1] is False
    assert sum(scored) <= 256


@pytest.mark.parametrize(
    ("screening", "trained_count", "expected"),
    [(True, 0, 512), (True, 2047, 512), (True, 5000, 2048), (True, 10**6, 6000), (False, 0, 6000)],
)
def test_screening_subset_grows_with_training(screening, trained_count, expected):
    is_correct = np.arange(6000) < 512
    stopping = StoppingConfig(screening=screening)
    validator, _ = make_validator(np.arange(6000) % 2, is_correct, stopping)
    validator.select_samples(trained_count)
    (score,), _ = validator.validate([0], full_pass=True)
    assert score == pytest.approx(512 / expected)
