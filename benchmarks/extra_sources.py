"""Default searches with three extra sources, the second of which has shuffled labels.

python benchmarks/extra_sources.py [SEARCH_COUNT]

The main source and each extra one hold 2,000 different images of Fashion-MNIST. The target is 80%.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from commands import run_timed
from tasks import format_row, read_fashion_mnist

from quickstudy.study.config.search_space import get_extra_shares

SOURCE_SIZE = 2000
EXTRA_NAMES = ("clean", "shuffled", "clean-too")


def write_sources(directory: str) -> None:
    x, y = read_fashion_mnist()
    for index, name in enumerate(("main", *EXTRA_NAMES)):
        part = slice(index * SOURCE_SIZE, (index + 1) * SOURCE_SIZE)
        labels = np.random.default_rng(0).permutation(y[part]) if name == "shuffled" else y[part]
        np.savez(Path(directory, name), x=x[part], y=labels)


if __name__ == "__main__":
    print(format_row("Seed", "Seconds", "Epochs", "main", *EXTRA_NAMES))
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 5):
        with tempfile.TemporaryDirectory() as directory:
            write_sources(directory)
            flags = [f"--extra={name}.npz" for name in EXTRA_NAMES] + [f"--seed={seed}", "--json"]
            run = run_timed(directory, "search", "main.npz", "--target=0.8", *flags)
        best = json.loads(run.output)["best"]
        mix, shares = best["params"]["mix"], get_extra_shares(best["params"]) or (0, 0, 0)
        cells = [f"{share:.1%}" for share in (1 - mix, *(mix * share for share in shares))]
        print(format_row(seed, f"{run.seconds:.0f}", f"{best['epochs']:.2f}", *cells), flush=True)
