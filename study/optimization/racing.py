"""Race the seeds: a trial starts on one seed, and earns more only while it can still win.

1. Screening: every trial trains one seed, validated on a subset.
2. The `CANDIDATE_COUNT` best train up to `CANDIDATE_SEED_COUNT` seeds in the same way.
3. The `SURVIVOR_COUNT` best train up to `SURVIVOR_SEED_COUNT` seeds in the same way.
4. The best trains all `--seeds` with exact validation, and completes. So does the runner-up, if
   the best turns out far worse than its estimate.

The other trials are pruned. Their estimates only rank them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from quickstudy.study.optimization.pruning import (
    build_stopping_config,
    get_prune_threshold,
    with_prune_threshold,
)
from quickstudy.study.optimization.trial_runner import TrialRunner
from quickstudy.study.schema.evaluation import EvaluationConfig
from quickstudy.study.schema.results import TrialResult, merge_results
from quickstudy.study.schema.study import StudySpec, TrialRecord
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.trial_results import store_result

CANDIDATE_COUNT = 6
CANDIDATE_SEED_COUNT = 3
SURVIVOR_COUNT = 2
SURVIVOR_SEED_COUNT = 6
# An exact value waits for the next validation, so it may exceed an estimate by this factor.
EXACT_FACTOR = 1.25
# One seed is noisy, so a candidate may cost this many times the best estimate.
SCREENING_FACTOR = 1.6


def get_screening_threshold(evaluation: EvaluationConfig, trials: Sequence[TrialRecord]) -> float:
    """Return the cost above which a screened trial is not a candidate."""
    costs = sorted(_get_costs(evaluation, trials).values())
    threshold = costs[CANDIDATE_COUNT - 1] if len(costs) >= CANDIDATE_COUNT else math.inf
    has_ratio_scale = evaluation.target is not None
    return min(threshold, SCREENING_FACTOR * costs[0]) if costs and has_ratio_scale else threshold


def prune_candidates(storage: StudyStorage, spec: StudySpec, count: int = CANDIDATE_COUNT) -> None:
    """Prune the waiting trials that are not among the best `count` trials."""
    trials = storage.load_trials()
    costs = _get_costs(spec.evaluation, trials)
    threshold = get_screening_threshold(spec.evaluation, trials)
    kept = [n for n in sorted(costs, key=costs.__getitem__)[:count] if costs[n] <= threshold]
    for trial in trials:
        if trial.partial_result and trial.number not in kept:
            store_result(storage, spec, trial.number, trial.partial_result)


def race_candidates(runner: TrialRunner, storage: StudyStorage, spec: StudySpec) -> None:
    """Finish every waiting trial. Each step is stored, so an interrupted race resumes."""
    evaluation = spec.evaluation
    prune_candidates(storage, spec)
    _add_screening_seeds(runner, storage, spec, CANDIDATE_SEED_COUNT)
    prune_candidates(storage, spec, SURVIVOR_COUNT)
    has_target = evaluation.target is not None  # else screening saves little over exact validation
    if has_target:
        _add_screening_seeds(runner, storage, spec, SURVIVOR_SEED_COUNT)
    while candidates := _load_candidates(storage, evaluation):
        (number, estimate), *others = candidates.items()
        result = _complete_candidate(runner, storage, spec, estimate)
        # The others are stored first, or a resumed race would take the next one for the best.
        for other_number, other in others if has_target and result.complete else ():
            if EXACT_FACTOR * evaluation.get_cost(other) >= evaluation.get_cost(result):
                store_result(storage, spec, other_number, other)
        store_result(storage, spec, number, result)


def _complete_candidate(
    runner: TrialRunner, storage: StudyStorage, spec: StudySpec, estimate: TrialResult
) -> TrialResult:
    """Return the result on all seeds, or `estimate` if that cannot beat a completed trial."""
    evaluation, trials = spec.evaluation, storage.load_trials()
    completed = [t.result for t in trials if t.result and t.result.complete]
    best_cost = min(map(evaluation.get_cost, completed), default=math.inf)
    can_win = evaluation.is_successful(estimate) and evaluation.get_cost(estimate) < best_cost
    if completed and not can_win:
        return estimate
    threshold = get_prune_threshold(evaluation, trials)
    stopping = with_prune_threshold(build_stopping_config(spec), evaluation, threshold)
    return runner.run(estimate.params, range(evaluation.seeds), stopping)


def _add_screening_seeds(
    runner: TrialRunner, storage: StudyStorage, spec: StudySpec, seed_count: int
) -> None:
    """Train each waiting trial until it has `seed_count` seeds, or all of them."""
    evaluation = spec.evaluation
    candidates = _load_candidates(storage, evaluation)
    seed_count = min(seed_count, evaluation.seeds)
    lacking = {n: result for n, result in candidates.items() if result.seeds < seed_count}
    is_open = len(candidates) > 1 and any(map(evaluation.is_successful, candidates.values()))
    if not lacking or not is_open:
        return
    first_seed = min(result.seeds for result in lacking.values())
    earlier = {
        number: result.model_copy(update={"runs": result.runs[:first_seed]})
        for number, result in candidates.items()
    }
    threshold = SCREENING_FACTOR * max(map(evaluation.get_cost, earlier.values()))
    stopping = replace(build_stopping_config(spec), screening=True)
    added = runner.run_batch(
        [result.params for result in lacking.values()],
        range(first_seed, seed_count),
        with_prune_threshold(stopping, evaluation, threshold),
    )
    for number, more in zip(lacking, added, strict=True):
        merged = merge_results(earlier[number], more)
        store_result(storage, spec, number, merged, is_final=bool(merged.error))


def _load_candidates(storage: StudyStorage, evaluation: EvaluationConfig) -> dict[int, TrialResult]:
    """Return the estimates of the waiting trials, best first."""
    estimates = {t.number: t.partial_result for t in storage.load_trials() if t.partial_result}
    return dict(sorted(estimates.items(), key=lambda item: evaluation.get_cost(item[1])))


def _get_costs(evaluation: EvaluationConfig, trials: Sequence[TrialRecord]) -> dict[int, float]:
    """Return the costs of the trials that are completed or still in the race."""
    return {
        trial.number: evaluation.get_cost(result)
        for trial in trials
        if (result := trial.latest_result) and (trial.partial_result or result.complete)
    }
