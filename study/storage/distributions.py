"""The params and distributions that Optuna's tools show. Training reads neither."""

from collections.abc import Mapping, Sequence

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial

from quickstudy.study.config.param_domain import Params, is_number
from quickstudy.study.config.search_space import SearchSpace, is_log_scale


def get_stored_distributions(trials: Sequence[FrozenTrial]) -> dict[str, BaseDistribution]:
    return {**trial.distributions for trial in trials}


def get_distributions(
    params: Params, space: SearchSpace, stored: Mapping[str, BaseDistribution]
) -> dict[str, BaseDistribution]:
    """Return a distribution for each param that is not fixed; that of `lr` spans all optimizers.

    Optuna requires a param to keep the type and scale that it has in `stored`. A value from a
    widened range or an enqueued trial is omitted if it does not fit them.
    """
    distributions: dict[str, BaseDistribution] = {}
    for name, value in params.items():
        domains = [*space.lr_by_optimizer.values()] if name == "lr" else []
        domains += [space.domains[name]] if name in space.domains else []
        options = [domain.choices or (domain.low, domain.high) for domain in domains]
        values = [value, *(*each for each in options)]
        if domains and len(set(values)) == 1:
            continue
        numbers = list(filter(is_number, values))
        if len(numbers) < len(values):
            if value in domains[0].choices:
                distributions[name] = CategoricalDistribution(domains[0].choices)
            continue
        is_integer = all(isinstance(each, int) for each in numbers)
        is_log = min(numbers) > 0 and any(is_log_scale(name, each) for each in domains)
        if isinstance(previous := stored.get(name), IntDistribution | FloatDistribution):
            is_integer, is_log = isinstance(previous, IntDistribution), previous.log
        if is_integer and isinstance(value, int):
            distributions[name] = IntDistribution(int(min(numbers)), int(max(numbers)))
        elif not is_integer and (numbers[0] > 0 or not is_log):
            low = min(number for number in numbers if number > 0 or not is_log)
            distributions[name] = FloatDistribution(low, max(numbers), log=is_log)
    return distributions
