import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Imported at startup. Triton, which torch loads where it is installed, is built on nanobind.
SITE_CUSTOMIZE = """
import importlib.util, sys
print(importlib.util.find_spec("quickstudy.study").origin, file=sys.stderr)
if importlib.util.find_spec("triton"):
    import triton
"""


def test_installed_command_runs_beside_user_packages_and_exits_quietly(workspace, tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "tests")
    )
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--no-index", "--no-compile", "--target", target, source], check=True)
    (target / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    for name in ("models", "data", "study"):
        (workspace.path / name).mkdir()
        (workspace.path / name / "__init__.py").write_text("raise SystemExit('the wrong package')")

    flags = ["--trials=2", "--seeds=1", "--final-seeds=2", "--final-epochs=1", "--json"]
    process = subprocess.run(
        [target / "bin" / "quickstudy", "search", "iris", *flags],
        cwd=workspace.path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (target, workspace.path)))},
        capture_output=True,
        text=True,
    )
    assert process.stderr.startswith(str(target))
    assert process.returncode == 0, process.stderr
    assert Path(json.loads(process.stdout)["report"]).exists()
    assert "nanobind" not in process.stderr
