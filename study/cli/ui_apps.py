"""The web applications of MLflow and optuna-dashboard, adapted to show Quickstudy's studies."""

import json
import os
import re
from contextlib import suppress
from importlib.resources import files
from typing import Any

from optuna.artifacts import FileSystemArtifactStore
from optuna.storages import RDBStorage
lazy from fastapi.responses import HTMLResponse, JSONResponse
lazy from optuna_dashboard import wsgi

from quickstudy.study.errors import InputError
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import StorageUrls
from quickstudy.study.tracking.artifact_paths import relocate_artifact_paths
lazy from quickstudy.study.reporting.importance import compute_importances

_ASSISTANT_PATH = "/ajax-api/3.0/mlflow/assistant"
# Browser-side defaults: open on model training instead of GenAI, without the assistant's panel.
_DEFAULTS_SCRIPT = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
localStorage["mlflow.assistant.panelOpen_v1"] = "false";
</script>"""
_IMPORTANCES_PATH = re.compile(r"/api/studies/(\d+)/param_importances")


def create_mlflow_app(urls: StorageUrls) -> Any:
    """Return the ASGI application of a `mlflow server` worker, without its job runners."""
    relocate_artifact_paths(urls)
    os.environ |= {
        "_MLFLOW_SERVER_FILE_STORE": urls.tracking,
        "_MLFLOW_SERVER_REGISTRY_STORE": urls.tracking,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": urls.artifact_root.as_uri(),
        "_MLFLOW_SGI_NAME": "uvicorn",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }
    # These modules read the environment on import.
    from mlflow.server.fastapi_app import app
    from mlflow.server.handlers import initialize_backend_stores

    initialize_backend_stores(urls.tracking, urls.tracking, urls.artifact_root.as_uri())
    index_page = (files("mlflow.server") / "js/build/index.html").read_text("utf-8")

    async def handle_request(scope: Any, receive: Any, send: Any) -> None:
        handler: Any = app
        if scope["path"].startswith(_ASSISTANT_PATH):  # it probes for LLMs, and can run commands
            handler = JSONResponse({"detail": "quickstudy ui has no assistant"}, 403)
        elif scope["path"] == "/":
            handler = HTMLResponse(index_page.replace("<head>", f"<head>{_DEFAULTS_SCRIPT}"))
        await handler(scope, receive, send)

    return handle_request


def create_dashboard_app(urls: StorageUrls, database: RDBStorage) -> Any:
    """Return optuna-dashboard's WSGI application, with the report's importances.

    The dashboard's own ignore pruned trials, which are most of a study.
    """
    app = wsgi(database, FileSystemArtifactStore(urls.dashboard_artifacts))

    def handle_request(environ: dict[str, Any], start_response: Any) -> Any:
        if match := _IMPORTANCES_PATH.fullmatch(environ["PATH_INFO"]):
            with suppress(KeyError, InputError):  # no such study, or another program's
                name = database.get_study_name_from_id(int(match[1]))
                with StudyStorage.open(urls, name) as storage:
                    importances = compute_importances(storage.load_snapshot())
                rows = [{"name": key, "importance": value} for key, value in importances.items()]
                start_response("200 OK", [("Content-Type", "application/json")])
                return [json.dumps({"param_importances": [rows]}).encode()]
        return app(environ, start_response)

    return handle_request
