"""The stacked step against its reference: one seed, torch's own layers and unfused optimizers."""

import math

import pytest
import torch
from torch import nn, optim

from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.layers import (
    MaxPool2x2,
    PrecomputedDropout,
    StackableLinear,
)
from quickstudy.models.networks.registry import build_network
from quickstudy.models.optim.muon import Muon
from quickstudy.models.optim.registry import OPTIMIZERS
from quickstudy.models.recipes import RANDOM_INTEGER_COUNT
from quickstudy.models.training.stacked_model import StackedModel


class ReferenceMuon:
    def __init__(self, parameters, lr):
        self.lr, self.velocity = lr, {p: torch.zeros_like(p) for p in parameters if p.ndim > 1}
        self.adam = optim.Adam([p for p in parameters if p.ndim == 1], lr, eps=1e-7)

    @torch.no_grad()
    def step(self):
        for weights, velocity in self.velocity.items():
            velocity.mul_(0.9).add_(weights.grad)
            u, s, v = torch.linalg.svd((weights.grad + 0.9 * velocity).flatten(1), False)
            s = s / s.norm()
            for _ in range(5):
                s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
            size = 0.2 * math.sqrt(max(len(u), v.shape[1]))
            weights -= self.lr * size * (u * s @ v).view_as(weights)
        self.adam.step()


REFERENCE_OPTIMIZERS = {
    "sgd": optim.SGD,
    "nesterov": lambda p, lr: optim.SGD(p, lr, momentum=0.9, nesterov=True),
    "rmsprop": lambda p, lr: optim.RMSprop(p, lr, alpha=0.9, eps=1e-7),
    "adam": lambda p, lr: optim.Adam(p, lr, eps=1e-7),
    "adamw": lambda p, lr: optim.AdamW(p, lr, eps=1e-7),
    "muon": ReferenceMuon,
}


def make_batches(seeds, steps=6):
    return torch.randint(192, (steps, 2, seeds, 16), generator=torch.Generator().manual_seed(1))


def train_stacked(hyperparameters, splits, seeds, steps):
    networks = [
        build_network(hyperparameters, splits.shape, splits.classes, seed) for seed in seeds
    ]
    stack = StackedModel(networks, hyperparameters, splits.train)
    for batch in steps:
        stack.step(batch)
    return stack


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize(("model", "width"), [("mlp", 12), ("mlp", 240), ("cnn", 4)])
def test_stacked_weights_match_plain_torch(make_splits, optimizer, seeds, model, width):
    splits = make_splits((2, 6, 6), dtype=torch.float64)
    lr = OPTIMIZERS[optimizer].default_lr
    hyperparameters = Hyperparameters(
        model=model, optimizer=optimizer, lr=lr, width=width, depth=2, dropout=0
    )
    steps = make_batches(seeds)
    stack = train_stacked(hyperparameters, splits, range(seeds), steps)

    for seed in range(seeds):
        alone = build_network(hyperparameters, splits.shape, splits.classes, seed).double()
        plain = REFERENCE_OPTIMIZERS[optimizer](list(alone.parameters()), lr)
        for index in steps[:, 0, seed]:
            alone.zero_grad()
            nn.functional.cross_entropy(
                alone(splits.train.x[index]), splits.train.y[index]
            ).backward()
            plain.step()
        torch.testing.assert_close(
            stack.get_weights(seed), alone.state_dict(), rtol=1e-7, atol=1e-9
        )


