"""Record per-seed results on a grid of configurations, for `replay.py`.

python benchmarks/recordings.py [TASK ...]

Nothing is timed, so the machine need not be idle. Recordings are cached in build/benchmarks.
"""

import pickle
import sys
from dataclasses import replace
from statistics import fmean

import numpy as np
from tasks import CACHE, TASKS, is_available

from quickstudy.study.config.settings import read_settings
from quickstudy.study.optimization.pruning import build_stopping_config
from quickstudy.study.optimization.study_builder import get_initial_params
from quickstudy.study.schema.results import TrialResult, merge_results
from quickstudy.study.schema.study import StudySpec
from quickstudy.study.workflows.train import open_runner

LR_COUNT = 10
SEED_COUNTS = {"wine": (12, 100)}  # for every cell, and for the good ones
DEFAULT_SEED_COUNTS = (2, 14)


def record_task(task: str) -> tuple[StudySpec, list[TrialResult]]:
    """Cells stop at 3 times the best cost so far. Those within 1.6 times get more seeds."""
    first_count, good_count = SEED_COUNTS.get(task, DEFAULT_SEED_COUNTS)
    settings = read_settings(**TASKS[task], **({"mix": 0.5} if task == "shapes" else {}))
    with open_runner(settings) as (runner, spec):
        runner.start()
        space, get_cost = spec.space, spec.evaluation.get_cost
        stopping, results = replace(build_stopping_config(spec), screening=True), []
        models = space.domains["model"].choices
        best = get_cost(runner.run(get_initial_params(spec, models[0], "muon"), range(2), stopping))
        for model in models:
            for optimizer, domain in reversed(space.lr_by_optimizer.items()):
                if optimizer != "muon" or model not in space.muon_excluded_models:
                    base = get_initial_params(spec, model, optimizer)
                    rates = np.geomspace(domain.low, domain.high, LR_COUNT).tolist()
                    batch = [base | {"lr": lr} for lr in rates]
                    bounded = replace(stopping, prune_threshold=3 * best)
                    results += runner.run_batch(batch, range(first_count), bounded)
                    best = min(map(get_cost, results))
        best = fmean(sorted(map(get_cost, results))[:3])
        for index, result in enumerate(results):
            if get_cost(result) <= 1.6 * best:
                bounded = replace(stopping, prune_threshold=5 * best)
                added = runner.run(result.params, range(first_count, good_count), bounded)
                results[index] = merge_results(result, added)
    return spec, results


def load_recording(task: str) -> tuple[StudySpec, list[TrialResult]]:
    path = CACHE / f"{task}.pickle"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(record_task(task)))
    return pickle.loads(path.read_bytes())


if __name__ == "__main__":
    for name in filter(is_available, sys.argv[1:]):
        print(name, len(load_recording(name)[1]), "cells", flush=True)
