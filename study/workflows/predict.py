"""Load a study's saved model, and format its predictions."""

import csv
import io
from dataclasses import dataclass
from typing import Any

from quickstudy.data.errors import DataError
from quickstudy.study.checkpoint_model import load_saved_model
from quickstudy.study.errors import InputError, StudyError, get_root_cause_message
from quickstudy.study.predictor import SavedModel
from quickstudy.study.spreadsheets import escape_formula
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import StorageUrls
from quickstudy.study.tracking.model_download import open_model_directory


@dataclass(frozen=True)
class Predictions:
    columns: dict[str, list[Any]]

    def as_json(self) -> list[dict[str, Any]]:
        rows = zip(*self.columns.values(), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def __str__(self) -> str:
        """Return CSV. Each class's probability is a column `probability_<class>`."""
        rows = self.as_json()
        classes = rows[0].get("probabilities", ()) if rows else ()
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow(["input", "label", "probability", *(f"probability_{c}" for c in classes)])
        for row in rows:
            probabilities = row["probability"], *row.get("probabilities", {}).values()
            names = map(escape_formula, (row["input"], row["label"]))
            writer.writerow([*names, *(f"{each:.4f}" for each in probabilities)])
        return text.getvalue().removesuffix("\n")


def load_predictor(urls: StorageUrls, name: str) -> SavedModel:
    with StudyStorage.open(urls, name) as storage:
        outcome = storage.load_snapshot().outcome
    if not outcome or not outcome.model or not outcome.model.uri:
        raise InputError(f"the study {name!r} has no saved model yet: run its search to the end")
    try:
        with open_model_directory(urls, outcome.model.uri) as directory:
            return load_saved_model(directory / "data" / "winner")
    except InputError, DataError:
        raise
    except Exception as error:
        raise StudyError(
            f"the model of {name!r} cannot be read from MLflow ({get_root_cause_message(error)}): "
            "give the search's --tracking-uri, or run the search again to save a new model"
        ) from None
