"""Train batches of requests: in this process on a GPU, or in a process pool on a CPU.

User code always trains in a child process, so that a crash or a hang cannot end the study.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, compress
from typing import Any, Self

import numpy as np
import torch

from quickstudy.models.devices import get_cpu_count
from quickstudy.models.errors import ModelError, TrainingError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.registry import NETWORKS
from quickstudy.models.training.early_stopping import EarlyStoppingTracker, StoppingConfig
from quickstudy.models.training.execution_plan import (
    ExecutionPlan,
    get_architecture,
    select_execution_plan,
)
from quickstudy.models.training.multi_seed_module import fit_seeds
from quickstudy.models.training.process_pool import PoolTask, ProcessPool
from quickstudy.models.training.processes import get_multiprocessing_context
from quickstudy.models.training.pruning import (
    PROGRESS_ROW_COUNT,
    SharedSeedProgress,
    StopCallback,
    truncate_at_prune_step,
)
from quickstudy.models.training.request import SeedBackend, TrainingOutput, TrainingRequest
from quickstudy.models.training.results import SeedTrainingOutput, StopReason
from quickstudy.models.training.tensor_data import EpochIndexSampler, TensorSplits

MAX_BATCH_SEEDS = 2048  # the capacity of the shared progress buffer; larger batches are split
_PROGRESS_SECONDS = 0.15


@dataclass(frozen=True)
class _TaskOutput:
    runs: list[SeedTrainingOutput]
    seconds: float
    train_step_seconds: float


@dataclass(frozen=True)
class _WorkerContext:
    """Per-process state: dataset tensors, device and the shared progress buffer."""

    cpu_splits: TensorSplits | None
    device: torch.device
    precision: str
    backend: SeedBackend | None
    buffer: Any  # shared memory behind SharedSeedProgress
    on_progress: list[Callable[[], None]]  # set only while training in the parent process

    @cached_property
    def splits(self) -> TensorSplits:
        assert self.cpu_splits is not None
        return self.cpu_splits.to(self.device)

    def get_progress(self, offset: int, seed_count: int) -> SharedSeedProgress:
        rows = np.frombuffer(self.buffer).reshape(PROGRESS_ROW_COUNT, MAX_BATCH_SEEDS)
        return SharedSeedProgress(rows[:, offset : offset + seed_count])

    def uses_backend(self, hyperparameters: Hyperparameters) -> bool:
        return self.backend is not None and self.backend.handles(hyperparameters)

    def select_plan(self, architecture: Hyperparameters) -> ExecutionPlan:
        return select_execution_plan(architecture, self.splits, self.precision)

    def fit(
        self, request: TrainingRequest, plan: ExecutionPlan, offset: int, seed_indices: list[int]
    ) -> _TaskOutput:
        start = time.perf_counter()
        trackers = [EarlyStoppingTracker(request.seeds[i], request.stopping) for i in seed_indices]
        callback = StopCallback(
            dict(zip(seed_indices, trackers, strict=True)),
            self.get_progress(offset, len(request.seeds)),
            next(iter(self.on_progress), None),
        )
        if self.backend and plan.uses_backend:
            (tracker,) = trackers
            self.backend.fit_seed(
                request, tracker, callback.should_stop, self.cpu_splits, self.device, self.precision
            )
            if tracker.outcome is None and not callback.is_pruned:  # ended by the user's callback
                tracker.outcome = StopReason.EARLY_STOPPED
                callback.should_stop()
        else:
            fit_seeds(request, plan, self.splits, callback)
        return _TaskOutput(
            [tracker.get_output() for tracker in trackers],
            time.perf_counter() - start,
            sum(tracker.train_seconds for tracker in trackers),
        )


class TrainingEngine:
    """Owns the on-device dataset and the process pool for the duration of a study."""

    def __init__(
        self,
        splits: TensorSplits | None,
        device: torch.device,
        precision: str = "auto",
        cores: int | None = None,
        backend: SeedBackend | None = None,
    ) -> None:
        self.device, self.precision = device, precision
        self.cores = (cores or get_cpu_count()) if device.type == "cpu" else 1
        buffer = get_multiprocessing_context().RawArray("d", PROGRESS_ROW_COUNT * MAX_BATCH_SEEDS)
        self._context = _WorkerContext(splits, device, precision, backend, buffer, [])
        self._plans: dict[Hyperparameters, ExecutionPlan] = {}
        self._pool: ProcessPool | None = None
        self._progress: list[SharedSeedProgress] = []  # of the running, prunable requests

    def start(self, process_count: int | None = None) -> None:
        """Start the CPU pool. Call this early: forking is safe only before other threads exist."""
        if self.device.type == "cpu" and self._pool is None:
            self.cores = min(self.cores, process_count or self.cores)
            self._get_pool()

    def _get_pool(self) -> ProcessPool:
        if self._pool is None:
            context = replace(self._context)  # without this process's copy of the data on a GPU
            # A CUDA error corrupts its process's context for good.
            self._pool = ProcessPool(self.cores, context, self.device.type != "cpu")
        return self._pool

    def get_execution_plan(self, hyperparameters: Hyperparameters) -> ExecutionPlan:
        """Raises ModelError or TrainingError if the network cannot be built and run."""
        request = TrainingRequest(hyperparameters, None, (), StoppingConfig())
        return _raise_if_error(self._select_plans([request])[0])

    def train(
        self,
        hyperparameters: Hyperparameters,
        epoch_sampler: EpochIndexSampler | None,
        seeds: Sequence[int],
        stopping: StoppingConfig,
    ) -> TrainingOutput:
        """Train a batch of one request, and raise its error if it fails."""
        request = TrainingRequest(hyperparameters, epoch_sampler, seeds, stopping)
        return _raise_if_error(self.train_batch([request])[0])

    def train_batch(
        self,
        requests: Sequence[TrainingRequest],
        on_progress: Callable[[float], None] | None = None,
    ) -> list[TrainingOutput | TrainingError | ModelError]:
        """Train all the requests' seeds, and return each request's output or error.

        A request's result depends neither on timing nor on the other requests. `on_progress` is
        called in this thread, several times a second, with the seeds' mean epochs so far.
        """
        *offsets, seed_count = accumulate((len(request.seeds) for request in requests), initial=0)
        if seed_count > MAX_BATCH_SEEDS:
            if len(requests) == 1:
                raise ValueError(f"a request takes at most {MAX_BATCH_SEEDS} seeds: {seed_count}")
            return [*self.train_batch([request], on_progress) for request in requests]
        results = self._select_plans(requests)
        progress, tasks, costs = [], [], {}
        for index, (request, plan) in enumerate(zip(requests, results, strict=True)):
            progress.append(self._context.get_progress(offsets[index], len(request.seeds)))
            progress[index].reset(request.stopping.prune_threshold)
            if isinstance(plan, ExecutionPlan):
                parts = _partition_seeds(request, plan, self.cores)
                epochs = min(request.stopping.max_epochs, progress[index].prune_threshold)
                costs[index] = plan.sample_flops * len(parts[0]) * epochs
                for seed_indices in parts:
                    arguments = (request, plan, offsets[index], seed_indices)
                    tasks.append(PoolTask(_WorkerContext.fit, arguments, index, request.timeout))
        tasks.sort(key=lambda task: -costs[task.request_index])  # longest first

        is_prunable = [request.stopping.prune_threshold is not None for request in requests]
        self._progress, start = list(compress(progress, is_prunable)), time.perf_counter()
        epochs_elapsed = self._context.get_progress(0, seed_count).epochs_elapsed
        outputs = self._run_tasks(tasks, requests, _throttle_progress(on_progress, epochs_elapsed))
        self._progress = []
        task_seconds = sum(output.seconds for output in outputs if isinstance(output, _TaskOutput))
        wall_fraction = min((time.perf_counter() - start) / max(task_seconds, 1e-9), 1)
        for index in costs:
            own = [o for task, o in zip(tasks, outputs, strict=True) if task.request_index == index]
            threshold = progress[index].prune_threshold
            results[index] = _merge_task_outputs(own, results[index], threshold, wall_fraction)
        return results

    def lower_prune_threshold(self, prune_threshold: float) -> None:
        """Lower the threshold of each running request that has one. Thread-safe."""
        for progress in self._progress:
            progress.lower_prune_threshold(prune_threshold)

    def _select_plans(self, requests: Sequence[TrainingRequest]) -> list[Any]:
        """Return each request's ExecutionPlan, or the error of building its network."""
        architectures = [get_architecture(request.hyperparameters) for request in requests]
        tasks: dict[Hyperparameters, PoolTask] = {}
        for index, (request, key) in enumerate(zip(requests, architectures, strict=True)):
            if self._context.uses_backend(request.hyperparameters):
                precision = "float32" if self.precision == "auto" else self.precision
                self._plans[key] = ExecutionPlan(precision=precision, uses_backend=True)
            elif key not in self._plans:
                tasks[key] = PoolTask(_WorkerContext.select_plan, (key,), index, request.timeout)
        outputs = self._run_tasks(list(tasks.values()), requests, lambda: None)
        selected = dict(zip(tasks, outputs, strict=True))
        self._plans |= {key: p for key, p in selected.items() if isinstance(p, ExecutionPlan)}
        plans = [selected.get(key) or self._plans[key] for key in architectures]
        return [
            replace(plan, stacked=False)
            if isinstance(plan, ExecutionPlan) and request.stopping.measure_seconds
            else plan
            for request, plan in zip(requests, plans, strict=True)
        ]

    def _run_tasks(
        self,
        tasks: Sequence[PoolTask],
        requests: Sequence[TrainingRequest],
        on_poll: Callable[[], None],
    ) -> list[Any]:
        pooled, results = {}, {}
        elapsed = [0.0] * len(requests)
        for index, task in enumerate(tasks):
            if self._needs_pool(requests[task.request_index].hyperparameters):
                pooled[index] = task
                continue
            start = time.monotonic() - elapsed[task.request_index]
            self._context.on_progress[:] = [partial(_poll_in_process, task, start, on_poll)]
            try:
                results[index] = task.run(self._context)
            finally:
                self._context.on_progress.clear()
            elapsed[task.request_index] = time.monotonic() - start
        if pooled:
            results |= zip(pooled, self._get_pool().run([*pooled.values()], on_poll), strict=True)
        return [results[index] for index in range(len(tasks))]

    def _needs_pool(self, hyperparameters: Hyperparameters) -> bool:
        is_user_code = hyperparameters.model not in NETWORKS
        return (
            self.device.type == "cpu" or is_user_code or self._context.uses_backend(hyperparameters)
        )

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _partition_seeds(request: TrainingRequest, plan: ExecutionPlan, cores: int) -> list[list[int]]:
    """Split the indices of the request's seeds into tasks."""
    seed_count = len(request.seeds)
    if plan.stacked:
        task_count = min(cores, math.ceil(seed_count / plan.min_task_seeds))
    elif request.stopping.prune_threshold is not None:
        task_count = min(cores, seed_count)  # the bound rises fastest if all seeds run in lockstep
    else:
        task_count = seed_count  # a free core takes the next seed
    task_count = max(task_count, math.ceil(seed_count / plan.max_task_seeds))
    return [part.tolist() for part in np.array_split(np.arange(seed_count), task_count)]


