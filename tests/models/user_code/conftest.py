import sys
import textwrap

import pytest

from quickstudy.models.user_code.importing import unload_stale_modules


@pytest.fixture
def write_project(tmp_path, monkeypatch):
    """Return a function that writes files into the working directory, a temporary one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write_files(files):
        for name, source in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(source))
        unload_stale_modules()

    return write_files
