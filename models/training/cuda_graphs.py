"""Replay a training step as a CUDA graph: one launch instead of dozens."""

from collections import Counter
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

_WARMUP_STEPS = 2  # eager steps, in which the optimizer and cuBLAS allocate their state


@cache
def _get_side_stream(device: int) -> torch.cuda.Stream:
    """Return a stream shared by all trials: cuBLAS keeps a workspace for each stream it sees."""
    return torch.cuda.Stream(device)


class CudaGraphCache:
    """One captured graph per batch shape. Every call of `run` executes exactly one step."""

    def __init__(self) -> None:
        self.stream = _get_side_stream(torch.cuda.current_device())
        self.calls: Counter[torch.Size] = Counter()
        self.graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def run(self, step: Callable[[Tensor], None], batch: Tensor) -> None:
        self.calls[batch.shape] += 1
        if self.calls[batch.shape] <= _WARMUP_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                step(batch)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if batch.shape not in self.graphs:
            graph, static = torch.cuda.CUDAGraph(), batch.clone()
            with torch.cuda.graph(graph, stream=self.stream):
                step(static)  # recorded, not run
            self.graphs[batch.shape] = graph, static
        graph, static = self.graphs[batch.shape]
        static.copy_(batch)
        graph.replay()
