"""Write a trained model's files, and describe the MLflow model that will contain them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.models.networks.registry import NETWORKS
from quickstudy.models.user_code.saved_code import get_requirements
from quickstudy.study.predictor import MODEL_FORMAT_VERSION, Predictor
from quickstudy.study.tracking.model_packaging import ModelPackage, pin_versions

_REQUIRED_PACKAGES = ("torch", "numpy", "pandas", "pillow", "pyarrow", "pydantic", "safetensors")
_BACKBONE_PACKAGES = ("timm", "torchvision")


@contextmanager
def stage_model(predictor: Predictor) -> Iterator[ModelPackage]:
    """Yield the argument of `log_model`. Its files are deleted on exit."""
    with TemporaryDirectory() as temporary_directory:
        predictor.save(directory := Path(temporary_directory, "winner"))
        yield describe_package(
            directory, predictor.hyperparameters.model, predictor.classes, predictor.preprocessor
        )


def describe_package(
    directory: Path, reference: str, classes: tuple[str, ...], preprocessor: Preprocessor | None
) -> ModelPackage:
    """`reference` is the model's name or the reference to its code, whose imports it requires."""
    requirements = pin_versions(_REQUIRED_PACKAGES)
    requirements += (
        pin_versions(_BACKBONE_PACKAGES) if preprocessor and preprocessor.backbone else []
    )
    requirements += [] if reference in NETWORKS else get_requirements(reference)
    return ModelPackage(
        directory,
        _get_input_names(preprocessor) if preprocessor else None,
        preprocessor.convert_labels(classes) if preprocessor else [],
        list(dict.fromkeys(requirements)),
        {"format_version": MODEL_FORMAT_VERSION, "classes": list(classes)},
    )


def _get_input_names(preprocessor: Preprocessor) -> list[str] | None:
    """Return None where named columns would make MLflow refuse arrays, images or unnamed rows."""
    names = [column.name for column in preprocessor.columns]
    is_positional = all(name.isdecimal() for name in names)
    return None if is_positional or preprocessor.accepts_images else names
