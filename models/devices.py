"""Device selection and CPU capabilities."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
lazy from joblib import cpu_count

from quickstudy.models.errors import ModelError

_AVAILABILITY_CHECKS: dict[str, Callable[[], bool]] = {
    "cuda": torch.cuda.is_available,
    "mps": torch.backends.mps.is_available,
    "cpu": lambda: True,
}


def select_device(accelerator: str = "auto", worker: int = 0) -> torch.device:
    """Return the requested accelerator, or the best available. Workers get GPUs round-robin."""
    if accelerator == "auto":
        accelerator = next(name for name, available in _AVAILABILITY_CHECKS.items() if available())
    if not _AVAILABILITY_CHECKS[accelerator]():
        raise ModelError(
            f"--accelerator {accelerator} is not available in torch {torch.__version__}"
        )
    if accelerator == "cuda":
        return torch.device("cuda", worker % torch.cuda.device_count())
    return torch.device(accelerator)


def get_device_name(device: torch.device) -> str:
    return (
        f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)
    )


@contextmanager
def use_deterministic_fp32() -> Iterator[None]:
    """Disable TF32 and cuDNN's nondeterministic kernels, then restore the caller's flags."""
    backends: Any = torch.backends
    cudnn = backends.cudnn
    operators = (backends.cuda.matmul, backends.mkldnn.matmul, cudnn.conv, cudnn.rnn)
    precisions = [operator.fp32_precision for operator in operators]
    cudnn_flags = cudnn.deterministic, cudnn.benchmark
    # The older flags raise if they disagree with an operator's fp32_precision, so both are set.
    matmul_precision, allow_tf32 = "highest", True
    with suppress(RuntimeError):
        matmul_precision = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        allow_tf32 = cudnn.allow_tf32
    torch.set_float32_matmul_precision("highest")
    cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark = False, True, False
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(matmul_precision)
        cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark = allow_tf32, *cudnn_flags
        for operator, precision in zip(operators, precisions, strict=True):
            operator.fp32_precision = "none"  # inherits from torch.backends.fp32_precision
            if operator.fp32_precision != precision:
                operator.fp32_precision = precision


@contextmanager
def use_cpu_seed(seed: int | None) -> Iterator[None]:
    """Seed torch's CPU generator and restore its state on exit. None changes nothing."""
    with torch.random.fork_rng(devices=[], enabled=seed is not None):
        if seed is not None:
            torch.default_generator.manual_seed(seed)
        yield


def get_cpu_count() -> int:
    """Return the number of usable cores, respecting container and Slurm limits."""
    return min(cpu_count(), int(os.environ.get("SLURM_CPUS_PER_TASK") or 2**16))


def cpu_prefers_onednn() -> bool:
    """oneDNN's blocked layout makes a CNN 25% faster with AVX-512, and slower with AVX2."""
    capability = torch.backends.cpu.get_cpu_capability()
    return torch.backends.mkldnn.is_available() and capability == "AVX512"


def cpu_has_bf16() -> bool:
    """Return whether bf16 is native. Emulated bf16 is slower than float32."""
    return torch.backends.mkldnn.is_available() and bool(
        torch.cpu.get_capabilities().get("avx512_bf16")
    )
