"""The least that an epoch can cost on this CPU, from its matrix and memory rates.

python benchmarks/floor.py
"""

import timeit
from collections.abc import Callable

import numpy as np
import torch
from epochs import Case, build_cases
from peers import build_plain_network
from threadpoolctl import threadpool_limits
from torch.utils.flop_counter import FlopCounterMode

from quickstudy.models.devices import cpu_has_bf16, get_cpu_count

ADAM_BYTES = 28  # for each weight: it reads four floats and writes three


def _time_call(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=5, repeat=10)) / 5


def measure_flops_per_second() -> float:
    """Operations a second on one core, by the best of the libraries and precisions at hand."""
    x = torch.randn(1024, 1024)
    half = x.bfloat16()
    matmul_dtype = [lambda: x @ x, lambda: np.matmul(x.numpy(), x.numpy())]
    matmul_dtype += [lambda: half @ half] if cpu_has_bf16() else []
    return 2 * 1024**3 / min(map(_time_call, matmul_dtype))


def measure_bytes_per_second() -> float:
    """Bytes a second on one core, for arrays as large as the MLP's weights."""
    a, b = torch.randn(2, 1_300_000)
    return 3 * a.nbytes / _time_call(lambda: a.add_(b))


def count_epoch_work(case: Case) -> tuple[float, float]:
    """The operations of one epoch with its validation pass, and the bytes that Adam moves."""
    network, splits = build_plain_network(case.hyperparameters, case.splits, 0), case.splits
    with FlopCounterMode(display=False) as step:
        network(splits.train.x[:1]).sum().backward()
    with FlopCounterMode(display=False) as forward:
        network(splits.train.x[:1])
    steps = -(-splits.epoch_size // case.hyperparameters.batch_size)
    return (
        step.get_total_flops() * splits.epoch_size
        + forward.get_total_flops() * len(splits.validation.y),
        ADAM_BYTES * sum(weights.numel() for weights in network.parameters()) * steps,
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    threadpool_limits(1)
    matrix, memory = measure_flops_per_second(), measure_bytes_per_second()
    print(
        f"One core: {matrix / 1e9:.0f} GFLOP/s and {memory / 1e9:.0f} GB/s; {get_cpu_count()} cores"
    )
    for name, case in build_cases().items():
        operations, moved = count_epoch_work(case)
        floor = (operations / matrix + moved / memory) / get_cpu_count()
        amounts = f"{operations / 1e9:.3g} GFLOP | {moved / 1e9:.3g} GB"
        print(f"| {name} | {amounts} | {floor * 1000:.3g} ms |")
