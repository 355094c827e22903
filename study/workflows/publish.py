"""Write a finished study's report, and publish it with the summary to both UIs."""

import io
from pathlib import Path

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.inspection.contact_sheet import render_contact_sheet
from quickstudy.study.reporting.html import study_report
from quickstudy.study.reporting.html.sections.search_history import build_importance_figure
from quickstudy.study.schema.study import StudySnapshot
from quickstudy.study.storage import dashboard_attrs
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.tracking.study_logger import MlflowStudyLogger
from quickstudy.study.tracking.summary_note import merge_summary, wrap_summary

_IMPORTANCE_LAYOUT = {
    "title": {"text": "Importances as in the report, pruned trials included"},
    "margin": {"t": 50},
    "height": 450,  # that of the dashboard's card
}


def publish_study(
    snapshot: StudySnapshot,
    storage: StudyStorage,
    mlflow_logger: MlflowStudyLogger,
    dataset: DatasetSplits | None,
    summary: str,
    write_report: bool = True,
) -> Path | None:
    """Replace what the previous call published. Return the local report's path, if written."""
    report_path = study_report.write_report(snapshot) if write_report else None
    report = report_path.read_bytes() if report_path else study_report.render_report(snapshot)
    files = {"report.html": report}
    if dataset and len(dataset.shape) > 1:
        render_contact_sheet(dataset).save(contact_sheet := io.BytesIO(), "png")
        files["contact-sheet.png"] = contact_sheet.getvalue()
    mlflow_files = files
    if storage.urls.is_tracking_server and not snapshot.spec.settings.upload_images:
        mlflow_files = {"report.html": study_report.render_report(snapshot, include_samples=False)}
    publish_files(storage, mlflow_logger, summary, files, mlflow_files)
    if figure := build_importance_figure(snapshot):
        layout = figure["layout"] | _IMPORTANCE_LAYOUT
        dashboard_attrs.write_plot(storage, "importances", figure | {"layout": layout})
    return report_path


def publish_files(
    storage: StudyStorage,
    mlflow_logger: MlflowStudyLogger,
    summary: str,
    files: dict[str, bytes],
    mlflow_files: dict[str, bytes] | None = None,
) -> None:
    """Show `summary` and `files` in both UIs. `mlflow_files` replaces `files` for MLflow."""
    summary = wrap_summary(summary)
    mlflow_logger.publish(summary, mlflow_files or files)
    dashboard_attrs.write_note(storage, merge_summary(dashboard_attrs.read_note(storage), summary))
    for file_name, content in files.items():
        dashboard_attrs.write_artifact(storage, file_name, content)
