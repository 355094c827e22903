"""The CPU time that MLflow's process uses for a study: `python benchmarks/tracking.py [DATA]`.

It runs a default search, and then replicates that study again to a new store, stage by stage.
"""

import contextlib
import sys
import tempfile
import time

from quickstudy.study.storage.urls import resolve_storage_urls
from quickstudy.study.tracking.process import start_mlflow_process
from quickstudy.study.tracking.replica import StudyReplica, call_replica
lazy from quickstudy.study import search


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.chdir(directory),
        start_mlflow_process() as process,
    ):
        startup_seconds = process.call(time.process_time)
        snapshot = search(*sys.argv[1:], quiet=True).snapshot
        total_seconds = process.call(time.process_time)
        print(f"{total_seconds:5.2f} s  in all, for {len(snapshot.trials)} trials, of which")
        print(f"{startup_seconds:5.2f} s  imports and an empty store (overlaps torch's import)")
        urls = resolve_storage_urls(tracking_uri="sqlite:///second.db")
        for stage in ("writing every run again", "one poll that finds nothing new"):
            start_seconds = process.call(time.process_time)
            process.call(call_replica, urls, snapshot.name, StudyReplica.sync_runs, ())
            print(f"{process.call(time.process_time) - start_seconds:5.2f} s  {stage}")


if __name__ == "__main__":
    main()
