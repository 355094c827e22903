"""`quickstudy compare`: one search for each value of a hyperparameter, and their verdicts.

A comparison NAME is stored as one search study NAME.VALUE for each value, and a grid study NAME
that lists those studies and holds the points of their learning-rate curves.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from quickstudy.study.config.comparison_settings import get_comparison_name, parse_compared_param
from quickstudy.study.config.param_domain import Params, format_value
from quickstudy.study.config.settings import MAX_TRIALS, Settings
from quickstudy.study.errors import InputError, StudyError
from quickstudy.study.output_files import to_file_name, validate_output_path, write_output
from quickstudy.study.reporting.command_lines import format_command
from quickstudy.study.reporting.comparison_summary import format_comparison_summary
from quickstudy.study.reporting.progress import ProgressReporter
from quickstudy.study.schema.comparison import ComparisonGroup, ComparisonSpec, build_groups
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySnapshot, StudySpec
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import StorageUrls, resolve_storage_urls
from quickstudy.study.tracking.process import start_mlflow_process
from quickstudy.study.tracking.study_logger import track_study
from quickstudy.study.workflows.search import run_search
from quickstudy.study.workflows.train import open_runner
lazy from quickstudy.study.optimization.grid_study import run_grid
lazy from quickstudy.study.optimization.lr_curve import assemble_curve, get_curve_points
lazy from quickstudy.study.optimization.pruning import build_stopping_config
lazy from quickstudy.study.reporting.html.comparison_report import render_comparison_report
lazy from quickstudy.study.workflows.comparison_plan import plan_comparison
lazy from quickstudy.study.workflows.publish import publish_files

_COMPARISON_ATTR = "comparison"


@dataclass(frozen=True)
class ComparisonResult:
    """What `compare` returns. Printing it gives the summary."""

    study: str
    by: str
    groups: list[ComparisonGroup]  # in the order of the values
    report: Path | None = None  # None if it could not be written

    def as_json(self) -> dict[str, Any]:
        return {
            "study": self.study,
            "by": self.by,
            "target": self.groups[0].snapshot.spec.evaluation.target,
            "report": self.report and str(self.report),
            "groups": [group.as_json() for group in self.groups],
        }

    def __repr__(self) -> str:
        return format_comparison_summary(self.by, self.groups, self.report)


def run_compare(
    settings: Settings,
    by: str,
    in_memory_data: Any = None,
    quiet: bool = False,
    out: str | Path | None = None,
) -> ComparisonResult:
    """Run or resume a comparison. Every value is validated before anything trains."""
    by, values = parse_compared_param(settings, by)
    name = get_comparison_name(settings, by)
    urls = resolve_storage_urls(settings.storage, settings.tracking_uri)
    if out:
        validate_output_path(out, "html")
    with start_mlflow_process(urls.tracking):
        _validate_name_is_free(urls, name, by)
        plan = plan_comparison(settings, name, by, values, in_memory_data, quiet)
        with StudyStorage.start(urls, name, plan.grid_spec, MAX_TRIALS) as storage:
            storage.set_attr(_COMPARISON_ATTR, plan.spec)
            storage.close()  # the searches fork
            snapshots = _run_searches(plan.groups, in_memory_data, quiet)
            if larger_groups := plan.get_larger_evaluation(snapshots):
                snapshots = _run_searches(larger_groups, in_memory_data, quiet)
            for group, snapshot in zip(plan.groups, snapshots, strict=True):
                if points := _get_pending_points(snapshot, storage):
                    seeds = range(plan.curve_seed_count)
                    _measure_points(points, seeds, group, storage, in_memory_data, quiet)
            return _publish_comparison(storage, plan.spec, out, quiet)


def write_comparison_report(
    urls: StorageUrls, name: str | None, out: str | Path | None = None
) -> Path | None:
    """Write the report of a stored comparison. Return None if the study is not a comparison."""
    with StudyStorage.open(urls, name) as storage:
        if not (attr := storage.get_attr(_COMPARISON_ATTR)):
            return None
        result = _load_comparison(storage, ComparisonSpec(**attr))
        return _write_report(result.study, _render_report(result, storage.load_spec()), out)


def _validate_name_is_free(urls: StorageUrls, name: str, by: str) -> None:
    """Refuse a name that belongs to a search, or to a comparison by another hyperparameter."""
    stored_by: str | None = by
    with suppress(InputError), StudyStorage.open(urls, name) as storage:
        attr = storage.get_attr(_COMPARISON_ATTR)
        stored_by = attr["by"] if attr else None if storage.load_trials() else by
    if stored_by != by:
        kind = f"a comparison by {stored_by}" if stored_by else "not a comparison"
        raise InputError(f"Cannot resume study {name!r}: it is {kind}. Pass another --name.")


def _run_searches(groups: list[Settings], in_memory_data: Any, quiet: bool) -> list[StudySnapshot]:
    return [run_search(each, in_memory_data, quiet, write_report=False).snapshot for each in groups]


def _get_pending_points(snapshot: StudySnapshot, storage: StudyStorage) -> list[Params]:
    finished = [result.params for result in storage.load_snapshot().results.values()]
    return [point for point in get_curve_points(snapshot).values() if point not in finished]


def _measure_points(
    points: list[Params],
    seeds: range,
    settings: Settings,
    storage: StudyStorage,
    in_memory_data: Any,
    quiet: bool,
) -> None:
    """Train the points of one group's curve. A failed point only leaves a gap in the curve."""

    def evaluate_point(point: Params) -> TrialResult:
        stopping = replace(build_stopping_config(spec), max_epochs=int(str(point["max_epochs"])))
        return runner.run(point, seeds, stopping)

    def show_progress(snapshot: StudySnapshot) -> None:
        trials = [trial for trial in snapshot.trials if trial.params in points]
        progress.update_trials(replace(snapshot, trials=trials), ranked=False)

    storage.close()
    with (
        open_runner(settings, in_memory_data) as (runner, spec),
        ProgressReporter(quiet) as progress,
    ):
        runner.start()
        progress.print_message(f"{storage.name}: measuring the curve of {settings.name}")
        progress.start_trials(StudySnapshot(storage.name, spec, [], None), len(points))
        with track_study(storage, progress.print_message):
            try:
                run_grid(storage, points, evaluate_point, show_progress)
            except StudyError as error:
                progress.print_message(f"The curve is incomplete: {error}")


