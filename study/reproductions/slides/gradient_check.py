"""Compare the engine's logits and gradients with the NumPy reference in `mathematics`."""

from dataclasses import dataclass

import numpy as np
import torch

from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.registry import build_network
from quickstudy.models.training.stacked_model import StackedModel
from quickstudy.models.training.tensor_data import TensorSplit
from quickstudy.study.reproductions import mathematics as slides
from quickstudy.study.reproductions.mathematics import Array, Layer

CLASS_COUNT = 3


@dataclass(frozen=True)
class RelativeErrors:
    """Maximum absolute errors, relative to the engine's largest absolute value."""

    scores: float
    gradients: float


@dataclass(frozen=True)
class _EngineStep:
    """One step of the engine on one random sample, in float64."""

    x: Array
    target: Array
    layers: list[Layer]  # before the step
    scores: Array
    gradients: list[Layer]


def _run_engine_step(
    hyperparameters: Hyperparameters, shape: tuple[int, ...], seed: int
) -> _EngineStep:
    rng = np.random.default_rng(seed)
    x, label = rng.normal(size=shape), int(rng.integers(CLASS_COUNT))
    network = build_network(hyperparameters, shape, CLASS_COUNT, seed).double()
    with torch.no_grad():
        for tensor in network.parameters():  # biases start at 0, which would hide a fault in them
            tensor.add_(torch.from_numpy(rng.normal(0, 0.1, tensor.shape)))
    samples = TensorSplit(torch.from_numpy(x)[None], torch.tensor([label]))
    stack = StackedModel([network], hyperparameters, samples)

    before = [tensor.numpy() for tensor in stack.get_weights(0).values()]
    scores = stack.compute_logits(samples.x[None]).detach().numpy().ravel()
    stack.step(torch.zeros(2, 1, 1, dtype=torch.int64))
    after = [tensor.numpy() for tensor in stack.get_weights(0).values()]
    gradients = [(old - new) / hyperparameters.lr for old, new in zip(before, after, strict=True)]
    return _EngineStep(
        x, np.eye(CLASS_COUNT)[label], _to_layers(before), scores, _to_layers(gradients)
    )


def _to_layers(arrays: list[Array]) -> list[Layer]:
    return list(zip(arrays[::2], arrays[1::2], strict=True))


def _compute_errors(step: _EngineStep, scores: Array, gradients: list[Layer]) -> RelativeErrors:
    def compute_error(reference: Array, engine: Array) -> float:
        return float(np.abs(reference - engine).max() / max(np.abs(engine).max(), 1e-300))

    def flatten_layers(layers: list[Layer]) -> Array:
        return np.concatenate([array.ravel() for layer in layers for array in layer])

    return RelativeErrors(
        compute_error(scores, step.scores),
        compute_error(flatten_layers(gradients), flatten_layers(step.gradients)),
    )


def compute_dense_errors(
    seed: int, activation: str = "sigmoid", loss: str = "squared", *, as_printed: bool = False
) -> RelativeErrors:
    """Check an MLP. `as_printed` uses the slide's δ_j out_j instead of δ_j out_i.

    Every layer is equally wide, for only then does the layer below have a unit j.
    """
    hyperparameters = Hyperparameters(
        optimizer="sgd", lr=1.0, width=CLASS_COUNT, depth=2, activation=activation, loss=loss
    )
    step = _run_engine_step(hyperparameters, (CLASS_COUNT,), seed)
    inputs, u = slides.forward(step.layers, step.x, activation)
    delta = slides.OUTPUT_DELTAS[loss](u, step.target)
    gradients, _ = slides.backward(step.layers, inputs, delta, activation)
    if as_printed:
        gradients = [(np.outer(w.diagonal(), np.ones(CLASS_COUNT)), b) for w, b in gradients]
    return _compute_errors(step, u, gradients)


def compute_convolution_errors(
    seed: int, activation: str = "sigmoid", loss: str = "squared", side: int = 8
) -> RelativeErrors:
    """Check a CNN with one filter. `side`, the image's size, must be even."""
    hyperparameters = Hyperparameters(
        model="cnn", optimizer="sgd", lr=1.0, width=1, depth=1, activation=activation, loss=loss
    )
    step = _run_engine_step(hyperparameters, (1, side, side), seed)
    (kernel, bias), *dense = step.layers
    image = np.pad(step.x[0], 1).ravel()  # the engine uses padding=1

    filtered = slides.build_convolution_matrix(kernel[0, 0], side + 2) @ image + bias
    pooling = slides.build_pooling_matrix(filtered, side, 2, 2)
    f, _ = slides.ACTIVATIONS[activation]
    inputs, u = slides.forward(dense, f(pooling @ filtered), activation)

    delta = slides.OUTPUT_DELTAS[loss](u, step.target)
    gradients, delta = slides.backward(dense, inputs, delta, activation)
    delta = pooling.T @ delta
    shared = slides.compute_filter_gradient(np.outer(delta, image), side + 2, 3)
    return _compute_errors(step, u, [(shared, delta.sum(keepdims=True)), *gradients])
