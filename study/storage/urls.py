"""Resolve and validate the URLs of the Optuna and MLflow stores, without writing to either."""

import os
import re
import shlex
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import URL, NullPool, create_engine, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, OperationalError

from quickstudy.study.errors import InputError, redact_url

BUSY_TIMEOUT_SECONDS = 120  # how long a SQLite write waits for readers
_SERVER_SCHEMES = ("http://", "https://", "databricks")


@dataclass(frozen=True)
class StorageUrls:
    storage: str = field(repr=False)  # Optuna's URL; both URLs may contain a password
    tracking: str = field(repr=False)  # MLflow's URL

    @property
    def storage_file(self) -> Path | None:
        return _get_sqlite_path(self.storage)

    @property
    def tracking_file(self) -> Path | None:
        return _get_sqlite_path(self.tracking)

    @property
    def is_tracking_server(self) -> bool:
        """Whether `tracking` names a tracking server, which also stores the artifacts."""
        return self.tracking.startswith(_SERVER_SCHEMES)

    @property
    def artifact_root(self) -> Path:
        """The local artifact directory, beside MLflow's database."""
        return (self.tracking_file.parent if self.tracking_file else Path.cwd()) / "mlruns"

    @property
    def dashboard_artifacts(self) -> Path:
        """optuna-dashboard's artifact directory. No study's directory starts with a dot."""
        return self.artifact_root / ".dashboard"


def resolve_storage_urls(
    storage: str | None = None, tracking_uri: str | None = None
) -> StorageUrls:
    storage = storage or os.environ.get("OPTUNA_STORAGE") or "sqlite:///optuna.db"
    tracking = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"
    optuna_url = _parse_database_url(storage, "--storage", "sqlite:///FILE or postgresql://…")
    if tracking.startswith(_SERVER_SCHEMES):
        _validate_delimiters(tracking, re.sub(r"^\w+://[^/?#]*", "", tracking), "--tracking-uri")
        urls = StorageUrls(_render_url(optuna_url), tracking)
    else:
        mlflow_url = _parse_database_url(
            tracking, "--tracking-uri", "sqlite:///FILE, postgresql://… or http://…"
        )
        if _get_database_identity(optuna_url) == _get_database_identity(mlflow_url):
            raise InputError(
                "--storage and --tracking-uri name the same database, which Optuna and MLflow "
                "cannot share: give each its own"
            )
        urls = StorageUrls(_render_url(optuna_url), _render_url(mlflow_url))
    _validate_owner(urls.storage_file, "experiments", "--storage", "MLflow")
    _validate_owner(urls.tracking_file, "studies", "--tracking-uri", "Optuna")
    return urls


def _parse_database_url(value: str, flag: str, expected_forms: str) -> URL:
    try:
        url = make_url(value)
    except ArgumentError, ValueError:
        url = None
    if url and url.get_backend_name() == "postgresql":
        _validate_delimiters(value, f"{url.host}{url.database}", flag)
        if not find_spec(url.get_driver_name()):
            raise InputError(f"{flag} needs {url.get_driver_name()}: install the postgres extra")
        return url
    if not url or url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(f"{flag} {redact_url(value)} is not of the form {expected_forms}")
    path = Path(str(url.database)).expanduser().resolve()
    if not path.parent.is_dir():
        raise InputError(f"{flag}: the directory {path.parent} does not exist")
    return url.set(database=str(path))


def _validate_delimiters(url: str, parsed_location: str, flag: str) -> None:
    """Refuse a URL that a library would split inside its password, and then quote in errors."""
    if "@" in parsed_location:
        raise InputError(
            f"{flag} {redact_url(url)}: percent-encode the characters @ / ? # in the password"
        )


def validate_tracking_schema(urls: StorageUrls) -> None:
    """Refuse an MLflow database of another MLflow version, which opening would migrate in place."""
    file = urls.tracking_file
    if urls.is_tracking_server or (file and not file.exists()):
        return
    timeout = {"timeout": BUSY_TIMEOUT_SECONDS} if file else {"connect_timeout": 10}
    engine = create_engine(urls.tracking, poolclass=NullPool, connect_args=timeout)
    try:
        with engine.connect() as connection:
            if not inspect(connection).has_table("alembic_version"):
                return
            revision = connection.scalar(text("select version_num from alembic_version"))
    except OperationalError:
        return  # an outage, which must not prevent training
    revisions, superseded_revisions = _read_mlflow_revisions()
    url = redact_url(urls.tracking)
    if revision in superseded_revisions:
        raise InputError(
            f"--tracking-uri: {file or url} was written by an older MLflow, which cannot read it "
            f"after a migration. Back it up and run `mlflow db upgrade {shlex.quote(url)}`, or "
            "pass another --tracking-uri"
        )
    if revision not in revisions:
        raise InputError(
            f"--tracking-uri: {file or url} has the schema revision {revision}, which the "
            "installed MLflow does not know: upgrade MLflow, or pass another --tracking-uri"
        )


def _read_mlflow_revisions() -> tuple[set[str], set[str]]:
    """Return all schema revisions and those with a successor, without MLflow's 1.5 s import."""
    spec = find_spec("mlflow")
    assert spec and spec.origin
    scripts = Path(spec.origin).parent.glob("store/db_migrations/versions/*.py")
    source = "\n".join(script.read_text("utf-8") for script in scripts)
    return (
        set(re.findall(r'(?m)^revision = "(\w+)"', source)),
        set(re.findall(r'(?m)^down_revision = "(\w+)"', source)),
    )


def _render_url(url: URL) -> str:
    return url.render_as_string(hide_password=False)


def _get_database_identity(url: URL) -> tuple[object, ...]:
    host = "localhost" if url.host == "127.0.0.1" else url.host
    return url.get_backend_name(), host, url.port or 5432, url.database


def _get_sqlite_path(url: str) -> Path | None:
    return Path(str(make_url(url).database)) if url.startswith("sqlite") else None


def _validate_owner(file: Path | None, foreign_table: str, flag: str, owner: str) -> None:
    if not file or not file.exists():
        return
    try:
        with closing(sqlite3.connect(file, timeout=BUSY_TIMEOUT_SECONDS)) as database:
            rows = database.execute(
                "select 1 from sqlite_master where name = ?", [foreign_table]
            ).fetchall()
    except sqlite3.Error as error:
        raise InputError(f"{flag}: {file} cannot be read: {error}") from None
    if rows:
        raise InputError(f"{flag}: {file} is {owner}'s database; each store needs its own")
