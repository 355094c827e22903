"""The last section: data, splits, seeds, search space, device and versions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from quickstudy.data.text_format import format_list
from quickstudy.study.config.param_domain import ParamDomain
from quickstudy.study.reporting.best_trial import is_grid_study
from quickstudy.study.reporting.command_lines import format_search_command
from quickstudy.study.reporting.formatting import (
    format_budget,
    format_count,
    format_goal,
    format_param_name,
    format_param_value,
    format_searched_params,
)
from quickstudy.study.reporting.html.document import Block, Command, Paragraph, Section, Table
from quickstudy.study.schema.study import StudySnapshot, StudySpec

_MAX_LISTED = 20  # classes or columns
_OUTCOMES = {
    "reached": "reached the target on every seed",
    "missed": "missed the target on one seed or more",
    "complete": "completed",
    "capped": "pruned",
    "failed": "failed",
    "running": "running or interrupted",
    "waiting": "waiting",
}


def build_method_section(snapshot: StudySnapshot) -> Section:
    spec, is_grid = snapshot.spec, is_grid_study(snapshot.spec)
    rows = [] if is_grid else [*_describe_data(spec), *_describe_evaluation(spec)]
    blocks: list[Block] = [Table([], [*rows, *_describe_space(spec), *_describe_trials(snapshot)])]
    if not spec.in_memory and not is_grid:
        blocks += [Paragraph("The study's command:"), Command(format_search_command(snapshot))]
    return Section("Method", blocks)


def _format_counts(counts: Iterable[tuple[str, int]]) -> str:
    return format_list((f"{name} ({count:,})" for name, count in counts), _MAX_LISTED)


def _format_domain(domain: ParamDomain) -> str:
    choices = ", ".join(map(format_param_value, domain.choices))
    return choices or f"{domain.low:g} to {domain.high:g}"


def _describe_data(spec: StudySpec) -> Iterator[list[str]]:
    data, text = spec.data, "From Python" if spec.in_memory else spec.settings.data
    if data.samples:
        text += f": {format_count(data.samples, 'sample')}"
    if data.shape:
        unit = "features" if len(data.shape) == 1 else "(channels, height, width)"
        text += f" of {' × '.join(map(str, data.shape))} {unit}"
    names_by_usage = defaultdict(list)
    for column in data.columns:
        names_by_usage[column.fate].append(column.name)
    usages = [f"{k}: {format_list(names, _MAX_LISTED)}" for k, names in names_by_usage.items()]
    rows = {
        "Data": text,
        "Classes": _format_counts(data.classes.items()),
        "Splits": _format_counts(data.splits.items()),
        "Columns": "\n".join(usages[:_MAX_LISTED]),
        "Notes on the data": "\n".join(data.notes),
    }
    yield from ([label, text] for label, text in rows.items() if text)


def _describe_evaluation(spec: StudySpec) -> Iterator[list[str]]:
    evaluation = spec.evaluation
    text = f"The {format_goal(spec)} on the validation split {format_budget(spec)}, as the mean "
    text += "over seeds." + " A miss counts as one to two budgets." * (
        evaluation.target is not None
    )
    if spec.settings.target == "auto":
        text += " A pilot search derived the target."
    yield ["Objective", f"{text} The test split selects nothing."]
    yield [
        "Seeds",
        f"{evaluation.seeds} for each complete trial, the same in all, from --seed "
        f"{evaluation.seed}. The final evaluation has its own. Intervals are over seeds, so they "
        "leave out how another split of the data would differ.",
    ]


def _describe_space(spec: StudySpec) -> Iterator[list[str]]:
    space = spec.space
    lines = [f"{format_param_name(k)}: {_format_domain(v)}" for k, v in space.domains.items()]
    lrs = {name: _format_domain(domain) for name, domain in space.lr_by_optimizer.items()}
    if len(set(lrs.values())) > 1:
        lrs = {name: f"{text} for {name}" for name, text in lrs.items()}
    if lrs:
        lines.append(f"learning rate: {'; '.join(dict.fromkeys(lrs.values()))}")
    lines += [f"muon is left out for {m}, where it is slow" for m in space.muon_excluded_models]
    yield ["Search space", "\n".join(lines)]


def _describe_trials(snapshot: StudySnapshot) -> Iterator[list[str]]:
    spec, results = snapshot.spec, snapshot.results
    states = Counter[str](t.result.outcome if t.result else t.state for t in snapshot.trials)
    if spec.evaluation.target is None:
        states["complete"] = states.pop("reached", 0) + states.pop("missed", 0)
    lines = [f"{states[state]:,} {text}" for state, text in _OUTCOMES.items() if states[state]]
    yield ["Trials", "\n".join(lines) or "none yet"]
    if errors := Counter(result.error for result in results.values() if result.error):
        yield ["Failures", "\n".join(f"{n:,} × {error}" for error, n in errors.most_common(5))]
    if 0 in results and not is_grid_study(spec):
        yield ["Trial 0", format_searched_params(results[0].params, spec)]
        yield ["Sampler", str(spec.settings.sampler)]
    if devices := {f"{r.device}, {r.precision}" for r in results.values() if r.device}:
        yield ["Device", "\n".join(sorted(devices))]
    yield ["Versions", ", ".join(f"{name} {version}" for name, version in spec.versions.items())]
