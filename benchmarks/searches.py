"""`make bench`: whole searches by Quickstudy and its peers, really run, one after the other.

python benchmarks/searches.py [--time-only] [--trials N] [TASK ...]

Timing needs an idle machine. Judging the best trials on fresh seeds afterwards does not.
Results are cached in build/benchmarks/searches.json; delete it to measure again.
"""

import argparse
import json
import math
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from commands import run_timed
from tasks import CACHE, TASKS, format_row, is_available

lazy from quickstudy.study.config.settings import read_settings
lazy from quickstudy.study.optimization.pruning import build_stopping_config
lazy from quickstudy.study.workflows.train import open_runner

RUNNERS = ("quickstudy", "optuna-plain", "optuna", "optuna-same-job", "smac")
SEED_COUNTS = {"shapes": 5, "digits": 3, "adult": 3, "fashion": 3}
FRESH_SEEDS = range(4000, 4020)
NEAR_FACTOR = 1.1
_PATH = CACHE / "searches.json"
Search = dict[str, Any]


def time_search(runner: str, task: str, seed: int, trial_count: int) -> Search:
    """Return the process's seconds and memory, and each best trial with when it took the lead."""
    script = Path(__file__).with_name("search_runners.py").resolve()
    with tempfile.TemporaryDirectory() as directory:
        start = time.time()
        run = run_timed(directory, script, runner, task, seed, trial_count, program=sys.executable)
        events = map(json.loads, Path(directory, "events.jsonl").read_text().splitlines())
        timeline = [(event["time"] - start, event["params"]) for event in events]
    if runner == "quickstudy":
        output = json.loads(run.output)
        timeline.append((run.seconds, (output["best"] or output["nearest"])["params"]))
    leaders = [e for i, e in enumerate(timeline) if not i or e[1] != timeline[i - 1][1]]
    return {"seconds": run.seconds, "gigabytes": run.gigabytes, "leaders": leaders}


def judge_searches(task: str, seed: int, searches: list[Search]) -> None:
    """Add each search's fresh-seed epochs, and when it first led with a near-best trial."""
    with open_runner(read_settings(**TASKS[task], seed=seed)) as (runner, spec):
        runner.start()
        costs: dict[str, float] = {}

        def get_cost(params: dict[str, Any], limit: float = math.inf) -> float:
            key = json.dumps({"batch_size": 64} | params, sort_keys=True)
            stopping = build_stopping_config(spec)
            if key not in costs and limit < math.inf:  # reject a far slower one on few seeds
                bounded = replace(stopping, prune_threshold=1.4 * limit)
                if not runner.run(params, FRESH_SEEDS[:4], bounded).complete:
                    costs[key] = math.inf
            if key not in costs:
                costs[key] = runner.run(params, FRESH_SEEDS, stopping).epochs
            return costs[key]

        for search in searches:
            search["epochs"] = get_cost(search["leaders"][-1][1])
        best = min(search["epochs"] for search in searches)
        for search in searches:
            limit = NEAR_FACTOR * best
            times = (when for when, params in search["leaders"] if get_cost(params, limit) <= limit)
            search |= {"ratio": search["epochs"] / best, "near_seconds": next(times, None)}


def print_table(task: str, results: dict[str, dict[str, Search]]) -> None:
    for runner, by_seed in results.items():
        searches = list(by_seed.values())
        seconds = [search["seconds"] for search in searches]
        cells = [f"{median(seconds):.1f} ({min(seconds):.0f} to {max(seconds):.0f})"]
        cells.append(f"{max(search['gigabytes'] for search in searches):.1f}")
        if all("ratio" in search for search in searches):
            near = median(search["near_seconds"] or math.inf for search in searches)
            cells.append(", ".join(f"{search['epochs']:.2f}" for search in searches))
            cells.append(sum(search["ratio"] <= NEAR_FACTOR for search in searches))
            cells.append(f"{near:.1f}" if near < math.inf else "never")
        print(format_row(task, runner, *cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(SEED_COUNTS))
    parser.add_argument("--time-only", action="store_true")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--runners", type=lambda text: text.split(","))
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    cache = json.loads(_PATH.read_text()) if _PATH.exists() else {}

    def save_cache() -> None:
        CACHE.mkdir(parents=True, exist_ok=True)
        _PATH.write_text(json.dumps(cache))

    header = ("Seconds", "GB", "Epochs on fresh seeds", "Within 10%", "Seconds until within 10%")
    print(format_row("Task", "Runner", *header))
    for task in filter(is_available, arguments.tasks):
        runners = arguments.runners or RUNNERS
        results = cache.setdefault(f"{task}, {arguments.trials} trials", {})
        for seed in map(str, range(arguments.seeds or SEED_COUNTS[task])):
            for runner in runners:
                if seed not in results.setdefault(runner, {}):
                    results[runner][seed] = time_search(runner, task, int(seed), arguments.trials)
                    save_cache()
            searches = [by_seed[seed] for by_seed in results.values() if seed in by_seed]
            if not arguments.time_only and not all("ratio" in search for search in searches):
                judge_searches(task, int(seed), searches)
                save_cache()
        print_table(task, results)


if __name__ == "__main__":
    main()
