"""`--target auto`: derive a target that good configurations reach reliably.

As in AlgoPerf, the best configuration of a short pilot search trains again on further seeds, and
their scores set the target. The pilot's trials stay in the study, rescored from their curves.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.study.errors import StudyError
from quickstudy.study.optimization.objective import SearchObjective
from quickstudy.study.optimization.pruning import build_stopping_config
from quickstudy.study.optimization.trial_loop import TrialLoopConfig, run_trials
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySnapshot, StudySpec
from quickstudy.study.storage.trial_queue import TrialLease
from quickstudy.study.storage.trial_results import store_result

PILOT_TRIAL_COUNT = 6
PILOT_BUDGET_FRACTION = 0.25
_TARGET_SEEDS = range(3500, 3504)  # used by no other stage


def resolve_target(
    objective: SearchObjective, show_progress: Callable[[StudySnapshot], None]
) -> StudySpec:
    """Run the pilot, unless the study has a target, and return the spec with the target."""
    storage, runner, spec = objective.storage, objective.runner, objective.spec
    if not spec.evaluation.is_target_pending:
        return spec
    budget = math.ceil(PILOT_BUDGET_FRACTION * spec.evaluation.max_epochs)
    stopping = replace(build_stopping_config(spec), max_epochs=budget, always_validate_fully=True)

    def evaluate(leases: list[TrialLease]) -> list[TrialResult]:
        results = runner.run_batch([lease.params for lease in leases], range(1), stopping)
        return [each.model_copy(update={"is_estimate": not each.error}) for each in results]

    with storage.locks.hold_lock("pilot"):
        if not (stored := storage.load_spec()).evaluation.is_target_pending:
            return stored  # another worker ran the pilot
        trials = storage.load_trials()
        failed_count = sum(bool(trial.result) for trial in trials)
        total = min(PILOT_TRIAL_COUNT + failed_count, objective.settings.total_trials)
        config = TrialLoopConfig(
            objective.suggest, evaluate, total, get_batch_size=objective.get_batch_size
        )
        run_trials(config, storage, show_progress)
        pilot = {t.number: t.partial_result for t in storage.load_trials() if t.partial_result}
        best = min(pilot.values(), key=spec.evaluation.get_cost)
        target = _derive_target(runner.run(best.params, _TARGET_SEEDS, stopping), spec)
        evaluation = spec.evaluation.model_copy(update={"target": target})
        spec = spec.model_copy(update={"evaluation": evaluation})
        for number, result in pilot.items():
            rescored = rescore_result(result, build_stopping_config(spec))
            store_result(storage, spec, number, rescored, is_final=False)
        storage.set_attr("spec", spec)
    return spec


def _derive_target(result: TrialResult, spec: StudySpec) -> float:
    """Return the worst seed's best score, loosened to three significant digits."""
    if result.error or result.diverged_count == result.seeds:
        reason = result.error or "its seeds diverged"
        raise StudyError(f"--target auto: the pilot's best trial failed on fresh seeds: {reason}")
    sign = 1 if spec.evaluation.mode == "max" else -1
    worst = min(sign * run.score for run in result.runs if run.outcome != "diverged")
    digits = 2 - math.floor(math.log10(abs(worst) or 1))
    target = sign * round(math.floor(worst * 10**digits + 1e-9) / 10**digits, digits)
    if spec.evaluation.metric == "accuracy" and target <= spec.data.baseline:
        raise StudyError(
            f"--target auto: the pilot's best trial reached {target:.1%}, no more than the "
            f"majority class ({spec.data.baseline:.1%}); check the labels, or raise --max-epochs"
        )
    return target


def rescore_result(result: TrialResult, stopping: StoppingConfig) -> TrialResult:
    """Return a one-seed result without a target as if it had stopped at `stopping.target`."""
    (run,) = result.runs
    hit = next((epochs for epochs, _, score in result.curve if stopping.is_on_target(score)), None)
    if hit is None and run.outcome == "diverged":
        update: dict[str, object] = {"objective_value": 2.0 * stopping.max_epochs}
    else:
        epochs = run.stop_epoch if hit is None else hit
        update = {
            "outcome": "capped" if hit is None else "reached",
            "objective_value": epochs,
            "stop_epoch": epochs,
            "train_seconds": run.train_seconds * epochs / run.stop_epoch,
        }
    return result.model_copy(update={"runs": [run.model_copy(update=update)]})
