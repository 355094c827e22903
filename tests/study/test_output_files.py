"""Only files that Quickstudy wrote are replaced."""

import os
import sqlite3
from contextlib import closing

import pytest

from quickstudy.study.errors import InputError
from quickstudy.study.output_files import SIGNATURE, validate_output_path, write_output

OWN_FILES = {
    "html": f'<!doctype html><meta name="generator" content="{SIGNATURE}">'.encode(),
    "csv": "study,trial,lr,outcome,epochs,is_bound\n".encode("utf-8-sig"),
    "png": b"\x89PNG\r\n" + SIGNATURE.encode(),
    "json": f'{{"generator": "{SIGNATURE}"}}'.encode(),
    "onnx": b"\x08\x0a" + SIGNATURE.encode(),
    "checkpoint": b"PK\x03\x04" + SIGNATURE.encode(),
}
FOREIGN_FILES = {
    "html": b"<!doctype html><title>My Quickstudy notes</title>",
    "csv": "study,trial,dose\n".encode("utf-8-sig"),
    "png": b"\x89PNG\r\n",
    "json": b"{}",
    "onnx": b"\x08\x0a",
    "checkpoint": b"PK\x03\x04",
}
UNSIGNED_PAGE = b"""<!doctype html>
<html lang="en">
<head>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data: blob:">
<link rel="icon" href="data:,">
<title>iris</title>"""


@pytest.mark.parametrize("kind", OWN_FILES)
def test_write_output_refuses_foreign_file_at_explicit_path(tmp_path, kind):
    (path := tmp_path / "file").write_bytes(FOREIGN_FILES[kind])
    with pytest.raises(InputError, match="it exists"):
        write_output(path, OWN_FILES[kind], kind)
    assert path.read_bytes() == FOREIGN_FILES[kind]


@pytest.mark.parametrize("kind", OWN_FILES)
def test_write_output_numbers_default_path_once(tmp_path, kind):
    (path := tmp_path / "a.b.out").write_bytes(FOREIGN_FILES[kind])
    for suffix in (b"first", b"second"):
        written = write_output(path, OWN_FILES[kind] + suffix, kind, is_default_path=True)
        assert written == tmp_path / "a.b-2.out" and written.read_bytes().endswith(suffix)
    assert path.read_bytes() == FOREIGN_FILES[kind]


@pytest.mark.parametrize("kind", OWN_FILES)
def test_write_output_refuses_database_that_contains_signature(tmp_path, kind):
    with closing(sqlite3.connect(path := tmp_path / "optuna.db")) as database:
        database.execute(f"create table notes as select '{SIGNATURE}'")
    with pytest.raises(InputError, match="it exists"):
        write_output(path, OWN_FILES[kind], kind)


@pytest.mark.parametrize("content", [b"", UNSIGNED_PAGE])
def test_write_output_replaces_empty_file_and_unsigned_report(tmp_path, content):
    (path := tmp_path / "report.html").write_bytes(content)
    assert write_output(path, OWN_FILES["html"], "html").read_bytes() == OWN_FILES["html"]


def test_write_output_does_not_replace_device():
    assert write_output(os.devnull, b"page", "html").is_char_device()


def test_validate_output_path_refuses_unwritable_paths(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="it is a directory"):
        validate_output_path(tmp_path, "html")
    with pytest.raises(InputError, match="file is not a directory"):
        validate_output_path(tmp_path / "file" / "new" / "report.html", "html")
