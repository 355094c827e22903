"""One self-contained HTML page, made of sections of typed blocks.

Every string is text, never markup: in paragraphs, in tables and inside figures.
"""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from quickstudy.study.output_files import write_output
from quickstudy.study.reporting.headline import Statistic as Statistic

Figure = dict[str, Any]  # Plotly's {"data": [...], "layout": {...}}; see `plot_style.build_figure`


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: bool = False  # in larger type
    is_warning: bool = False


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class StatisticRow:
    """Headline statistics, displayed side by side."""

    statistics: Sequence[Statistic]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]  # empty for a table of names and values
    rows: Sequence[Sequence[str]]
    caption: str = ""


@dataclass(frozen=True)
class Plot:
    """Figures stand side by side on a wide screen, and below each other on a narrow one."""

    figures: Sequence[Figure]
    caption: str = ""
    legend: Sequence[tuple[str, str, str]] = ()  # for all figures: glyph, color, meaning


@dataclass(frozen=True)
class Image:
    png: str  # in base64
    caption: str


@dataclass(frozen=True)
class Gallery:
    """Small images, enlarged without smoothing."""

    images: Sequence[Image]
    caption: str = ""


Block = Paragraph | Heading | Command | StatisticRow | Table | Plot | Image | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]  # a section without any is left out


def write_page(
    title: str, sections: Sequence[Section], path: Path, is_default_path: bool = False
) -> Path:
    """Write the page as `write_output` does, and return its absolute path."""
    return write_output(path, render_page(title, sections), "html", is_default_path)


def render_page(title: str, sections: Sequence[Section]) -> bytes:
    """Return the page as UTF-8. Sections without blocks are omitted."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "escape_markup": _escape_markup,
        "kind": lambda block: type(block).__name__,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    shown = [section for section in sections if section.blocks]
    plotted = any(isinstance(block, Plot) for section in shown for block in section.blocks)
    page = environment.get_template("page.html").render(
        title=title, sections=shown, plotly=_read_plotly_js() if plotted else ""
    )
    return page.encode("utf-8", "replace")


def _escape_markup(value: Any) -> Any:
    """Escape tags and entities in a figure's strings, and convert newlines to line breaks.

    Only `hovertemplate` keeps its markup, so users' text reaches it through `customdata`.
    """
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        return html.escape(value, quote=False).replace("\n", "<br>")
    if isinstance(value, dict):
        return {key: v if key == "hovertemplate" else _escape_markup(v) for key, v in value.items()}
    if isinstance(value, list | tuple):
        return [_escape_markup(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _read_plotly_js() -> str:
    """Read plotly.js from the Python package without importing it, which is slow."""
    package = find_spec("plotly")
    assert package and package.origin
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")
