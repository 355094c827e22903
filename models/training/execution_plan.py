"""Select stacking, precision and chunk size for an architecture on a device."""

from dataclasses import dataclass, replace

import torch
from lightning.pytorch import LightningModule
from torch.utils.flop_counter import FlopCounterMode

from quickstudy.models.constraints import estimate_training_bytes
from quickstudy.models.devices import cpu_has_bf16
from quickstudy.models.errors import ModelError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.registry import NETWORKS, build_network
from quickstudy.models.training.stacked_model import StackedModel, gather_rows
from quickstudy.models.training.tensor_data import TensorSplits

# Above this, arithmetic dominates Python overhead on a CPU, and stacking gains nothing.
_MAX_STACKED_STEP_FLOPS = 8e6
# Below this, casting to bf16 costs more than it saves.
_MIN_BF16_SAMPLE_FLOPS = 4e5
# Limits of the weights and optimizer state in one task, and of its seeds.
_MAX_TASK_BYTES = {"cpu": 2**29, "cuda": 2**31, "mps": 2**30}
_MAX_TASK_SEEDS = 128
_MAX_CONVOLUTION_TASK_SEEDS = 32  # stacked convolutions hold every seed's im2col patches


@dataclass(frozen=True, kw_only=True)
class ExecutionPlan:
    precision: str  # of matrix products: float32 or bf16
    uses_backend: bool = False  # whether a SeedBackend trains it, instead of the stacked engine
    stacked: bool = False  # whether seeds train with their weights stacked
    use_cuda_graph: bool = False
    chunk_size: int = 128  # samples per forward pass in validation
    sample_flops: float = 1.0  # of one forward pass
    min_task_seeds: int = 1  # a smaller stack is not worth a process of its own
    max_task_seeds: int = 1  # bounds a process's memory


def get_architecture(hyperparameters: Hyperparameters) -> Hyperparameters:
    """Reset the hyperparameters on which an ExecutionPlan does not depend."""
    names = ("model", "width", "depth", "batch_size", "arguments")
    return Hyperparameters(**{name: getattr(hyperparameters, name) for name in names})


def select_execution_plan(
    hyperparameters: Hyperparameters, splits: TensorSplits, precision: str
) -> ExecutionPlan:
    network = build_network(hyperparameters, splits.shape, splits.classes, 0)
    if isinstance(network, LightningModule):
        raise ModelError(
            f"{hyperparameters.model} returned a LightningModule, whose steps the stacked engine "
            "would ignore: give its class as --model"
        )
    network.to(splits.train.x.dtype).eval()
    with FlopCounterMode(display=False) as counter:
        network(splits.train.x[:2].cpu())
    flops = max(counter.get_total_flops() / 2, 1)
    has_convolutions = any("conv" in str(op) for op in counter.get_flop_counts().get("Global", {}))
    on_cpu, is_custom = splits.device.type == "cpu", hyperparameters.model not in NETWORKS
    seeds_per_overhead = _MAX_STACKED_STEP_FLOPS / (flops * hyperparameters.batch_size)

    # `vmap` makes convolutions grouped, and cuDNN's can propagate a NaN between groups.
    if has_convolutions:
        stacked = not on_cpu and not is_custom
    else:
        worth_stacking = not on_cpu or seeds_per_overhead > 1
        stacked = worth_stacking and (not is_custom or _is_stackable(hyperparameters, splits))
    if precision == "auto":
        prefers_bf16 = (
            on_cpu and cpu_has_bf16() and not is_custom and flops > _MIN_BF16_SAMPLE_FLOPS
        )
        precision = "bf16" if prefers_bf16 else "float32"
    chunk_flops = 1e9 if on_cpu else 4e9 if has_convolutions else 2e10  # im2col needs memory
    max_seeds = _MAX_CONVOLUTION_TASK_SEEDS if has_convolutions else _MAX_TASK_SEEDS
    fitting_seeds = _MAX_TASK_BYTES[splits.device.type] // max(estimate_training_bytes(network), 1)
    return ExecutionPlan(
        stacked=stacked,
        precision=precision,
        use_cuda_graph=splits.device.type == "cuda" and not is_custom,
        chunk_size=2 ** int(torch.tensor(chunk_flops / flops).log2().clamp(7, 13)),
        sample_flops=flops,
        min_task_seeds=min(max(int(seeds_per_overhead), 1), 8),
        max_task_seeds=min(max(fitting_seeds, 1), max_seeds),
    )


def _is_stackable(hyperparameters: Hyperparameters, splits: TensorSplits) -> bool:
    """Return whether a training step under `vmap` gives the same logits as one without it.

    It does not with random layers, data-dependent branches, or state outside buffers.
    """
    batch = torch.arange(8, device=splits.device).expand(2, 2, -1) % splits.epoch_size

    def compute_trained_logits(*seeds: int) -> torch.Tensor:
        networks = [
            build_network(hyperparameters, splits.shape, splits.classes, seed) for seed in seeds
        ]
        stack = StackedModel(networks, replace(hyperparameters, optimizer="sgd"), splits.train)
        stack.step(batch[:, : len(seeds)])
        stack.network.eval()
        return stack.compute_logits(gather_rows(splits.train.x, batch[0, : len(seeds)]))[-1]

    try:
        return torch.allclose(
            compute_trained_logits(0, 1), compute_trained_logits(1), rtol=1e-2, atol=1e-3
        )
    except Exception:
        return False
