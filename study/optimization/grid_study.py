"""Run a fixed list of configurations as a study's trials, without racing or pruning."""

from collections.abc import Callable

from quickstudy.study.config.param_domain import Params
from quickstudy.study.optimization.trial_loop import TrialLoopConfig, run_trials
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySnapshot, TrialRecord
from quickstudy.study.storage.study_storage import StudyStorage


def run_grid(
    storage: StudyStorage,
    points: list[Params],
    evaluate: Callable[[Params], TrialResult],
    show_progress: Callable[[StudySnapshot], None],
) -> list[TrialResult]:
    """Evaluate the points that the study has not finished, and return every point's result.

    If `evaluate` raises, its point is retried on resume. The study may also hold other points.
    """

    def get_new_points(trials: list[TrialRecord]) -> list[Params]:
        started = [trial.params for trial in trials]
        return [point for point in points if point not in started]

    trials = storage.load_trials()
    config = TrialLoopConfig(
        propose=lambda trials: next(iter(get_new_points(trials)), None),
        evaluate=lambda leases: [evaluate(lease.params) for lease in leases],
        total=len(trials) + len(get_new_points(trials)),
    )
    run_trials(config, storage, show_progress)
    results = {frozenset(trial.params.items()): trial.result for trial in storage.load_trials()}
    return [result for point in points if (result := results.get(frozenset(point.items())))]
