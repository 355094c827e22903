"""Load a study's data and code, select the training back end, and build the study spec."""

import json
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import Dataset, IterableDataset, random_split

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.dataset_summary import DatasetSummary
from quickstudy.data.inspection.summary import describe_dataset
from quickstudy.data.options import DataOptions, InMemorySplits
from quickstudy.data.sources import load
from quickstudy.models.devices import select_device
from quickstudy.models.errors import TrainingError
from quickstudy.models.networks.registry import NETWORKS, get_network_spec
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.user_code.backend import LightningBackend
from quickstudy.models.user_code.datamodules import DataLayout, has_hook, is_torch_data
from quickstudy.models.user_code.importing import unload_stale_modules
from quickstudy.models.user_code.preflight import (
    PreflightResult,
    call_in_child,
    read_layout,
    returns_lightning_module,
    run_preflight,
)
from quickstudy.models.user_code.references import is_reference, load_reference
from quickstudy.models.user_code.signatures import (
    get_layout_parameter_names,
    get_parameters,
    is_module_class,
)
from quickstudy.models.user_code.source_snapshot import SourceSnapshot
from quickstudy.study.config.param_domain import Params
from quickstudy.study.config.search_space import SearchSpace, get_bounds
from quickstudy.study.config.settings import Settings
from quickstudy.study.errors import InputError, redact_credentials
from quickstudy.study.optimization.study_builder import (
    assemble_study_spec,
    build_search_space,
    build_study_spec,
    get_default_max_epochs,
    get_initial_params,
    validate_built_in_metric,
)
from quickstudy.study.optimization.trial_runner import (
    build_training_request,
    to_hyperparameters,
    to_tensor_splits,
)
from quickstudy.study.optimization.user_params import (
    ParamTarget,
    batch_samples,
    build_inapplicable_error,
    build_module_space,
    get_argument_names,
    get_trainer_target,
    resolve_params,
)
from quickstudy.study.output_files import compute_digest
from quickstudy.study.schema.study import StudySpec

DEFAULT_MAX_EPOCHS = 10  # for a user's own data, whose epoch may have any length


def prepare_study(
    settings: Settings, in_memory_data: Any = None
) -> tuple[DatasetSplits | None, StudySpec, LightningBackend | None]:
    """Validate the data and the code that `settings` name, before anything is stored.

    Returns:
        The dataset, or None for a user's DataModule, Datasets or DataLoaders; the study spec; and
        the back end for the user's code, or None if there is no such code.
    """
    references = [str(m) for m in (settings.model.choices if settings.model else ())]
    references = [model for model in references if model not in NETWORKS]
    unload_stale_modules()
    backend = LightningBackend(SourceSnapshot())
    for reference in references:
        get_network_spec(reference)  # explains a misspelled built-in name
        backend.sources.add_reference(reference)
    if (
        "data" not in settings.model_fields_set
        and references
        and all(has_hook(load_reference(each), "train_dataloader") for each in references)
    ):
        settings = settings.model_copy(update={"data": references[0]})
    dataset, notes = _load_data(settings, in_memory_data, references, backend)
    if dataset and not references:
        resolve_params(settings, [])
        return dataset, build_study_spec(settings, dataset, in_memory_data is not None), None

    targets = [_get_model_target(settings, reference) for reference in references]
    backend.module_references = _select_module_references(settings, targets, dataset, backend)
    if backend.module_references or not dataset:
        targets += [*_get_data_targets(backend), get_trainer_target(settings)]
    domains, defaults = resolve_params(settings, targets)
    settings = settings.model_copy(update={"params": settings.params | domains})
    in_memory = in_memory_data is not None or bool(backend.sources.object_digests)
    if dataset and not backend.module_references:
        spec = build_study_spec(settings, dataset, in_memory)
        spec = _with_initial_values(spec, defaults)
    else:
        spec = _with_initial_values(_build_spec(settings, dataset, backend, in_memory), defaults)
        spec = _add_preflight_result(spec, settings, dataset, backend, notes)
    hashes = backend.sources.get_hashes()
    return dataset, spec.model_copy(update={"model_file_hashes": hashes}), backend


