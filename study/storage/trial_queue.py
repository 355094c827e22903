"""Leases on trials: each trial belongs to one process at a time, until its result is stored."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState, create_trial

from quickstudy.study.config.param_domain import Params, is_number
from quickstudy.study.config.search_space import SearchSpace
from quickstudy.study.config.settings import SEARCHABLE, read_settings
from quickstudy.study.errors import InputError
from quickstudy.study.schema.results import build_failed_result
from quickstudy.study.schema.study import StudySpec, TrialRecord
from quickstudy.study.storage.distributions import get_distributions, get_stored_distributions
from quickstudy.study.storage.study_storage import PARAMS_ATTR, StudyStorage
from quickstudy.study.storage.trial_results import get_lock_name, store_result

Propose = Callable[[list[TrialRecord]], Params | None]
MAX_CRASH_COUNT = 3
_CRASH_COUNT_ATTR = "quickstudy:crash_count"


@dataclass(frozen=True)
class TrialLease:
    number: int
    params: Params


@contextmanager
def acquire_trials(
    storage: StudyStorage,
    spec: StudySpec,
    total: int,
    propose: Propose,
    get_batch_size: Callable[[int], int],
) -> Iterator[list[TrialLease]]:
    """Lease interrupted and enqueued trials, then new ones while there are fewer than `total`.

    Args:
        get_batch_size: The maximum count of trials in a batch that starts at the given index.
    """
    leases: list[TrialLease] = []
    with ExitStack() as locks:
        with storage.locks.hold_lock("claim"):
            _requeue(storage, count_crash=True)
            for lease in _start_trials(storage, spec, total, propose, get_batch_size):
                locks.callback(storage.locks.acquire(get_lock_name(lease.number)))
                leases.append(lease)
        try:
            yield leases
        except BaseException:
            locks.close()
            with suppress(Exception):  # the storage may be what failed
                requeue_stale_trials(storage)
            raise


def requeue_stale_trials(storage: StudyStorage) -> bool:
    """Requeue running trials that no process holds. Return whether any trial is still held."""
    with storage.locks.hold_lock("claim"):
        return _requeue(storage, count_crash=False)


def _requeue(storage: StudyStorage, count_crash: bool) -> bool:
    is_any_held = False
    for trial in storage.get_frozen_trials():
        if trial.state != TrialState.RUNNING or PARAMS_ATTR not in trial.system_attrs:
            continue
        if storage.locks.is_held(get_lock_name(trial.number)):
            is_any_held = True
            continue
        trial_id = storage.get_trial_id(trial.number)
        with suppress(UpdateFinishedTrialError):  # it finished a moment ago
            if count_crash:
                count = trial.system_attrs.get(_CRASH_COUNT_ATTR, 0) + 1
                storage.database.set_trial_system_attr(trial_id, _CRASH_COUNT_ATTR, count)
            storage.database.set_trial_state_values(trial_id, TrialState.WAITING)
    return is_any_held


def _start_trials(
    storage: StudyStorage,
    spec: StudySpec,
    total: int,
    propose: Propose,
    get_batch_size: Callable[[int], int],
) -> Iterator[TrialLease]:
    trials = storage.load_trials()
    size = get_batch_size(sum(bool(t.latest_result) or t.state == "running" for t in trials))
    racing = {trial.number for trial in trials if trial.partial_result}
    for trial in storage.get_frozen_trials():
        if size and trial.state == TrialState.WAITING and trial.number not in racing:
            if lease := _restart_trial(storage, spec, trial, propose):
                yield lease
                # After a crash trials run one at a time, so that the cause can be singled out.
                size = 0 if _CRASH_COUNT_ATTR in trial.system_attrs else size - 1
            trials = storage.load_trials()
    stored = get_stored_distributions(storage.get_frozen_trials())
    while size and len(trials) < total and (params := propose(trials)) is not None:
        distributions = get_distributions(params, spec.space, stored)
        template = create_trial(
            state=TrialState.RUNNING,
            params={name: params[name] for name in distributions},
            distributions=distributions,
            system_attrs={PARAMS_ATTR: params},
        )
        template.datetime_start = datetime.now()
        trial_id = storage.database.create_new_trial(storage.id, template)
        number = storage.database.get_trial_number_from_id(trial_id)
        trials.append(TrialRecord(number, "running", params))
        size -= 1
        yield TrialLease(number, params)


def _restart_trial(
    storage: StudyStorage, spec: StudySpec, trial: FrozenTrial, propose: Propose
) -> TrialLease | None:
    """Start a waiting trial, or fail it if it cannot run."""
    database, trial_id = storage.database, storage.get_trial_id(trial.number)
    params, error = trial.system_attrs.get(PARAMS_ATTR), None
    if not params:
        try:
            suggested = propose(storage.load_trials()) or propose([]) or {}
            params = _merge_enqueued_params(trial, spec.space, suggested)
        except InputError as invalid:
            params, error = {}, f"the enqueued params cannot be run: {invalid}"
        database.set_trial_system_attr(trial_id, PARAMS_ATTR, params)
    if trial.system_attrs.get(_CRASH_COUNT_ATTR, 0) >= MAX_CRASH_COUNT:
        error = f"the search process died {MAX_CRASH_COUNT} times while it ran this trial"
    stored = get_stored_distributions(storage.get_frozen_trials())
    for name, distribution in get_distributions(params, spec.space, stored).items():
        if name not in trial.params:
            value = distribution.to_internal_repr(params[name])
            database.set_trial_param(trial_id, name, value, distribution)
    database.set_trial_state_values(trial_id, TrialState.RUNNING)
    if error:
        store_result(storage, spec, trial.number, build_failed_result(params, error, time.time()))
    return None if error else TrialLease(trial.number, params)


def _merge_enqueued_params(trial: FrozenTrial, space: SearchSpace, suggested: Params) -> Params:
    """Return `suggested`, overridden by the params of `enqueue_trial`, validated like flags."""
    enqueued, params = trial.system_attrs.get("fixed_params", {}), dict(suggested)
    names = dict.fromkeys([*SEARCHABLE, *space.domains])
    for name in enqueued.keys() - names.keys():
        raise InputError(f"unknown hyperparameter {name}: choose from {', '.join(names)}")
    settings = read_settings(**{name: enqueued[name] for name in enqueued.keys() & SEARCHABLE})
    for name, value in enqueued.items():
        if name in SEARCHABLE:
            if not (domain := getattr(settings, name)) or not domain.is_fixed:
                raise InputError(f"{name} must be one value")
            value = domain.choices[0]
        allowed, params[name] = space.domains.get(name), value
        if not is_number(value) and not (allowed and value in allowed.choices):
            raise InputError(f"{name} {value!r} is not among this study's choices")
        if name == "mix" and not allowed:
            raise InputError("mix needs a second source of samples")
    if "lr" in params and "lr" not in enqueued:
        params["lr"] = space.get_domain("lr", params).get_nearest(params["lr"])
    return params
