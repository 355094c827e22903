"""Select the best trial, and measure it on seeds that selected nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from statistics import median

from quickstudy.study.config.param_domain import Params
from quickstudy.study.config.search_space import SearchSpace, to_unit_interval
from quickstudy.study.errors import StudyError
from quickstudy.study.intervals import MIN_SEEDS_FOR_MEAN_INTERVAL
from quickstudy.study.optimization.pruning import PRUNE_THRESHOLD_FACTOR, build_stopping_config
from quickstudy.study.optimization.trial_runner import TrialRunner
from quickstudy.study.schema.results import SeedResult, TrialResult, merge_results
from quickstudy.study.schema.study import StudyOutcome, StudySnapshot
from quickstudy.study.storage.study_storage import StudyStorage

# Trials use the seeds from 0, and each later stage has its own range.
REEVALUATION_FIRST_SEED, FINAL_FIRST_SEED, FINAL_MODEL_FIRST_SEED = 1000, 2000, 3000
MAX_FINAL_SEEDS = FINAL_MODEL_FIRST_SEED - FINAL_FIRST_SEED
TOP_TRIAL_COUNT = 4
_MAX_ROUNDS = 3  # of TOP_TRIAL_COUNT re-evaluations, or of final evaluations that miss
_REEVALUATION_SEED_COUNT = 30
_LONG_TAIL_RATIO = 4  # of the slowest seed to the median
_MAX_CHEAP_SAMPLES = 300_000  # that one seed trains on
_SIMILAR_DISTANCE = 0.05  # of each searched range


def has_long_tail(runs: Sequence[SeedResult]) -> bool:
    """Whether a seed missed or was far slower than the median."""
    values = [run.objective_value for run in runs]
    return any(run.epochs is None for run in runs) or max(values) > _LONG_TAIL_RATIO * median(
        values
    )


def get_final_seed_count(seeds: int, is_cheap: bool, is_long_tailed: bool) -> int:
    """Return the default size of the final evaluation for a study with `--seeds seeds`."""
    count = max(seeds, MIN_SEEDS_FOR_MEAN_INTERVAL) if is_cheap else seeds
    factor = 4 if is_cheap else 3
    return min(count * factor if is_long_tailed else count, MAX_FINAL_SEEDS)


def select_distinct_trials(snapshot: StudySnapshot) -> list[int]:
    """Return the successful trials, best first, without near-copies of a better one."""
    results, evaluation = snapshot.results, snapshot.spec.evaluation
    selected: list[int] = []
    for number in snapshot.ranking:
        params = results[number].params
        if evaluation.is_successful(results[number]) and not any(
            _are_similar(params, results[other].params, snapshot.spec.space) for other in selected
        ):
            selected.append(number)
        if len(selected) == _MAX_ROUNDS * TOP_TRIAL_COUNT:
            break
    return selected


def _are_similar(first: Params, second: Params, space: SearchSpace) -> bool:
    def is_close(name: str) -> bool:
        if name not in space.searched_names or space.get_domain(name, first).choices:
            return first[name] == second[name]
        positions = [to_unit_interval(name, params, space) for params in (first, second)]
        return max(positions) - min(positions) < _SIMILAR_DISTANCE

    return first.keys() == second.keys() and all(map(is_close, first))


@dataclass(frozen=True)
class FinalEvaluation:
    """Each evaluation is stored when it ends, so that a resumed search repeats none."""

    runner: TrialRunner
    storage: StudyStorage
    snapshot: StudySnapshot
    set_stage: Callable[[str], None]
    on_selected: Callable[[int], None]  # called with a trial's number before its final evaluation

    def run(self) -> StudyOutcome:
        snapshot = self.snapshot
        candidates = select_distinct_trials(snapshot)
        reevaluations, rejected = self._reevaluate(candidates)
        if reevaluations:
            get_cost = snapshot.spec.evaluation.get_cost
            candidates = sorted(reevaluations, key=lambda number: get_cost(reevaluations[number]))
        finals: dict[int, TrialResult] = {}
        for number in candidates[:_MAX_ROUNDS]:
            finals[number] = self._evaluate_final(number, reevaluations.get(number))
            if snapshot.spec.evaluation.target is None or not finals[number].median_is_bound:
                rejected |= {other: result for other, result in finals.items() if other != number}
                break
        else:  # all missed on most seeds, and choosing among them would select by the final seeds
            number = (candidates or snapshot.ranking)[0]
        rejected.pop(number, None)
        return StudyOutcome(
            trials=len(snapshot.results),
            trial=number,
            reevaluations=reevaluations,
            rejected=rejected,
            final=finals.get(number),
        )

    def _reevaluate(
        self, candidates: list[int]
    ) -> tuple[dict[int, TrialResult], dict[int, TrialResult]]:
        """Return the top trials' results on fresh seeds, and those that made us try further ones.

        A race has already compared its candidates on further seeds, and is not repeated.
        """
        results, evaluation = self.snapshot.results, self.snapshot.spec.evaluation
        if len(candidates) < 2 or not all(map(self._is_cheap, candidates[:TOP_TRIAL_COUNT])):
            return {}, {}
        limit = PRUNE_THRESHOLD_FACTOR * evaluation.get_cost(results[candidates[0]])
        top = [
            number
            for number in candidates[:TOP_TRIAL_COUNT]
            if evaluation.target is None or evaluation.get_cost(results[number]) <= limit
        ]
        further = batched(candidates[len(top) :], TOP_TRIAL_COUNT, strict=False)
        seed_count = max(evaluation.seeds, _REEVALUATION_SEED_COUNT)
        seeds = range(REEVALUATION_FIRST_SEED, REEVALUATION_FIRST_SEED + seed_count)
        reevaluations: dict[int, TrialResult] = {}
        for numbers in (top, *further)[:_MAX_ROUNDS]:
            missed = dict(reevaluations)
            reevaluations |= self._load_or_train(numbers, seeds)
            if evaluation.target is None or any(
                result.outcome == "reached" for result in reevaluations.values()
            ):
                break
        return (reevaluations, missed) if len(reevaluations) > 1 else ({}, {})

    def _load_or_train(self, numbers: Sequence[int], seeds: range) -> dict[int, TrialResult]:
        stored = self.storage.load_evaluations()
        keys = {number: f"finalist {number}" for number in numbers}
        if missing := [number for number in numbers if keys[number] not in stored]:
            self.set_stage(f"Training the top trials on {len(seeds)} fresh seeds")
            batch = [self.snapshot.results[number].params for number in missing]
            results = self.runner.run_batch(batch, seeds, build_stopping_config(self.snapshot.spec))
            for number, result in zip(missing, results, strict=True):
                self.storage.set_attr(f"evaluation:{keys[number]}", result)
                stored[keys[number]] = result
        return {number: stored[key] for number, key in keys.items() if stored[key].complete}

    def _evaluate_final(self, number: int, reevaluation: TrialResult | None) -> TrialResult:
        spec, trial = self.snapshot.spec, self.snapshot.results[number]
        explicit_count, is_cheap = self.runner.settings.final_seeds, self._is_cheap(number)
        key = f"winner {number}" + (f" on {explicit_count} seeds" if explicit_count else "")
        if stored := self.storage.load_evaluations().get(key):
            return stored
        stopping = replace(
            build_stopping_config(spec), evaluate_test_set=True, count_whole_epochs=is_cheap
        )

        def get_count(*results: TrialResult | None) -> int:
            is_long_tailed = spec.evaluation.target is not None and any(
                has_long_tail(result.runs) for result in results if result
            )
            count = get_final_seed_count(spec.evaluation.seeds, is_cheap, is_long_tailed)
            return explicit_count or count

        def train(start: int, stop: int) -> TrialResult:
            self.set_stage(f"Training trial {number} on {stop - start} fresh seeds")
            seeds = range(FINAL_FIRST_SEED + start, FINAL_FIRST_SEED + stop)
            result = self.runner.run(trial.params, seeds, stopping)
            if result.error:
                raise StudyError(f"the final evaluation of trial {number} failed: {result.error}")
            return result

        self.on_selected(number)
        final = train(0, get_count(trial, reevaluation))
        if not final.median_is_bound and (count := get_count(final)) > final.seeds:
            final = merge_results(final, train(final.seeds, count))
        self.storage.set_attr(f"evaluation:{key}", final)
        return final

    def _is_cheap(self, number: int) -> bool:
        spec, result = self.snapshot.spec, self.snapshot.results[number]
        sample_count = result.epochs_trained / result.seeds * spec.data.epoch_size
        is_short = sample_count <= _MAX_CHEAP_SAMPLES
        return is_short and self.runner.is_seed_cheap(result.params, spec.evaluation)
