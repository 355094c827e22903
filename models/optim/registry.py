"""The optimizers and their learning rate ranges."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, optim

from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.optim.muon import Muon, create_adam_state

EPSILON = 1e-7  # Keras's, which the thesis used


@dataclass(frozen=True)
class OptimizerInputs:
    tensors: list[Tensor]
    stacked: bool = False  # whether dimension 0 indexes seeds
    dtype: torch.dtype = torch.float32  # of matrix products
    fused: bool = True  # one pass over the weights instead of several
    use_lr_tensor: bool = False  # lets a schedule change the rate inside a CUDA graph


def _create_sgd(inputs: OptimizerInputs, **options: Any) -> optim.Optimizer:
    return optim.SGD(inputs.tensors, fused=inputs.fused, **options)


def _create_nesterov(inputs: OptimizerInputs, **options: Any) -> optim.Optimizer:
    return _create_sgd(inputs, nesterov=options["momentum"] > 0, **options)


def _create_adam(
    inputs: OptimizerInputs, momentum: float, beta2: float = 0.999, **options: Any
) -> optim.Optimizer:
    return optim.Adam(
        inputs.tensors,
        betas=(momentum, beta2),
        eps=EPSILON,
        fused=inputs.fused,
        capturable=inputs.tensors[0].is_cuda,
        **options,
    )


def _create_adamw(inputs: OptimizerInputs, **options: Any) -> optim.Optimizer:
    return _create_adam(inputs, decoupled_weight_decay=True, **options)


def _create_rmsprop(inputs: OptimizerInputs, **options: Any) -> optim.Optimizer:
    """RMSprop has no fused kernel, but without momentum it equals Adam without bias correction.

    The bias correction vanishes at high step counts, so `step` starts at 10,000.
    """
    if options["momentum"] or not inputs.fused:
        capturable = inputs.tensors[0].is_cuda
        return optim.RMSprop(
            inputs.tensors, alpha=0.9, eps=EPSILON, capturable=capturable, **options
        )
    optimizer = _create_adam(inputs, beta2=0.9, **options)
    for tensor in inputs.tensors:
        optimizer.state[tensor] = create_adam_state(tensor, step=10_000)
    return optimizer


def _create_muon(inputs: OptimizerInputs, **options: Any) -> optim.Optimizer:
    return Muon(inputs.tensors, stacked=inputs.stacked, dtype=inputs.dtype, eps=EPSILON, **options)


@dataclass(frozen=True)
class OptimizerSpec:
    factory: Callable[..., optim.Optimizer]  # takes the inputs, lr, momentum and weight_decay
    default_lr: float  # of a study's initial trials
    low: float  # bounds of the default learning rate range
    high: float
    default_momentum: float = 0.9
    default_weight_decay: float = 0.0


OPTIMIZERS = {
    "adam": OptimizerSpec(_create_adam, 1e-3, 1e-4, 0.3),
    "adamw": OptimizerSpec(_create_adamw, 1e-3, 1e-4, 0.3, default_weight_decay=0.01),
    "rmsprop": OptimizerSpec(_create_rmsprop, 1e-3, 5e-5, 0.15, default_momentum=0.0),
    "sgd": OptimizerSpec(_create_sgd, 5e-2, 2e-3, 5.0, default_momentum=0.0),
    "nesterov": OptimizerSpec(_create_nesterov, 1e-2, 5e-4, 1.5),
    "muon": OptimizerSpec(_create_muon, 2e-2, 1e-3, 1.0),
}


def create_optimizer(inputs: OptimizerInputs, hyperparameters: Hyperparameters) -> optim.Optimizer:
    spec, lr = OPTIMIZERS[hyperparameters.optimizer], hyperparameters.lr
    momentum, weight_decay = hyperparameters.momentum, hyperparameters.weight_decay
    return spec.factory(
        inputs,
        lr=torch.tensor(float(lr), device=inputs.tensors[0].device) if inputs.use_lr_tensor else lr,
        momentum=float(spec.default_momentum if momentum is None else momentum),
        weight_decay=spec.default_weight_decay if weight_decay is None else weight_decay,
    )
