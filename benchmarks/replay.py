"""Replay the product's sampler and race on recorded results, to choose their defaults.

python benchmarks/replay.py [TASK ...]

A suggestion gets seeds drawn from the recorded cell with the nearest learning rate. A cell's true
cost is the mean of all its recorded seeds. These figures choose defaults; they are no speed claim.
"""

import math
import random
import sys
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import fmean, median
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import optuna
from recordings import load_recording
from tasks import format_row, is_available

from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.study.config.param_domain import Params
from quickstudy.study.config.settings import DEFAULT_TRIALS, Settings
from quickstudy.study.optimization import racing
from quickstudy.study.optimization.objective import SearchObjective
from quickstudy.study.schema.results import SeedResult, TrialResult
from quickstudy.study.schema.study import StudySnapshot, StudySpec, TrialRecord
from quickstudy.study.storage.trial_queue import TrialLease

SEARCH_COUNT = 40
TASK_NAMES = ("shapes", "digits", "wine", "adult", "fashion")


@dataclass
class Replay:
    """Stands in for both the runner and the storage of one search."""

    cells: list[TrialResult]
    rng: random.Random
    is_racing: bool
    trials: list[TrialRecord] = field(default_factory=list)
    epochs_trained: float = 0.0
    engine = SimpleNamespace(cores=2, lower_prune_threshold=lambda threshold: None)

    def find_cell(self, params: Params) -> TrialResult:
        names = ("model", "optimizer")
        cells = [c for c in self.cells if all(c.params[name] == params[name] for name in names)]
        return min(cells, key=lambda cell: abs(math.log(cell.params["lr"] / params["lr"])))

    def is_seed_cheap(self, *_: object) -> bool:
        return not self.is_racing

    is_stacked = is_seed_cheap

    def run(self, params: Params, seeds: range, stopping: StoppingConfig) -> TrialResult:
        runs = self.rng.choices(self.find_cell(params).runs, k=len(seeds))
        threshold = stopping.prune_threshold or math.inf
        if fmean(run.objective_value for run in runs) > threshold:
            runs = [_prune_seed(run, threshold) for run in runs]
        self.epochs_trained += sum(run.stop_epoch for run in runs)
        return TrialResult(params=params, runs=runs, is_estimate=stopping.screening)

    def run_batch(self, batch: list[Params], *arguments: Any) -> list[TrialResult]:
        return [self.run(params, *arguments) for params in batch]

    def load_trials(self) -> list[TrialRecord]:
        return list(self.trials)

    def store_result(
        self, _: StudySpec, number: int, result: TrialResult, is_final: bool = True
    ) -> None:
        results = (result, None, None) if is_final else (None, None, result)
        self.trials[number] = TrialRecord(number, "finished", result.params, *results)


@cache
def load_cells(task: str) -> tuple[StudySpec, list[TrialResult]]:
    """A seed that was recorded only as a bound counts as a hit at its imputed cost."""
    spec, cells = load_recording(task)

    def impute(run: SeedResult, cell: TrialResult) -> SeedResult:
        # Another seed's divergence prunes a seed at once, which says nothing about its own cost.
        source = cell if cell.diverged_count else TrialResult(params={}, runs=[run])
        cost = spec.evaluation.get_cost(source)
        update = {"outcome": "reached", "objective_value": cost, "stop_epoch": cost}
        return run.model_copy(update=update) if run.outcome == "capped" else run

    return spec, [c.model_copy(update={"runs": [impute(r, c) for r in c.runs]}) for c in cells]


def _prune_seed(run: SeedResult, threshold: float) -> SeedResult:
    """The recorded curve is not kept, so the pruned score is extrapolated from the seed's cost."""
    if run.objective_value <= threshold:
        return run
    score = run.score * (0.85 + 0.15 * threshold / run.objective_value)
    update = {"objective_value": threshold, "stop_epoch": threshold, "score": score}
    return run.model_copy(update=update | {"outcome": "capped"})


def replay_search(task: str, sampler: str, is_racing: bool, seed: int) -> tuple[float, bool, float]:
    """Return the best trial's true cost over the best cell's, whether a trial within 10% of that
    was tried but lost, and the epochs trained."""
    spec, cells = load_cells(task)
    spec = spec.model_copy(update={"evaluation": spec.evaluation.model_copy(update={"seed": seed})})
    replay: Any = Replay(cells, random.Random(seed), is_racing)
    objective = SearchObjective(replay, replay, spec, Settings(sampler=sampler))
    with patch.object(racing, "store_result", Replay.store_result):
        while (start := len(replay.trials)) < DEFAULT_TRIALS:
            for number in range(start, start + objective.get_batch_size(start)):
                params = objective.suggest(replay.load_trials())
                replay.trials.append(TrialRecord(number, "running", params))
            leases = [TrialLease(trial.number, trial.params) for trial in replay.trials[start:]]
            for lease, result in zip(leases, objective.evaluate(leases), strict=True):
                replay.store_result(spec, lease.number, result, not result.is_estimate)
            racing.prune_candidates(replay, spec)
        racing.race_candidates(replay, replay, spec)
    get_cost = spec.evaluation.get_cost
    lowest = min(get_cost(cell) for cell in cells if cell.seeds == max(c.seeds for c in cells))
    ratios = [get_cost(replay.find_cell(trial.params)) / lowest for trial in replay.trials]
    ratio = ratios[replace(StudySnapshot("", spec, [], None), trials=replay.trials).ranking[0]]
    return ratio, min(ratios) <= 1.1 < ratio, replay.epochs_trained


def summarize_replays(task: str, sampler: str, is_racing: bool, count: int = SEARCH_COUNT) -> str:
    searches = [replay_search(task, sampler, is_racing, seed) for seed in range(count)]
    ratios, losses, epochs = zip(*searches, strict=True)
    return format_row(
        task,
        f"{sampler}, {'racing' if is_racing else 'all seeds'}",
        sum(ratio <= 1.1 for ratio in ratios),
        sum(losses),
        f"{median(ratios):.2f}",
        f"{max(ratios):.2f}",
        f"{fmean(epochs):.0f}",
    )


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(format_row("Task", "Search", "Within 10%", "Tried but lost", "Median", "Worst", "Epochs"))
    for name in sys.argv[1:] or filter(is_available, TASK_NAMES):
        for variant in (("tpe", True), ("tpe", False), ("random", True)):
            print(summarize_replays(name, *variant), flush=True)
