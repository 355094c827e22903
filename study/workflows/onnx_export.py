"""Build an ONNX graph from unscaled input to class probabilities, and describe that input."""

import json
import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from quickstudy.data.images.backbone import get_backbone
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.data.tables.column_spec import ColumnSpec, InlierRange
from quickstudy.study.errors import InputError, get_root_cause_message
from quickstudy.study.output_files import SIGNATURE
from quickstudy.study.predictor import SavedModel

_DECODING_STEPS = [
    "Apply the EXIF orientation.",
    "Composite transparent pixels on white.",
]


class _Standardize(nn.Module):
    """Compute (x / divisor - mean) / std along the axis of features or channels."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Any, std: Any, shape: tuple[int, ...], divisor: float = 1) -> None:
        super().__init__()
        trailing_axes = (1,) * (len(shape) - 1)
        self.divisor = divisor
        self.register_buffer("mean", torch.tensor(mean or [0.0]).view(-1, *trailing_axes))
        self.register_buffer("std", torch.tensor(std or [1.0]).view(-1, *trailing_axes))

    def forward(self, x: Tensor) -> Tensor:
        return (x / self.divisor - self.mean) / self.std


class _CompressOutliers(nn.Module):
    """`tables.outliers.compress_outliers` for all features at once."""

    ranges: Tensor

    def __init__(self, columns: tuple[ColumnSpec, ...]) -> None:
        super().__init__()
        limit = torch.finfo(torch.float32).max
        unbounded = InlierRange(low=-limit, high=limit, scale=1)
        ranges = [each.inlier_range or unbounded for each in columns for _ in range(each.width)]
        self.register_buffer("ranges", torch.tensor([(r.low, r.high, r.scale) for r in ranges]).T)

    def forward(self, x: Tensor) -> Tensor:
        low, high, scale = self.ranges
        clipped = torch.minimum(torch.maximum(x, low), high)
        distance = (x - clipped) / scale
        return clipped + distance.sign() * distance.abs().log1p().log1p() * scale


class _ExportedModel(nn.Module):
    def __init__(self, model: SavedModel) -> None:
        super().__init__()
        preprocessor, layers = model.preprocessor, list[nn.Module]()
        if preprocessor.backbone:
            config = preprocessor.backbone.spec.data_config
            layers += [
                _Standardize(config["mean"], config["std"], config["input_size"], 255),
                get_backbone(preprocessor.backbone.spec).network,
            ]
        if preprocessor.columns and not preprocessor.accepts_images:
            layers.append(_CompressOutliers(preprocessor.columns))
        divisor = _get_white_level(preprocessor) if preprocessor.accepts_images else 1
        scaling = _Standardize(preprocessor.mean, preprocessor.std, preprocessor.shape, divisor)
        self.layers = nn.Sequential(*layers, scaling, model.network)
        self.convert_to_probabilities = model.convert_to_probabilities

    def forward(self, x: Tensor) -> Tensor:
        return self.convert_to_probabilities(self.layers(x))


def build_onnx_graph(model: SavedModel, description: dict[str, Any]) -> bytes:
    """Return the serialized graph, with a dynamic batch size and `description` as metadata."""
    example = torch.zeros(2, *_get_input_shape(model.preprocessor))
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _ExportedModel(model).eval(),
                (example,),
                input_names=["input"],
                output_names=["probabilities"],
                dynamic_shapes=({0: torch.export.Dim("samples")},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = get_root_cause_message(error)
        raise InputError(f"the network cannot be exported to ONNX: {reason}") from None
    finally:
        logger.setLevel(level)
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with paths of this machine
    program.model.graph.metadata_props.clear()
    program.model.doc_string = SIGNATURE
    for key in ("classes", "input"):
        program.model.metadata_props[key] = json.dumps(description[key])
    return program.model_proto.SerializeToString()


def describe_onnx_input(preprocessor: Preprocessor) -> dict[str, Any]:
    """Return the graph's input and output, with the steps that must happen before it."""
    shape = ["samples", *_get_input_shape(preprocessor)]
    details: dict[str, Any] = {"name": "input", "dtype": "float32", "shape": shape}
    if preprocessor.backbone:
        config = preprocessor.backbone.spec.data_config
        details |= {"max_pixel_value": 255, "timm_data_config": config}
        details["steps"] = [
            *_DECODING_STEPS,
            f"Resize ({config['interpolation']}, crop mode {config['crop_mode']}) to the input "
            f"size divided by {config['crop_pct']}, then crop the center, as timm does.",
            "Put the channels first. Do not normalize: pixels stay in 0..max_pixel_value.",
        ]
        if array_shape := preprocessor.backbone.array_shape:
            details["steps"].insert(0, f"Start from images of {array_shape[1]}x{array_shape[2]}.")
    elif preprocessor.accepts_images:
        details["max_pixel_value"] = _get_white_level(preprocessor)
        details["steps"] = [
            *_DECODING_STEPS,
            "Resize (bilinear, antialiased) to fit the input size with the aspect ratio kept, "
            "center, and pad with the median color of the outermost pixels.",
            *["Invert an image with a light border."] * preprocessor.dark_background,
            "Put the channels first. Do not normalize: pixels stay in 0..max_pixel_value.",
        ]
    else:
        details |= _describe_table_input(preprocessor)
    return {"input": details, "output": {"name": "probabilities", "shape": ["samples", "classes"]}}


def _describe_table_input(preprocessor: Preprocessor) -> dict[str, Any]:
    features: list[dict[str, Any]] = []
    for column in preprocessor.columns:
        feature = {"column": column.name, "type": column.type}
        if column.type == "text":
            features += [feature | {"category": category} for category in column.categories]
        else:
            features.append(feature | {"fill": column.fill})
    steps = [
        "Build one value for each entry of `features`, in order. Do not scale it.",
        "number: the cell's value, or `fill` if it is missing.",
        "date: the days since 1970-01-01, or `fill` if it is missing.",
        "time: the seconds since midnight, or `fill` if it is missing.",
        "text: 1 if the cell equals `category`, ignoring case and outer spaces; else 0.",
    ]
    return {"steps": steps, "features": features}


def _get_input_shape(preprocessor: Preprocessor) -> tuple[int, ...]:
    if preprocessor.backbone:
        return tuple(preprocessor.backbone.spec.data_config["input_size"])
    return preprocessor.shape


def _get_white_level(preprocessor: Preprocessor) -> float:
    return preprocessor.max_pixel_value or 255
