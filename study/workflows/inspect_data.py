"""The workflow of `quickstudy data`: summary, contact sheet and image export."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL.PngImagePlugin import PngInfo

from quickstudy.data.inspection.contact_sheet import render_contact_sheet
from quickstudy.data.inspection.image_export import export_images
from quickstudy.data.inspection.summary import describe_dataset
from quickstudy.data.sources import load
from quickstudy.study.config.settings import Settings
from quickstudy.study.errors import InputError
from quickstudy.study.output_files import SIGNATURE, to_file_name, write_output


@dataclass(frozen=True)
class DataSummary:
    summary: dict[str, Any]

    def as_json(self) -> dict[str, Any]:
        return self.summary

    def __str__(self) -> str:
        summary = self.summary
        lines = [
            f"{summary['samples']:,} samples of shape {'x'.join(map(str, summary['shape']))}",
            "Splits: " + ", ".join(f"{name} {size:,}" for name, size in summary["splits"].items()),
            "Classes: "
            + ", ".join(f"{name} {size:,}" for name, size in summary["classes"].items()),
            f"Always predicting the majority class scores {summary['baseline']:.1%}.",
            *(f"  {column['name']}: {column['fate']}" for column in summary["columns"]),
            *summary["notes"],
        ]
        lines += [f"Contact sheet: {summary['sheet']}"] if summary["sheet"] else []
        lines += [f"Exported to {summary['export']}"] if summary["export"] else []
        return "\n".join(lines)


def inspect_data(settings: Settings, directory: Path | None) -> DataSummary:
    if directory and settings.backbone:
        raise InputError("--export writes images, not a backbone's features; omit --backbone")
    dataset, sheet = load(settings), None
    if directory:
        export_images(dataset, directory)
    if dataset.preprocessor.accepts_images:
        (metadata := PngInfo()).add_text("Software", SIGNATURE)
        render_contact_sheet(dataset).save(png := io.BytesIO(), "PNG", pnginfo=metadata)
        name = f"{to_file_name(settings.study_name)}-sheet.png"
        sheet = write_output(name, png.getvalue(), "png", is_default_path=True)
    paths = {"sheet": sheet and str(sheet), "export": directory and str(directory)}
    return DataSummary(describe_dataset(dataset).model_dump() | paths)
