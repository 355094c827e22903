"""The loop of one worker: lease a batch of trials, evaluate it, and store the results."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from quickstudy.study.errors import StudyError
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySnapshot
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.trial_queue import Propose, TrialLease, acquire_trials
from quickstudy.study.storage.trial_results import store_result

MAX_CONSECUTIVE_FAILURES = 5  # twice as many once a trial has worked


@dataclass(frozen=True)
class TrialLoopConfig:
    propose: Propose
    # A result that `is_estimate` leaves its trial waiting for `before_batch` to finish it.
    evaluate: Callable[[list[TrialLease]], list[TrialResult]]
    total: int
    deadline: float = float("inf")  # on the monotonic clock
    get_batch_size: Callable[[int], int] = lambda index: 1
    before_batch: Callable[[], None] = lambda: None


def run_trials(
    config: TrialLoopConfig,
    storage: StudyStorage,
    show_progress: Callable[[StudySnapshot], None],
    wait: bool = True,
) -> None:
    """Run trials until `config.total` have a result.

    With `wait`, also wait for other processes' trials, and take them over if a process dies.
    """
    spec, failure_count, has_worked = storage.load_spec(), 0, False

    def is_overdue() -> bool:
        return time.monotonic() >= config.deadline

    def get_batch_size(index: int) -> int:
        return int(not has_worked) if is_overdue() else config.get_batch_size(index)

    while True:
        show_progress(StudySnapshot(storage.name, spec, storage.load_trials(), None))
        config.before_batch()
        trials = storage.load_trials()
        show_progress(StudySnapshot(storage.name, spec, trials, None))
        results = [trial.latest_result for trial in trials if trial.latest_result]
        has_worked = any(result.runs for result in results)
        if failure_count >= MAX_CONSECUTIVE_FAILURES * (2 if has_worked else 1):
            error = next(result.error for result in reversed(results) if result.error)
            raise StudyError(f"{failure_count} trials in a row failed, the last with {error}")
        with acquire_trials(storage, spec, config.total, config.propose, get_batch_size) as leases:
            for lease, result in zip(
                leases, config.evaluate(leases) if leases else (), strict=True
            ):
                store_result(storage, spec, lease.number, result, is_final=not result.is_estimate)
                failure_count = failure_count + 1 if result.error else 0
        if not leases:
            is_settled = len(results) == len(storage.load_trials())
            if is_settled or not wait or (is_overdue() and has_worked):
                break
            time.sleep(0.2)
    if wait and results and not has_worked:
        raise StudyError(f"every trial failed, the last with {results[-1].error}")
