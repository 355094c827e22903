"""Serve the MLflow UI and optuna-dashboard on the loopback interface.

Both run in threads of this process, so neither can outlive it, and no database password passes
through a command line.
"""

import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Literal
from urllib.parse import urlsplit

from optuna.storages import RDBStorage
from sqlalchemy.exc import OperationalError
lazy import uvicorn
lazy from mlflow.exceptions import MlflowException

from quickstudy.study.cli.ui_apps import create_dashboard_app, create_mlflow_app
from quickstudy.study.errors import InputError, StudyError
from quickstudy.study.storage.run_links import RUN_ID_ATTR
from quickstudy.study.storage.study_storage import StudyStorage, connect_database
from quickstudy.study.storage.urls import StorageUrls, validate_tracking_schema
from quickstudy.study.tracking.client import create_client
from quickstudy.study.tracking.environment import configure_mlflow_environment
from quickstudy.study.tracking.runs_view import VIEW_KEY

HOST = "127.0.0.1"
_POLL_INTERVAL_SECONDS = 2
_CLASSIC_WORKFLOW = "workflowType=machine_learning"  # MLflow's default is its GenAI view


def serve_uis(
    urls: StorageUrls, study: str | None, *, mlflow_port: int = 5000, dashboard_port: int = 8080
) -> None:
    """Print the links of `study`, or of every study as it appears, until KeyboardInterrupt."""
    if study is not None:
        StudyStorage.open(urls, study).close()
    missing_files = [f for f in (urls.storage_file, urls.tracking_file) if f and not f.exists()]
    if len(missing_files) == 2:
        raise InputError(
            f"there is nothing to show: {missing_files[0]} does not exist; run a search first"
        )
    validate_tracking_schema(urls)
    configure_mlflow_environment()
    for file in missing_files:
        print(f"{file} does not exist, so its UI is not started.", file=sys.stderr)

    with ExitStack() as servers:
        mlflow_url = dashboard_url = database = None
        if urls.is_tracking_server:
            mlflow_url = _remove_credentials(urls.tracking)
        elif urls.tracking_file not in missing_files:
            mlflow_url = servers.enter_context(_serve(create_mlflow_app(urls), mlflow_port))
        if urls.storage_file not in missing_files:
            database = connect_database(urls)
            app = create_dashboard_app(urls, database)
            dashboard_url = servers.enter_context(_serve(app, dashboard_port, "wsgi"))

        def print_links(studies: dict[str, str | None]) -> None:
            for name, parent_run_id in studies.items():
                assert database
                links = _get_mlflow_links(urls, mlflow_url, parent_run_id)
                study_id = database.get_study_id_from_name(name)
                links["Dashboard"] = f"{dashboard_url}/dashboard/studies/{study_id}"
                print(f"{name}:", *_format_links(links), sep="\n", flush=True)

        known_studies = _list_studies(database, study)
        print_links(known_studies)
        if not known_studies:
            links = _get_mlflow_links(urls, mlflow_url, None)
            links |= {"Dashboard": f"{dashboard_url}/dashboard"} if dashboard_url else {}
            print(*_format_links(links), sep="\n")
        print("Ctrl-C stops.", flush=True)
        while True:
            time.sleep(_POLL_INTERVAL_SECONDS)
            with suppress(OperationalError, KeyError):  # an outage, or a study being deleted
                studies = _list_studies(database, study)
                print_links({n: run for n, run in studies.items() - known_studies.items() if run})
                known_studies = studies


def _list_studies(database: RDBStorage | None, name: str | None) -> dict[str, str | None]:
    """Return the parent run's id by study name, for the study `name` or for all."""
    studies = database.get_all_studies() if database else []
    return {
        study.study_name: study.user_attrs.get(RUN_ID_ATTR)
        for study in studies
        if name in (None, study.study_name)
    }


def _get_mlflow_links(
    urls: StorageUrls, mlflow_url: str | None, parent_run_id: str | None
) -> dict[str, str]:
    """Return links to the study's pages, or to the list of experiments if it has none."""
    if not mlflow_url:
        return {}
    with suppress(MlflowException):
        if parent_run_id:
            experiment_id = create_client(urls).get_run(parent_run_id).info.experiment_id
            runs_url = f"{mlflow_url}/#/experiments/{experiment_id}/runs"
            return {
                "MLflow": f"{runs_url}?{_CLASSIC_WORKFLOW}&viewStateShareKey={VIEW_KEY}",
                "Summary": f"{runs_url}/{parent_run_id}?{_CLASSIC_WORKFLOW}",
            }
    return {"MLflow": f"{mlflow_url}/#/experiments?{_CLASSIC_WORKFLOW}"}


def _format_links(links: dict[str, str]) -> list[str]:
    return [f"  {label:<10} {url}" for label, url in links.items()]


def _remove_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl().rstrip("/")


@contextmanager
def _serve(app: Any, port: int, interface: Literal["asgi3", "wsgi"] = "asgi3") -> Iterator[str]:
    """Serve `app` in a thread, and yield its URL once it accepts requests."""
    # MLflow's lifespan handler only cleans up after its assistant, and calls Docker to do so.
    config = uvicorn.Config(
        app, interface=interface, lifespan="off", ws="none", log_level="critical"
    )
    server = uvicorn.Server(config)
    with _create_listener(port) as listener:
        url = f"http://{HOST}:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                thread.join(0.02)
                if not thread.is_alive():
                    raise StudyError(f"the server for {url} did not start")
            yield url
        finally:
            server.should_exit = server.force_exit = True
            thread.join(2)


def _create_listener(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError:
        listener = socket.create_server((HOST, 0))
        print(f"Port {port} is taken, so {listener.getsockname()[1]} is used.", file=sys.stderr)
        return listener
