"""`quickstudy reproduce`: run a source's experiments, evaluate its claims, write the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quickstudy.models.devices import get_cpu_count, get_device_name, select_device
from quickstudy.study.config.settings import Settings
from quickstudy.study.errors import InputError
from quickstudy.study.optimization.study_builder import get_library_versions
from quickstudy.study.output_files import validate_output_path, write_output
from quickstudy.study.reporting.command_lines import format_command
from quickstudy.study.reporting.html.document import Block, Command, Paragraph, Section, render_page
from quickstudy.study.reproductions.slides import claims as slides_claims
from quickstudy.study.reproductions.slides import experiments as slides_experiments
from quickstudy.study.reproductions.slides import page as slides_page
from quickstudy.study.reproductions.thesis import claims as thesis_claims
from quickstudy.study.reproductions.thesis import page as thesis_page
from quickstudy.study.reproductions.thesis import protocol
from quickstudy.study.reproductions.thesis.experiments import RESULT_AFFECTING_SETTINGS, run_thesis
from quickstudy.study.reproductions.verdict_sections import (
    build_evidence_section,
    build_overview_section,
    count_verdicts,
)
from quickstudy.study.reproductions.verdicts import MIN_SEEDS, ClaimVerdict


@dataclass(frozen=True)
class Reproduction:
    path: Path
    claims: Sequence[ClaimVerdict]
    run_size: str  # describes the budget and the seed count
    quick: bool

    def as_json(self) -> dict[str, Any]:
        claims = [claim.as_json() for claim in self.claims]
        return {"path": str(self.path), "quick": self.quick, "claims": claims}

    def __str__(self) -> str:
        verdicts = [f"{claim.id:<4}{claim.verdict:<15}{claim.text}" for claim in self.claims]
        counts = ", ".join(
            f"{verdict}: {count}" for verdict, count in count_verdicts(self.claims).items()
        )
        return "\n".join([self.run_size, *verdicts, counts, f"Report: {self.path}"])


@dataclass(frozen=True)
class _ReproductionOutput:
    credit: str
    seeds: int
    claims: Sequence[ClaimVerdict]
    sections: Sequence[Section]
    method: Sequence[Block]


def _apply_default_seeds(settings: Settings, default: int) -> Settings:
    is_explicit = "seeds" in settings.model_fields_set
    return settings if is_explicit else settings.model_copy(update={"seeds": default})


def _reproduce_thesis(settings: Settings, quick: bool) -> _ReproductionOutput:
    full = protocol.GPU if select_device(settings.accelerator).type == "cuda" else protocol.CPU
    budget = protocol.QUICK if quick else full
    settings = _apply_default_seeds(settings, budget.seeds)
    thesis = run_thesis(settings, budget)
    claims = [claim.evaluate_claim(thesis.grids, settings.seeds) for claim in thesis_claims.CLAIMS]
    sections, method = (
        thesis_page.build_sections(thesis),
        thesis_page.build_method_blocks(thesis, settings.seed),
    )
    return _ReproductionOutput(thesis_page.CREDIT, settings.seeds, claims, sections, method)


def _reproduce_slides(settings: Settings, quick: bool) -> _ReproductionOutput:
    default = slides_experiments.QUICK_SEEDS if quick else slides_experiments.SEEDS
    slides = slides_experiments.run_slides(_apply_default_seeds(settings, default), quick)
    claims = [claim.evaluate_claim(slides, slides.seeds) for claim in slides_claims.CLAIMS]
    sections, method = slides_page.build_sections(slides), slides_page.build_method_blocks(slides)
    return _ReproductionOutput(slides_page.CREDIT, slides.seeds, claims, sections, method)


SOURCES = {"thesis": _reproduce_thesis, "slides": _reproduce_slides}


def reproduce(
    source: str, settings: Settings, *, quick: bool = False, out: Path | None = None
) -> Reproduction:
    if source not in SOURCES:
        raise InputError(f"cannot reproduce {source!r}: choose from {', '.join(SOURCES)}")
    device = get_device_name(select_device(settings.accelerator))
    if out:
        validate_output_path(out, "html")
    output = SOURCES[source](settings, quick)

    run_size = _describe_run_size(output.seeds, settings, quick)
    libraries = ", ".join(f"{name} {version}" for name, version in get_library_versions().items())
    values = settings.model_dump(include={*RESULT_AFFECTING_SETTINGS} & settings.model_fields_set)
    run: list[Block] = [
        Command(format_command("reproduce", {"data": source, "quick": quick} | values)),
        Paragraph(
            f"This report was generated on {device} with {get_cpu_count()} cores: {libraries}."
        ),
    ]
    sections = [
        build_overview_section(output.credit, run_size, output.claims),
        *output.sections,
        build_evidence_section(output.claims),
        Section("Method and assumptions", [*output.method, *run]),
    ]
    title = f"The {source}, reproduced{' (quick run)' if quick else ''}"
    default_path = f"{source}-reproduction{'-quick' if quick else ''}.html"
    path = write_output(out or default_path, render_page(title, sections), "html", not out)
    return Reproduction(path, output.claims, run_size, quick)


def _describe_run_size(seeds: int, settings: Settings, quick: bool) -> str:
    text = "A quick run, with fewer points and smaller budgets" if quick else "A full run"
    if settings.max_epochs:
        text = f"{'A quick' if quick else 'A'} run with --max-epochs {settings.max_epochs}"
    warning = " That is too few for any verdict." if seeds < MIN_SEEDS else ""
    return f"{text}. Seeds per configuration: {seeds}.{warning}"