def _merge_task_outputs(
    outputs: list[Any], plan: ExecutionPlan, prune_threshold: float, wall_fraction: float
) -> TrainingOutput | Exception:
    for output in outputs:
        if isinstance(output, Exception):
            return output
    return TrainingOutput(
        truncate_at_prune_step([*output.runs for output in outputs], prune_threshold),
        wall_fraction * sum(output.seconds for output in outputs),
        wall_fraction * sum(output.train_step_seconds for output in outputs),
        plan,
    )


def _throttle_progress(
    on_progress: Callable[[float], None] | None, epochs_elapsed: np.ndarray
) -> Callable[[], None]:
    next_time = 0.0

    def report_progress() -> None:
        nonlocal next_time
        if on_progress and time.monotonic() >= next_time:
            next_time = time.monotonic() + _PROGRESS_SECONDS
            on_progress(float(epochs_elapsed.mean()))

    return report_progress


def _poll_in_process(task: PoolTask, start: float, on_poll: Callable[[], None]) -> None:
    """Enforce the timeout after each validation. A built-in network cannot hang between two."""
    if task.timeout is not None and time.monotonic() - start > task.timeout:
        raise task.create_timeout_error()
    on_poll()


def _raise_if_error[T](result: T | Exception) -> T:
    if isinstance(result, Exception):
        raise result
    return result
