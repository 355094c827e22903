"""Train hyperparameters on numbered seeds, and convert the engine's output to results."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Self

import numpy as np
import torch

from quickstudy.data.dataset import DatasetSplits, Split
from quickstudy.models.devices import get_device_name, select_device
from quickstudy.models.errors import ModelError, TrainingError
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.training.engine import TrainingEngine
from quickstudy.models.training.request import SeedBackend, TrainingOutput, TrainingRequest
from quickstudy.models.training.results import SeedTrainingOutput, StopReason, ValidationPoint
from quickstudy.models.training.tensor_data import TensorSplit, TensorSplits
from quickstudy.study.config.param_domain import Params
from quickstudy.study.config.search_space import get_extra_shares
from quickstudy.study.config.settings import SEEDS_PER_ROOT, Settings
from quickstudy.study.schema.evaluation import EvaluationConfig
from quickstudy.study.schema.results import Curve, SeedResult, TrialResult, build_failed_result

EngineOutput = TrainingOutput | TrainingError | ModelError

_MAX_CURVE_POINTS = 400
_MAX_SEED_CURVES = 30
_MAX_CHEAP_CPU_EPOCH_SIZE = 5000


def to_hyperparameters(params: Params) -> Hyperparameters:
    names = {field.name for field in fields(Hyperparameters)}
    values: dict[str, Any] = {name: params[name] for name in names & params.keys()}
    arguments = sorted(name for name in params if name.startswith(("model.", "data.", "trainer.")))
    return Hyperparameters(**values, arguments=tuple((name, params[name]) for name in arguments))


def to_tensor_splits(dataset: DatasetSplits) -> TensorSplits:
    train, validation, test = (
        TensorSplit(torch.from_numpy(split.x), torch.from_numpy(split.y))
        for split in dataset.splits
    )
    return TensorSplits(train, validation, test, len(dataset.classes), dataset.epoch_size)


def build_training_request(
    dataset: DatasetSplits | None,
    settings: Settings,
    params: Params,
    numbers: range,
    stopping: StoppingConfig,
) -> TrainingRequest:
    values: dict[str, Any] = {"mix": 0.0, "train_fraction": 1.0} | params
    shares, sampler = get_extra_shares(params), None
    if dataset:
        sampler = dataset.get_epoch_sampler(values["mix"], shares, values["train_fraction"])
    seeds = tuple(settings.seed * SEEDS_PER_ROOT + number for number in numbers)
    timeout = settings.trial_timeout
    return TrainingRequest(to_hyperparameters(params), sampler, seeds, stopping, timeout)


class TrialRunner:
    """Connects a dataset to the training engine. `dataset` is None for a user's DataModule."""

    def __init__(
        self,
        dataset: DatasetSplits | None,
        settings: Settings,
        worker: int = 0,
        cores: int | None = None,
        backend: SeedBackend | None = None,
    ) -> None:
        self.dataset, self.backend, self.settings = dataset, backend, settings
        device = select_device(settings.accelerator, worker)
        splits = to_tensor_splits(dataset) if dataset else None
        self.engine = TrainingEngine(splits, device, settings.precision, cores, backend)
        self.device = get_device_name(device)
        self.current_epochs = 0.0  # of the running batch, for progress displays
        self._prefetched: list[tuple[TrainingRequest, EngineOutput | None]] = []

    def start(self) -> None:
        """Fork the training processes. Call this before any thread starts."""
        self.engine.start()

    def is_stacked(self, params: Params, evaluation: EvaluationConfig) -> bool:
        """Whether several seeds train in one stack, for little more than the cost of one."""
        try:
            plan = self.engine.get_execution_plan(to_hyperparameters(params))
        except ModelError, TrainingError:  # the trials will report it
            return False
        return plan.stacked and evaluation.objective != "seconds"

    def is_seed_cheap(self, params: Params, evaluation: EvaluationConfig) -> bool:
        """Whether a hundred seeds take only seconds: stacked, on a GPU or on a small dataset."""
        is_small = self.dataset and self.dataset.epoch_size <= _MAX_CHEAP_CPU_EPOCH_SIZE
        is_fast = bool(is_small) or self.engine.device.type != "cpu"
        return is_fast and self.is_stacked(params, evaluation)

    def build_request(
        self, params: Params, numbers: range, stopping: StoppingConfig
    ) -> TrainingRequest:
        return build_training_request(self.dataset, self.settings, params, numbers, stopping)

    def uses_lightning_backend(self, params: Params) -> bool:
        return bool(self.backend and self.backend.handles(to_hyperparameters(params)))

    def prefetch(self, params: Params, numbers: range, stopping: StoppingConfig) -> None:
        """Train this along with the next batch, on a spare core, for a later call of `train`."""
        self._prefetched = [(self.build_request(params, numbers, stopping), None)]

    def train(self, params: Params, numbers: range, stopping: StoppingConfig) -> TrainingOutput:
        """Return the engine's output, with weights and test scores. Raises if training fails."""
        request = self.build_request(params, numbers, stopping)
        output = next((output for each, output in self._prefetched if each == request), None)
        self._prefetched = []
        output = output or self._train_batch([request])[0]
        if isinstance(output, Exception):
            raise output
        return output

    def run(self, params: Params, numbers: range, stopping: StoppingConfig) -> TrialResult:
        return self.run_batch([params], numbers, stopping)[0]

    def run_batch(
        self, batch: Sequence[Params], numbers: range, stopping: StoppingConfig
    ) -> list[TrialResult]:
        """Train each of `batch` on the seeds `numbers`. A fault gives a failed result."""
        started, results = time.time(), []
        outputs = self._train_batch([self.build_request(p, numbers, stopping) for p in batch])
        for params, output in zip(batch, outputs, strict=True):
            if isinstance(output, Exception):
                results.append(build_failed_result(params, str(output), started))
            else:
                results.append(self._build_result(params, output, stopping, started))
                started += output.seconds
        return results

    def _train_batch(self, requests: list[TrainingRequest]) -> list[EngineOutput]:
        pending = [request for request, output in self._prefetched if output is None]
        outputs = self.engine.train_batch([*pending, *requests], self._set_current_epochs)
        if pending:
            self._prefetched = list(zip(pending, outputs, strict=False))
        return outputs[len(pending) :]

    def _set_current_epochs(self, epochs: float) -> None:
        self.current_epochs = epochs

    def _build_result(
        self, params: Params, output: TrainingOutput, stopping: StoppingConfig, started: float
    ) -> TrialResult:
        if stopping.target is None and any(math.isnan(run.score) for run in output.runs):
            reason = f"a seed diverged before {stopping.metric} was first measured"
            return build_failed_result(params, reason, started)
        curve_count = _MAX_SEED_CURVES if stopping.evaluate_test_set else 0
        return TrialResult(
            params=params,
            runs=[self._to_seed_result(run, i < curve_count) for i, run in enumerate(output.runs)],
            curve=_average_curves([run.curve for run in output.runs]),
            started=started,
            seconds=output.seconds,
            train_step_seconds=output.train_step_seconds,
            device=self.device,
            precision=output.plan.precision,
            is_estimate=stopping.screening,
        )

    def _to_seed_result(self, run: SeedTrainingOutput, has_curve: bool) -> SeedResult:
        validation_by_subset, test_by_subset = {}, {}
        has_scores = run.outcome is not StopReason.DIVERGED
        if has_scores and (dataset := self.dataset):
            names, test = dataset.subset_names, dataset.test
            validation_by_subset = compute_subset_accuracies(
                run.validation_correct, dataset.validation, names
            )
            if run.test_scores is not None:
                correct = get_correct_mask(run.test_scores, test)
                test_by_subset = compute_subset_accuracies(correct, test, names)
        has_test_score = has_scores and run.test_score is not None and math.isfinite(run.test_score)
        return SeedResult(
            seed=run.seed,
            outcome=run.outcome.value,
            objective_value=run.objective_value,
            stop_epoch=run.stop_epoch,
            epochs_trained=run.epochs_trained,
            score=run.score if math.isfinite(run.score) else 0.0,
            train_seconds=run.train_seconds,
            validation_by_subset=validation_by_subset,
            whole_epochs=run.whole_epochs,
            test_accuracy=run.test_score if has_test_score else None,
            test_by_subset=test_by_subset,
            curve=_average_curves([run.curve]) if has_curve else [],
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.close()


def get_correct_mask(scores: np.ndarray, split: Split) -> np.ndarray:
    """Return whether each sample's prediction is correct. NaN is never correct."""
    return (scores.argmax(1) == split.y) & ~np.isnan(scores).any(1)


def compute_subset_accuracies(
    correct: np.ndarray | None, split: Split, names: tuple[str, ...]
) -> dict[str, float]:
    if correct is None or split.subset is None or len(correct) != len(split.y):
        return {}
    return {names[i]: float(correct[split.subset == i].mean()) for i in np.unique(split.subset)}


def _average_curves(curves: list[tuple[ValidationPoint, ...]]) -> Curve:
    points = defaultdict(list)
    for point in [*curve for curve in curves]:
        if math.isfinite(point.loss) and math.isfinite(point.score):
            points[point.epochs].append((point.loss, point.score))
    epochs = sorted(points)
    if len(epochs) > _MAX_CURVE_POINTS:
        positions = np.unique(np.geomspace(1, len(epochs), _MAX_CURVE_POINTS).round())
        epochs = [epochs[int(position) - 1] for position in positions]

    def average(epoch: float, column: int) -> float:
        return float(f"{sum(point[column] for point in points[epoch]) / len(points[epoch]):.5g}")

    return [(round(epoch, 8), average(epoch, 0), average(epoch, 1)) for epoch in epochs]
