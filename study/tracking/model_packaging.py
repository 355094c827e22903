"""Package a saved model's files as an MLflow pyfunc model. Runs without importing torch."""

import base64
import hashlib
import warnings
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy from mlflow.models import ModelSignature
lazy from mlflow.pyfunc import save_model
lazy from mlflow.types.schema import AnyType, ColSpec, Schema

LOADER_MODULE = "quickstudy.study.winner"  # stored in every MLmodel file
_LABEL_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


@dataclass(frozen=True)
class ModelPackage:
    """A picklable description of an MLflow model. Calling it writes the model."""

    data_directory: Path
    input_names: list[str] | None  # None: the preprocessor alone validates the input
    labels: list[Any]  # empty: the model has no signature
    requirements: list[str]
    metadata: dict[str, Any]

    def __call__(self, temporary_directory: Path) -> Path:
        """Return the model's directory, inside `temporary_directory`."""
        directory = temporary_directory / "model"
        wheel = f"wheels/quickstudy-{version('quickstudy')}-py3-none-any.whl"
        with warnings.catch_warnings(action="ignore"):  # an input example would copy user data
            save_model(
                str(directory),
                loader_module=LOADER_MODULE,
                data_path=str(self.data_directory),
                signature=self._build_signature() if self.labels else None,
                pip_requirements=[*self.requirements, wheel],
                metadata=self.metadata,
            )
        _write_wheel(directory / wheel)
        return directory

    def _build_signature(self) -> ModelSignature:
        # The preprocessor validates types. MLflow's validation would reject integers for a double.
        inputs = [ColSpec(AnyType(), name) for name in self.input_names or ()]
        label = ColSpec(_LABEL_TYPES[type(self.labels[0])], "label")
        outputs = Schema([label, ColSpec("double", "probability")])
        return ModelSignature(Schema([*inputs]) if inputs else None, outputs)


def pin_versions(distributions: Iterable[str]) -> list[str]:
    """Drop local version labels such as `+cpu`, which package indexes do not serve."""
    return [f"{name}=={version(name).partition('+')[0]}" for name in distributions]


def _write_wheel(path: Path) -> None:
    """Bundle the running Quickstudy: a requirement by name might resolve to another version."""
    files = {}
    for package in ("data", "models", "study"):
        spec = find_spec(f"quickstudy.{package}")
        assert spec and spec.origin
        root = Path(spec.origin).parent
        for file in sorted(root.rglob("*.py")):
            files[f"quickstudy/{package}/{file.relative_to(root).as_posix()}"] = file.read_bytes()
    release = version("quickstudy")
    info = f"quickstudy-{release}.dist-info"
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: quickstudy\nVersion: {release}\n".encode()
    )
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    records = []
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            records.append(f"{name},sha256={digest.decode()},{len(content)}\n")
        wheel.writestr(f"{info}/RECORD", f"{''.join(records)}{info}/RECORD,,\n")
