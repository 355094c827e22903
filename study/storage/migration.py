"""Convert what format 1 stored to format 2. Conversion happens on read and writes nothing."""

from pathlib import PurePath
from typing import Any

Json = dict[str, Any]

_FORMAT_1_KEYS = ("question", "answer", "run:")
FORMAT_1_RESULT_ATTR = "quickstudy:result"  # finished trials are immutable, so they keep this key


def migrate_study_attrs(attrs: Json) -> Json:
    """Return a study's attributes (keys without the prefix) in format 2."""
    migrated = {
        f"evaluation:{key.removeprefix('run:')}": migrate_trial_result(value)
        for key, value in attrs.items()
        if key.startswith("run:")
    }
    if "question" in attrs:
        migrated["spec"] = _migrate_spec(attrs["question"])
    if "answer" in attrs:
        migrated["outcome"] = _migrate_outcome(attrs["answer"])
    return migrated | {k: v for k, v in attrs.items() if not k.startswith(_FORMAT_1_KEYS)}


def migrate_trial_result(result: Json) -> Json:
    runs = [
        _rename_keys(
            run,
            value="objective_value",
            stopped="stop_epoch",
            trained="epochs_trained",
            accuracy="score",
            validation_kinds="validation_by_subset",
            test_kinds="test_by_subset",
        )
        for run in result.get("runs", [])
    ]
    return _rename_keys(result, stepping="train_step_seconds") | {"runs": runs}


def migrate_model_config(config: Json) -> Json:
    """Return the content of a `model.json` in format 2."""
    if config["format_version"] != 1:
        return config
    config = _rename_keys(config, recipe="hyperparameters", preparation="preprocessor")
    preprocessor = _rename_keys(config["preprocessor"], white="max_pixel_value")
    return config | {"format_version": 2, "preprocessor": preprocessor}


def _migrate_spec(spec: Json) -> Json:
    spec = _rename_keys(
        spec, yardstick="evaluation", networks="model_file_hashes", given="settings"
    )
    evaluation = _rename_keys(
        spec["evaluation"], patience="early_stopping_epochs", test="test_size"
    )
    space = _rename_keys(
        spec["space"], values="domains", rates="lr_by_optimizer", no_muon="muon_excluded_models"
    )
    hashes = {
        PurePath(model.rpartition(":")[0]).name: digest
        for model, digest in spec["model_file_hashes"].items()
    }
    return spec | {"evaluation": evaluation, "space": space, "model_file_hashes": hashes}


def _migrate_outcome(outcome: Json) -> Json:
    if model := outcome.get("model"):
        model = _rename_keys(
            model,
            test_kinds="test_by_subset",
            mistakes="misclassifications",
            stepping="train_step_seconds",
        )
        model["misclassifications"] = [
            _rename_keys(each, answer="prediction") for each in model["misclassifications"]
        ]
    return {
        "trials": outcome["trials"],
        "trial": outcome["trial"],
        "reevaluations": {n: migrate_trial_result(r) for n, r in outcome["finalists"].items()},
        "final": outcome["final"] and migrate_trial_result(outcome["final"]),
        "model": model,
    }


def _rename_keys(mapping: Json, /, **new_names: str) -> Json:
    return {new_names.get(key, key): value for key, value in mapping.items()}
