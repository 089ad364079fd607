"""The zones of `--zone`: named polygons in mask coordinates."""

from collections.abc import Mapping, Sequence

import numpy as np

from vslot.errors import VslotError
from vslot.storage.labels import validate_label

# In command line syntax, or the numbers or (x, y) vertices by name.
type Zones = str | Sequence[str] | Mapping[str, Sequence[float] | Sequence[Sequence[float]]]

ZONE_SYNTAX = "NAME=LEFT,TOP,WIDTH,HEIGHT, or NAME=X,Y,X,Y,... with three or more vertices"


def parse_zones(zones: Zones) -> dict[str, np.ndarray]:
    """Return each zone's vertices, as float [N, 2]."""
    if isinstance(zones, Mapping):
        items: list[tuple[str, object]] = list(zones.items())
    else:
        texts = zones if isinstance(zones, list | tuple) else [zones]
        parts = (str(text).partition("=") for text in texts)
        items = [(name, numbers.split(",")) for name, _, numbers in parts]
    polygons: dict[str, np.ndarray] = {}
    for name, values in items:
        validate_label("--zone", name)
        if name in polygons:
            raise VslotError(f"--zone: {name!r} is given twice")
        polygons[name] = _parse_polygon(name, values)
    return polygons


def _parse_polygon(name: str, values: object) -> np.ndarray:
    try:
        numbers = np.array(values, float)
        vertices = numbers.reshape(-1, 2)
    except TypeError, ValueError:
        numbers = vertices = np.empty(0)
    is_box = numbers.shape == (4,)
    if not (is_box or len(vertices) >= 3) or not np.isfinite(numbers).all():
        raise VslotError(f"--zone: {name!r} is not given as {ZONE_SYNTAX}")
    if is_box:
        vertices = numbers[:2] + numbers[2:].clip(min=0) * [(0, 0), (1, 0), (1, 1), (0, 1)]
    if np.linalg.matrix_rank(vertices - vertices[0]) < 2:
        raise VslotError(f"--zone: {name!r} has no area; expected {ZONE_SYNTAX}")
    return vertices


def compute_containment(polygon: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return bool [N] by the even-odd rule. A point on an edge that two zones share is in exactly one."""
    (x, y), is_inside = points.T, np.zeros(len(points), bool)
    for edge in zip(polygon.tolist(), np.roll(polygon, -1, 0).tolist(), strict=True):
        (x0, y0), (x1, y1) = sorted(edge, key=lambda vertex: vertex[1])
        is_inside ^= (y0 <= y) & (y < y1) & ((x - x0) * (y1 - y0) < (y - y0) * (x1 - x0))
    return is_inside
