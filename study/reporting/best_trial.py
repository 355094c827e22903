"""Selection of the trial to report, and its comparison with other trials."""

from dataclasses import dataclass
from typing import Literal

from quickstudy.study.intervals import Interval, get_median_interval
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySnapshot, StudySpec


@dataclass(frozen=True)
class BestTrial:
    role: Literal["best trial", "best so far", "closest trial"]
    trial: int
    result: TrialResult  # the source of the reported figures


def get_best_trial(snapshot: StudySnapshot) -> BestTrial | None:
    """Return the trial to report; None if no trial is complete, or in a grid study."""
    outcome, ranking = snapshot.outcome, snapshot.ranking
    if outcome and snapshot.best:
        return BestTrial("best trial", outcome.trial, snapshot.best)
    if outcome and snapshot.confirmed:
        final = outcome.final if outcome.final and outcome.final.complete else None
        return BestTrial("closest trial", outcome.trial, final or snapshot.results[outcome.trial])
    if not ranking or is_grid_study(snapshot.spec):
        return None
    result = snapshot.results[ranking[0]]
    is_successful = snapshot.spec.evaluation.is_successful(result)
    return BestTrial("best so far" if is_successful else "closest trial", ranking[0], result)


def get_provisional_best(snapshot: StudySnapshot) -> TrialResult | None:
    """Return the best complete trial or, before the race completes one, the best estimate."""
    if ranking := snapshot.ranking:
        return snapshot.results[ranking[0]]
    results = (trial.latest_result for trial in snapshot.trials)
    trained = (result for result in results if result and result.runs)
    return min(trained, key=snapshot.spec.evaluation.get_cost, default=None)


def is_grid_study(spec: StudySpec) -> bool:
    """Return whether the trials were listed in advance, each with its own data and budget."""
    return not spec.evaluation.max_epochs


def get_paired_difference_interval(
    result: TrialResult, best: TrialResult, spec: StudySpec
) -> Interval | None:
    """Return the 95% interval of the median of `result - best` over their shared seeds.

    The interval is distribution-free, since misses give the differences a heavy tail.
    """
    get_value = spec.evaluation.get_seed_value
    best_values = {run.seed: get_value(run) for run in best.runs}
    return get_median_interval(
        [get_value(run) - best_values[run.seed] for run in result.runs if run.seed in best_values]
    )
