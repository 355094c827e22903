"""Save a final model that `Trainer.fit` trained, as a checkpoint file and as an MLflow model."""

import io
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

from quickstudy.models.training.results import SeedTrainingOutput
from quickstudy.models.user_code.backend import LightningBackend
from quickstudy.study.checkpoint_model import save_checkpoint
from quickstudy.study.config.param_domain import Params
from quickstudy.study.optimization.trial_runner import TrialRunner
from quickstudy.study.output_files import SIGNATURE, to_file_name, write_output
from quickstudy.study.schema.study import FinalModelReport
from quickstudy.study.tracking.model_packaging import pin_versions
from quickstudy.study.tracking.study_logger import MlflowStudyLogger
from quickstudy.study.workflows.model_staging import describe_package


def save_checkpoint_model(
    run: SeedTrainingOutput,
    params: Params,
    runner: TrialRunner,
    mlflow_logger: MlflowStudyLogger,
    study_name: str,
) -> FinalModelReport:
    """Write `STUDY.ckpt` in the working directory, and log it with its code in MLflow."""
    assert run.checkpoint and isinstance(runner.backend, LightningBackend)
    checkpoint, model = _sign_checkpoint(run.checkpoint), str(params["model"])
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory) / "winner"
        is_module = model in runner.backend.module_references
        save_checkpoint(directory, checkpoint, model, is_module, runner.dataset)
        dataset = runner.dataset
        classes, preprocessor = (dataset.classes, dataset.preprocessor) if dataset else ((), None)
        package = describe_package(directory, model, classes, preprocessor)
        requirements = [*package.requirements, *pin_versions(["lightning", "cloudpickle"])]
        package = replace(package, requirements=list(dict.fromkeys(requirements)))
        uri = mlflow_logger.log_model(package, params)
    file_name = f"{to_file_name(study_name)}.ckpt"
    return FinalModelReport(
        epochs=next(point.epochs for point in run.curve if point.score == run.score),
        validation_accuracy=run.score,
        test_accuracy=run.test_score,
        uri=uri,
        checkpoint=str(write_output(file_name, checkpoint, "checkpoint", is_default_path=True)),
    )


def _sign_checkpoint(checkpoint: bytes) -> bytes:
    """Put the signature in the zip comment, so that only our own checkpoints are replaced."""
    with zipfile.ZipFile(buffer := io.BytesIO(checkpoint), "a") as archive:
        archive.comment = SIGNATURE.encode()
    return buffer.getvalue()
