"""Checks of a reported result against the test set: chance level, and the validation gap."""

import math

from quickstudy.study.intervals import get_proportion_interval
from quickstudy.study.reporting.formatting import (
    format_bare_metric,
    format_metric,
    format_score,
    is_accuracy,
)
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import FinalModelReport, StudySnapshot, StudySpec

_SELECTED_Z_SCORE = 3.0  # a validation score is the best of many epochs and trials
_LARGE_GAP = 0.1  # stated even if the test set is too small to confirm it
_MIN_GAP = 0.03  # stated if the validation accuracy is outside the test interval
_LARGE_RELATIVE_GAP = 0.2  # for metrics other than accuracies


def is_at_chance(snapshot: StudySnapshot) -> bool:
    """Return whether the test split cannot tell the best trial from a constant predictor."""
    return snapshot.best is not None and _fails_on_test(snapshot, snapshot.best.test_accuracy)


def describe_chance_level(snapshot: StudySnapshot) -> str | None:
    """Return a warning if the final evaluation or the saved model is at chance level."""
    spec, counts = snapshot.spec, _get_test_class_counts(snapshot)
    for subject, each in (("The", snapshot.best), ("The saved model's", get_saved_model(snapshot))):
        if each and each.test_accuracy is not None and _fails_on_test(snapshot, each.test_accuracy):
            chance = format_score(_get_chance_level(spec, counts)[0], spec)
            return (
                f"{subject} test {format_bare_metric(spec)} of "
                f"{format_score(each.test_accuracy, spec)} is not significantly better than the "
                f"{chance} of predicting the majority class ({round(sum(counts)):,} test samples)."
            )
    return None


def has_learned(snapshot: StudySnapshot, result: TrialResult) -> bool:
    """Return False if the hyperparameters of `result` are known to stay at chance level."""
    model, spec = get_saved_model(snapshot), snapshot.spec
    counts = _estimate_class_counts(spec, "validation")
    # A small --final-epochs can leave the model behind `result`, and then it says nothing.
    if model and not _is_within_chance(model.validation_accuracy, spec, counts, _SELECTED_Z_SCORE):
        return not _fails_on_test(snapshot, model.test_accuracy)
    return not _is_within_chance(result.score, spec, counts, _SELECTED_Z_SCORE)


def _fails_on_test(snapshot: StudySnapshot, score: float | None) -> bool:
    if score is None:
        return False
    spec, counts, model = snapshot.spec, _get_test_class_counts(snapshot), get_saved_model(snapshot)
    # The model's interval resamples groups, so it can be wider than the class counts suggest.
    if model and model.test_interval and model.test_accuracy is not None:
        margin = model.test_accuracy - model.test_interval[0]
        if _is_within_chance(score - margin, spec, counts, z_score=0):
            return True
    return _is_within_chance(score, spec, counts)


def _is_within_chance(
    score: float, spec: StudySpec, class_counts: list[float], z_score: float = 1.96
) -> bool:
    threshold = _get_chance_level(spec, class_counts, z_score)[1]
    return score <= threshold if spec.evaluation.mode == "max" else score >= threshold


def _get_chance_level(
    spec: StudySpec, class_counts: list[float], z_score: float = 1.96
) -> tuple[float, float]:
    """Return the score of a constant predictor, and the score that beats it by `z_score` errors.

    Both are NaN where the classes or the metric are unknown, so that comparisons are false.
    """
    if len(class_counts) < 2:
        return math.nan, math.nan
    metric, total = spec.evaluation.metric, sum(class_counts)
    fractions = [count / total for count in class_counts]
    # A mean over classes is as uncertain as a plain mean over this many samples.
    balanced_count = len(class_counts) ** 2 / sum(1 / count for count in class_counts)
    if metric == "loss":
        entropy = -sum(fraction * math.log(fraction) for fraction in fractions)
        return entropy, entropy - z_score**2 / (2 * total)  # a likelihood ratio test
    if metric == "auroc":
        return 0.5, 0.5 + z_score * math.sqrt(1 / (3 * balanced_count))
    if metric in ("balanced", "f1"):  # the macro F1 of any guess is at most 1 / classes
        chance, count = 1 / len(class_counts), balanced_count
    elif is_accuracy(spec):
        chance, count = max(fractions), total
    else:
        return math.nan, math.nan
    return chance, min(chance + z_score * math.sqrt(chance * (1 - chance) / count), 1 - 1e-9)


def get_baseline_accuracy(spec: StudySpec) -> float | None:
    """Return the validation accuracy of the majority class; None for other metrics."""
    if not (is_accuracy(spec) and spec.data.baseline):
        return None
    is_balanced = spec.evaluation.metric == "balanced"
    return 1 / len(spec.data.classes) if is_balanced else spec.data.baseline


def get_saved_model(snapshot: StudySnapshot) -> FinalModelReport | None:
    return snapshot.outcome.model if snapshot.outcome and snapshot.confirmed else None


def _get_test_class_counts(snapshot: StudySnapshot) -> list[float]:
    if (model := get_saved_model(snapshot)) and model.confusion:
        return [count for count in map(sum, model.confusion) if count]
    return _estimate_class_counts(snapshot.spec, "test")


def _estimate_class_counts(spec: StudySpec, split: str) -> list[float]:
    """Return the class counts of a stratified `split`; empty if the data has no known classes."""
    counts, size = spec.data.classes.values(), spec.data.splits.get(split, 0)
    return [size * count / sum(counts) for count in counts if count and size]


def describe_validation_gap(snapshot: StudySnapshot) -> str | None:
    """Return a warning if the validation score is much better than the test score."""
    spec, model = snapshot.spec, get_saved_model(snapshot)
    best = snapshot.best
    pairs = [("The", best.score, best.test_accuracy)] if best else []
    if model:
        pairs.append(("The saved model's", model.validation_accuracy, model.test_accuracy))
    for subject, validation, test in pairs:
        if test is not None and _is_large_gap(validation, test, spec):
            return (
                f"{subject} {format_metric(spec)} is {format_score(validation, spec)} on "
                f"validation but {format_score(test, spec)} on test. The search selects on "
                "the validation split, so the test figure is the better guide to new data."
            )
    return None


def _is_large_gap(validation: float, test: float, spec: StudySpec) -> bool:
    gap = validation - test if spec.evaluation.mode == "max" else test - validation
    is_fraction = is_accuracy(spec) or spec.evaluation.metric in ("f1", "auroc")
    if not (is_fraction and 0 <= test <= 1):
        return gap > _LARGE_RELATIVE_GAP * abs(validation)
    size = spec.data.splits.get("test")
    is_significant = bool(size and validation > get_proportion_interval(test, size)[1])
    return gap >= (_MIN_GAP if is_significant else _LARGE_GAP)


def get_warnings(snapshot: StudySnapshot) -> list[str]:
    """Return what a reader must know before trusting the reported result."""
    warnings = [describe_chance_level(snapshot), describe_validation_gap(snapshot)]
    outcome = snapshot.outcome
    if outcome and snapshot.confirmed:
        if outcome.rejected:
            missed = ", ".join(
                f"trial {number} ({result.reached} of {result.seeds} reached)"
                for number, result in outcome.rejected.items()
            )
            warnings.append(
                f"Fresh seeds of the top trials missed, so further trials were tried: {missed}."
            )
        if outcome.model_error:
            warnings.append(f"No model was saved: {outcome.model_error}")
    return [warning for warning in warnings if warning]
