"""The training step, for one network or for several with stacked weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap

from quickstudy.models.devices import cpu_prefers_onednn
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.losses import get_training_loss
from quickstudy.models.networks.layers import PrecomputedDropout, StackableConv2d, StackableLinear
from quickstudy.models.networks.registry import NETWORKS
from quickstudy.models.optim.registry import OptimizerInputs, create_optimizer
from quickstudy.models.recipes import augment_images, has_lr_schedule, update_averages
from quickstudy.models.training.cuda_graphs import CudaGraphCache
from quickstudy.models.training.tensor_data import TensorSplit

_MIN_BLAS_WEIGHT_COUNT = 50_000  # below this, calling NumPy costs more than it saves


class StackedModel:
    """Independent networks of one architecture that are trained in the same kernel calls."""

    def __init__(
        self,
        networks: Sequence[nn.Module],
        hyperparameters: Hyperparameters,
        train: TensorSplit,
        *,
        bf16: bool = False,
        use_cuda_graph: bool = False,
    ) -> None:
        self.train, self.bf16, self.augment = train, bf16, hyperparameters.augment
        self.loss, self.loss_name = get_training_loss(hyperparameters), hyperparameters.loss
        self.stacked = len(networks) > 1
        device, dtype = train.x.device, train.x.dtype
        matmul_dtype = torch.bfloat16 if bf16 else dtype
        networks = [network.to(device, dtype) for network in networks]
        self.network = networks[0]
        self.dropouts = [m for m in self.network.modules() if isinstance(m, PrecomputedDropout)]
        if self.stacked:
            parameters, buffers = stack_module_state(networks)
            # Built-in layers accept stacked weights, which is up to 2x faster than `vmap`.
            self.uses_vmap = hyperparameters.model not in NETWORKS
            if not self.uses_vmap:
                for name, parameter in self.network.named_parameters():
                    parameter.data = parameters[name].data
                    parameters[name] = parameter
        else:
            if hyperparameters.model in NETWORKS:  # a user's network may rely on the usual layout
                self.network.to(memory_format=torch.channels_last)
                if device.type == "cpu":
                    _select_cpu_kernels(self.network, hyperparameters, matmul_dtype)
            parameters = dict(self.network.named_parameters())
            buffers = dict(self.network.named_buffers())
        self.tensors: dict[str, Tensor] = parameters | buffers  # each (seeds, ...) if stacked
        self.trained = [p for p in parameters.values() if p.requires_grad]
        use_lr_tensor = use_cuda_graph and has_lr_schedule(hyperparameters)
        inputs = OptimizerInputs(
            self.trained, self.stacked, matmul_dtype, use_lr_tensor=use_lr_tensor
        )
        self.optimizer = create_optimizer(inputs, hyperparameters)
        averaged = self.tensors if hyperparameters.ema else {}
        self.averages = {name: tensor.detach().clone() for name, tensor in averaged.items()}
        self.average_count = torch.zeros((), device=device, dtype=torch.int64)
        self.loss_sum = torch.zeros(len(networks), device=device, dtype=dtype)
        self.graphs = CudaGraphCache() if use_cuda_graph else None

    def set_learning_rate(self, lr: float) -> None:
        for group in self.optimizer.param_groups:
            if isinstance(group["lr"], Tensor):  # a CUDA graph reads it from there
                group["lr"].fill_(lr)
            else:
                group["lr"] = lr

    def step(self, batch: Tensor) -> None:
        """Train on `batch` of shape (2, seeds, samples): sample indices and random integers.

        A sample's integer selects its dropout masks and its augmentation.
        """
        if self.graphs:
            self.graphs.run(self._step, batch)
        else:
            self._step(batch)

    def _step(self, batch: Tensor) -> None:
        index, random_integers = batch
        x = augment_images(gather_rows(self.train.x, index), random_integers, self.augment)
        logits = self.compute_logits(x, random_integers)
        losses = self.loss(logits, self.train.y[index])  # (seeds, samples)
        (losses.sum() / index.shape[1]).backward()
        self.optimizer.step()
        for tensor in self.trained:
            tensor.grad = None
        self.loss_sum += losses.detach().sum(1)
        if self.averages:
            update_averages([*self.averages.values()], [*self.tensors.values()], self.average_count)
            self.average_count += 1

    @contextmanager
    def use_eval_weights(self) -> Iterator[None]:
        """Switch to eval mode without gradients and, with `ema`, to the averaged weights."""
        self.network.eval()
        self._swap_averages()
        with torch.no_grad():
            yield
        self._swap_averages()
        self.network.train()

    def _swap_averages(self) -> None:
        for name, average in self.averages.items():
            average.data, self.tensors[name].data = self.tensors[name].data, average.data

    def keep_seeds(self, seed_indices: list[int]) -> None:
        """Remove every other seed from a stack that has no CUDA graphs."""
        optimizer_state = [*state.values() for state in self.optimizer.state.values()]
        tensors = [*self.tensors.values(), *self.averages.values(), *optimizer_state, self.loss_sum]
        for tensor in tensors:
            if tensor.ndim:  # step counts are shared
                tensor.data = tensor.data[seed_indices]

    def compute_logits(self, x: Tensor, mask_offsets: Tensor | None = None) -> Tensor:
        """Map (seeds, samples, *shape) to (seeds, samples, classes)."""
        with torch.autocast(x.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
            if self.stacked and not self.uses_vmap:
                logits = self._forward(None, x, mask_offsets)
            elif self.stacked:
                axes = (0, 0, None if mask_offsets is None else 0)
                logits = vmap(self._forward, in_dims=axes)(self.tensors, x, mask_offsets)
            else:
                logits = self._forward(
                    None, x[0], None if mask_offsets is None else mask_offsets[0]
                )[None]
        return logits.to(x.dtype)

    def _forward(
        self, tensors: dict[str, Tensor] | None, x: Tensor, mask_offsets: Tensor | None
    ) -> Tensor:
        for dropout in self.dropouts:
            dropout.mask_offsets = mask_offsets
        return self.network(x) if tensors is None else functional_call(self.network, tensors, x)

    def get_weights(self, seed: int) -> dict[str, Tensor]:
        """Return a CPU copy of the `seed`-th network's parameters and buffers."""
        tensors = self.tensors
        if not self.stacked:  # a network may have replaced a buffer since the start
            tensors = tensors | dict(self.network.named_buffers())
        return {
            name: (tensor[seed] if self.stacked else tensor)
            .detach()
            .to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, tensor in tensors.items()
        }


def _select_cpu_kernels(
    network: nn.Module, hyperparameters: Hyperparameters, matmul_dtype: torch.dtype
) -> None:
    """Enable the fastest CPU kernels for an unstacked built-in network."""
    # In oneDNN's layout torch has no float64, and no gradient for sigmoid or tanh.
    onednn = (
        cpu_prefers_onednn()
        and matmul_dtype != torch.float64
        and hyperparameters.activation == "relu"
    )
    for layer in network.modules():
        if isinstance(layer, StackableLinear):
            layer.blas = (
                matmul_dtype != torch.bfloat16 and layer.weight.numel() > _MIN_BLAS_WEIGHT_COUNT
            )
        elif isinstance(layer, StackableConv2d) and onednn:
            layer.onednn = matmul_dtype


def gather_rows(x: Tensor, index: Tensor) -> Tensor:
    """Return `x[index]` through `index_select`, which is several times faster on a CPU."""
    return x.index_select(0, index.flatten()).unflatten(0, index.shape)
