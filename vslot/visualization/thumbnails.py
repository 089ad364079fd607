"""Thumbnails of each track and of the scene, each from the frame with the median area."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from vslot.storage.tracks import TrackSummary
from vslot.types import Result
from vslot.visualization.overlay import draw_overlay
from vslot.visualization.palette import get_palette

# pseudo track ids of the full frame, with and without masks
SCENE_THUMBNAIL_ID, BACKGROUND_THUMBNAIL_ID = 0, -1
MAX_THUMBNAIL_COUNT = 200  # the longest tracks are selected
TRACK_SIDE_PIXELS, SCENE_SIDE_PIXELS, BACKGROUND_SIDE_PIXELS = 96, 480, 800
AREA_BIN_RATIO = 1.05  # ratio of the area histogram's bins, which bounds the memory
DIMMING_FACTOR = 0.6  # outside a track's mask
PLACEHOLDER_LEVEL = 40  # gray level that replaces the source pixels


class Thumbnails:
    """Call `add` for every frame. `jpegs` then has an image of the scene and of each of `tracks`."""

    def __init__(
        self, tracks: Sequence[TrackSummary], rows: Iterable[dict[str, np.ndarray]], pixel_aspect: float
    ) -> None:
        longest = sorted(tracks, key=lambda track: -track.frames)[:MAX_THUMBNAIL_COUNT]
        self.tracks = sorted(longest, key=lambda track: track.id)
        self.jpegs: dict[int, bytes] = {}
        self.scene_frame = 0  # source index of the scene thumbnail
        self._aspect = pixel_aspect
        self._ids_by_frame: dict[int, list[int]] = defaultdict(list)  # track ids by source frame index
        for track, frame in _find_median_frames(rows, [track.id for track in longest]).items():
            self._ids_by_frame[frame].append(track)

    def add(self, result: Result, rgb: np.ndarray | None) -> None:
        """If `rgb` is None, the thumbnails show only the masks."""
        track_ids = self._ids_by_frame.get(result.index, [])
        if not self.jpegs:  # the first frame is the fallback for a scene without objects
            track_ids = [SCENE_THUMBNAIL_ID, *track_ids]
        if not track_ids:
            return
        mask, regions = result.mask, result.runs.regions
        if rgb is None:
            rgb = get_palette()[mask]
            rgb[mask == 0] = PLACEHOLDER_LEVEL
        boxes = dict(zip(regions.ids.tolist(), regions.boxes.tolist(), strict=True))
        for track in track_ids:
            if track == SCENE_THUMBNAIL_ID:
                self.scene_frame = result.index
                self.jpegs[BACKGROUND_THUMBNAIL_ID] = _encode_jpeg(
                    self._resize(rgb, mask, BACKGROUND_SIDE_PIXELS)[0]
                )
                image = draw_overlay(*self._resize(rgb, mask, SCENE_SIDE_PIXELS))
            else:
                window = _pad_box(*boxes[track])
                image, ids = self._resize(rgb[window], mask[window], TRACK_SIDE_PIXELS)
                image = (image * np.where(ids == track, 1, DIMMING_FACTOR)[..., None]).astype(np.uint8)
                # Dimming alone would not distinguish a dark object.
                outline = cv2.findContours(
                    (ids == track).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
                )[0]
                cv2.drawContours(image, outline, -1, get_palette()[track].tolist())
            self.jpegs[track] = _encode_jpeg(image)

    def _resize(self, rgb: np.ndarray, mask: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
        display_size = mask.shape[1] * self._aspect, mask.shape[0]
        size = [max(round(length * side / max(display_size)), 1) for length in display_size]
        return (
            cv2.resize(rgb, size, interpolation=cv2.INTER_AREA),
            cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT),
        )


def _encode_jpeg(rgb: np.ndarray) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def _pad_box(left: int, top: int, width: int, height: int) -> tuple[slice, slice]:
    margin = max(width, height) // 8 + 2
    rows = slice(max(top - margin, 0), top + height + margin)
    return rows, slice(max(left - margin, 0), left + width + margin)


def _find_median_frames(windows: Iterable[dict[str, np.ndarray]], ids: list[int]) -> dict[int, int]:
    """Return the frame with about the median area, for each of `ids` and for all objects together."""
    counts: dict[int, Counter[int]] = defaultdict(Counter)
    examples: dict[tuple[int, int], int] = {}

    def add_area(track: int, frame: int, area: float) -> None:
        area_bin = round(math.log(area, AREA_BIN_RATIO))
        counts[track][area_bin] += 1
        examples.setdefault((track, area_bin), frame)

    for rows in windows:
        selected = np.isin(rows["id"], ids)
        for row in zip(*(rows[name][selected].tolist() for name in ("id", "frame", "area")), strict=True):
            add_area(*row)
        frames, inverse = np.unique(rows["frame"], return_inverse=True)
        for frame, area in zip(frames.tolist(), np.bincount(inverse, rows["area"]).tolist(), strict=True):
            add_area(SCENE_THUMBNAIL_ID, frame, area)
    return {
        track: examples[track, _compute_histogram_median(histogram)] for track, histogram in counts.items()
    }


def _compute_histogram_median(counts: Counter[int]) -> int:
    return int(np.quantile(list(counts), 0.5, weights=list(counts.values()), method="inverted_cdf"))
