"""How often each printed 95% interval covers the true value.

python benchmarks/interval_coverage.py [RESAMPLE_COUNT]

Each configuration is trained once on SEED_COUNT seeds, which are cached in build/coverage and
serve as the population. Each resample draws a trial's seeds from it with replacement, and then a
final evaluation of the size that a search would choose, for cheap and for costly seeds.

The second table simulates `compare` with two groups drawn from the same population, as they are
and with the epochs of one multiplied by 1.5.
"""

import json
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np

from quickstudy.study.config.settings import Settings, read_settings
from quickstudy.study.optimization.final_evaluation import get_final_seed_count, has_long_tail
from quickstudy.study.optimization.pruning import build_stopping_config
from quickstudy.study.optimization.study_builder import get_train_params
from quickstudy.study.paired_comparison import compare_ratios
from quickstudy.study.schema.results import SeedResult, TrialResult
from quickstudy.study.workflows.comparison_plan import COSTLY_FINAL_SEED_COUNT
from quickstudy.study.workflows.train import open_runner

ROOT = Path(__file__).resolve().parents[1]
CACHE_DIRECTORY = ROOT / "build" / "coverage"
PUBLIC_DATA = ROOT.parent / "shared" / "data"
SEED_COUNT, COMPARISON_COUNT, MIN_COVERAGE = 400, 200, 0.93

WINE = {"data": PUBLIC_DATA / "wine-quality/winequality-red.csv", "target": 0.58}
IRIS = {"data": "iris"}
PENGUINS = {"data": PUBLIC_DATA / "penguins/penguins.csv", "label": "species", "target": 0.97}
DIGITS = {"data": "digits", "model": "mlp", "width": 64, "depth": 1}
SHAPES = {"data": "shapes", "samples": 1000, "target": 0.8, "max_epochs": 30}
SMALL_MLP = {"model": "mlp", "width": 32, "depth": 1}
CONFIGURATIONS = {
    "wine, adam 0.01": WINE | {"model": "mlp", "optimizer": "adam", "lr": 0.01},
    "wine, muon 0.05": WINE | {"model": "mlp", "optimizer": "muon", "lr": 0.05},
    "wine, sgd 0.3": WINE | {"model": "mlp", "optimizer": "sgd", "lr": 0.3},
    "iris, adam 0.03": IRIS | {"model": "mlp", "optimizer": "adam", "lr": 0.03},
    "iris, sgd 0.3": IRIS | {"model": "mlp", "optimizer": "sgd", "lr": 0.3},
    "iris, perceptron": IRIS | {"model": "perceptron", "optimizer": "adam", "lr": 0.1},
    "iris, 12 epochs": IRIS | {"model": "mlp", "optimizer": "sgd", "lr": 1, "max_epochs": 12},
    "penguins, adam 0.03": PENGUINS | {"model": "mlp", "optimizer": "adam", "lr": 0.03},
    "penguins, sgd 0.3": PENGUINS | {"model": "mlp", "optimizer": "sgd", "lr": 0.3},
    "penguins, perceptron": PENGUINS | {"model": "perceptron", "optimizer": "adam", "lr": 0.1},
    "digits, adam 0.01": DIGITS | {"optimizer": "adam", "lr": 0.01},
    "digits, sgd 0.3": DIGITS | {"optimizer": "sgd", "lr": 0.3},
    "digits, rmsprop 0.03": DIGITS | {"optimizer": "rmsprop", "lr": 0.03},
    "digits, to 97%": DIGITS | {"optimizer": "adam", "lr": 0.02, "target": 0.97, "max_epochs": 30},
    "shapes, adam 0.001": SHAPES | SMALL_MLP | {"optimizer": "adam", "lr": 0.001},
    "shapes, sgd 0.01": SHAPES | SMALL_MLP | {"optimizer": "sgd", "lr": 0.01},
    "shapes, to 85%": SHAPES | SMALL_MLP | {"optimizer": "adam", "lr": 0.003, "target": 0.85},
    "shapes, cnn": SHAPES | {"model": "cnn", "width": 4, "optimizer": "adam", "lr": 0.01},
}


def load_or_record_seeds(name: str) -> list[SeedResult]:
    path = CACHE_DIRECTORY / f"{name}.json"
    if not path.exists():
        with open_runner(read_settings(**CONFIGURATIONS[name])) as (runner, spec):
            stopping = build_stopping_config(spec)
            result = runner.run(get_train_params(spec), range(SEED_COUNT), stopping)
        assert not result.error, result.error
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([run.model_dump(exclude_defaults=True) for run in result.runs]))
    return [SeedResult(**run) for run in json.loads(path.read_text())]


