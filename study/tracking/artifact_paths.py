"""MLflow stores absolute artifact locations. Update them after a study's directory has moved."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.request import url2pathname

from quickstudy.study.storage.urls import BUSY_TIMEOUT_SECONDS, StorageUrls

DIRECTORY_TAG = "quickstudy.folder"  # the name of an experiment's directory in the artifact root
_LOCATION_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}


def to_local_path(location: str) -> Path | None:
    """Return the directory that MLflow uses for an artifact location, unless that is remote."""
    if location.startswith("file:"):
        return Path(url2pathname(location, require_scheme=True))
    return Path(url2pathname(location)) if Path(location).is_absolute() else None


def find_moved_artifacts(urls: StorageUrls) -> dict[str, str]:
    """Map the stored location of each of our experiments that has moved to its new location."""
    if not urls.tracking_file or not urls.tracking_file.exists():
        return {}
    with _connect(urls) as database:
        rows = database.execute(
            "select artifact_location, value from experiments join experiment_tags "
            "using (experiment_id) where key = ?",
            [DIRECTORY_TAG],
        ).fetchall()
    directories = {location: urls.artifact_root / name for location, name in rows}
    return {
        location: directory.as_uri()
        for location, directory in directories.items()
        # Version 0.1 stored plain paths, and MLflow percent-decoded them: those are not updated.
        if location not in (str(directory), directory.as_uri()) and directory.is_dir()
    }


def relocate_artifact_paths(urls: StorageUrls) -> None:
    for old, new in find_moved_artifacts(urls).items():
        with _connect(urls) as database, database:
            for table, column in _LOCATION_COLUMNS.items():
                database.execute(
                    f"update {table} set {column} = :new || substr({column}, length(:old) + 1) "
                    f"where substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                    {"old": old, "new": new},
                )


def find_model_directory(urls: StorageUrls, model_id: str) -> Path | None:
    """Return a logged model's directory if the store is SQLite and local. Nothing is written."""
    if not urls.tracking_file:
        return None
    if not urls.tracking_file.exists():
        raise FileNotFoundError(f"{urls.tracking_file} does not exist")
    with _connect(urls) as database:
        query = "select artifact_location from logged_models where model_id = ?"
        row = database.execute(query, [model_id]).fetchone()
    if not row:
        raise FileNotFoundError(f"{urls.tracking_file} has no model {model_id}")
    for old, new in find_moved_artifacts(urls).items():
        if row[0].startswith(f"{old}/"):
            return to_local_path(new + row[0].removeprefix(old))
    return to_local_path(row[0])


def _connect(urls: StorageUrls) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(str(urls.tracking_file), timeout=BUSY_TIMEOUT_SECONDS))