def _load_comparison(storage: StudyStorage, spec: ComparisonSpec) -> ComparisonResult:
    snapshots = []
    for value in spec.values:
        name, snapshot = spec.studies[format_value(value)], None
        with suppress(InputError), StudyStorage.open(storage.urls, name) as group_storage:
            snapshot = group_storage.load_snapshot()
        if not (snapshot and snapshot.confirmed):
            raise InputError(
                f"the comparison {storage.name!r} lacks a finished study {name!r}: "
                "rerun its `quickstudy compare` command"
            )
        snapshots.append(snapshot)
    if len({snapshot.best.seeds for snapshot in snapshots if snapshot.best}) > 1:
        raise InputError(
            f"the studies of the comparison {storage.name!r} were last evaluated on different "
            "seeds: rerun its `quickstudy compare` command"
        )
    results = list(storage.load_snapshot().results.values())
    curves = [assemble_curve(snapshot, results) for snapshot in snapshots]
    return ComparisonResult(storage.name, spec.by, build_groups(spec, snapshots, curves))


def _publish_comparison(
    storage: StudyStorage, spec: ComparisonSpec, out: str | Path | None, quiet: bool
) -> ComparisonResult:
    result = _load_comparison(storage, spec)
    page = _render_report(result, storage.load_spec())
    with (
        ProgressReporter(quiet) as progress,
        track_study(storage, progress.print_message) as logger,
    ):
        publish_files(storage, logger, repr(result), {"report.html": page})
        try:
            return replace(result, report=_write_report(result.study, page, out))
        except InputError as error:  # the result is stored, and is still printed
            progress.print_message(f"No report: {error}")
            return result


def _render_report(result: ComparisonResult, grid_spec: StudySpec) -> bytes:
    values = {"by": result.by} | grid_spec.settings.get_explicit_values()
    values["seeds"] = grid_spec.evaluation.seeds  # an explicit 10 is not stored as explicit
    command = None if grid_spec.in_memory else format_command("compare", values)
    return render_comparison_report(result.study, result.by, result.groups, command)


def _write_report(name: str, page: bytes, out: str | Path | None) -> Path:
    path = out or f"{to_file_name(name)}-report.html"
    return write_output(path, page, "html", is_default_path=not out)
