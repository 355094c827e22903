"""Create MLflow clients and stores. MLflow is imported on first use."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from typing import Any

from sqlalchemy import StaticPool, create_engine, make_url
lazy from mlflow import MlflowClient
lazy from mlflow.exceptions import MlflowException

from quickstudy.study.output_files import write_atomically
from quickstudy.study.storage.urls import (
    BUSY_TIMEOUT_SECONDS,
    StorageUrls,
    resolve_storage_urls,
    validate_tracking_schema,
)


def preload_mlflow(tracking_uri: str | None) -> None:
    """Do the slow part of connecting in advance, without writing anything."""
    import mlflow.utils.environment

    # It scans every installed package for 0.6 s, and we pin the installed versions anyway.
    vars(mlflow.utils.environment)["warn_dependency_requirement_mismatches"] = lambda *_, **__: None
    urls = resolve_storage_urls(tracking_uri=tracking_uri)
    if not urls.is_tracking_server:
        import mlflow.store.tracking.sqlalchemy_store
    if urls.tracking_file and not urls.tracking_file.exists():
        _build_empty_database()


def create_client(urls: StorageUrls) -> MlflowClient:
    validate_tracking_schema(urls)
    if not urls.tracking_file:
        return MlflowClient(urls.tracking)
    url = make_url(urls.tracking).update_query_dict({"timeout": str(BUSY_TIMEOUT_SECONDS)})
    return MlflowClient(url.render_as_string(hide_password=False))


def create_store(urls: StorageUrls) -> None:
    """Create a missing SQLite store atomically: MLflow cannot resume an interrupted migration."""
    file = urls.tracking_file
    if file and not (file.exists() and file.stat().st_size):
        write_atomically(file, _build_empty_database())


@cache
def _build_empty_database() -> bytes:
    from mlflow.store.db.utils import _initialize_tables  # has no public equivalent

    with closing(sqlite3.connect(":memory:")) as database:
        engine = create_engine("sqlite://", creator=lambda: database, poolclass=StaticPool)
        _initialize_tables(engine)
        return database.serialize()


def get_or_none[T](get_entity: Callable[[str], T], entity_id: str | None) -> T | None:
    """Return `get_entity(entity_id)`, or None if MLflow has no such entity."""
    try:
        return get_entity(entity_id) if entity_id else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def search_all_pages(search: Callable[..., Any], *args: Any) -> list[Any]:
    """Return every result of a paginated search, such as `MlflowClient.search_runs`."""
    get_page = partial(search, *args)
    results = list(page := get_page())
    while page.token:
        results += (page := get_page(page_token=page.token))
    return results
