"""Assembly of the study report from its sections."""

from dataclasses import replace
from pathlib import Path

from quickstudy.study.output_files import to_file_name, write_output
from quickstudy.study.reporting.best_trial import is_grid_study
from quickstudy.study.reporting.html.document import Block, Command, Paragraph, Section, render_page
from quickstudy.study.reporting.html.sections.best_trial import build_best_trial_section
from quickstudy.study.reporting.html.sections.categorical_params import build_categorical_section
from quickstudy.study.reporting.html.sections.data_mix import build_data_mix_section
from quickstudy.study.reporting.html.sections.method import build_method_section
from quickstudy.study.reporting.html.sections.numeric_params import build_numeric_section
from quickstudy.study.reporting.html.sections.search_history import build_history_section
from quickstudy.study.reporting.html.sections.summary import (
    build_grid_section,
    build_summary_section,
)
from quickstudy.study.reporting.recommendations import get_recommendations
from quickstudy.study.schema.study import StudySnapshot


def write_report(snapshot: StudySnapshot, path: Path | None = None) -> Path:
    """Write the report, by default to the working directory, and return its absolute path."""
    default_path = Path(f"{to_file_name(snapshot.name)}-report.html")
    content = render_report(snapshot)
    return write_output(path or default_path, content, "html", is_default_path=not path)


def render_report(snapshot: StudySnapshot, include_samples: bool = True) -> bytes:
    """Return the report. Without `include_samples` it has no sample's image or file name."""
    sections = build_sections(snapshot if include_samples else _remove_samples(snapshot))
    return render_page(f"Quickstudy report: {snapshot.name}", sections)


def build_sections(snapshot: StudySnapshot) -> list[Section]:
    if is_grid_study(snapshot.spec):
        return [build_grid_section(snapshot), build_method_section(snapshot)]
    return [
        build_summary_section(snapshot),
        build_numeric_section(snapshot),
        build_categorical_section(snapshot),
        build_data_mix_section(snapshot),
        build_history_section(snapshot),
        build_best_trial_section(snapshot),
        _build_recommendation_section(snapshot),
        build_method_section(snapshot),
    ]


def _build_recommendation_section(snapshot: StudySnapshot) -> Section:
    blocks: list[Block] = []
    for recommendation in get_recommendations(snapshot):
        blocks.append(Paragraph(recommendation.text))
        if recommendation.command:
            blocks.append(Command(recommendation.command))
    return Section("Recommendations", blocks)


def _remove_samples(snapshot: StudySnapshot) -> StudySnapshot:
    """Drop the misclassifications, and the notes on the data, which name skipped files."""
    spec, outcome = snapshot.spec, snapshot.outcome
    spec = spec.model_copy(update={"data": spec.data.model_copy(update={"notes": []})})
    if outcome and outcome.model:
        model = outcome.model.model_copy(update={"misclassifications": []})
        outcome = outcome.model_copy(update={"model": model})
    return replace(snapshot, spec=spec, outcome=outcome)
