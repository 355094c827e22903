"""A default search beside one without recipes, both judged on 20 fresh seeds.

python benchmarks/recipe_searches.py [TASK ...]
"""

import json
import sys
import tempfile

from commands import run_timed
from tasks import format_row, get_search_arguments, is_available

VARIANTS = {"default": [], "no recipes": ["--ema=false"]}

if __name__ == "__main__":
    header = ("Best trial", "Mean", "Median", "Reached", "Training seconds", "Search seconds")
    print(format_row("Task", "Search", *header))
    for task in filter(is_available, sys.argv[1:] or ("shapes", "digits", "adult", "fashion-full")):
        for title, flags in VARIANTS.items():
            with tempfile.TemporaryDirectory() as directory:
                run = run_timed(directory, *get_search_arguments(task), "--final-seeds=20", *flags)
            best = json.loads(run.output)["best"]
            cells = (
                " ".join(f"{name}={value}" for name, value in best["params"].items()),
                f"{best['epochs']:.3f}",
                "{:.2f} ({:.2f} to {:.2f})".format(best["median"], *best["median_interval"]),
                best["reached"],
                f"{best['seconds_per_seed']:.2f}",
                f"{run.seconds:.0f}",
            )
            print(format_row(task, title, *cells), flush=True)
