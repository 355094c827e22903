"""The summary, the report and the contact sheet, in both stores."""

import shlex
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import optuna
import optuna_dashboard
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from optuna.artifacts import get_all_artifact_meta

from quickstudy.data.sources import load
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import resolve_storage_urls
from quickstudy.study.tracking.client import create_client
from quickstudy.study.tracking.summary_note import MAX_LINE_LENGTH, merge_summary, wrap_summary
from quickstudy.study.workflows.publish import publish_study


def test_resume_replaces_published_files_and_keeps_user_notes(real, create_workspace):
    workspace = create_workspace(real.workspace.path)
    urls = resolve_storage_urls(workspace.storage, workspace.tracking)
    study = optuna.load_study(study_name=None, storage=workspace.storage)
    first_note, user_text = optuna_dashboard.get_note(study), "\n\n" + "My own words. " * 300
    assert "Best of 10 trials" in first_note
    optuna_dashboard.save_note(study, first_note + user_text)

    report = Path(workspace(*real.search, "--trials=11", "--json").json["report"])

    note = optuna_dashboard.get_note(study)
    assert note.count("Best of") == note.count("Best of 11 trials") == 1
    assert note.endswith(user_text)
    artifact_ids = {each.filename: each.artifact_id for each in get_all_artifact_meta(study)}
    directory = urls.dashboard_artifacts
    assert sorted(file.name for file in directory.iterdir()) == sorted(artifact_ids.values())
    assert (directory / artifact_ids["report.html"]).read_bytes() == report.read_bytes()

    client, parent_id = create_client(urls), study.user_attrs["mlflow_run_id"]
    description = client.get_run(parent_id).data.tags["mlflow.note.content"]
    assert description == note.removesuffix(user_text)
    mlflow_names = {each.path for each in client.list_artifacts(parent_id)}
    assert mlflow_names == set(artifact_ids) == {"report.html", "contact-sheet.png"}


@pytest.mark.parametrize("upload_images", [False, True])
def test_tracking_server_gets_images_only_on_request(
    real, create_workspace, monkeypatch, upload_images
):
    monkeypatch.chdir(create_workspace(real.workspace.path).path)
    spec, uploads = real.snapshot.spec, {}
    settings = spec.settings.model_copy(update={"upload_images": upload_images})
    snapshot = replace(real.snapshot, spec=spec.model_copy(update={"settings": settings}))
    logger = SimpleNamespace(publish=lambda summary, files: uploads.update(files))
    urls = resolve_storage_urls(tracking_uri="https://mlflow.invalid")  # never contacted
    with StudyStorage.open(urls, None) as storage:
        local_report = publish_study(snapshot, storage, logger, load(spec.settings), "summary")
    image = snapshot.outcome.model.misclassifications[0].png.encode()
    assert image in local_report.read_bytes()
    assert (image in uploads["report.html"]) == ("contact-sheet.png" in uploads) == upload_images


_TEXT = st.lists(st.sampled_from(["`", "```", "\n", "<b>", "[a](b)", "\\1", "text"])).map("".join)


@given(old=_TEXT, new=_TEXT)
def test_merge_summary_replaces_block_and_renders_it_as_text(old, new):
    note = merge_summary(merge_summary("after", old), new)
    assert note == merge_summary("after", new)
    assert [t.content for t in MarkdownIt().parse(note) if t.type == "fence"] == [f"{new}\n"]


@given(st.lists(st.text("ab -'\"$", min_size=1, max_size=6), min_size=30))
def test_wrap_summary_keeps_commands_runnable(arguments):
    command = ["quickstudy", "train", *arguments]
    wrapped = wrap_summary(f"  Repeat        {shlex.join(command)}")
    assert max(map(len, wrapped.splitlines())) <= MAX_LINE_LENGTH
    assert shlex.split(wrapped.replace("\\\n", "")) == ["Repeat", *command]
