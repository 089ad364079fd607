"""PNG masks edited by the user, which take precedence over the store."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vslot.errors import VslotError
from vslot.io.mask_png import IMAGE_ERRORS, VOC_COLORS, MaskImage
from vslot.io.output_directory import OutputDirectory, compute_file_digest
from vslot.rle import RunLengthMask
from vslot.storage.tracks import TrackSummary
from vslot.types import VOID_ID, Result

MASK_DIRECTORY = "masks"
MASK_PATTERN = f"{MASK_DIRECTORY}/[!.]*.png"
EDITED_TRACK_SCORE = 1.0  # of an id that occurs only in edited masks


def get_mask_name(frame_name: str) -> str:
    return f"{MASK_DIRECTORY}/{frame_name}.png"


class MaskCorrections:
    def __init__(self, run_directory: Path, tracks: Sequence[TrackSummary]) -> None:
        self._run_directory, self._digests = run_directory, OutputDirectory(run_directory).read_digests()
        self._mean_scores = {track.id: track.score for track in tracks}

    def may_differ(self, frame_name: str) -> bool:
        """Return whether the frame has a PNG whose digest differs from the manifest's. Decodes nothing."""
        name = get_mask_name(frame_name)
        if not (self._run_directory / name).is_file():
            return False
        return compute_file_digest(self._run_directory / name) != self._digests.get(name, [""])[-1]

    def apply(self, result: Result) -> Result:
        """Return `result` itself, unless its PNG has different ids."""
        if not self.may_differ(result.name):
            return result
        stored_mask = result.mask
        mask = _read_corrected_mask(
            self._run_directory / get_mask_name(result.name), stored_mask.shape, list(result.scores)
        )
        if np.array_equal(mask, stored_mask):
            return result
        runs, known_scores = RunLengthMask.encode(mask), self._mean_scores | result.scores
        scores = {track: known_scores.get(track, EDITED_TRACK_SCORE) for track in runs.regions.ids.tolist()}
        return replace(result, runs=runs, scores=scores)


def _read_corrected_mask(path: Path, shape: tuple[int, ...], stored_ids: list[int]) -> np.ndarray:
    """Return the uint16 ids of a mask that had `stored_ids` before it was edited."""
    try:
        image = MaskImage(path)
        if image.size != shape[::-1]:
            size, expected_size = f"{image.size[0]}x{image.size[1]}", f"{shape[1]}x{shape[0]}"
            raise VslotError(f"it is {size}, but the run's masks are {expected_size}")
        ids = image.decode_ids()
        if image.is_gray:
            _check_not_luminance(ids, stored_ids)
        if ids.min() < 0 or ids.max() >= 2**16 or (ids == VOID_ID).any():
            raise VslotError(f"it holds {VOID_ID} or another value that is never an id")
    except (VslotError, *IMAGE_ERRORS) as error:
        cause = error if isinstance(error, VslotError) else "it is corrupt, or not an image"
        advice = "correct it, or delete it to use the stored mask"
        raise VslotError(f"{path}: cannot be read as ids: {cause}; {advice}") from error
    return ids.astype(np.uint16)


def _check_not_luminance(values: np.ndarray, stored_ids: list[int]) -> None:
    """Reject a mask that was converted to grayscale, whose values are luminances instead of ids."""
    levels = np.unique(values[values > 0])
    if np.isin(levels, stored_ids).any():
        return
    colors = VOC_COLORS[[track for track in stored_ids if track < VOID_ID]]
    # Editors use either the BT.601 weights or those of sRGB in linear light.
    luminances = [
        colors @ (0.299, 0.587, 0.114),
        255 * ((colors / 255) ** 2.2 @ (0.22, 0.72, 0.06)) ** (1 / 2.2),
    ]
    if (np.abs(levels[:, None] - np.concatenate(luminances)) <= 5).any():
        raise VslotError("its colors were converted to grayscale")
