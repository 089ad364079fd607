"""Read a directory of PNG masks from any tool as a run."""

import os
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np

from vslot.config.settings import Settings
from vslot.editing.edited_run import EditedRun
from vslot.editing.edits import Edits
from vslot.errors import VslotError
from vslot.evaluation.ground_truth_masks import GroundTruthMasks, find_ground_truth_masks
from vslot.exports.clips import find_runs
from vslot.rle import RunLengthMask
from vslot.storage.run import RUN_FILE, Run, SourceInfo
from vslot.storage.tracks import compute_frame_rows, to_columns
from vslot.types import Result
from vslot.video.reader import DEFAULT_FPS


class MaskDirectoryRun(Run):
    """Decoded by the same rules as ground-truth masks. It has no store, and every score is 1."""

    @classmethod
    def from_directory(cls, directory: Path) -> MaskDirectoryRun:
        masks = GroundTruthMasks(directory)
        return cls(directory, "", SourceInfo([], "", *masks.size, 1, DEFAULT_FPS), Settings())

    def iter_frame_indices(self) -> Iterator[int]:
        """Files with non-numeric names are indexed from 0."""
        stems = [file.stem for file in self._mask_files.files.values()]
        return map(int, stems) if all(map(str.isdecimal, stems)) else iter(range(len(stems)))

    def read_unedited_masks(self) -> Generator[Result]:
        def read_result(index: int, file: Path) -> Result:
            runs = RunLengthMask.encode(self._mask_files.read(file, (self.source.height, self.source.width)))
            scores = dict.fromkeys(runs.regions.ids.tolist(), 1.0)
            return Result(index, index / DEFAULT_FPS, file.stem, runs, scores)

        with ThreadPoolExecutor(1) as executor:
            yield from executor.map(
                read_result, self.iter_frame_indices(), self._mask_files.files.values(), buffersize=2
            )

    def rows(self) -> Iterator[dict[str, np.ndarray]]:
        return (to_columns([compute_frame_rows(result)]) for result in self.masks())

    def slots(self) -> Iterator[dict[str, np.ndarray]]:
        return iter(())

    @cached_property
    def _mask_files(self) -> GroundTruthMasks:
        return GroundTruthMasks(self.path)


def find_predictions(root: Path, warnings: list[str], saved_edits: bool = True) -> dict[str, Run]:
    """Return the runs at or below `root`, or else its mask directories."""
    if not root.is_dir() or any(RUN_FILE in files for _, _, files in os.walk(root, followlinks=True)):
        return find_runs(root, warnings, saved_edits)
    try:
        directories = find_ground_truth_masks(root)
    except VslotError:
        raise VslotError(f"{root}: holds no run (no {RUN_FILE}) and no PNG masks") from None
    return {name: MaskDirectoryRun.from_directory(directory) for name, directory in directories.items()}


def apply_edits(
    runs: dict[str, Run], edits: Edits, root: Path, warnings: list[str]
) -> dict[str, Run | EditedRun]:
    """Return the runs with `edits` applied, sorted by name. Without edits, no mask is read."""
    names = sorted(runs)
    if edits == Edits():
        return {name: runs[name] for name in names}
    warnings += ["--label has no effect on scores"] if edits.label else edits.find_unused()
    return dict(zip(names, edits.apply([runs[name] for name in names], root), strict=True))
