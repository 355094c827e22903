"""The `quickstudy` command. Imports are lazy, so a subcommand loads only what it uses."""

import atexit
import gc
import json
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal
lazy from importlib.metadata import version

import typer

from quickstudy.data.options import DataOptions
from quickstudy.study.cli import deployment
from quickstudy.study.cli.exit_codes import run_with_exit_code
from quickstudy.study.cli.options import GroupedHelpCommand, with_settings
from quickstudy.study.cli.output import STORAGE_URLS, JsonOption, print_result
from quickstudy.study.config.settings import SEARCH_ONLY, TRAIN_ONLY, Settings
from quickstudy.study.errors import InputError, StudyError
lazy from quickstudy.study.cli.ui_server import serve_uis
lazy from quickstudy.study.reporting.dataframes import write_csv
lazy from quickstudy.study.reporting.html.study_report import write_report
lazy from quickstudy.study.reproductions.runner import reproduce as run_reproduction
lazy from quickstudy.study.storage.study_storage import StudyStorage
lazy from quickstudy.study.storage.urls import resolve_storage_urls
lazy from quickstudy.study.workflows.compare import run_compare, write_comparison_report
lazy from quickstudy.study.workflows.inspect_data import inspect_data
lazy from quickstudy.study.workflows.manage_studies import (
    delete_study,
    find_study_family,
    list_studies,
)
lazy from quickstudy.study.workflows.search import run_search
lazy from quickstudy.study.workflows.train import run_train

app = typer.Typer(
    help="Find the hyperparameters with which a network learns fastest, with confidence intervals.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
register_command = app.command(cls=GroupedHelpCommand)

OutOption = Annotated[Path | None, typer.Option(metavar="FILE", help="The output HTML file.")]
StudyArgument = Annotated[
    str | None, typer.Argument(help="The study name; optional with one study.")
]


@app.callback(invoke_without_command=True)
def print_version(
    is_requested: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if is_requested:
        print("quickstudy", version("quickstudy"))
        raise typer.Exit


@register_command
@with_settings(name for name in Settings.model_fields if name not in TRAIN_ONLY)
def search(settings: Settings, as_json: JsonOption = False) -> None:
    """Run or resume a hyperparameter search.

    For each hyperparameter, one value fixes it, a,b lists choices and low:high gives a range.
    """
    print_result(lambda: run_search(settings), as_json)


@register_command
@with_settings(name for name in Settings.model_fields if name not in SEARCH_ONLY)
def train(settings: Settings, as_json: JsonOption = False) -> None:
    """Train one configuration on several seeds."""
    print_result(lambda: run_train(settings), as_json)


@register_command
@with_settings(name for name in Settings.model_fields if name not in TRAIN_ONLY)
def compare(
    settings: Settings,
    by: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="The hyperparameter to compare. Its own flag lists the values."
        ),
    ],
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the values of one hyperparameter, each tuned separately.

    --trials counts for each value. Default: 30 where seeds are stacked, else 5 for each searched
    hyperparameter and at least 10. A model is saved only with --final-epochs.
    """
    print_result(lambda: run_compare(settings, by, out=out), as_json)


@register_command
@with_settings(DataOptions.model_fields)
def data(
    settings: Settings,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the images to class directories.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Summarize a dataset, and save a contact sheet of its images."""
    print_result(lambda: inspect_data(settings, export), as_json)


for command in (deployment.predict, deployment.evaluate, deployment.export):
    register_command(command)


@register_command
@with_settings(STORAGE_URLS)
def report(
    settings: Settings,
    study: StudyArgument = None,
    out: OutOption = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write trials and seeds as CSV.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a study's report as one HTML page."""
    urls = resolve_storage_urls(settings.storage, settings.tracking_uri)
    name = study or settings.name
    with StudyStorage.open(urls, name) as storage:
        snapshot = storage.load_snapshot()
    comparison_path = write_comparison_report(urls, name, out)
    if comparison_path and csv:
        raise InputError("--csv takes one group of a comparison; `quickstudy list` names them")
    path = comparison_path or write_report(snapshot, out)
    csv_paths = list(map(str, write_csv(snapshot, csv))) if csv else []
    print(
        json.dumps({"path": str(path), "csv": csv_paths})
        if as_json
        else "\n".join([str(path), *csv_paths])
    )


@register_command
@with_settings(("seed", "seeds", "max_epochs", "accelerator", "precision", *STORAGE_URLS))
def reproduce(
    settings: Settings,
    source: Annotated[Literal["thesis", "slides"], typer.Argument(help="The source to reproduce.")],
    quick: Annotated[bool, typer.Option("--quick", help="Fewer seeds and points.")] = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a source's experiments, and test each of its claims."""
    print_result(lambda: run_reproduction(source, settings, quick=quick, out=out), as_json)


@app.command("list", cls=GroupedHelpCommand)
@with_settings(STORAGE_URLS)
def print_studies(settings: Settings, as_json: JsonOption = False) -> None:
    """List the studies and their best results."""
    urls = resolve_storage_urls(settings.storage, settings.tracking_uri)
    print_result(lambda: list_studies(urls), as_json)


@register_command
@with_settings(STORAGE_URLS)
def delete(
    settings: Settings,
    study: Annotated[str, typer.Argument(help="The study name.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Delete a study from Optuna and MLflow."""
    urls = resolve_storage_urls(settings.storage, settings.tracking_uri)
    if not yes:
        names = ", ".join(find_study_family(urls, study))
        if not sys.stdin.isatty():
            raise InputError("delete cannot be undone: pass --yes")
        if not typer.confirm(f"Delete {names} with all runs and saved models?", err=True):
            raise StudyError("nothing was deleted")
    print_result(lambda: delete_study(urls, study), as_json)


@register_command
@with_settings(STORAGE_URLS)
def ui(
    settings: Settings,
    study: StudyArgument = None,
    mlflow_port: Annotated[
        int, typer.Option(min=1, max=65535, help="If in use, a free port.")
    ] = 5000,
    dashboard_port: Annotated[
        int, typer.Option(min=1, max=65535, help="If in use, a free port.")
    ] = 8080,
) -> None:
    """Start the MLflow UI and optuna-dashboard, until Ctrl-C."""
    urls = resolve_storage_urls(settings.storage, settings.tracking_uri)
    serve_uis(urls, study or settings.name, mlflow_port=mlflow_port, dashboard_port=dashboard_port)


def main() -> None:
    # Runs after every other exit handler. With gc.freeze(), extension modules that are built on
    # nanobind report their uncollected types as leaks when the interpreter shuts down.
    atexit.register(lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 2))
    warnings.simplefilter("ignore")
    gc.set_threshold(100_000)  # imports make millions of objects, and none of them is garbage
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    code = run_with_exit_code(
        lambda: app(sys.argv[1:] or ["--help"], "quickstudy", standalone_mode=False)
    )
    gc.freeze()  # skips the garbage collection at exit
    sys.exit(code)
