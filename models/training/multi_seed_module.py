"""A LightningModule that trains several of a trial's seeds in one `Trainer.fit`."""

import os
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise

import numpy as np
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor

from quickstudy.models.devices import use_deterministic_fp32
from quickstudy.models.metrics import compute_metric
from quickstudy.models.networks.registry import NETWORKS, build_network
from quickstudy.models.recipes import RANDOM_INTEGER_COUNT, get_lr_factor, has_lr_schedule
from quickstudy.models.training.early_stopping import EarlyStoppingTracker
from quickstudy.models.training.execution_plan import ExecutionPlan
from quickstudy.models.training.processes import silence_lightning
from quickstudy.models.training.pruning import StopCallback
from quickstudy.models.training.request import TrainingRequest
from quickstudy.models.training.results import Snapshot, ValidationPoint
from quickstudy.models.training.stacked_model import StackedModel
from quickstudy.models.training.tensor_data import TensorSplits
from quickstudy.models.training.validation import Validator
from quickstudy.models.training.validation_schedule import (
    ValidationInterval,
    get_batch_edges,
    split_epoch_into_intervals,
)

_MIN_DROPPED_SEEDS = 4  # copying a stack to remove fewer finished seeds saves nothing


class SeedGroup:
    """One StackedModel, with the random generators, validator and trackers of its seeds."""

    def __init__(
        self,
        request: TrainingRequest,
        plan: ExecutionPlan,
        splits: TensorSplits,
        epoch_size: int,
        trackers: Sequence[EarlyStoppingTracker],
    ) -> None:
        self.request, self.splits, self.trackers = request, splits, list(trackers)
        hyperparameters = request.hyperparameters
        self.steps_per_epoch = len(get_batch_edges(epoch_size, hyperparameters.batch_size)) - 1
        self.step_count = 0
        self.generators = [np.random.default_rng(tracker.seed) for tracker in trackers]
        networks = [
            build_network(hyperparameters, splits.shape, splits.classes, tracker.seed)
            for tracker in trackers
        ]
        self.stack = StackedModel(
            networks,
            hyperparameters,
            splits.train,
            bf16=plan.precision == "bf16",
            use_cuda_graph=plan.use_cuda_graph,
        )
        self.validator = Validator(self.stack, splits, request.stopping, plan.chunk_size)

    def train(self, interval: ValidationInterval) -> list[float]:
        """Run the interval's training steps, and return each seed's mean loss."""
        start_time, hyperparameters = time.perf_counter(), self.request.hyperparameters
        if interval.edges[0] == 0:
            draws = np.stack([self._draw_epoch(generator) for generator in self.generators], 1)
            self.epoch = torch.from_numpy(draws).to(self.splits.device)  # (2, seeds, samples)
        if hyperparameters.model not in NETWORKS and not self.stack.stacked:
            # Random layers use torch's global generator, so reseed it for this seed.
            torch.manual_seed(hash((self.trackers[0].seed, interval.epoch, interval.edges[0])))
        self.stack.loss_sum.zero_()
        for start, stop in pairwise(interval.edges):
            if has_lr_schedule(hyperparameters):
                max_epochs = self.request.stopping.max_epochs
                factor = get_lr_factor(
                    hyperparameters, self.steps_per_epoch, max_epochs, self.step_count
                )
                self.stack.set_learning_rate(factor * hyperparameters.lr)
            self.stack.step(self.epoch[:, :, start:stop])
            self.step_count += 1
        losses = (self.stack.loss_sum / (interval.edges[-1] - interval.edges[0])).tolist()
        seconds = (time.perf_counter() - start_time) / len(self.trackers)
        for tracker in self.trackers:
            tracker.train_seconds += seconds
        return losses

    def _draw_epoch(self, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return an epoch's sample indices, and a random integer per sample."""
        assert self.request.epoch_sampler is not None
        indices = self.request.epoch_sampler(generator)
        return indices, generator.integers(RANDOM_INTEGER_COUNT, size=len(indices))

    def validate(self, epochs: float, losses: list[float]) -> None:
        active = [i for i, tracker in enumerate(self.trackers) if tracker.is_active]
        if not epochs.is_integer() and all(self.trackers[i].outcome for i in active):
            return  # they only await a whole epoch on target
        stopping = self.request.stopping
        self.validator.select_samples(self.step_count * self.request.hyperparameters.batch_size)
        with self.stack.use_eval_weights():
            scores, exact = self.validator.validate(active, self._needs_full_pass(epochs))
            if not exact and any(stopping.is_too_slow(epochs, scores[i]) for i in active):
                scores, exact = self.validator.validate(active, full_pass=True)
            get_test_logits = cache(self.validator.compute_test_logits)  # one pass for all seeds
            for i in active:
                self.trackers[i].update_state(
                    ValidationPoint(epochs, losses[i], scores[i], exact),
                    partial(self._take_snapshot, i, exact, get_test_logits),
                )

    def _needs_full_pass(self, epochs: float) -> bool:
        """A seed that misses or is pruned is ranked by its best exact score, so it needs some."""
        stopping = self.request.stopping
        is_milestone = epochs == stopping.max_epochs or (epochs >= 2 and np.log2(epochs) % 1 == 0)
        is_past_threshold = stopping.screening and epochs > (stopping.prune_threshold or np.inf)
        return (
            stopping.always_validate_fully
            or stopping.keeps_best
            or is_milestone
            or is_past_threshold
        )

    def _take_snapshot(
        self, i: int, exact: bool, get_test_logits: Callable[[], Tensor]
    ) -> Snapshot:
        stopping, test_logits, test_score = self.request.stopping, None, None
        if stopping.evaluate_test_set:
            logits, labels = get_test_logits()[i].float(), self.splits.test.y.cpu()
            test_score = compute_metric(stopping.metric, logits, labels, self.stack.loss_name)
            test_logits = logits.numpy().copy()
        is_complete = exact and not stopping.screening
        return Snapshot(
            validation_correct=self.validator.margins[i] > 0 if is_complete else None,
            test_scores=test_logits,
            weights=self.stack.get_weights(i) if stopping.keep_weights else None,
            test_score=test_score,
        )

    def drop_finished_seeds(self) -> None:
        """Shrink the stack once half of its seeds have finished. A CUDA graph cannot shrink."""
        active = [i for i, tracker in enumerate(self.trackers) if tracker.is_active]
        finished_count = len(self.trackers) - len(active)
        if self.stack.graphs or not active or finished_count < max(len(active), _MIN_DROPPED_SEEDS):
            return
        self.stack.keep_seeds(active)
        self.validator.margins, self.epoch = self.validator.margins[active], self.epoch[:, active]
        self.trackers = [self.trackers[i] for i in active]
        self.generators = [self.generators[i] for i in active]


class MultiSeedModule(LightningModule):
    """One Lightning step covers all the minibatches between two validations."""

    def __init__(
        self,
        request: TrainingRequest,
        plan: ExecutionPlan,
        splits: TensorSplits,
        trackers: Sequence[EarlyStoppingTracker],
    ) -> None:
        super().__init__()
        assert request.epoch_sampler is not None
        self.automatic_optimization = False
        self.request = request
        self.epoch_size = len(request.epoch_sampler(np.random.default_rng(0)))
        self.groups = [
            SeedGroup(request, plan, splits, self.epoch_size, group)
            for group in ([trackers] if plan.stacked else [[tracker] for tracker in trackers])
        ]

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return [group.stack.optimizer for group in self.groups]

    def train_dataloader(self) -> Iterator[ValidationInterval]:
        stopping, batch_size = self.request.stopping, self.request.hyperparameters.batch_size
        for epoch in range(stopping.max_epochs):
            yield from split_epoch_into_intervals(
                epoch, self.epoch_size, batch_size, stopping.validate_within_epoch
            )

    def transfer_batch_to_device(self, batch: ValidationInterval, *_: object) -> ValidationInterval:
        return batch  # the data is already on the device

    def training_step(self, interval: ValidationInterval) -> None:
        for group in self.groups:
            if any(tracker.is_active for tracker in group.trackers):
                group.validate(interval.epochs, group.train(interval))
                group.drop_finished_seeds()

    def on_train_end(self) -> None:
        self.trainer.strategy.optimizers = []  # or Lightning copies their state to the CPU


def fit_seeds(
    request: TrainingRequest, plan: ExecutionPlan, splits: TensorSplits, callback: StopCallback
) -> None:
    """Train the seeds of `callback.trackers`, which receive the results."""
    device = splits.device
    with silence_lightning(), warnings.catch_warnings(action="ignore"), use_deterministic_fp32():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        module = MultiSeedModule(request, plan, splits, list(callback.trackers.values()))
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            plugins=[LightningEnvironment()],  # a single process, also under Slurm
            default_root_dir=os.devnull,  # under Slurm, `fit` resumes from any hpc_ckpt in it
            callbacks=[callback],
            max_epochs=1,
            barebones=True,
        )
        try:
            trainer.fit(module)
        except SystemExit as stop:  # Lightning raises this for SIGINT and SIGTERM
            raise KeyboardInterrupt from stop
        finally:  # Lightning's reference cycles would keep the weights alive
            module.groups.clear()
            trainer.strategy.optimizers = []
