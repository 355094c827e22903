"""`quickstudy ui`, with its real servers and a browser."""

import re
import signal
import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import optuna
import psutil
import pytest
from playwright.sync_api import expect

from quickstudy.study.cli.ui_server import serve_uis
from quickstudy.study.errors import InputError
from quickstudy.study.reporting.importance import compute_importances
from quickstudy.study.storage.study_storage import PARAMS_ATTR, RESULT_ATTR, StudyStorage
from quickstudy.study.storage.urls import resolve_storage_urls
from quickstudy.study.tracking.replica import StudyReplica

TIMEOUT_MS = 90_000
HAS_HORIZONTAL_OVERFLOW = "element => element.scrollWidth > element.clientWidth + 1"
expect.set_options(timeout=TIMEOUT_MS)


def start_ui(workspace, *flags):
    """Start with both requested ports in use. Returns the command and the printed links."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        ui = workspace.start("ui", f"--mlflow-port={port}", f"--dashboard-port={port}", *flags)
        ui.wait_until(lambda: "Ctrl-C" in ui.out)
    assert f"Port {port} is taken" in ui.err
    return ui, re.findall(r"http://\S+", ui.out)


@pytest.fixture(scope="module")
def ui(real, create_workspace, browser):
    workspace = create_workspace(real.workspace.path)
    command, (runs_url, summary_url, dashboard_url) = start_ui(workspace)
    page = browser.new_page(viewport={"width": 1280, "height": 1200})
    page.set_default_timeout(TIMEOUT_MS)
    page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda route: route.abort())
    links = {"runs_url": runs_url, "summary_url": summary_url, "dashboard_url": dashboard_url}
    yield SimpleNamespace(workspace=workspace, command=command, page=page, **links)
    page.close()
    command.process.terminate()
    command.wait()


def read_metric(page, name):
    row = page.get_by_role("row").filter(has=page.get_by_text(name, exact=True))
    return float(row.get_by_role("cell").last.inner_text())


def assert_summary_fits(page):
    code = page.locator("pre").filter(has_text="Best of 10 trials").first
    box = code.bounding_box()
    assert box["x"] + box["width"] <= 1280 and not code.evaluate(HAS_HORIZONTAL_OVERFLOW)


def test_ui_listens_on_loopback_in_one_process(ui):
    connections = psutil.Process(ui.command.process.pid).net_connections()
    expected = {("127.0.0.1", urlsplit(url).port) for url in (ui.runs_url, ui.dashboard_url)}
    assert {each.laddr for each in connections if each.status == "LISTEN"} == expected
    assert ui.command.get_child_processes() == []


def test_mlflow_shows_reported_trials_curve_and_model(ui, real):
    page, snapshot = ui.page, real.snapshot
    page.goto(ui.runs_url)
    trial_links = page.get_by_role("link", name=re.compile(r"^trial \d+: "))
    expect(trial_links).to_have_count(len(snapshot.trials))
    first_row = page.locator(".ag-row[row-index='0']")
    expect(first_row.get_by_role("link").first).to_contain_text(f"trial {snapshot.ranking[0]}:")
    expect(page.get_by_role("columnheader").get_by_text("lr", exact=True)).to_be_in_viewport()

    page.goto(ui.summary_url)
    assert_summary_fits(page)
    page.get_by_role("link", name=re.compile("^winner ")).click()
    page.get_by_text("The Step axis of the curves counts training samples").wait_for()
    assert read_metric(page, "median_epochs") == pytest.approx(snapshot.best.median)
    page.get_by_role("link", name="val_accuracy").click()
    page.get_by_placeholder("Search metric charts").fill("val_accuracy")
    card = page.get_by_test_id("experiment-view-compare-runs-card")
    plot = card.filter(has_text="val_accuracy").locator(".js-plotly-plot:has(.js-line)")
    expected_curve = [accuracy for *_, accuracy in snapshot.best.curve]
    assert plot.evaluate("plot => plot.data[0].y") == pytest.approx(expected_curve)

    model = snapshot.outcome.model
    page.goto(f"{ui.runs_url.partition('/runs')[0]}/models/{model.uri.removeprefix('models:/')}")
    page.get_by_text("About this logged model").wait_for()
    assert read_metric(page, "test_accuracy") == pytest.approx(model.test_accuracy)


def test_mlflow_shows_running_trial_of_study_started_later(ui, real):
    urls = resolve_storage_urls(ui.workspace.storage, ui.workspace.tracking)
    with StudyStorage.start(urls, "later", real.snapshot.spec, 10) as storage:
        params = real.snapshot.trials[0].params | {"lr": 0.0123}
        state = optuna.trial.TrialState.RUNNING
        storage.study.add_trial(
            optuna.create_trial(state=state, system_attrs={PARAMS_ATTR: params})
        )
        StudyReplica(storage).sync_runs()
    ui.command.wait_until(lambda: "Dashboard" in ui.command.out.partition("later:")[2])
    runs_url = re.findall(r"http://\S+", ui.command.out.partition("later:")[2])[0]

    ui.page.goto(runs_url)
    expect(ui.page.locator(".ag-row[row-index='0']").get_by_text("0.0123")).to_be_visible()
    ui.page.goto(f"{runs_url.partition('#')[0]}#/experiments")
    ui.page.get_by_role("link", name="later").click()
    expect(ui.page.get_by_role("link", name="study: later")).to_be_visible()


def test_dashboard_shows_reported_curves_and_summary(ui, real):
    page, snapshot = ui.page, real.snapshot
    page.goto(ui.dashboard_url)
    page.get_by_role("heading", name=f"Best Trial (number={snapshot.ranking[0]})").wait_for()
    assert page.locator("img[src*='/artifacts/']").evaluate("i => i.decode().then(() => true)")

    curves = page.locator("#graph-intermediate-values:has(.js-line)").evaluate(
        "plot => plot.data.map(trace => trace.y)"
    )
    for is_complete in (True, False):
        result = next(r for r in snapshot.results.values() if r.complete == is_complete and r.curve)
        assert [score for *_, score in result.curve] in curves

    page.goto(f"{ui.dashboard_url}/note")
    assert_summary_fits(page)


def test_dashboard_shows_reported_importances(ui, real):
    urls = resolve_storage_urls(ui.workspace.storage, ui.workspace.tracking)
    template = real.snapshot.results[real.snapshot.ranking[0]]
    with StudyStorage.start(urls, "known effects", real.snapshot.spec, 12) as storage:
        for index in range(12):
            params = template.params | {"lr": 0.001 * (index + 1), "mix": index * 5 % 12 / 12}
            epochs = {"stop_epoch": 12 / (index + 1), "objective_value": 12 / (index + 1)}
            runs = [run.model_copy(update=epochs) for run in template.runs]
            result = template.model_copy(update={"params": params, "runs": runs})
            attrs = {PARAMS_ATTR: params, RESULT_ATTR: result.model_dump(mode="json")}
            storage.study.add_trial(optuna.create_trial(value=result.epochs, system_attrs=attrs))
        expected = compute_importances(storage.load_snapshot())
    assert expected["lr"] > 0.5

    ui.page.goto(f"{ui.dashboard_url.rpartition('/')[0]}/{storage.id}")
    bars = ui.page.locator("#graph-hyperparameter-importances:has(.bars)").evaluate(
        "plot => Object.fromEntries(plot.data[0].y.map((name, i) => [name, plot.data[0].x[i]]))"
    )
    assert bars == pytest.approx(expected)


def test_tracking_server_link_has_no_password(real):
    with socket.socket() as refusing:  # bound, so the port is ours, but not listening
        refusing.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{refusing.getsockname()[1]}"
        command, links = start_ui(real.workspace, f"--tracking-uri=http://me:secret@{address}")
    psutil.Process(command.process.pid).send_signal(signal.SIGINT)
    assert command.wait().code == 130
    assert "secret" not in command.out + command.err
    assert links[0].startswith(f"http://{address}/#/experiments")


def test_missing_study_is_refused_before_servers_start(real, tmp_path):
    missing_urls = [f"sqlite:///{tmp_path}/{name}.db" for name in ("optuna", "mlflow")]
    with pytest.raises(InputError, match="run a search first"):
        serve_uis(resolve_storage_urls(*missing_urls), None)
    with pytest.raises(InputError, match="there is no study 'other'"):
        serve_uis(resolve_storage_urls(real.storage, missing_urls[1]), "other")
    assert list(tmp_path.iterdir()) == []
