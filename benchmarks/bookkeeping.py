"""The cost of the storage: trials a second when a trial trains nothing.

python benchmarks/bookkeeping.py

Each trial is leased, suggested by TPE and stored, as in a search. Its result is a real one of 10
seeds, reused. MLflow is not involved: a separate process replicates the study.
"""

import multiprocessing
import tempfile
import time
from functools import partial

from servers import start_postgres
from tasks import format_row

from quickstudy.study.config.settings import read_settings
from quickstudy.study.optimization.pruning import build_stopping_config
from quickstudy.study.optimization.sampler import suggest_params
from quickstudy.study.optimization.study_builder import get_train_params
from quickstudy.study.optimization.trial_loop import TrialLoopConfig, run_trials
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import StorageUrls, resolve_storage_urls
from quickstudy.study.workflows.train import open_runner

TIMED_TRIAL_COUNT = 64
with open_runner(read_settings(data="iris", lr="0.001:1")) as (runner, SPEC):
    PARAMS = get_train_params(SPEC) | {"lr": 0.01}
    RESULT = runner.run(PARAMS, range(10), build_stopping_config(SPEC))


def run_empty_trials(urls: StorageUrls, name: str, total: int) -> None:
    config = TrialLoopConfig(
        partial(suggest_params, SPEC, sampler="tpe"),
        lambda leases: [RESULT.model_copy(update={"params": lease.params}) for lease in leases],
        total,
    )
    with StudyStorage.open(urls, name) as storage:
        run_trials(config, storage, lambda _: None, wait=False)


def measure_rate(urls: StorageUrls, worker_count: int, initial_count: int) -> float:
    """Return the trials a second in a study that already has `initial_count` trials."""
    name = f"{worker_count} workers after {initial_count} trials"
    with StudyStorage.start(urls, name, SPEC, initial_count) as storage:
        run_empty_trials(urls, name, 1)
        storage.study.add_trials(storage.study.trials * (initial_count - 1))
    arguments = (urls, name, initial_count + TIMED_TRIAL_COUNT)
    context = multiprocessing.get_context("fork")
    workers = [
        context.Process(target=run_empty_trials, args=arguments) for _ in range(worker_count)
    ]
    start = time.perf_counter()
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return TIMED_TRIAL_COUNT / (time.perf_counter() - start)


if __name__ == "__main__":
    print(format_row("Trials a second", "1 worker", "4 workers", "1 worker, after 1,000 trials"))
    with tempfile.TemporaryDirectory() as directory, start_postgres() as postgres_url:
        for title, url in (("SQLite", f"sqlite:///{directory}/o.db"), ("PostgreSQL", postgres_url)):
            urls = resolve_storage_urls(url, f"sqlite:///{directory}/mlflow.db")
            rates = (measure_rate(urls, *case) for case in ((1, 1), (4, 1), (1, 1000)))
            print(format_row(title, *(f"{rate:.1f}" for rate in rates)), flush=True)
