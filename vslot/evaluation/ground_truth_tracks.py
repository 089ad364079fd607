"""Read ground-truth points or boxes from a table with a header, or from MOTChallenge's gt.txt."""

import json
import math
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vslot.errors import VslotError
from vslot.io.csv_table import CsvTable, parse_integer
from vslot.video.paths import wrap_read_errors

TABLE_FILE_NAMES = ("points.csv", "gt.txt", "gt/gt.txt")  # relative to a clip's directory
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
CLIP_METADATA_FILE = "clip.json"
REQUIRED_TRUTH_COLUMNS = ("frame", "id", "x", "y")
MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null"}  # cell values for an object that is not visible
MOT_LINE_PATTERN = re.compile(r'\s*"?\d+(\.0*)?"?(\s*[,;\s]\s*"?-?\d[\d.]*(e[+-]?\d+)?"?){5,}[,;\s]*')


@dataclass(frozen=True)
class TrackPoints:
    """One row per object and frame."""

    frames: np.ndarray  # int [rows], zero-based
    ids: np.ndarray  # int [rows]
    centers: np.ndarray  # [rows, 2]: x and y
    sizes: np.ndarray | None  # [rows, 2]: width and height

    def group_by_frame(self) -> dict[int, np.ndarray]:
        """Return the row indices of each frame, in frame order."""
        order = np.argsort(self.frames, kind="stable")
        frames, starts = np.unique(self.frames[order], return_index=True)
        return dict(zip(frames.tolist(), np.split(order, starts)[1:], strict=True))


@dataclass(frozen=True)
class GroundTruthTracks:
    points: TrackPoints  # its ids are indices into `names`
    names: list[int | str]  # the ids as written in the file
    radius: float | None = None
    is_partial: bool = False  # whether some frames omit objects


def find_ground_truth_tables(path: Path) -> dict[str, Path]:
    """Return each clip's table for a table, a clip directory or their parent. Empty for masks."""
    if not path.is_dir():
        return {_get_clip_name(path): path} if path.suffix.lower() in TABLE_SUFFIXES else {}
    for directories in ([path], sorted(path.iterdir())):
        files = [directory / name for directory in directories for name in reversed(TABLE_FILE_NAMES)]
        tables = {_get_clip_name(file): file for file in files if file.is_file()}
        if tables:
            return tables
    return {}


def _get_clip_name(file: Path) -> str:
    if file.name not in TABLE_FILE_NAMES:
        return file.stem
    directory = file.absolute().parent
    return directory.parent.name if directory.name == "gt" else directory.name


def read_ground_truth_tracks(file: Path) -> GroundTruthTracks:
    with wrap_read_errors(file):
        data = file.read_bytes()
    table = GroundTruthTable(file, data)
    ids: dict[int | str, int] = {}
    values = array("d")
    for line, frame, name, geometry in table.rows():
        values.extend((line, frame, ids.setdefault(name, len(ids)), *geometry))
    if not ids:
        raise VslotError(f"{file}: lists no object to score against")
    rows = np.reshape(values, (-1, 7 if table.has_boxes else 5))
    _, first_rows = np.unique(rows[:, 1] * len(ids) + rows[:, 2], return_index=True)
    if len(first_rows) < len(rows):
        line = np.delete(rows[:, 0], first_rows)[0]
        raise VslotError(f"{file}, line {line:.0f}: this frame already has a row with this id")
    sizes = rows[:, 5:] if table.has_boxes else None
    points = TrackPoints(rows[:, 1].astype(np.int64), rows[:, 2].astype(np.int64), rows[:, 3:5], sizes)
    return GroundTruthTracks(points, list(ids), *_read_clip_metadata(file.parent / CLIP_METADATA_FILE))


def _read_clip_metadata(file: Path) -> tuple[float | None, bool]:
    if not file.exists():
        return None, False
    with wrap_read_errors(file):
        data = file.read_bytes()
    try:
        metadata = json.loads(data)
        radius, is_partial = metadata.get("radius"), metadata.get("partial", False)
    except (ValueError, AttributeError) as error:
        raise VslotError(f"{file}: is not a JSON object") from error
    if radius is not None and not (type(radius) in (int, float) and 0 < radius < math.inf):
        raise VslotError(f"{file}: radius must be a number above 0, not {radius!r}")
    if not isinstance(is_partial, bool):
        raise VslotError(f"{file}: partial must be true or false, not {is_partial!r}")
    return radius, is_partial


class GroundTruthTable:
    """Row parser for both formats."""

    def __init__(self, file: Path, data: bytes) -> None:
        table = self._table = CsvTable(file, data, REQUIRED_TRUTH_COLUMNS)
        self._is_mot = not table.header
        self.has_boxes = self._is_mot or {"w", "h"} <= set(table.header)
        if self._is_mot:
            first_line = next((line for line in table.lines if line.strip()), "")
            if file.suffix.lower() != ".txt" or not MOT_LINE_PATTERN.fullmatch(first_line):
                raise VslotError(
                    f"{file}: needs a header with frame, id, x and y, unless it is a MOTChallenge .txt"
                )
            table.delimiter = next(delimiter for delimiter in ";\t, " if delimiter in first_line)
        names = (*REQUIRED_TRUTH_COLUMNS, "w", "h") if self.has_boxes else REQUIRED_TRUTH_COLUMNS
        self._columns = list(range(7)) if self._is_mot else table.find_columns(names)

    def rows(self) -> Iterator[tuple[int, int, int | str, list[float]]]:
        """Yield each row's line, frame, id and geometry: the center and, for a box, its size."""
        return ((line, *row) for line, row in self._table.parse_rows(self._columns, self._parse_row) if row)

    def _parse_row(self, cells: list[str]) -> tuple[int, int | str, list[float]] | None:
        frame, name, *rest = cells
        if self._is_mot:
            flag = rest.pop()
            if flag and self._table.parse_number(flag) == 0:
                return None
        if rest[0].casefold() in MISSING_VALUES and rest[1].casefold() in MISSING_VALUES:
            return None
        if not name:
            raise ValueError("has no id")
        frame_index, geometry = parse_integer(frame), [self._table.parse_number(cell) for cell in rest]
        if not isinstance(frame_index, int) or not self._is_mot <= frame_index < 2**31:
            raise ValueError(f"the frame must be an integer from {int(self._is_mot)} up, not {frame!r}")
        if any(side <= 0 for side in geometry[2:]):
            raise ValueError("a box needs a width and a height above 0")
        if self._is_mot:  # one-based frames and pixels, and the top left corner
            left, top, width, height = geometry
            return (
                frame_index - 1,
                parse_integer(name),
                [left - 1 + width / 2, top - 1 + height / 2, width, height],
            )
        return frame_index, parse_integer(name), geometry
