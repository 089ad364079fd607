"""The masks of an edit that adds or corrects objects. They lie beside the store, which never changes."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from vslot.storage import store
from vslot.storage.tracks import compute_frame_rows, to_columns
from vslot.types import Result

LAYERS_DIRECTORY = "edits"
CHUNK_FRAME_COUNT = 256  # source frames per file; part of the format

type FrameRanges = Mapping[int, tuple[int, int]]  # the first and last frame by track id


@dataclass(frozen=True)
class MaskLayer:
    directory: Path
    ranges: FrameRanges  # of the objects in the layer
    replaced_ranges: FrameRanges  # in which a track loses its earlier masks

    def has_masks(self, first_frame: int, last_frame: int) -> bool:
        return any(first <= last_frame and first_frame <= last for first, last in self.ranges.values())


class MaskLayerReader:
    """Thread-safe. Caches the most recent chunk."""

    def __init__(self, layer: MaskLayer) -> None:
        self.layer, self._read_chunk = layer, lru_cache(1)(store.StoredWindow)

    def read_result(self, frame: int, width: int) -> Result | None:
        if not self.layer.has_masks(frame, frame):
            return None
        chunk = self._read_chunk(self.layer.directory / _get_chunk_name(frame), width)
        return chunk.read_result(chunk.indices.index(frame)) if frame in chunk.indices else None


def write_layer_masks(directory: Path, results: Iterable[Result]) -> FrameRanges:
    """Write `results`, and return the range of each id in them."""
    ranges: dict[int, tuple[int, int]] = {}
    for name, chunk in groupby(results, lambda result: _get_chunk_name(result.index)):
        packer, rows = store.MaskPacker(), []
        for result in filter(lambda result: result.scores, chunk):
            packer.add(result)
            rows.append(compute_frame_rows(result))
            ranges |= {track: (ranges.get(track, [result.index])[0], result.index) for track in result.scores}
        with (directory / name).open("wb") as file:
            file.write(store.serialize_groups(masks=packer.to_arrays(), tracks=to_columns(rows)))
            file.flush()
            os.fsync(file.fileno())  # edits.json will refer to it
    return ranges


def _get_chunk_name(frame: int) -> str:
    return f"{frame // CHUNK_FRAME_COUNT:06d}.safetensors"
