"""Check the import layers and the package list by parsing the source, so lazy imports count."""

import ast
import tomllib
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
# From the lowest layer to the highest. The longest matching prefix gives a module's layer.
LAYERS = {
    "data": [
        "options errors limits splitting text_format dataset_summary archives",
        "tables images",
        "preprocessing",
        "builder dataset epoch_sampler secondary_sources",
        "sources",
        "datamodule inspection prediction_inputs",
    ],
    "models": [
        "hyperparameters devices errors user_code.references user_code.importing",
        "networks optim losses recipes metrics constraints classifier lightning_module",
        "training user_code",
    ],
    "study": [
        "errors intervals output_files paired_comparison spreadsheets",
        "config schema",
        "storage predictor checkpoint_model",
        "tracking",
        "optimization reporting",
        "workflows",
        "api deployment_api cli optuna_objective winner reproductions",
    ],
}
FORBIDDEN_IMPORTS = {
    "quickstudy.data": ("quickstudy.models", "quickstudy.study", "optuna", "mlflow"),
    "quickstudy.models": ("quickstudy.data", "quickstudy.study", "optuna", "mlflow"),
    "quickstudy.study.optimization": ("quickstudy.study.reporting",),
    "quickstudy.study.reporting": ("quickstudy.study.optimization",),
}
PATHS = {
    ".".join(("quickstudy", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path
    for package in LAYERS
    for path in (ROOT / package).rglob("*.py")
}


def iterate_imports(module):
    path = PATHS[module]
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield submodule if (submodule := f"{source}.{alias.name}") in PATHS else source


def is_within(module, package):
    return f"{module}.".startswith(f"{package}.")


def get_layer(module):
    package = module.split(".")[1]
    if module == f"quickstudy.{package}":
        return len(LAYERS[package])  # the package's exports
    matches = {
        name: index
        for index, names in enumerate(LAYERS[package])
        for name in names.split()
        if is_within(module, f"quickstudy.{package}.{name}")
    }
    assert matches, f"add {module} to LAYERS"
    return matches[max(matches, key=len)]


@pytest.fixture(scope="module")
def imports():
    return {module: set(iterate_imports(module)) for module in PATHS}


def test_no_module_imports_from_a_higher_layer(imports):
    assert [
        f"{module} imports {imported}"
        for module in PATHS
        for imported in imports[module] & PATHS.keys()
        if module.split(".")[1] == imported.split(".")[1]
        and get_layer(imported) > get_layer(module)
    ] == []


@pytest.mark.parametrize("package", FORBIDDEN_IMPORTS)
def test_independent_packages_do_not_import_each_other(imports, package):
    assert [
        f"{module} imports {imported}"
        for module in PATHS
        for imported in imports[module]
        for forbidden in FORBIDDEN_IMPORTS[package]
        if is_within(module, package) and is_within(imported, forbidden)
    ] == []


def test_imports_have_no_cycle(imports):
    assert set(TopologicalSorter(imports).static_order()) >= PATHS.keys()  # or CycleError


def test_pyproject_lists_every_package():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    expected = {".".join(("quickstudy", *p.parent.relative_to(ROOT).parts)) for p in PATHS.values()}
    assert set(pyproject["tool"]["setuptools"]["packages"]) == expected
