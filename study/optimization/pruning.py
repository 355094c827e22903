"""When a trial stops: at the target, or pruned because it can no longer be the best."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.study.schema.evaluation import EvaluationConfig
from quickstudy.study.schema.study import StudySpec, TrialRecord

# A trial on all its seeds is pruned once it is certain to cost this many times the best trial.
PRUNE_THRESHOLD_FACTOR = 1.5


def build_stopping_config(spec: StudySpec) -> StoppingConfig:
    """Return the stopping config of a trial that is not pruned."""
    evaluation = spec.evaluation
    return StoppingConfig(
        target=evaluation.target,
        metric=evaluation.metric,
        mode=evaluation.mode,
        max_epochs=evaluation.max_epochs,
        measure_seconds=evaluation.objective == "seconds",
        validate_within_epoch=evaluation.objective != "score",
    )


def get_prune_threshold(evaluation: EvaluationConfig, trials: Sequence[TrialRecord]) -> float:
    costs = [evaluation.get_cost(t.result) for t in trials if t.result and t.result.complete]
    return PRUNE_THRESHOLD_FACTOR * min(costs, default=math.inf)


def with_prune_threshold(
    stopping: StoppingConfig, evaluation: EvaluationConfig, threshold: float
) -> StoppingConfig:
    """Return `stopping` with a threshold in the objective's unit. A score cannot be bounded."""
    if evaluation.target is None:
        return stopping
    if evaluation.objective == "seconds":
        return replace(stopping, prune_seconds=threshold)
    return replace(stopping, prune_threshold=threshold)


@contextmanager
def call_every_second(function: Callable[[], None]) -> Iterator[None]:
    def repeat() -> None:
        while not done.wait(1):
            with suppress(Exception):  # the trial's own write reports a storage fault
                function()

    done, thread = threading.Event(), threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
    thread.join()