@pytest.mark.parametrize(
    ("shape", "width", "depth"), [((3, 7, 10), 5, 3), ((2, 9, 1), 16, 1), ((1, 5, 5), 3, 5)]
)
def test_stacked_convolution_matches_torch(make_splits, shape, width, depth):
    splits, steps = make_splits(shape, dtype=torch.float64), make_batches(2)
    hyperparameters = Hyperparameters(
        model="cnn", optimizer="sgd", width=width, depth=depth, dropout=0.2
    )
    together = train_stacked(hyperparameters, splits, [0, 1], steps)
    alone = train_stacked(hyperparameters, splits, [1], steps[:, :, 1:])
    torch.testing.assert_close(together.get_weights(1), alone.get_weights(0))
    with torch.no_grad():
        x = splits.test.x.expand(2, *splits.test.x.shape)
        mask_offsets = torch.zeros(x.shape[:2], dtype=torch.long)
        torch.testing.assert_close(
            together.compute_logits(x, mask_offsets)[1], alone.compute_logits(x, mask_offsets)[0]
        )


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(
    ("shape", "width", "depth"),
    [((1, 28, 28), 16, 2), ((3, 7, 10), 5, 2), ((2, 9, 1), 16, 1), ((1, 5, 5), 3, 5)],
)
def test_onednn_layout_matches_default_layout(
    make_splits, monkeypatch, shape, width, depth, activation
):
    splits, steps = make_splits(shape), make_batches(1)
    hyperparameters = Hyperparameters(
        model="cnn", optimizer="sgd", width=width, depth=depth, activation=activation
    )

    def trained(onednn):
        monkeypatch.setattr(
            "quickstudy.models.training.stacked_model.cpu_prefers_onednn", lambda: onednn
        )
        stack = train_stacked(hyperparameters, splits, [0], steps)
        assert bool(stack.network[0].onednn) == (onednn and activation == "relu")
        with torch.no_grad():
            return stack.get_weights(0), stack.compute_logits(splits.test.x[None])

    torch.testing.assert_close(trained(True), trained(False), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_nan_does_not_propagate_between_seeds(make_splits, optimizer):
    splits, hyperparameters, steps = (
        make_splits(),
        Hyperparameters(optimizer=optimizer, dropout=0.2),
        make_batches(3),
    )
    baseline = train_stacked(hyperparameters, splits, range(3), steps)
    with_nan = train_stacked(hyperparameters, splits, range(3), [])
    with_nan.trained[0].data[1] = math.nan
    for batch in steps:
        with_nan.step(batch)
    assert with_nan.loss_sum.isnan().tolist() == [False, True, False]
    for seed in (0, 2):
        torch.testing.assert_close(
            with_nan.get_weights(seed), baseline.get_weights(seed), rtol=0, atol=0
        )


def test_dropout_masks_are_independent_of_stacking(make_splits):
    splits, hyperparameters, steps = (
        make_splits(dtype=torch.float64),
        Hyperparameters(dropout=0.5),
        make_batches(2),
    )
    together = train_stacked(hyperparameters, splits, [0, 1], steps)
    alone = train_stacked(hyperparameters, splits, [1], steps[:, :, 1:])
    torch.testing.assert_close(together.get_weights(1), alone.get_weights(0))


def test_dropout_masks_keep_the_mean_and_differ_between_samples_and_layers():
    masks = []
    for layer in range(2):
        dropout = PrecomputedDropout(0.2, layer)
        dropout.mask_offsets = torch.randint(
            RANDOM_INTEGER_COUNT, (500,), generator=torch.Generator().manual_seed(0)
        )
        masks.append(dropout(torch.ones(500, 640)))
    assert masks[0].unique().tolist() == [0, 1.25]
    assert masks[0].mean() == pytest.approx(1, abs=0.01)
    agreement = 0.8**2 + 0.2**2
    for other in (masks[1], masks[0].roll(1, 0), masks[0].roll(1, 1)):
        assert (masks[0] == other).float().mean() == pytest.approx(agreement, abs=0.01)


@pytest.mark.parametrize("side", [4, 5])
def test_max_pool_without_gradient_matches_torch(side):
    x = torch.randn(3, 2, side, 6)
    with torch.no_grad():
        assert torch.equal(MaxPool2x2()(x), nn.MaxPool2d(2, ceil_mode=True)(x))


def test_muon_matches_torch_muon():
    torch.manual_seed(0)
    actual, reference = StackableLinear(20, 12).weight, StackableLinear(20, 12).weight
    reference.data, start = actual.data.clone(), actual.data.clone()
    options = {"lr": 0.01, "weight_decay": 0, "momentum": 0.9}
    optimizers = [
        Muon([actual], stacked=False, dtype=torch.float32, **options),
        optim.Muon([reference], adjust_lr_fn="match_rms_adamw", **options),
    ]
    for _ in range(3):
        actual.grad = torch.randn(12, 20)
        reference.grad = actual.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (actual - reference).norm() < 0.03 * (actual - start).norm()  # torch's works in bf16