def simulate_final_evaluation(
    population: list[SeedResult], is_cheap: bool, rng: np.random.Generator
) -> TrialResult:
    """Size and draw a final evaluation. Omitting the re-evaluation errs towards fewer seeds."""

    def draw_seeds(count: int) -> list[SeedResult]:
        return [population[index] for index in rng.integers(len(population), size=count)]

    def get_count(runs: list[SeedResult]) -> int:
        return get_final_seed_count(trial_seed_count, is_cheap, has_long_tail(runs))

    trial_seed_count = Settings().seeds
    final = TrialResult(params={}, runs=draw_seeds(get_count(draw_seeds(trial_seed_count))))
    if final.median_is_bound:
        return final
    further_count = max(get_count(final.runs) - final.seeds, 0)
    return TrialResult(params={}, runs=final.runs + draw_seeds(further_count))


def measure_coverage(
    population: list[SeedResult], is_cheap: bool, resample_count: int
) -> tuple[float, dict[str, float]]:
    """Return the mean seed count, and the coverage of each interval over the times it is shown."""
    truth, rng = TrialResult(params={}, runs=population), np.random.default_rng(0)
    seed_counts, is_covered = [], defaultdict(list)
    for _ in range(resample_count):
        final = simulate_final_evaluation(population, is_cheap, rng)
        seed_counts.append(final.seeds)
        for name, interval, true_value in (
            ("median", final.median_interval, truth.median),
            ("reach rate", final.reach_interval, truth.reached / truth.seeds),
            ("mean", final.interval, truth.epochs),
        ):
            if interval:
                is_covered[name].append(interval[0] <= true_value <= interval[1])
    return fmean(seed_counts), {name: fmean(flags) for name, flags in is_covered.items()}


def simulate_comparison(
    population: list[SeedResult], factor: float, is_cheap: bool, rng: np.random.Generator
) -> bool:
    """Return whether either group is called slower or, if `factor` > 1, the slow group is."""
    count = get_final_seed_count(1, True, False) if is_cheap else COSTLY_FINAL_SEED_COUNT
    grown_count = get_final_seed_count(1, True, True)
    groups = [
        [population[index] for index in row]
        for row in rng.integers(len(population), size=(2, grown_count))
    ]
    if is_cheap and any(has_long_tail(runs[:count]) for runs in groups):
        count = grown_count
    epochs = np.array([[run.epochs or np.inf for run in runs[:count]] for runs in groups])
    verdicts = [group.verdict for group in compare_ratios((epochs * [[1], [factor]]).tolist())]
    return "slower" in (verdicts if factor == 1 else verdicts[1:])


def print_comparison_rates(populations: dict[str, list[SeedResult]]) -> None:
    print("\n| Configuration | Cheap: equal | 1.5x | Costly: equal | 1.5x |\n|" + " --- |" * 5)
    rng, rows = np.random.default_rng(0), []
    for name, population in populations.items():
        rates = [
            fmean(
                simulate_comparison(population, factor, is_cheap, rng)
                for _ in range(COMPARISON_COUNT)
            )
            for is_cheap, factor in product((True, False), (1, 1.5))
        ]
        rows.append(rates)
        print(f"| {name} |", " | ".join(f"{rate:.1%}" for rate in rates), "|", flush=True)
    print("| All |", " | ".join(f"{rate:.1%}" for rate in np.mean(rows, axis=0)), "|")


def main(resample_count: int = 2000) -> None:
    print("| Configuration | Missed | Cheap: seeds | Median | Reach rate | Mean ", end="")
    print("| Costly: seeds | Median | Reach rate |", "|" + " --- |" * 9, sep="\n")
    coverages, populations = {}, {}
    for name, settings in CONFIGURATIONS.items():
        if isinstance(data := settings["data"], Path) and not data.exists():
            print(f"| {name} | skipped: {data.name} is missing |")
            continue
        population = populations[name] = load_or_record_seeds(name)
        cells = [name, f"{fmean(run.epochs is None for run in population):.1%}"]
        for is_cheap in (True, False):
            seed_count, coverage = measure_coverage(population, is_cheap, resample_count)
            cells += [f"{seed_count:.0f}", *(f"{value:.1%}" for value in coverage.values())]
            coverages |= {(name, interval, is_cheap): value for interval, value in coverage.items()}
        print("|", " | ".join(cells), "|", flush=True)
    (name, interval, _), lowest = min(coverages.items(), key=lambda item: item[1])
    print(f"\nLowest coverage in {resample_count} resamples: {lowest:.1%} ({interval}; {name})")
    print_comparison_rates(populations)
    sys.exit(lowest < MIN_COVERAGE)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