def _load_data(
    settings: Settings, in_memory_data: Any, references: list[str], backend: LightningBackend
) -> tuple[DatasetSplits | None, list[str]]:
    """Return Quickstudy's dataset, or else put the user's data in `backend`; and notes."""
    notes = []
    if isinstance(in_memory_data, InMemorySplits) and is_torch_data(in_memory_data.train):
        train, validation, test = (
            in_memory_data.train,
            in_memory_data.validation,
            in_memory_data.test,
        )
        in_memory_data = (train, validation) if test is None else (train, validation, test)
    if is_torch_data(in_memory_data):
        backend.data = in_memory_data
        if isinstance(in_memory_data, Dataset) and not isinstance(in_memory_data, IterableDataset):
            generator = torch.Generator().manual_seed(settings.seed)
            backend.data = random_split(in_memory_data, [0.7, 0.15, 0.15], generator)
            notes.append(
                "The Dataset was split at random, 70:15:15, so its transforms also apply to "
                "validation. Pass (train, validation, test) to choose the splits."
            )
    elif in_memory_data is not None or not is_reference(settings.data):
        backend.uses_splits = True
        return load(settings, in_memory_data), notes
    elif settings.data not in references:  # else the module defines the loaders
        backend.sources.add_reference(settings.data)
        backend.data_reference = settings.data
    for name in DataOptions.model_fields.keys() - {"data", "seed"}:
        if getattr(settings, name) != DataOptions.model_fields[name].default:
            raise build_inapplicable_error(name, "data")
    return None, notes


def _get_model_target(settings: Settings, reference: str) -> ParamTarget:
    factory = load_reference(reference)
    supplied = get_layout_parameter_names(factory, get_argument_names(settings, "model"))
    return ParamTarget("model", reference, factory, supplied)


def _get_data_targets(backend: LightningBackend) -> list[ParamTarget]:
    if backend.data_reference:
        factory = load_reference(backend.data_reference)
        return [ParamTarget("data", backend.data_reference, factory)]
    first = backend.data[0] if isinstance(backend.data, tuple | list) else backend.data
    if backend.uses_splits or isinstance(first, Dataset):
        return [ParamTarget("data", "this data", batch_samples)]
    return []


def _select_module_references(
    settings: Settings,
    targets: list[ParamTarget],
    dataset: DatasetSplits | None,
    backend: LightningBackend,
) -> tuple[str, ...]:
    """Return the `--model` values that give a LightningModule. A function is called to find out."""
    selected = []
    for target in targets:
        is_module = is_module_class(target.factory)
        if not is_module:
            params = _get_trial_params(settings, target) | {"model": target.title}
            splits = to_tensor_splits(dataset) if dataset else None
            arguments = (backend, to_hyperparameters(params), splits)
            try:
                is_module = call_in_child(
                    settings.trial_timeout, returns_lightning_module, *arguments
                )
            except TrainingError, TimeoutError:  # reported by the preflight run, or by its trials
                is_module = not target.supplied and bool(get_parameters(target.factory))
        if is_module:
            selected.append(target.title)
    if selected and settings.model and len(selected) < len(settings.model.choices):
        raise InputError(
            f"--model {settings.model}: {selected[0]} is a LightningModule with its own optimizer, "
            "so it cannot share a study with plain networks"
        )
    return tuple(selected)


def _get_trial_params(settings: Settings, target: ParamTarget) -> Params:
    """Return one value for each dotted name, after validating those of `target`."""
    model_params = {n: d for n, d in settings.params.items() if n.startswith("model.")}
    domains, defaults = resolve_params(
        settings.model_copy(update={"params": model_params}), [target]
    )
    return {
        name: domain.get_nearest(defaults.get(name))
        for name, domain in (settings.params | domains).items()
    }


def _with_initial_values(spec: StudySpec, values: Params) -> StudySpec:
    return spec.model_copy(
        update={"space": spec.space.model_copy(update={"initial_values": values})}
    )


def _build_spec(
    settings: Settings, dataset: DatasetSplits | None, backend: LightningBackend, in_memory: bool
) -> StudySpec:
    """Build the spec of a study that `Trainer.fit` trains."""
    if backend.module_references:
        space = build_module_space(settings, bool(dataset), bool(dataset and dataset.mixable))
    else:
        space = _build_network_space(settings, backend)
    max_epochs = get_default_max_epochs(dataset) if dataset else DEFAULT_MAX_EPOCHS
    if domain := settings.params.get("trainer.max_epochs"):
        if not domain.is_numeric or get_bounds(domain)[0] < 1:
            raise InputError(f"--param trainer.max_epochs={domain}: must be at least 1")
        max_epochs = int(get_bounds(domain)[1])
        if max_epochs > (settings.max_epochs or max_epochs):
            raise InputError(f"--param trainer.max_epochs={domain} exceeds --max-epochs")
        if settings.final_epochs:
            raise InputError("--param trainer.max_epochs would override --final-epochs: give one")
    if dataset:
        fingerprint = dataset.fingerprint
    else:
        fingerprint = "" if backend.data is None else backend.sources.add_object(backend.data)
    return assemble_study_spec(
        settings,
        space=space,
        summary=describe_dataset(dataset) if dataset else DatasetSummary(),
        fingerprint=fingerprint,
        default_max_epochs=max_epochs,
        in_memory=in_memory,
    )


