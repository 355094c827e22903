"""The Python API. Keywords are the flags' names, with underscores."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from quickstudy.data.options import InMemorySplits
from quickstudy.study.config.keywords import SearchKeywords, TrainKeywords, name_keywords_in_errors
from quickstudy.study.config.settings import Settings, read_settings
lazy from quickstudy.models.user_code.references import register_object
lazy from quickstudy.study.reporting.html.study_report import write_report
lazy from quickstudy.study.schema.study import StudySnapshot
lazy from quickstudy.study.storage.study_storage import StudyStorage
lazy from quickstudy.study.storage.urls import resolve_storage_urls
lazy from quickstudy.study.workflows.compare import (
    ComparisonResult,
    run_compare,
    write_comparison_report,
)
lazy from quickstudy.study.workflows.search import SearchResult, run_search
lazy from quickstudy.study.workflows.train import TrainResult, run_train


def read_arguments(data: Any, keywords: Mapping[str, Any]) -> tuple[Settings, Any]:
    """Split a call's arguments into settings, which hold only text, and in-memory data."""
    values = dict(keywords)
    if isinstance(model := values.get("model"), list | tuple):
        values["model"] = list(map(_to_reference, model))
    else:
        values["model"] = _to_reference(model)
    data = _to_reference(data)
    in_memory_data, path = (data, "data") if _is_in_memory(data) else (None, data)
    validation, test = (
        values.pop(name) if _is_in_memory(values.get(name)) else None
        for name in ("validation_data", "test_data")
    )
    if validation is not None or test is not None:
        in_memory_data = InMemorySplits(in_memory_data, validation, test)
    return read_settings(data=path, **values), in_memory_data


def _to_reference(value: Any) -> Any:
    return register_object(value) if callable(value) else value


def _is_in_memory(data: Any) -> bool:
    return not isinstance(data, str | os.PathLike | None)


@name_keywords_in_errors()
def search(
    data: Any = None, *, quiet: bool = False, **settings: Unpack[SearchKeywords]
) -> SearchResult:
    """Run or resume a hyperparameter search.

    Args:
        data: A built-in dataset's name, a path, a DataFrame, an `(x, y)` pair, a
            LightningDataModule or its class, or a torch Dataset or DataLoader.
        quiet: Whether to hide the progress output.
        **settings: The flags of `quickstudy search`. One value fixes a hyperparameter, a list
            gives choices and `"low:high"` gives a range, as does an Optuna distribution. `model`
            may be a LightningModule class, and `params` maps names such as `"model.lr"` to domains.

    Returns:
        The result. Its `best` is the best trial's final evaluation on fresh seeds, or None if no
        trial reached the target.

    Raises:
        ValueError: If the settings or the data are invalid. Nothing is stored.
        StudyError: If the search cannot continue. The same call resumes it.

    Example:
        >>> result = search("iris", optimizer=["adam", "sgd"], lr="0.001:1", trials=20)
        >>> print(result.best.params, result.best.epochs)
    """
    return run_search(*read_arguments(data, settings), quiet=quiet)


@name_keywords_in_errors()
def train(
    data: Any = None, *, quiet: bool = False, **settings: Unpack[TrainKeywords]
) -> TrainResult:
    """Train one configuration on several seeds, and log it as one MLflow run.

    Args:
        data: As in `search`.
        quiet: Whether to hide the progress output.
        **settings: The flags of `quickstudy train`, with one value for each hyperparameter.

    Example:
        >>> print(train("iris", optimizer="adam", lr=0.03, seeds=5).result.per_seed)
    """
    return run_train(*read_arguments(data, settings), quiet=quiet)


@name_keywords_in_errors()
def compare(
    data: Any = None,
    *,
    by: str,
    out: str | Path | None = None,
    quiet: bool = False,
    **settings: Unpack[SearchKeywords],
) -> ComparisonResult:
    """Tune each value of one hyperparameter separately, and compare them on the same fresh seeds.

    Args:
        data: As in `search`.
        by: The hyperparameter, such as `"optimizer"`. Its own keyword lists the values.
        out: The HTML report's path.
        quiet: Whether to hide the progress output.
        **settings: As in `search`. `trials` counts for each value.

    Example:
        >>> result = compare("digits", by="optimizer", optimizer=["sgd", "adam"], trials=10)
        >>> print([(group.value, group.verdict, group.ratio) for group in result.groups])
    """
    validated, in_memory_data = read_arguments(data, settings)
    return run_compare(validated, by, in_memory_data, quiet, out)


@name_keywords_in_errors()
def load(study: str | None = None, *, storage: str | None = None) -> StudySnapshot:
    """Load a snapshot of a stored study, which may still be running.

    Args:
        study: The study name. Optional if the storage holds one study.
        storage: Optuna's database URL. Default: `$OPTUNA_STORAGE`, or `./optuna.db`.

    Example:
        >>> print(trials_frame(load("iris")))
    """
    with StudyStorage.open(resolve_storage_urls(storage), study) as study_storage:
        return study_storage.load_snapshot()


@name_keywords_in_errors()
def report(
    study: str | None = None, *, out: str | Path | None = None, storage: str | None = None
) -> Path:
    """Write a study's HTML report, and return its path.

    Args:
        study: As in `load`.
        out: The output file. Default: `<study>-report.html`.
        storage: As in `load`.

    Example:
        >>> path = report("iris", out="iris.html")
    """
    if path := write_comparison_report(resolve_storage_urls(storage), study, out):
        return path
    return write_report(load(study, storage=storage), Path(out) if out else None)
