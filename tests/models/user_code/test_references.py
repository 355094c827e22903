import importlib
import sys
from pathlib import Path

import pytest
import torch

from quickstudy.models.errors import ModelError
from quickstudy.models.user_code.object_digest import ObjectDigest
from quickstudy.models.user_code.references import is_reference, load_reference, register_object
from quickstudy.models.user_code.saved_code import get_requirements, load_code, save_code
from quickstudy.models.user_code.signatures import validate_arguments
from quickstudy.models.user_code.source_snapshot import SourceSnapshot

PACKAGE = {
    "shop/__init__.py": "",
    "shop/constants.py": "SCALE = 2",
    "shop/deferred.py": "OFFSET = 1",
    "shop/unused.py": "",
    "shop/main.py": """
        import json, yaml
        from .constants import SCALE

        def compute(x):
            from shop import deferred
            return SCALE * x + deferred.OFFSET
    """,
}


def get_hashes(reference):
    snapshot = SourceSnapshot()
    snapshot.add_reference(reference)
    return snapshot.get_hashes()


@pytest.mark.parametrize("reference", ["shop.main:compute", "shop/main.py:compute"])
def test_hashes_cover_the_imported_files_and_follow_an_edit(write_project, reference):
    write_project(PACKAGE)
    before = get_hashes(reference)
    assert set(before) == PACKAGE.keys() - {"shop/unused.py"}
    assert load_reference(reference)(1) == 3

    write_project({"shop/constants.py": "SCALE = 5"})
    after = get_hashes(reference)
    assert [name for name in before if before[name] != after[name]] == ["shop/constants.py"]
    assert load_reference(reference)(1) == 6


@pytest.mark.parametrize("name", ["nets/my-net.py", "nets/random.py", "nets/net.py"])
def test_file_reference_imports_its_sibling_and_shadows_nothing(write_project, name):
    write_project(
        {name: "from sibling import SIZE\nbuild = lambda: SIZE", "nets/sibling.py": "SIZE=4"}
    )
    assert load_reference(f"{name}:build")() == 4
    assert hasattr(importlib.import_module("random"), "shuffle")
    save_code(f"{name}:build", Path("saved"))
    assert load_reference(load_code(Path("saved").resolve()))() == 4


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("absent:Net", "No module named 'absent'"),
        ("absent.py:Net", "absent.py does not exist"),
        ("broken:Net", "ZeroDivisionError"),
        ("exits.py:Net", "SystemExit"),
        ("shop.main:Net", "no class or function named 'Net'; it defines compute"),
    ],
)
def test_load_reference_names_the_cause(write_project, reference, message):
    write_project(PACKAGE | {"broken.py": "1 / 0", "exits.py": "raise SystemExit(2)"})
    with pytest.raises(ModelError, match=message):
        load_reference(reference)


def test_existing_file_with_a_colon_is_not_a_reference(write_project):
    write_project({"run:a.csv": ""})
    assert is_reference("run:b.csv")
    assert not any(map(is_reference, ["run:a.csv", "iris", r"C:\data\a.csv"]))


def test_saved_code_ignores_later_edits(write_project):
    write_project(PACKAGE)
    get_hashes("shop.main:compute")
    Path("shop/deferred.py").write_text("OFFSET = 50")  # while the study runs
    save_code("shop.main:compute", Path("saved"))
    assert [each.split("==")[0] for each in get_requirements("shop.main:compute")] == ["PyYAML"]

    write_project({"shop/constants.py": "SCALE = 10"})
    current = load_reference("shop.main:compute")
    assert load_reference(load_code(Path("saved").resolve()))(1) == 3
    assert load_reference("shop.main:compute") is current


def test_module_edited_after_the_callers_import_is_refused(write_project, tmp_path):
    write_project({"stale.py": "def build():\n    return 1"})
    sys.path.insert(0, str(tmp_path))
    reference = register_object(importlib.import_module("stale").build)
    write_project({"stale.py": "def build():\n    return 22"})
    with pytest.raises(ModelError, match="edited after this process imported it"):
        get_hashes(reference)
    del sys.modules["stale"]


def define_class(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["Net"]


CELL = """
import torch
WIDTH, TRIALS = 4, 30
def create_layer(): return torch.nn.Linear(2, WIDTH)
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = create_layer()
"""


@pytest.mark.parametrize(
    ("old", "new", "is_equal"),
    [("import torch", "\n\nimport torch", True), ("30", "40", True),
     ("TRIALS", "layer", True), ("4,", "5,", False),
     ("Linear(2", "Linear(3", False), ("self.layer", "self.head", False)],
)  # fmt: skip
def test_notebook_class_digest_depends_only_on_what_the_class_uses(old, new, is_equal):
    first, second = (ObjectDigest(define_class(cell)) for cell in (CELL, CELL.replace(old, new)))
    assert (first.hexdigest == second.hexdigest) is is_equal


def test_notebook_class_is_saved_by_value(tmp_path):
    save_code(register_object(define_class(CELL)), tmp_path / "saved")
    assert load_reference(load_code(tmp_path / "saved"))().layer.out_features == 4


def test_dataset_digest_follows_the_samples():
    def get_digest(last):
        dataset = torch.utils.data.TensorDataset(torch.tensor([0.0, last]))
        return ObjectDigest(torch.utils.data.DataLoader(dataset)).hexdigest

    assert get_digest(1) == get_digest(1) != get_digest(2)


@pytest.mark.parametrize(
    ("names", "message"),
    [(["size", "lrr"], r"did you mean model\.lr\?"), (["lr"], r"give --param model\.size=VALUE")],
)
def test_validate_arguments_names_the_argument(names, message):
    with pytest.raises(ModelError, match=message):
        validate_arguments(lambda size, lr=0.1: None, "build", "model", names)
    validate_arguments(lambda **options: None, "build", "model", names)
