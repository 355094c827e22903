"""Check that a stored study can continue under the spec that the user now requests."""

from quickstudy.data.options import DataOptions
from quickstudy.study.config.param_domain import ParamDomain
from quickstudy.study.config.settings import format_flag
from quickstudy.study.errors import InputError
from quickstudy.study.schema.study import StudySnapshot, StudySpec


def get_resumed_spec(snapshot: StudySnapshot, requested: StudySpec, total: int) -> StudySpec:
    """Return the spec under which the study continues up to `total` trials, or raise InputError."""
    stored = snapshot.spec
    explicit = requested.settings.get_domains() | stored.settings.get_domains()
    space = requested.space.keep_stored_defaults(stored.space, explicit)
    evaluation = requested.evaluation
    if evaluation.is_target_pending and stored.settings.get_target() == "auto":
        evaluation = evaluation.model_copy(update={"target": stored.evaluation.target})
    requested = requested.model_copy(update={"space": space, "evaluation": evaluation})
    _validate_resume(snapshot, requested, total)
    # Optuna identifies a choice by its index, so the stored order stays.
    return requested.model_copy(update={"space": space.reorder_choices(stored.space)})


def _validate_resume(snapshot: StudySnapshot, requested: StudySpec, total: int) -> None:
    stored, prefix = snapshot.spec, f"Cannot resume study {snapshot.name!r}"
    differences = [
        *_compare_evaluations(stored, requested),
        *_compare_data(stored, requested),
        *_compare_spaces(stored, requested),
    ]
    if any(trial.latest_result and trial.latest_result.runs for trial in snapshot.trials):
        differences += [  # until a trial has worked, the user may fix the code
            f"{name} has been edited"
            for name, digest in requested.model_file_hashes.items()
            if stored.model_file_hashes.get(name, digest) != digest
        ]
    if differences:
        raise InputError(f"{prefix}: {'; '.join(differences)}. Pass --name to create a new study.")
    for name, old, new in _pair_domains(stored, requested):
        if old and new and not old.covers(new) and total <= len(snapshot.trials):
            raise InputError(
                f"{prefix}: its {len(snapshot.trials)} trials ran on a narrower "
                f"{format_flag(name)}; raise --trials to extend it, or pass --name to create a new "
                "study."
            )


def _describe_change(name: str, old: object, new: object) -> str:
    old, new = ("not given" if value is None else value for value in (old, new))
    return f"{'the data' if name == 'data' else format_flag(name)} was {old} and is now {new}"


def _compare_evaluations(stored: StudySpec, requested: StudySpec) -> list[str]:
    old, new = (
        spec.evaluation.model_dump() | {"target": "auto"}
        if spec.evaluation.is_target_pending
        else spec.evaluation.model_dump()
        for spec in (stored, requested)
    )
    return [_describe_change(name, old[name], new[name]) for name in old if old[name] != new[name]]


def _compare_data(stored: StudySpec, requested: StudySpec) -> list[str]:
    is_other_seed = stored.evaluation.seed != requested.evaluation.seed  # reported separately
    if stored.fingerprint == requested.fingerprint or is_other_seed:
        return []
    values = [spec.settings.get_explicit_values() for spec in (stored, requested)]
    changes = []
    for name, field in DataOptions.model_fields.items():
        old, new = (each.get(name, field.default or None) for each in values)
        if old != new:
            changes.append(_describe_change(name, old, new))
    cause = "the data's content has changed"
    if (version := stored.versions.get("quickstudy")) != requested.versions.get("quickstudy"):
        cause += f", or this version reads, splits or scales it differently than {version} did"
    return changes or [cause]


def _pair_domains(
    stored: StudySpec, requested: StudySpec
) -> list[tuple[str, ParamDomain | None, ParamDomain | None]]:
    old, new = stored.space, requested.space
    pairs = [(n, old.domains.get(n), new.domains.get(n)) for n in old.domains | new.domains]
    optimizers = [name for name in old.lr_by_optimizer if name in new.lr_by_optimizer]
    return pairs + [("lr", old.lr_by_optimizer[n], new.lr_by_optimizer[n]) for n in optimizers]


def _compare_spaces(stored: StudySpec, requested: StudySpec) -> list[str]:
    changes: dict[str, str] = {}
    for name, old, new in _pair_domains(stored, requested):
        if not (old and new and new.covers(old)):
            changes.setdefault(name, _describe_change(name, old, new))
    for model in set(stored.space.muon_excluded_models) - set(requested.space.muon_excluded_models):
        changes.setdefault("optimizer", f"muon was not tried on {model}")
    ignored_momentum = {"sgd", "rmsprop"} & stored.space.lr_by_optimizer.keys()
    is_first_release = stored.versions.get("quickstudy") == "0.1.0"
    if is_first_release and ignored_momentum and "momentum" in stored.space.domains:
        changes["momentum"] = "--momentum had no effect on sgd and rmsprop, and now has"
    return list(changes.values())
