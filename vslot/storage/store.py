"""The store: one safetensors file per window, with its masks, track rows and slots."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from vslot.checksum import compute_checksum
from vslot.errors import VslotError
from vslot.rle import RunLengthMask
from vslot.storage.tracks import TRACK_COLUMN_FORMATS, compute_frame_rows, to_columns
from vslot.types import Result

AUTOMATIC_PREFIX = "automatic_"  # of the groups that hold a prompted window's results without prompts


def get_window_name(window_index: int) -> str:
    return f"store/{window_index:06d}.safetensors"


def serialize_groups(**groups: dict[str, np.ndarray]) -> bytes:
    """Return a safetensors file with keys `group/name` and a checksum per group."""
    # safetensors copies raw memory, so a strided view would be scrambled.
    tensors = {
        f"{group}/{name}": np.asarray(array, order="C")
        for group, arrays in groups.items()
        for name, array in arrays.items()
    }
    checksums = {group: compute_checksum(arrays) for group, arrays in groups.items()}
    return save(tensors, {"crc32": json.dumps(checksums)})


def read_group(path: Path, group: str) -> dict[str, np.ndarray]:
    prefix = group + "/"
    with _wrap_store_errors(path), safe_open(path, "np") as file:
        keys, metadata = file.keys(), file.metadata()
        arrays = {key.removeprefix(prefix): file.get_tensor(key) for key in keys if key.startswith(prefix)}
        if metadata:  # format 1 has none
            _require(json.loads(metadata["crc32"])[group] == compute_checksum(arrays))
        return arrays


def read_frame_indices(path: Path, key: str = "masks/index") -> np.ndarray:
    """Read only the window's frame indices, or an empty array without `key`. No checksum is verified."""
    with _wrap_store_errors(path), safe_open(path, "np") as file:
        keys = file.keys()
        return file.get_tensor(key) if key in keys else np.empty(0, int)


def get_automatic_prefix(path: Path) -> str:
    """Return the prefix of the window's groups `masks` and `tracks` without prompts."""
    return AUTOMATIC_PREFIX if len(read_frame_indices(path, f"{AUTOMATIC_PREFIX}masks/index")) else ""


class MaskPacker:
    """Collects the masks of one window into the group `masks`."""

    def __init__(self) -> None:
        self._indices: list[int] = []
        self._times: list[float] = []
        self._names: list[bytes] = []
        self._packed: list[np.ndarray] = []

    def add(self, result: Result) -> None:
        self._indices.append(result.index)
        self._times.append(result.time)
        self._names.append(os.fsencode(result.name))
        self._packed.append(result.runs.pack())

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "index": np.array(self._indices, np.int64),
            "time": np.array(self._times, np.float64),
            "names": np.frombuffer(b"\0".join(self._names), np.uint8),
            "offsets": np.cumsum([0, *map(len, self._packed)]),
            "runs": np.frombuffer(b"".join(part.tobytes() for part in self._packed), np.uint8),
        }


class StoredWindow:
    """The masks and track rows of one window file. Masks are unpacked on demand."""

    def __init__(self, path: Path, width: int, prefix: str = "") -> None:
        self._path, self._width = path, width
        self._masks, self.rows = read_group(path, f"{prefix}masks"), read_group(path, f"{prefix}tracks")
        with _wrap_store_errors(path):
            self.indices: list[int] = self._masks["index"].tolist()
            self.times: list[float] = self._masks["time"].tolist()
            _require(len(self.times) == len(self.indices))
            self.names = os.fsdecode(self._masks["names"].tobytes()).split("\0")

    def read_results(self) -> Iterator[Result]:
        return map(self.read_result, range(len(self.indices)))

    def read_result(self, position: int) -> Result:
        with _wrap_store_errors(self._path):
            index, rows = self.indices[position], self.rows
            start, stop = self._masks["offsets"][position : position + 2]
            runs = RunLengthMask.unpack(self._masks["runs"][start:stop], self._width)
            is_frame_row = rows["frame"] == index
            scores = dict(
                zip(rows["id"][is_frame_row].tolist(), rows["score"][is_frame_row].tolist(), strict=True)
            )
            return Result(index, self.times[position], self.names[position], runs, scores)

    def get_complete_rows(self) -> dict[str, np.ndarray]:
        """Return the rows with all columns. Format 1 lacks axis and length, so they are recomputed."""
        if self.rows.keys() >= TRACK_COLUMN_FORMATS.keys():
            return self.rows
        return to_columns([compute_frame_rows(result) for result in self.read_results()])

    def validate_layout(self, height: int, after: int) -> None:
        """Reject a window whose masks have another size, or whose frame indices do not exceed `after`."""
        with _wrap_store_errors(self._path):
            _require(np.all(np.diff([after, *self.indices]) > 0))
            for result in islice(self.read_results(), 1):
                _require(result.runs.lengths.sum() == self._width * height)
            # Frame names become file names.
            _require(not any("/" in name or os.sep in name for name in self.names))

    def validate_against_rows(self, height: int, numbered: bool) -> None:
        """Validate a file without checksums against its rows. `numbered` frames are named by index."""
        with _wrap_store_errors(self._path), np.errstate(all="ignore"):
            rows = []
            for result in self.read_results():
                _require(result.runs.lengths.sum() == self._width * height)
                _require(not numbered or result.name == f"{result.index:05d}")
                rows.append(compute_frame_rows(result))
            expected = to_columns(rows)
            for name in TRACK_COLUMN_FORMATS.keys() - {"axis", "length"}:
                actual = self.rows[name]
                _require(actual.dtype == expected[name].dtype and np.array_equal(actual, expected[name]))
            _require(len(set(self.names)) == len(self.indices) and np.all(np.diff(self._masks["time"]) >= 0))
            _require(np.all(np.abs(self.rows["score"]) <= 1.001))


def _require(condition: bool | np.bool) -> None:
    if not condition:
        raise ValueError("the store is inconsistent")


@contextmanager
def _wrap_store_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, SafetensorError, LookupError, TypeError, ValueError, zlib.error) as error:
        raise VslotError(f"{path}: this part of the run is missing or corrupt") from error
