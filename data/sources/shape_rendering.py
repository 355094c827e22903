"""Geometry and rasterization of regular shapes. Lengths are fractions of the image side."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

SIDE = 28
SUPERSAMPLING = 4
MAX_SHIFT = 0.45
STROKE_WIDTH = 1.5 / SIDE
# A circle is drawn with this many corners, which strays from it by under 0.05 of a pixel. Unlike
# Pillow's ellipse, whose box snaps to the grid, that gives each shift and rotation its own pixels.
CIRCLE_CORNERS = 32


@dataclass(frozen=True)
class RegularShape:
    """A circle (no corners) or a regular polygon. Every radius is a circumradius."""

    corners: int
    outline: bool = False

    @property
    def _side_count(self) -> int:
        return self.corners or CIRCLE_CORNERS

    @property
    def _apothem(self) -> float:
        """The distance from the centre to a side, at radius 1."""
        return float(np.cos(np.pi / self._side_count))

    @property
    def _unit_area(self) -> float:
        """The area at apothem 1."""
        return float(self._side_count * np.tan(np.pi / self._side_count))

    def compute_area(self, radius: np.ndarray) -> np.ndarray:
        apothem = radius * self._apothem
        hole = (apothem - STROKE_WIDTH) ** 2 if self.outline else 0
        return self._unit_area * (apothem**2 - hole)

    def compute_radius(self, area: np.ndarray) -> np.ndarray:
        square = area / self._unit_area
        apothem = (
            (square + STROKE_WIDTH**2) / (2 * STROKE_WIDTH) if self.outline else np.sqrt(square)
        )
        return apothem / self._apothem

    def compute_vertices(
        self, radius: np.ndarray, angle: np.ndarray, shift: np.ndarray
    ) -> np.ndarray:
        """Return (shapes, corners, 2), relative to the image center."""
        angles = angle[:, None] + np.arange(self._side_count) * 2 * np.pi / self._side_count
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        return shift[:, None] + radius[:, None, None] * directions

    def is_clipped(self, radius: np.ndarray, angle: np.ndarray, shift: np.ndarray) -> np.ndarray:
        if not self.corners:
            return np.abs(shift).max(axis=1) + radius > 0.5
        return np.abs(self.compute_vertices(radius, angle, shift)).max(axis=(1, 2)) > 0.5

    def sample_pose(
        self, radius: np.ndarray, clipped: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sample angles and shifts. Only shifts are rejected, so sizes and angles stay uniform."""
        angle = rng.uniform(-np.pi, np.pi, len(radius))
        shift = np.empty((len(radius), 2))
        pending = np.arange(len(radius))
        while len(pending):
            shift[pending] = rng.uniform(-MAX_SHIFT, MAX_SHIFT, (len(pending), 2))
            pending = pending[
                self.is_clipped(radius[pending], angle[pending], shift[pending]) != clipped[pending]
            ]
        return angle, shift

    def draw(self, radius: np.ndarray, angle: np.ndarray, shift: np.ndarray) -> list[bytes]:
        """Rasterize each shape to 8-bit grayscale bytes, black on white."""
        side = SIDE * SUPERSAMPLING
        insets = {0: 0.0, 255: STROKE_WIDTH} if self.outline else {0: 0.0}
        layers = []
        for gray_level, inset in insets.items():
            # Pillow also paints the cells that an edge runs through: half a cell too much.
            inner = radius - (inset + 0.5 / side) / self._apothem
            points = np.floor((self.compute_vertices(inner, angle, shift) + 0.5) * side)
            layers.append((gray_level, points.astype(np.float32)))
        canvas = Image.new("L", (side, side))
        drawing = ImageDraw.Draw(canvas)
        images = []
        for index in range(len(radius)):
            canvas.paste(255, (0, 0, side, side))
            for gray_level, points in layers:
                drawing.polygon(points[index].data, fill=gray_level)
            images.append(canvas.reduce(SUPERSAMPLING).tobytes())
        return images
