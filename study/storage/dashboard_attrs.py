"""A study's note, plots and artifacts, in the system attributes that optuna-dashboard reads.

optuna-dashboard's own functions take longer to import than the report takes to render, and
Optuna's `upload_artifact` cannot replace an artifact.
"""

import json
import mimetypes
import uuid
from contextlib import suppress
from itertools import batched, zip_longest
from typing import Any

from sqlalchemy import text

from quickstudy.study.output_files import write_atomically
from quickstudy.study.storage.study_storage import StudyStorage

_NOTE_VERSION_KEY, _NOTE_PREFIX = "dashboard:note_ver", "dashboard:note_str:"
_PLOT_PREFIX, _ARTIFACT_PREFIX = "dashboard:plot_data:", "artifacts:"
_CHUNK_LENGTH = 2045
_DELETE_ATTR = text("delete from study_system_attributes where study_id = :study_id and key = :key")


def read_note(storage: StudyStorage) -> str:
    return "".join(_read_chunks(storage, _NOTE_PREFIX))


def write_note(storage: StudyStorage, note: str) -> None:
    version = storage.database.get_study_system_attrs(storage.id).get(_NOTE_VERSION_KEY, 0)
    _write_chunks(storage, _NOTE_PREFIX, note)
    storage.database.set_study_system_attr(storage.id, _NOTE_VERSION_KEY, version + 1)


def write_plot(storage: StudyStorage, plot_id: str, figure: dict[str, Any]) -> None:
    """Store a Plotly figure, given as its `data` and `layout`."""
    _write_chunks(storage, f"{_PLOT_PREFIX}{plot_id}:", json.dumps(figure))


def _read_chunks(storage: StudyStorage, prefix: str) -> list[str]:
    attrs = storage.database.get_study_system_attrs(storage.id)
    chunk_count = sum(key.startswith(prefix) for key in attrs)
    return [attrs[f"{prefix}{index}"] for index in range(chunk_count)]


def _write_chunks(storage: StudyStorage, prefix: str, value: str) -> None:
    chunks = map("".join, batched(value, _CHUNK_LENGTH, strict=False))
    pairs = zip_longest(chunks, _read_chunks(storage, prefix), fillvalue="")
    for index, (chunk, _) in enumerate(pairs):
        storage.database.set_study_system_attr(storage.id, f"{prefix}{index}", chunk)


def write_artifact(storage: StudyStorage, file_name: str, content: bytes) -> None:
    """Attach a file to the study, replacing one of the same name."""
    # A copy of a study has its uid, so the id includes the study's name.
    artifact_id = str(uuid.uuid5(uuid.UUID(storage.get_attr("uid")), f"{storage.name}/{file_name}"))
    write_atomically(storage.urls.dashboard_artifacts / artifact_id, content)
    artifacts = _get_artifacts(storage.database.get_study_system_attrs(storage.id))
    delete_artifacts(storage, {a for a in artifacts if artifacts[a] == file_name} - {artifact_id})
    mimetype = mimetypes.guess_type(file_name)[0]
    meta = {"artifact_id": artifact_id, "filename": file_name, "mimetype": mimetype}
    storage.database.set_study_system_attr(
        storage.id, _ARTIFACT_PREFIX + artifact_id, json.dumps(meta | {"encoding": None})
    )


def delete_artifacts(storage: StudyStorage, artifact_ids: set[str] | None = None) -> None:
    """Detach the given artifacts or all, and delete the files that no other study refers to."""
    if artifact_ids is None:
        artifact_ids = set(_get_artifacts(storage.database.get_study_system_attrs(storage.id)))
    for artifact_id in artifact_ids:
        key = _ARTIFACT_PREFIX + artifact_id
        with storage.database.engine.begin() as connection:
            connection.execute(_DELETE_ATTR, {"study_id": storage.id, "key": key})
        if not any(key in study.system_attrs for study in storage.database.get_all_studies()):
            with suppress(FileNotFoundError, ValueError):
                (storage.urls.dashboard_artifacts / str(uuid.UUID(artifact_id))).unlink()


def _get_artifacts(attrs: dict[str, Any]) -> dict[str, str]:
    """Return the file names by artifact id. The dashboard marks a deleted artifact with null."""
    metas = (json.loads(value) for key, value in attrs.items() if key.startswith(_ARTIFACT_PREFIX))
    return {meta["artifact_id"]: meta["filename"] for meta in metas if meta}
