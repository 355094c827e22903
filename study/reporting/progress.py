"""Progress on standard error: a live bar on a terminal, plain lines otherwise."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from quickstudy.study.config.settings import MAX_TRIALS
from quickstudy.study.errors import redact_credentials
from quickstudy.study.reporting.best_trial import get_provisional_best
from quickstudy.study.reporting.formatting import (
    format_count,
    format_duration,
    format_searched_params,
)
from quickstudy.study.reporting.trial_values import format_trial_status, get_objective_quantity
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySnapshot

_LIVE_POLL_SECONDS, _LINE_POLL_SECONDS = 0.5, 15.0


class ProgressReporter:
    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(
            stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True
        )
        self._bar = Bar(
            BarColumn(16),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=self.console,
            transient=True,
            auto_refresh=True,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live = sys.stderr.isatty() and not quiet
        self._task = self._bar.add_task("starting", total=None)
        self._shown: dict[int, tuple[int, bool]] = {}
        self._total, self._deadline, self._before, self._start = 0, float("inf"), 0, 0.0

    def print_message(self, text: str) -> None:
        self.console.print(redact_credentials(text))

    def set_stage(self, text: str) -> None:
        if self._live:
            self._bar.update(self._task, description=text)
            self._bar.start()
        else:
            self.print_message(text)

    def start_trials(
        self, snapshot: StudySnapshot, total: int, deadline: float = float("inf")
    ) -> None:
        results = _get_latest_results(snapshot)
        self._shown = {number: _get_display_state(result) for number, result in results.items()}
        self._total, self._deadline = total, deadline
        self._before, self._start = len(self._shown), time.monotonic()
        if self._shown:
            self.print_message(f"Resuming after {len(snapshot.results)} finished trials.")

    def update_trials(self, snapshot: StudySnapshot, ranked: bool = True) -> None:
        """Print the trials that any process has finished or screened since the last call."""
        spec, results = snapshot.spec, _get_latest_results(snapshot)
        best, suffix = get_provisional_best(snapshot) if ranked else None, ""
        if best and spec.evaluation.is_successful(best):
            quantity = get_objective_quantity(spec)
            if quantity.get_kind(best) in ("measured", "estimate", "bound"):
                suffix = f", best so far {quantity.format_with_unit(best)}"
        changed = [n for n, r in results.items() if self._shown.get(n) != _get_display_state(r)]
        finished = snapshot.results
        for number in changed:
            result = results[number]
            self._shown[number] = _get_display_state(result)
            status = format_trial_status(result, spec, is_finished=number in finished)
            line = f"trial {number}: {format_searched_params(result.params, spec)}: {status}"
            progress = self._format_count(len(self._shown)) + suffix * (number == changed[-1])
            self.print_message(line if self._live else f"{line} [{progress}]")
        if self._live:
            total = None if self._total == MAX_TRIALS else self._total
            self._bar.update(self._task, total=total, completed=len(results))
            self.set_stage(self._format_count(len(results)) + suffix)

    @contextmanager
    def track_epochs(
        self, description: str, get_epochs: Callable[[], float], max_epochs: float
    ) -> Iterator[None]:
        """Show the progress of one training run. `get_epochs` is polled from a thread."""

        def poll_epochs() -> None:
            while not finished.wait(_LIVE_POLL_SECONDS if self._live else _LINE_POLL_SECONDS):
                epochs = get_epochs()
                self._bar.update(self._task, total=max_epochs, completed=epochs)
                self.set_stage(f"{description}: epoch {epochs:.1f} of at most {max_epochs:g}")

        finished, thread = threading.Event(), threading.Thread(target=poll_epochs, daemon=True)
        self.set_stage(f"{description}: at most {format_count(round(max_epochs), 'epoch')}")
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()

    def _format_count(self, done: int) -> str:
        if self._total == MAX_TRIALS:
            text = f"{done} trials"
        else:
            text = f"{done}/{max(self._total, done)} trials"
        if done == self._before or done >= self._total:
            return text
        now = time.monotonic()
        left = (now - self._start) / (done - self._before) * (self._total - done)
        return f"{text}, about {format_duration(max(min(left, self._deadline - now), 0))} left"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()


def _get_latest_results(snapshot: StudySnapshot) -> dict[int, TrialResult]:
    return {t.number: result for t in snapshot.trials if (result := t.latest_result)}


def _get_display_state(result: TrialResult) -> tuple[int, bool]:
    """A trial gets another line once it has more seeds or completes, not when it is pruned."""
    return result.seeds, result.is_estimate