def _build_network_space(settings: Settings, backend: LightningBackend) -> SearchSpace:
    """Return the space of plain networks on a user's data, whose loaders form the batches."""
    validate_built_in_metric(settings)
    for name in ("batch_size", "train_fraction"):
        if getattr(settings, name):
            raise build_inapplicable_error(name, "data")
    params = {name: domain.get_nearest(None) for name, domain in settings.params.items()}
    try:
        layout: DataLayout = call_in_child(
            settings.trial_timeout, read_layout, backend, to_hyperparameters(params)
        )
    except (TrainingError, TimeoutError) as error:
        raise InputError(f"the data cannot be read: {error}") from None
    space = build_search_space(settings, layout)  # type: ignore[arg-type]
    domains = {name: domain for name, domain in space.domains.items() if name != "batch_size"}
    return space.model_copy(update={"domains": domains})


def _get_preflight_params(spec: StudySpec) -> Iterator[Params]:
    """Yield distinct configurations: the first trial's, then each end of the dotted domains."""
    yielded = [get_initial_params(spec)]
    yield yielded[0]
    for index in (0, -1):
        params = yielded[0] | {
            name: (domain.choices or (domain.low, domain.high))[index]
            for name, domain in spec.space.domains.items()
            if name in yielded[0] and ("." in name or name == "model")
        }
        if params not in yielded:
            yielded.append(params)
            yield params


def _run_preflight(
    spec: StudySpec, settings: Settings, dataset: DatasetSplits | None, backend: LightningBackend
) -> PreflightResult | None:
    """Return the first result, None after a timeout; raise if every configuration fails."""
    evaluation, errors = spec.evaluation, []
    stopping = StoppingConfig(metric=evaluation.metric, max_epochs=evaluation.max_epochs)
    splits = to_tensor_splits(dataset) if dataset else None
    device = select_device(settings.accelerator)
    for params in _get_preflight_params(spec):
        request = build_training_request(dataset, settings, params, range(1), stopping)
        arguments = (backend, request, splits, device, settings.precision)
        try:
            return call_in_child(settings.trial_timeout, run_preflight, *arguments)
        except TrainingError as error:
            errors.append(error)
        except TimeoutError:
            pass
    if len(errors) == len(list(_get_preflight_params(spec))):
        raise InputError(redact_credentials(f"training on one batch failed with {errors[0]}"))
    return None


def _add_preflight_result(
    spec: StudySpec,
    settings: Settings,
    dataset: DatasetSplits | None,
    backend: LightningBackend,
    notes: list[str],
) -> StudySpec:
    """Run the preflight, configure `backend` from it, and return `spec` with its findings."""
    result = _run_preflight(spec, settings, dataset, backend)
    if result is None:
        return spec
    backend.sources.add_modules(result.imported_modules)
    backend.layouts |= result.layouts
    backend.validate_within_epoch = not result.is_validation_stateful
    backend.evaluate_test_set = result.has_test_metric
    notes = [*spec.data.notes, *notes, *_describe_preflight(result, settings, backend)]
    summary, fingerprint = spec.data.model_copy(update={"notes": notes}), spec.fingerprint
    if not dataset:
        sizes = result.split_sizes
        summary = summary.model_copy(
            update={
                "samples": sum(sizes.values()),
                "splits": sizes,
                "epoch_size": sizes.get("train", 0),
            }
        )
        # A searched argument may change the sizes, so they identify only fixed data.
        is_fixed = not any(name.startswith("data.") for name in spec.space.searched_names)
        name = (backend.data_reference or "").rpartition(":")[2]
        fingerprint = compute_digest(json.dumps([fingerprint, name, is_fixed and sizes]).encode())
    return spec.model_copy(update={"data": summary, "fingerprint": fingerprint})


def _describe_preflight(
    result: PreflightResult, settings: Settings, backend: LightningBackend
) -> Iterator[str]:
    if backend.module_references and result.metric != settings.metric:
        yield f"The metric is the logged {result.metric}; --metric selects another."
    if result.is_validation_stateful and "trainer.val_check_interval" not in settings.params:
        yield "Validation updates a scheduler or a callback, so it runs only once per epoch."
    if result.resets_seed:
        yield (
            "Your code resets the random seed, so the seeds differ less than independent runs "
            "would, and the intervals are too narrow. Use a torch.Generator for splits instead."
        )
    if result.has_unused_loaders:
        yield (
            "The module's own loaders are not used, because other data is given. To use them, "
            f"give {backend.module_references[0]} as the data too."
        )
    if result.test_error:
        yield redact_credentials(f"No test score: testing failed with {result.test_error}")
