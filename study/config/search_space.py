"""A study's search space, and the mapping of its ranges to the unit interval."""

import math
from collections.abc import Collection

from pydantic import BaseModel, ConfigDict

from quickstudy.study.config.dotted_params import EXTRA_WEIGHT_PREFIX
from quickstudy.study.config.param_domain import ParamDomain, Params, ParamValue, is_number

LINEAR_SCALE_PARAMS = ("mix", "dropout", "momentum", "label_smoothing")


def get_bounds(domain: ParamDomain) -> tuple[float, float]:
    numbers = list(filter(is_number, domain.choices)) or [domain.low, domain.high]
    return min(numbers), max(numbers)


def is_log_scale(name: str, domain: ParamDomain) -> bool:
    if domain.log is not None or domain.step:
        return bool(domain.log)
    is_fraction = name.rpartition(".")[2] in LINEAR_SCALE_PARAMS
    return get_bounds(domain)[0] > 0 and not (is_fraction or name.startswith(EXTRA_WEIGHT_PREFIX))


def to_unit_interval(name: str, params: Params, space: SearchSpace) -> float:
    """Map `params[name]` to [0, 1] on its domain's linear or log scale."""
    domain, value = space.get_domain(name, params), params[name]
    low, high = get_bounds(domain)
    if low == high or not is_number(value):
        return 0.5
    value = min(max(value, low), high)  # an enqueued value may be out of range
    if is_log_scale(name, domain):
        return math.log(value / low) / math.log(high / low)
    return (value - low) / (high - low)


def from_unit_interval(name: str, domain: ParamDomain, position: float) -> ParamValue:
    """Invert `to_unit_interval`, to three significant digits: finer than seeds can resolve."""
    low, high = get_bounds(domain)
    is_log = is_log_scale(name, domain)
    value = low * (high / low) ** position if is_log else low + position * (high - low)
    if isinstance(domain.low, int) and not domain.choices:
        return domain.get_nearest(value)
    # A narrow range, such as 0.99:0.9999, needs more digits.
    extra_digits = (
        max(int(math.log10(max(abs(low), abs(high)) / (high - low))), 0) if high > low else 0
    )
    return domain.get_nearest(float(f"{value:.{3 + extra_digits}g}"))


def get_extra_shares(params: Params) -> tuple[float, ...]:
    """Normalize the weights of the --extra sources. Returns () if `params` has none."""
    weights: list[float] = []
    while is_number(weight := params.get(f"{EXTRA_WEIGHT_PREFIX}{len(weights) + 1}")):
        weights.append(weight)
    total = sum(weights)
    return tuple(weight / total if total else 1 / len(weights) for weight in weights)


class SearchSpace(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    domains: dict[str, ParamDomain]  # all but `lr`; a fixed hyperparameter has one choice
    lr_by_optimizer: dict[str, ParamDomain] = {}
    muon_excluded_models: tuple[str, ...] = ()  # where Muon is too slow for the default search
    initial_values: Params = {}  # the defaults in the signatures of user code

    def get_domain(self, name: str, params: Params) -> ParamDomain:
        """Return the domain of `name`; that of `lr` depends on the optimizer in `params`."""
        return (
            self.lr_by_optimizer[str(params["optimizer"])] if name == "lr" else self.domains[name]
        )

    def reorder_choices(self, other: SearchSpace) -> SearchSpace:
        """Return a copy with the choices in the order of `other`, as Optuna requires on resume."""
        choice_domains = {name: domain for name, domain in other.domains.items() if domain.choices}
        return self.model_copy(update={"domains": self.domains | choice_domains})

    def keep_stored_defaults(self, stored: SearchSpace, explicit: Collection[str]) -> SearchSpace:
        """Return a copy with the default domains of `stored`, so that it resumes in its own space.

        `explicit` names the hyperparameters that the user set, now or when `stored` was created.
        """
        domains = {name: domain for name, domain in stored.domains.items() if name not in explicit}
        domains |= {name: domain for name, domain in self.domains.items() if name in explicit}
        domains = {name: domains[name] for name in (*stored.domains, *domains) if name in domains}
        lr_domains = self.lr_by_optimizer
        if lr_domains:
            known = (
                stored.lr_by_optimizer | lr_domains
                if "lr" in explicit
                else lr_domains | stored.lr_by_optimizer
            )
            lr_domains = {str(name): known[str(name)] for name in domains["optimizer"].choices}
        return self.model_copy(update={"domains": domains, "lr_by_optimizer": lr_domains})

    @property
    def searched_names(self) -> list[str]:
        lr_names = (
            ["lr"] if any(not domain.is_fixed for domain in self.lr_by_optimizer.values()) else []
        )
        return [name for name, domain in self.domains.items() if not domain.is_fixed] + lr_names
