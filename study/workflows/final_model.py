"""Train the best trial to its best validation score, test it, and log it in MLflow."""

import base64
import io
import math
from dataclasses import replace

import numpy as np

from quickstudy.data.dataset import DatasetSplits, Split
from quickstudy.data.images.decoding import to_pil_image
from quickstudy.models.errors import TrainingError
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.training.results import SeedTrainingOutput
from quickstudy.study.intervals import Interval, get_effective_sample_count, get_proportion_interval
from quickstudy.study.optimization.final_evaluation import FINAL_MODEL_FIRST_SEED
from quickstudy.study.optimization.pruning import build_stopping_config
from quickstudy.study.optimization.study_builder import get_default_max_epochs
from quickstudy.study.optimization.trial_runner import (
    TrialRunner,
    compute_subset_accuracies,
    get_correct_mask,
    to_hyperparameters,
)
from quickstudy.study.predictor import Predictor
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import FinalModelReport, Misclassification, StudySpec
from quickstudy.study.tracking.study_logger import MlflowStudyLogger
from quickstudy.study.workflows.model_staging import stage_model
lazy from quickstudy.study.workflows.final_checkpoint import save_checkpoint_model

_MISCLASSIFICATION_COUNT = 24


def plan_final_model(
    trial: TrialResult, spec: StudySpec, runner: TrialRunner
) -> tuple[range, StoppingConfig]:
    """Return the seeds and the stopping config of the final model's training."""
    evaluation, settings = spec.evaluation, runner.settings
    is_stacked = runner.is_stacked(trial.params, evaluation)
    max_epochs = early_stopping_epochs = evaluation.max_epochs
    # A LightningModule keeps the study's budget, on which its scheduler may depend.
    if runner.dataset and not runner.uses_lightning_backend(trial.params):
        default_epochs = get_default_max_epochs(runner.dataset)
        # The score may plateau before the target, so this is at least twice the trial's epochs.
        early_stopping_epochs = max(default_epochs // 5, 5, math.ceil(2 * trial.epochs))
        if not is_stacked:
            max_epochs = min(max(default_epochs // 6, 3, math.ceil(3 * trial.epochs)), max_epochs)
    elif settings.final_epochs:
        early_stopping_epochs = settings.final_epochs
    stopping = replace(
        build_stopping_config(spec),
        target=None,
        max_epochs=settings.final_epochs or max_epochs,
        early_stopping_epochs=early_stopping_epochs,
        validate_within_epoch=False,
        measure_seconds=False,
        evaluate_test_set=True,
        keep_weights=True,
    )
    seed_count = 2 if is_stacked else 1
    return range(FINAL_MODEL_FIRST_SEED, FINAL_MODEL_FIRST_SEED + seed_count), stopping


def train_final_model(
    trial: TrialResult,
    spec: StudySpec,
    runner: TrialRunner,
    mlflow_logger: MlflowStudyLogger,
    study_name: str,
) -> FinalModelReport:
    """Raises TrainingError if training fails, or diverges before the first validation."""
    seeds, stopping = plan_final_model(trial, spec, runner)
    sign = 1 if stopping.mode == "max" else -1
    # Whole epochs suffice, unless training diverges within the first.
    for config in (stopping, replace(stopping, validate_within_epoch=True)):
        output = runner.train(trial.params, seeds, config)
        if runs := [run for run in output.runs if math.isfinite(run.score)]:
            break
    else:
        raise TrainingError("training diverged before the first validation")
    run = max(runs, key=lambda run: sign * run.score)
    if run.checkpoint:
        report = save_checkpoint_model(run, trial.params, runner, mlflow_logger, study_name)
    else:
        report = _save_network(run, trial, spec, runner, mlflow_logger)
    update = {
        "max_epochs": stopping.max_epochs,
        "seconds": output.seconds,
        "train_step_seconds": output.train_step_seconds,
    }
    return report.model_copy(update=update)


def _save_network(
    run: SeedTrainingOutput,
    trial: TrialResult,
    spec: StudySpec,
    runner: TrialRunner,
    mlflow_logger: MlflowStudyLogger,
) -> FinalModelReport:
    dataset, hyperparameters = runner.dataset, to_hyperparameters(trial.params)
    assert dataset and run.weights and run.test_scores is not None and run.test_score is not None
    predictor = Predictor(hyperparameters, dataset.classes, dataset.preprocessor, run.weights)
    if not np.isfinite(run.test_scores).all():
        raise TrainingError("the trained network gives NaN or infinite scores on the test set")
    test, class_count = dataset.test, len(dataset.classes)
    correct = get_correct_mask(run.test_scores, test)
    confusion = np.zeros((class_count, class_count), int)
    np.add.at(confusion, (test.y, run.test_scores.argmax(1)), 1)
    with stage_model(predictor) as package:
        uri = mlflow_logger.log_model(package, trial.params)
    return FinalModelReport(
        epochs=next(point.epochs for point in run.curve if point.score == run.score),
        validation_accuracy=run.score,
        test_accuracy=run.test_score,
        test_interval=get_test_interval(correct, test, spec.evaluation.metric),
        test_by_subset=compute_subset_accuracies(correct, test, dataset.subset_names),
        confusion=confusion.tolist(),
        misclassifications=_find_misclassifications(predictor, dataset, np.flatnonzero(~correct)),
        uri=uri,
    )


def get_test_interval(correct: np.ndarray, split: Split, metric: str) -> Interval | None:
    """Return the interval of an accuracy, resampling groups if any. Other metrics have none."""
    if metric not in ("accuracy", "balanced"):
        return None
    weights = 1 / np.bincount(split.y)[split.y] if metric == "balanced" else np.ones(len(split.y))

    def compute_accuracy(counts: np.ndarray) -> float:
        return float(np.average(correct, weights=weights * counts))

    sample_count = weights.sum() ** 2 / np.square(weights).sum()  # Kish's effective sample size
    if split.groups is not None:
        sample_count = min(sample_count, get_effective_sample_count(compute_accuracy, split.groups))
    return get_proportion_interval(compute_accuracy(np.ones(len(correct))), sample_count)


def _find_misclassifications(
    predictor: Predictor, dataset: DatasetSplits, indices: np.ndarray
) -> list[Misclassification]:
    """Return the most confident of the misclassified test samples at `indices`."""
    if not len(indices):
        return []
    test, classes = dataset.test, dataset.classes
    probabilities = predictor.predict_probabilities(test.x[indices])
    order = np.argsort(-probabilities.max(1), kind="stable")[:_MISCLASSIFICATION_COUNT]
    return [
        Misclassification(
            origin=f"test sample {index}" if test.origin is None else str(test.origin[index]),
            label=classes[test.y[index]],
            prediction=classes[row.argmax()],
            probability=float(row.max()),
            png=_encode_thumbnail(dataset, index) if len(dataset.shape) == 3 else None,
        )
        for index, row in zip(indices[order], probabilities[order], strict=True)
    ]


def _encode_thumbnail(dataset: DatasetSplits, index: int) -> str:
    image = to_pil_image(dataset.preprocessor.restore_pixels(dataset.test.x[index : index + 1])[0])
    image.thumbnail((64, 64))
    image.save(png := io.BytesIO(), "PNG")
    return base64.b64encode(png.getvalue()).decode()
