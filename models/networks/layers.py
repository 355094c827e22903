"""Layers of the built-in networks. Each also accepts weights with a leading seed dimension."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.recipes import RANDOM_INTEGER_COUNT

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}


class LayerConfig(NamedTuple):
    width: int
    depth: int
    dropout: float

    def override(self, hyperparameters: Hyperparameters) -> LayerConfig:
        """Replace each default for which `hyperparameters` has a value."""
        given = {name: getattr(hyperparameters, name) for name in self._fields}
        return self._replace(**{name: value for name, value in given.items() if value is not None})


def _initialize_glorot(layer: nn.Linear | nn.Conv2d) -> None:
    """Apply Keras's default initialization, which the thesis used."""
    assert layer.bias is not None
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)


class _BlasLinear(torch.autograd.Function):
    """`F.linear` through NumPy's BLAS, which is faster than torch's MKL on AMD processors."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return _multiply_with_numpy(x, weight.T).add_(bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        x, weight = context.saved_tensors
        input_gradient = (
            _multiply_with_numpy(gradient, weight) if context.needs_input_grad[0] else None
        )
        return input_gradient, _multiply_with_numpy(gradient.T, x), gradient.sum(0)


def _multiply_with_numpy(a: Tensor, b: Tensor) -> Tensor:
    out = a.new_empty(len(a), b.shape[1])
    np.matmul(a.numpy(force=True), b.numpy(force=True), out=out.numpy())
    return out


class StackableLinear(nn.Linear):
    reset_parameters = _initialize_glorot
    blas = False  # set for one seed in float32 on a CPU

    def forward(self, x: Tensor) -> Tensor:
        if self.weight.ndim == 3:  # stacked: x is (seeds, batch, features)
            # With this operand order, the weight gradient needs no transposed copy.
            return torch.baddbmm(self.bias.unsqueeze(2), self.weight, x.mT).mT
        return _BlasLinear.apply(x, self.weight, self.bias) if self.blas else super().forward(x)


class StackableConv2d(nn.Conv2d):
    """A convolution with square kernels and "same" padding."""

    reset_parameters = _initialize_glorot
    onednn: torch.dtype | None = None  # if set, compute in oneDNN's layout and this dtype

    def __init__(self, channels: int, filters: int, side: int) -> None:
        super().__init__(channels, filters, side, padding=side // 2)

    def forward(self, x: Tensor) -> Tensor:
        if self.weight.ndim == 5:
            return self._forward_stacked(x)
        if self.onednn is None:
            return super().forward(x)
        assert self.bias is not None
        x = x if x.is_mkldnn else x.to_mkldnn(self.onednn)
        weight, bias = self.weight.to(self.onednn), self.bias.to(self.onednn)
        padding: Any = self.padding
        return torch.mkldnn_convolution(x, weight, bias, padding, self.stride, self.dilation, 1)

    def _forward_stacked(self, x: Tensor) -> Tensor:
        """Convolve x of shape (seeds, batch, channels, rows, columns) by im2col.

        A grouped convolution is slower, and in cuDNN it can propagate a NaN to the next group.
        """
        assert self.bias is not None
        side, _ = self.kernel_size
        windows = nn.functional.pad(x, [side // 2] * 4).unfold(3, side, 1).unfold(4, side, 1)
        patches = windows.permute(0, 1, 2, 5, 6, 3, 4).flatten(5).flatten(2, 4)
        filters = self.weight.flatten(2)
        if patches.shape[-1] > self.out_channels:
            y = filters[:, None] @ patches  # better GPU occupancy, but copies filters per sample
        else:
            y = torch.einsum("sfk,sbkp->sbfp", filters, patches)
        return (y + self.bias[:, None, :, None]).unflatten(3, x.shape[-2:])


class MaxPool2x2(nn.Module):
    """2x2 max pooling that skips computing the argmax indices when gradients are disabled."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 5:  # stacked
            return self.forward(x.flatten(0, 1)).unflatten(0, x.shape[:2])
        if x.is_mkldnn or torch.is_grad_enabled() or x.shape[-1] % 2 or x.shape[-2] % 2:
            return nn.functional.max_pool2d(x, (2, 2), (2, 2), (0, 0), (1, 1), ceil_mode=True)
        x = torch.maximum(x[..., ::2, :], x[..., 1::2, :])
        return torch.maximum(x[..., ::2], x[..., 1::2])


class PrecomputedDropout(nn.Dropout):
    """Dropout whose masks are windows into one precomputed random buffer per layer.

    Each sample's window starts at its entry in `mask_offsets`, which is drawn from its seed's
    generator. That is much cheaper than sampling a mask, and keeps the seeds independent under
    `vmap` and in a CUDA graph. Without `mask_offsets` this is `nn.Dropout`.
    """

    def __init__(self, p: float, layer: int) -> None:
        super().__init__(p)
        self.layer = layer
        self.mask_offsets: Tensor | None = None  # (..., batch), below RANDOM_INTEGER_COUNT
        self._masks: Tensor | None = None  # (RANDOM_INTEGER_COUNT + 1, features), a strided view

    def forward(self, x: Tensor) -> Tensor:
        if self.mask_offsets is None or not self.training or not self.p:
            return super().forward(x)
        if self._masks is None:
            keep = (
                np.random.default_rng(self.layer).random(RANDOM_INTEGER_COUNT + x.shape[-1])
                >= self.p
            )
            mask_buffer = torch.from_numpy(keep / (1 - self.p)).to(x.device, x.dtype)
            self._masks = mask_buffer.unfold(0, x.shape[-1], 1)
        return x * self._masks[self.mask_offsets]
