"""Validate `--by`, and derive the settings of each group of a comparison."""

from difflib import get_close_matches

from quickstudy.study.config.param_domain import ParamDomain, ParamValue, format_value
from quickstudy.study.config.settings import SEARCHABLE, Settings, format_flag
from quickstudy.study.errors import InputError
from quickstudy.study.output_files import to_file_name

MAX_GROUPS = 20
_MAX_PREFIX_LENGTH = 140  # leaves room for a value within the limit of a study's name


def parse_compared_param(settings: Settings, by: str) -> tuple[str, tuple[ParamValue, ...]]:
    """Return the name of the hyperparameter that `by` denotes, and its values."""
    name = by if "." in by else by.lstrip("-").lower().replace("-", "_")
    if "." not in name and name not in SEARCHABLE:
        names = [*(each.replace("_", "-") for each in SEARCHABLE), *settings.params]
        suggestions = [each for each in settings.params if each.endswith(f".{name}")]
        suggestions += get_close_matches(name, names, 1)
        hint = f"choose from {', '.join(names)}"
        hint = f"did you mean {suggestions[0]}?" if suggestions else hint
        raise InputError(f"--by {by!r} is not a hyperparameter: {hint}")
    domain, flag = settings.get_domains().get(name), format_flag(name)
    if not domain or len(domain.choices) < 2:
        example = f"{flag}=a,b" if "." in name else f"{flag} a,b"
        actual = f", not {domain}" if domain else ""
        raise InputError(f"--by {by} needs at least two listed values, as in {example}{actual}")
    if len(domain.choices) > MAX_GROUPS:
        raise InputError(f"{flag} lists {len(domain.choices)} values; the limit is {MAX_GROUPS}")
    return name, domain.choices


def get_comparison_name(settings: Settings, by: str) -> str:
    return settings.name or f"{settings.study_name[:100]}-by-{by.replace('_', '-')[:90]}"


def get_group_study_name(comparison_name: str, value: ParamValue) -> str:
    return f"{comparison_name[:_MAX_PREFIX_LENGTH]}.{to_file_name(format_value(value))}"


def replace_domains(settings: Settings, domains: dict[str, ParamDomain | None]) -> Settings:
    """Return `settings` with other domains, dotted ones included. None removes a domain."""
    merged = settings.params | domains
    params = {name: domain for name, domain in merged.items() if "." in name and domain}
    fields = {name: domain for name, domain in domains.items() if "." not in name}
    return settings.model_copy(update=fields | {"params": params})
