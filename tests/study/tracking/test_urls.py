"""Credentials in store URLs, and MLflow databases of other versions."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickstudy.study.errors import InputError, redact_credentials, redact_url
from quickstudy.study.storage.urls import resolve_storage_urls, validate_tracking_schema


@given(
    scheme=st.sampled_from(["postgresql", "postgresql+psycopg", "https"]),
    user=st.sampled_from(["me", "me@corp.example", ""]),
    password=st.text("abc @:/?#%&=!", min_size=1),
)
def test_redaction_masks_any_password(scheme, user, password):
    url, expected = (f"{scheme}://{user}:{secret}@db:5432/x" for secret in (password, "***"))
    assert redact_url(url) == redact_url(expected) == expected
    assert redact_credentials(f"at {url} failed") == f"at {expected} failed"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://db/x?password=a b@c&a=1", "postgresql://db/x?password=***&a=1"),
        ("https://token@host/mlflow", "https://***@host/mlflow"),
        ("postgresql://me@db/x", "postgresql://me@db/x"),
        ("sqlite:////home/a:b@c/optuna.db", "sqlite:////home/a:b@c/optuna.db"),
    ],
)
def test_redact_url_masks_only_secrets(url, expected):
    assert redact_url(url) == expected


def test_redact_credentials_keeps_text_between_urls():
    text = "--storage postgresql://a:***@db/x --tracking-uri http://host:5000 --data a@b.csv"
    assert redact_credentials(text) == text


@pytest.mark.parametrize(
    "keywords",
    [
        {"storage": "postgresql://me:top@secret@127.0.0.1/x"},
        {"tracking_uri": "http://me:secret/1@127.0.0.1"},
    ],
)
def test_resolve_storage_urls_refuses_unescaped_delimiter_in_password(keywords):
    with pytest.raises(InputError, match="percent-encode") as error:
        resolve_storage_urls(**keywords)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("revision", "message"), [("451aebb31d03", "mlflow db upgrade"), ("future", "upgrade MLflow")]
)
def test_validate_tracking_schema_refuses_other_versions(workspace, revision, message):
    urls = resolve_storage_urls(workspace.storage, workspace.tracking)
    validate_tracking_schema(urls)
    with closing(sqlite3.connect(urls.tracking_file)) as database, database:
        database.execute("update alembic_version set version_num = ?", [revision])
    with pytest.raises(InputError, match=message):
        validate_tracking_schema(urls)
