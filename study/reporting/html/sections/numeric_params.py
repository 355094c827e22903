"""The objective against the learning rate and the other numeric hyperparameters."""

from collections.abc import Iterator

from quickstudy.study.config.search_space import is_log_scale
from quickstudy.study.reporting.choice_coverage import get_categorical_params
from quickstudy.study.reporting.formatting import format_param_name
from quickstudy.study.reporting.html import plot_style
from quickstudy.study.reporting.html.document import Figure, Plot, Section
from quickstudy.study.reporting.html.trial_scatter import TrialScatter
from quickstudy.study.schema.study import StudySnapshot


def build_numeric_section(snapshot: StudySnapshot) -> Section:
    scatter, spec = TrialScatter(snapshot), snapshot.spec
    names = [
        name
        for name in spec.space.searched_names
        if name not in ("lr", "mix", *get_categorical_params(spec))
        and not name.startswith("extra.")
        and scatter.get_param_values(name)
    ]
    groups = (list(_build_lr_figures(scatter)), [_build_figure(scatter, name) for name in names])
    caption = "One point per trial: the mean of its seeds. "
    caption += "Higher is better." if scatter.quantity.is_maximized else "Lower is better."
    if spec.evaluation.target is not None and not scatter.quantity.is_cost:
        caption += " Most seeds of each complete trial missed the target, so this shows scores."
    if "extrapolated" in scatter.kinds.values():
        caption += " A diamond is extrapolated from the score at pruning, and can be far too low."
    if "bound" in scatter.kinds.values():
        caption += " A triangle's true value is higher, so triangles do not rank trials."
    plots = [Plot(figures, caption, scatter.legend) for figures in groups if figures]
    return Section("Numeric hyperparameters" if names else "Learning rate", plots)


def _build_lr_figures(scatter: TrialScatter) -> Iterator[Figure]:
    """Yield one figure per network."""
    lrs = (
        scatter.get_param_values("lr") if "lr" in scatter.snapshot.spec.space.searched_names else {}
    )
    axis = plot_style.build_log_axis("Learning rate (log scale)", lrs.values())
    networks = {number: str(scatter.results[number].params["model"]) for number in lrs}
    for network in sorted(set(networks.values())):
        own_lrs = {number: lr for number, lr in lrs.items() if networks[number] == network}
        yield scatter.build_figure(own_lrs, axis, network)


def _build_figure(scatter: TrialScatter, name: str) -> Figure:
    values, title = scatter.get_param_values(name), format_param_name(name)
    axis = plot_style.build_axis(title)
    if is_log_scale(name, scatter.snapshot.spec.space.domains[name]):
        axis = plot_style.build_log_axis(f"{title} (log scale)", values.values())
    return scatter.build_figure(values, axis)
