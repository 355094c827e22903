"""The commands that use a study's saved model."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from quickstudy.study.cli.options import with_settings
from quickstudy.study.cli.output import STORAGE_URLS, JsonOption, print_result
from quickstudy.study.config.settings import Settings
lazy from quickstudy.study.predictor import SavedModel
lazy from quickstudy.study.storage.urls import resolve_storage_urls
lazy from quickstudy.study.workflows.evaluate import evaluate_model
lazy from quickstudy.study.workflows.export import export_model
lazy from quickstudy.study.workflows.inference import predict_files
lazy from quickstudy.study.workflows.predict import Predictions, load_predictor

StudyName = Annotated[str, typer.Argument(help="The study name.")]


def _load_model(settings: Settings, study: str) -> SavedModel:
    return load_predictor(resolve_storage_urls(settings.storage, settings.tracking_uri), study)


@with_settings(("encoding", *STORAGE_URLS))
def predict(
    settings: Settings,
    study: StudyName,
    inputs: Annotated[list[str], typer.Argument(help="Images, directories, archives or tables.")],
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add the probability of every class.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Print the saved model's predictions as CSV."""

    def get_result() -> Predictions:
        model = _load_model(settings, study)
        return Predictions(predict_files(model, inputs, settings.encoding, probabilities, True))

    print_result(get_result, as_json)


@with_settings(("label", "encoding", *STORAGE_URLS))
def evaluate(
    settings: Settings,
    study: StudyName,
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="Labelled data, in any format that search reads.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Measure the saved model's accuracy on new labelled data."""
    print_result(
        lambda: evaluate_model(
            _load_model(settings, study), source, settings.label, settings.encoding
        ),
        as_json,
    )


@with_settings(STORAGE_URLS)
def export(
    settings: Settings,
    study: StudyName,
    export_format: Annotated[
        Literal["onnx", "lightning"],
        typer.Option("--format", help="An ONNX graph or a Lightning checkpoint."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The output file.")],
    as_json: JsonOption = False,
) -> None:
    """Export the saved model for use without a study."""
    print_result(lambda: export_model(_load_model(settings, study), export_format, out), as_json)
