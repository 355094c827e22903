"""Worker processes on one machine. They coordinate only through the storage."""

import sys
from collections.abc import Callable
from multiprocessing.connection import wait
from typing import Self

from quickstudy.data.dataset import DatasetSplits
from quickstudy.models.devices import get_cpu_count
from quickstudy.models.training import processes
from quickstudy.models.training.request import SeedBackend
from quickstudy.study.config.settings import Settings
from quickstudy.study.errors import get_root_cause_message
from quickstudy.study.optimization.auto_target import resolve_target
from quickstudy.study.optimization.objective import SearchObjective
from quickstudy.study.optimization.trial_runner import TrialRunner
from quickstudy.study.schema.study import StudySnapshot
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import StorageUrls


def run_worker(
    runner: TrialRunner,
    storage: StudyStorage,
    settings: Settings,
    deadline: float,
    show_progress: Callable[[StudySnapshot], None],
    is_primary: bool,
) -> None:
    """Run trials in this process. The primary one also waits for the others and ends the race."""
    pilot = SearchObjective(runner, storage, storage.load_spec(), settings)
    objective = SearchObjective(runner, storage, resolve_target(pilot, show_progress), settings)
    objective.optimize(deadline, show_progress, wait=is_primary)


class WorkerPool:
    """`count` child processes that share the cores of `runner` and take the GPUs in turn."""

    def __init__(
        self,
        count: int,
        settings: Settings,
        runner: TrialRunner,
        storage: StudyStorage,
        deadline: float,
    ) -> None:
        storage.close()  # a child must not inherit a connection
        shared = (settings, runner.dataset, runner.backend, storage.urls, storage.name, deadline)
        self.children = [
            processes.get_multiprocessing_context().Process(
                target=_run_child, args=(index, len(range(index, get_cpu_count(), count)), *shared)
            )
            for index in range(count)
        ]

    def poll(self) -> bool:
        """Wait up to half a second, and return whether any worker was still running."""
        sentinels = [child.sentinel for child in self.children if child.is_alive()]
        if sentinels:
            wait(sentinels, 0.5)
        return bool(sentinels)

    def stop(self) -> None:
        for child in self.children:
            if child.is_alive():
                child.kill()
                child.join()

    def __enter__(self) -> Self:
        for child in self.children:
            child.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _run_child(
    index: int,
    core_count: int,
    settings: Settings,
    dataset: DatasetSplits | None,
    backend: SeedBackend | None,
    urls: StorageUrls,
    name: str,
    deadline: float,
) -> None:
    processes.initialize_worker_process()
    try:
        with TrialRunner(dataset, settings, index, core_count, backend) as runner:
            runner.start()
            with StudyStorage.open(urls, name) as storage:
                run_worker(runner, storage, settings, deadline, lambda _: None, is_primary=False)
    except KeyboardInterrupt:
        pass
    except Exception as error:  # the parent takes over the trials, and raises if the fault lasts
        print(f"Worker {index} stopped: {get_root_cause_message(error)}", file=sys.stderr)
