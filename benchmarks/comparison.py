"""The time of the thesis's comparison through the command, and the manual's figure of it.

python benchmarks/comparison.py [FIGURE.png]

Saving the figure needs Chromium. Exits with 1 if the command takes longer than MAX_SECONDS.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from commands import run_timed
lazy from playwright.sync_api import sync_playwright

COMMAND = "compare shapes --model mlp --by optimizer --optimizer sgd,adam"
MAX_SECONDS = 300


def save_figure(report_path: Path, figure_path: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 900, "height": 1200})
        page.goto(report_path.as_uri())
        page.locator(".js-plotly-plot .main-svg").first.wait_for()
        page.locator("figure:has(.js-plotly-plot)").first.screenshot(path=figure_path)


def main(figure_path: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as directory:
        run = run_timed(directory, *COMMAND.split())
        print(f"{run.output}\nquickstudy {COMMAND}: {run.seconds:.0f} s and {run.gigabytes:.2f} GB")
        if figure_path:
            save_figure(Path(directory, "shapes-by-optimizer-report.html"), figure_path)
    sys.exit(run.seconds > MAX_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
