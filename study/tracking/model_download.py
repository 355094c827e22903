"""Give local access to the files of a logged model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

lazy from mlflow.artifacts import download_artifacts

from quickstudy.study.storage.urls import StorageUrls
from quickstudy.study.tracking.artifact_paths import find_model_directory
from quickstudy.study.tracking.client import create_client
from quickstudy.study.tracking.process import start_mlflow_process


@contextmanager
def open_model_directory(urls: StorageUrls, model_uri: str) -> Iterator[Path]:
    """Yield the directory that holds the MLmodel file. A download is deleted on exit."""
    model_id = model_uri.removeprefix("models:/")
    if directory := find_model_directory(urls, model_id):
        yield directory
        return
    with TemporaryDirectory() as destination:
        with start_mlflow_process(urls.tracking) as process:
            directory = process.call(_download_model, urls, model_id, destination)
        yield directory


def _download_model(urls: StorageUrls, model_id: str, destination: str) -> Path:
    location = create_client(urls).get_logged_model(model_id).artifact_location
    return Path(download_artifacts(location, dst_path=destination, tracking_uri=urls.tracking))
