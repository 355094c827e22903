"""The objective of a search: suggest params, train them, and return a result for each trial."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from quickstudy.study.config.param_domain import Params
from quickstudy.study.config.settings import Settings
from quickstudy.study.optimization.pruning import (
    build_stopping_config,
    call_every_second,
    get_prune_threshold,
    with_prune_threshold,
)
from quickstudy.study.optimization.racing import (
    CANDIDATE_SEED_COUNT,
    get_screening_threshold,
    prune_candidates,
    race_candidates,
)
from quickstudy.study.optimization.sampler import suggest_params
from quickstudy.study.optimization.study_builder import get_initial_params
from quickstudy.study.optimization.trial_loop import TrialLoopConfig, run_trials
from quickstudy.study.optimization.trial_runner import TrialRunner
from quickstudy.study.schema.evaluation import EvaluationConfig
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySnapshot, StudySpec, TrialRecord
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.trial_queue import TrialLease

# Trials train in batches at fixed indices, and a batch sees only the results of earlier ones. That
# keeps all cores busy, and makes results independent of timing and of interruptions.
FIRST_BATCH_SIZE = 2  # small, because there is no prune threshold yet
BATCH_SIZE = 4
FIRST_RACE_INDEX = 30  # a long search also races at about twice, four times... as many trials


@dataclass(frozen=True)
class SearchObjective:
    runner: TrialRunner
    storage: StudyStorage
    spec: StudySpec
    settings: Settings

    def suggest(self, trials: list[TrialRecord]) -> Params | None:
        start = self._get_batch_start(len(trials))
        pending = [TrialRecord(t.number, "running", t.params) for t in trials[start:]]
        return suggest_params(self.spec, trials[:start] + pending, self.settings.sampler)

    def evaluate(self, leases: list[TrialLease]) -> list[TrialResult]:
        """Train a batch: screened on few seeds if seeds are expensive, else on all of them."""
        evaluation, trials = self.spec.evaluation, self.storage.load_trials()
        start = self._get_batch_start(sum(trial.number < leases[0].number for trial in trials))
        same_batch = {trial.number for trial in trials[start:] if trial.latest_result}

        def get_threshold() -> float:
            earlier = [t for t in self.storage.load_trials() if t.number not in same_batch]
            select = get_screening_threshold if self.is_racing else get_prune_threshold
            return select(evaluation, earlier)

        stopping = replace(build_stopping_config(self.spec), screening=self.is_racing)
        stopping = with_prune_threshold(stopping, evaluation, get_threshold())
        seeds = range(self._screening_seed_count if self.is_racing else evaluation.seeds)
        # Other workers may lower the threshold meanwhile.
        with call_every_second(lambda: self.runner.engine.lower_prune_threshold(get_threshold())):
            return self.runner.run_batch([lease.params for lease in leases], seeds, stopping)

    def optimize(
        self, deadline: float, show_progress: Callable[[StudySnapshot], None], wait: bool
    ) -> None:
        """Run the study's trials. With `wait`, also finish the last race."""
        total = self.settings.total_trials
        config = TrialLoopConfig(
            self.suggest, self.evaluate, total, deadline, self.get_batch_size, self._advance_race
        )
        run_trials(config, self.storage, show_progress, wait)
        if wait:
            with self.storage.locks.hold_lock("race"):
                race_candidates(self.runner, self.storage, self.spec)
            show_progress(self.storage.load_snapshot())

    @cached_property
    def is_racing(self) -> bool:
        """Racing pays unless all seeds are cheap."""
        return self.spec.evaluation.seeds > 1 and not self._all_models(self.runner.is_seed_cheap)

    def _all_models(self, predicate: Callable[[Params, EvaluationConfig], bool]) -> bool:
        return all(
            predicate(get_initial_params(self.spec, model), self.spec.evaluation)
            for model in self.spec.space.domains["model"].choices
        )

    def get_batch_size(self, index: int) -> int:
        if self.settings.workers > 1:
            return 1
        start = self._get_batch_start(index)
        return start + (BATCH_SIZE if start else FIRST_BATCH_SIZE) - index

    def _get_batch_start(self, index: int) -> int:
        if self.settings.workers > 1:
            return index
        return max(index - (index - FIRST_BATCH_SIZE) % BATCH_SIZE, 0)

    @cached_property
    def _screening_seed_count(self) -> int:
        """One, or as many as keep a batch on all cores. A stack takes three for little more."""
        count = max(self.runner.engine.cores // BATCH_SIZE, 1)
        if self._all_models(self.runner.is_stacked):
            count = CANDIDATE_SEED_COUNT
        return min(count, CANDIDATE_SEED_COUNT, self.spec.evaluation.seeds)

    def _advance_race(self) -> None:
        trials = self.storage.load_trials()
        waiting = [index for index, trial in enumerate(trials) if trial.partial_result]
        is_resuming = any(t.state == "waiting" and not t.partial_result for t in trials)
        if not waiting or is_resuming or not (release := self.storage.locks.try_acquire("race")):
            return
        race_index = FIRST_RACE_INDEX
        while race_index <= waiting[0]:
            race_index = 2 * race_index + FIRST_BATCH_SIZE  # stays on a batch boundary
        try:
            if len(trials) >= race_index:
                race_candidates(self.runner, self.storage, self.spec)
            else:
                prune_candidates(self.storage, self.spec)
        finally:
            release()
