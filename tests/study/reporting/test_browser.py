"""The report in a real browser."""

from dataclasses import replace

import optuna
import pytest

from quickstudy.data.dataset_summary import ColumnUsage
from quickstudy.study.config.settings import Settings
from quickstudy.study.reporting.html.study_report import write_report

MARKUP = '</script><b>&amp;"%{x}'


@pytest.fixture
def open_page(browser):
    """Open a page, and assert that it draws every plot without errors or network requests."""
    errors = []

    def open_page(path, width=1200):
        page = browser.new_page(viewport={"width": width, "height": 900})
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or errors.append(r.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        drawn = page.locator(".plot:has(.point, .js-line, .hm)").count()
        assert drawn == page.locator(".plot").count() > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_page
    assert errors == []


def test_report_matches_stored_study(real, open_page):
    (path,) = real.workspace.path.glob("*-report.html")
    page, study = open_page(path), optuna.load_study(study_name=None, storage=real.storage)
    titles = ["Summary", "Learning rate", "Choices", "Data mix"]
    assert page.locator("h2").all_inner_texts()[:6] == [*titles, "Search history", "Best trial"]
    assert page.locator("h1").inner_text().endswith(study.study_name)

    best = study.user_attrs["winner"]
    median, reached, mean, _, accuracy = page.locator(".statistics .value").all_inner_texts()
    assert float(median) == pytest.approx(real.snapshot.best.median, rel=0.005)
    assert mean.startswith("≥") == (best["reached"] < best["seeds"])
    assert float(mean.lstrip("≥")) == pytest.approx(real.snapshot.best.lower_bound, rel=0.005)
    assert reached == f"{best['reached']} of {best['seeds']}"
    assert accuracy == f"{best['test_accuracy']:.1%}"

    traces = page.locator("#section-2 .plot").evaluate_all("all => all.flatMap(one => one.data)")
    points = {
        int(number): (trace["name"].endswith("measured"), x, y)
        for trace in traces
        for number, x, y in zip(trace.get("ids", []), trace["x"], trace["y"], strict=False)
    }
    for trial in study.trials:
        measured, x, y = points[trial.number]
        assert measured == (real.snapshot.results[trial.number].outcome == "reached")
        assert x == trial.params["lr"]
        assert not measured or y == pytest.approx(trial.value)
    widths = page.locator(".gallery img").evaluate_all("all => all.map(one => one.naturalWidth)")
    assert len(widths) == len(real.snapshot.outcome.model.misclassifications)
    assert min(widths) > 0


def test_report_escapes_user_text_at_phone_width(real, open_page, tmp_path):
    snapshot, long = real.snapshot, "long" * 60
    data = snapshot.spec.data.model_copy(
        update={
            "classes": {MARKUP: 1, "<i>b</i>": 1},
            "columns": [ColumnUsage(name=MARKUP + long, fate="number")],
        }
    )
    spec = snapshot.spec.model_copy(update={"data": data, "settings": Settings(data=long + MARKUP)})
    model = snapshot.outcome.model
    misclassification = model.misclassifications[0].model_copy(
        update={"origin": MARKUP, "label": long}
    )
    model = model.model_copy(update={"misclassifications": [misclassification]})
    outcome = snapshot.outcome.model_copy(update={"model": model})
    snapshot = replace(snapshot, name=MARKUP + long[:100], spec=spec, outcome=outcome)
    page = open_page(write_report(snapshot, tmp_path / "page.html"), width=360)
    assert page.locator("b, i").count() == 0
    assert MARKUP in page.locator(".gallery figcaption").inner_text()
    assert "<i>b</i>" in page.locator(".plot:has(.hm) .xtick").all_text_contents()
    assert f"'{long}{MARKUP}'" in page.locator("pre").first.inner_text()


def test_report_renders_when_target_is_missed(make, open_page, tmp_path):
    curve = [(epoch, 1 / epoch, 0.6 + epoch / 200) for epoch in range(1, 31)]
    results = [make.result(["miss"] * 2, curve=curve), make.result(["diverged"] * 2, lr=9)]
    page = open_page(write_report(make.snapshot(results), tmp_path / "page.html"))
    assert "No trial reached 90%" in page.locator(".lead").inner_text()
    assert "Median epochs" not in page.locator("main").inner_text()
