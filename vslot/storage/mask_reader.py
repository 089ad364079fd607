"""Random access to a run's masks, without reading the whole store first."""

from functools import lru_cache

import numpy as np

from vslot.errors import VslotError
from vslot.storage import store
from vslot.storage.corrections import MASK_PATTERN, MaskCorrections
from vslot.storage.mask_layer import FrameRanges
from vslot.storage.run import RUN_FILE, Run
from vslot.types import Result

CACHED_WINDOW_COUNT = 3


class RandomAccessMaskReader:
    """Results include corrections to the PNG masks, but no edits."""

    def __init__(self, run: Run) -> None:
        self._run, self._corrections = run, MaskCorrections(run.path, run.stored_tracks)
        self._files = [run.path / store.get_window_name(index) for index in range(run.windows)]
        indices = list(map(store.read_frame_indices, self._files))
        self.frame_indices = np.concatenate([np.empty(0, int), *indices])
        if not 0 < len(self.frame_indices) == run.frames or (np.diff(self.frame_indices) <= 0).any():
            raise VslotError(f"{run.path}: its store and its {RUN_FILE} disagree; one of them is corrupt")
        self._window_starts = np.cumsum([0, *map(len, indices)])
        self._read_window = lru_cache(CACHED_WINDOW_COUNT)(self._load_window)
        self.stored_ranges: FrameRanges = {track.id: (track.first, track.last) for track in run.stored_tracks}

    def read_result(self, position: int) -> Result:
        window_index = int(np.searchsorted(self._window_starts, position, "right")) - 1
        window = self._read_window(window_index)
        return self._corrections.apply(window.read_result(position - self._window_starts[window_index]))

    def read_keyframe_indices(self) -> set[int]:
        return {
            index for file in self._files for index in store.read_frame_indices(file, "slots/frame").tolist()
        }

    def compute_corrected_ranges(self) -> FrameRanges:
        """Return `stored_ranges`, extended by the ids in corrected masks. Hashes every PNG mask."""
        ranges = dict(self.stored_ranges)
        names = set(filter(self._corrections.may_differ, (f.stem for f in self._run.path.glob(MASK_PATTERN))))
        for window in map(self._load_window, range(len(self._files) if names else 0)):
            for position in (position for position, name in enumerate(window.names) if name in names):
                result = self._corrections.apply(window.read_result(position))
                for track_id in result.scores:
                    first, last = ranges.get(track_id, (result.index, result.index))
                    ranges[track_id] = min(first, result.index), max(last, result.index)
        return ranges

    def _load_window(self, window_index: int) -> store.StoredWindow:
        window = store.StoredWindow(self._files[window_index], self._run.source.width)
        window.validate_layout(self._run.source.height, after=-1)
        return window
